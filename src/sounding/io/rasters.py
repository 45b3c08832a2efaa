"""Gridded files, of which only the window that is asked for is ever read."""

import re
from abc import abstractmethod
from collections.abc import Mapping
from copy import copy
from pathlib import Path
from typing import Any, Self

import numpy as np
import xarray as xr

from sounding.errors import InputError, suggest
from sounding.io.grids import Box, Grid, extent
from sounding.io.projections import projection_of
from sounding.io.sources import Source, describe, unit_factor, with_gaps
from sounding.typing import Array, Floats

# A basin 1,000 km square has 17 million cells at 240 m. Antarctica has 178 million at 500 m.
MOST_CELLS = 80_000_000
_CELLS_IN_A_STRIP = 8_000_000
_MARGIN = 3  # Cells read around a box, to interpolate and to see what lies beyond its edge.


class Raster(Source):
    """`x` and `y` are the cell centres in metres, in the file's order."""

    x: Floats
    y: Floats
    attrs: Mapping[str, Any] = {}

    @abstractmethod
    def _block(self, name: str, rows: slice, columns: slice) -> Array:
        """A window (y, x) in the file's order."""

    def _set_axes(self, x: Floats, y: Floats) -> None:
        for name, steps in (("x", np.diff(x)), ("y", np.diff(y))):
            if not (steps.size and ((steps > 0).all() or (steps < 0).all())):
                remedy = "Give a grid with two or more cells each way, in order"
                raise InputError("it neither rises nor falls", remedy, file=self.path, place=name)
        self.x, self.y, self.box = x, y, extent(np.sort(x), np.sort(y))

    def read(self, name: str, box: Box) -> Grid:
        """The window around a box, as stored but with both axes rising."""
        rows, columns = _span(self.y, box.ymin, box.ymax), _span(self.x, box.xmin, box.xmax)
        x, y = self.x[columns], self.y[rows]
        if x.size * y.size > MOST_CELLS:
            problem = f"the region holds {x.size * y.size:,} cells; the limit is {MOST_CELLS:,}"
            raise InputError(problem, "Give a smaller `region`", file=self.path, place=name)
        across, up = (slice(None, None, 1 if axis[1] > axis[0] else -1) for axis in (x, y))
        return Grid(x[across], y[up], with_gaps(self._block(name, rows, columns))[up, across])

    def values(self, name: str, box: Box) -> Floats:
        return self.read(name, box).values

    def support(self, name: str, box: Box) -> Box:
        """The box around a mask's positive cells near `box`, found a strip at a time."""
        rows, columns = _span(self.y, box.ymin, box.ymax), _span(self.x, box.xmin, box.xmax)
        height, corners = max(_CELLS_IN_A_STRIP // self.x[columns].size, 1), []
        for start in range(rows.start, rows.stop, height):
            strip = slice(start, min(start + height, rows.stop))
            inside = with_gaps(self._block(name, strip, columns)) > 0
            if inside.any():
                x, y = self.x[columns][inside.any(axis=0)], self.y[strip][inside.any(axis=1)]
                corners += [(x.min(), y.min()), (x.max(), y.max())]
        if not corners:
            problem, remedy = f"it marks no cell within {box}", "Set it to 1 inside the region"
            raise InputError(problem, remedy, file=self.path, place=f"variable {name}")
        return Box.around(np.array(corners)).grown(abs(self.x[1] - self.x[0]))

    def upside_down(self) -> Self:
        """The same file, with its rows taken to run the other way."""
        turned = copy(self)
        turned.y = self.y[::-1]
        return turned

    def only_variable(self, likely: tuple[str, ...], what: str) -> str:
        """The file's one variable, or else the first of the likely ones."""
        if len(self.variables) == 1:
            return next(iter(self.variables))
        if not likely:
            remedy = f"Name the one that holds {what}: {', '.join(self.variables)}"
            raise InputError("it has several variables", remedy, file=self.path)
        return self.find(likely, what)


def _span(axis: Floats, low: float, high: float) -> slice:
    first, last = np.searchsorted(np.sort(axis), [low, high])
    start, stop = int(max(first - _MARGIN, 0)), int(min(last + _MARGIN, axis.size))
    return slice(start, stop) if axis[1] > axis[0] else slice(axis.size - stop, axis.size - start)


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
        if fields and {"xmin", "ymax", "spacing"} <= self.attrs.keys():
            dim, step = str(fields[0].dims["yx".index(letter)]), self._length("spacing")
            offsets = step * np.arange(self.dataset.sizes[dim])
            x, y = self._length("xmin") + offsets, self._length("ymax") - offsets
            return dim, x if letter == "x" else y
        remedy = "Give a grid in metres of a map projection, not in degrees. "
        remedy += suggest(letter, self.dataset.variables)
        raise InputError(f"it has no {letter} axis", remedy, file=self.path)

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
