"""Grids in NetCDF files."""

import re
from copy import copy
from pathlib import Path
from typing import Self

import numpy as np
import xarray as xr

from sounding.errors import InputError, suggest
from sounding.io.projections import projection_of
from sounding.io.rasters import Raster
from sounding.io.sources import describe, unit_factor
from sounding.typing import Array, Floats


class NetcdfRaster(Raster):
    def __init__(self, dataset: xr.Dataset, path: Path) -> None:
        self.path, self.dataset, self.attrs = path, dataset, dataset.attrs
        self.crs = projection_of(dataset, path)
        (x_dim, x), (y_dim, y) = (self._axis(letter) for letter in "xy")
        self._set_axes(x, y)
        self._dims = (y_dim, x_dim)
        self.variables = {
            str(name): describe(field)
            for name, field in dataset.data_vars.items()
            if {x_dim, y_dim} <= set(field.dims)
        }

    def _axis(self, letter: str) -> tuple[str, Floats]:
        axis = find_axis(self.dataset, letter)
        if axis is not None:
            factor = unit_factor(axis.attrs.get("units", ""), "length", self.path, str(axis.name))
            return str(axis.dims[0]), axis.values.astype(float) * factor
        fields = [field for field in self.dataset.data_vars.values() if field.ndim == 2]
        if fields and self._is_placed_by_attributes(fields[0]):
            dim, step = str(fields[0].dims["yx".index(letter)]), self._length("spacing")
            offsets = step * np.arange(self.dataset.sizes[dim])
            x, y = self._length("xmin") + offsets, self._length("ymax") - offsets
            return dim, x if letter == "x" else y
        remedy = "Give a grid in metres of a map projection, not in degrees. "
        remedy += suggest(letter, self.dataset.variables)
        raise InputError(f"it has no {letter} axis", remedy, file=self.path)

    def _is_placed_by_attributes(self, field: xr.DataArray) -> bool:
        """Whether `xmin` and `ymax` can be trusted: a cropped file keeps those of the whole."""
        stated = [
            float(self.attrs.get(key, n)) for key, n in zip(("ny", "nx"), field.shape, strict=True)
        ]
        whole = tuple(stated) == field.shape and not field.indexes
        return whole and {"xmin", "ymax", "spacing"} <= self.attrs.keys()

    def _length(self, attribute: str) -> float:
        """A global attribute such as "450 m"."""
        match = re.fullmatch(r"\s*([-+]?\d+\.?\d*(?:e[-+]?\d+)?)(.*)", str(self.attrs[attribute]))
        if match is None:
            remedy = "Write it like '450 m', or add x and y axes"
            raise InputError("it is not a length", remedy, file=self.path, place=attribute)
        return float(match[1]) * unit_factor(match[2].strip(), "length", self.path, attribute)

    def layers(self, name: str) -> dict[str, int]:
        """The sizes of a variable's dimensions besides x and y."""
        sizes = self.dataset[name].sizes
        return {str(dim): size for dim, size in sizes.items() if dim not in self._dims}

    def layer(self, dim: str, index: int) -> Self:
        chosen = copy(self)
        chosen.dataset = self.dataset.isel({dim: index})
        return chosen

    def _block(self, name: str, rows: slice, columns: slice) -> Array:
        place, layers = f"variable {name}", self.layers(name)
        if any(size > 1 for size in layers.values()):
            problem = f"it has several layers along {', '.join(layers)}"
            raise InputError(
                problem, "Give one map, such as their mean", file=self.path, place=place
            )
        window = dict(zip(self._dims, (rows, columns), strict=True)) | dict.fromkeys(layers, 0)
        try:
            return self.dataset[name].variable.isel(window).load().transpose(*self._dims).values
        except RuntimeError as error:
            remedy = "Download the file again"
            raise InputError(
                f"it is damaged ({error})", remedy, file=self.path, place=place
            ) from error


def find_axis(dataset: xr.Dataset, letter: str) -> xr.DataArray | None:
    """The one-dimensional variable that holds the map's x or y."""
    standard_name = f"projection_{letter}_coordinate"
    for name, variable in dataset.variables.items():
        named = str(name).lower() in (letter, f"{letter}axis", f"{letter}1")
        if variable.ndim == 1 and (named or variable.attrs.get("standard_name") == standard_name):
            return dataset[name]
    return None
