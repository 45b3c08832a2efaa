"""Values at scattered points, from a table or from NetCDF variables along one dimension."""

import re
from pathlib import Path
from typing import Self

import numpy as np
import xarray as xr
from pyproj import CRS

from sounding.errors import InputError, suggest
from sounding.io.grids import Box
from sounding.io.projections import project, projection_of
from sounding.io.rasters import find_axis
from sounding.io.sources import Source, unit_factor, with_gaps
from sounding.typing import Floats

_DEGREES = (("lon", "longitude", "long"), ("lat", "latitude"))
_NAME_AND_UNITS = re.compile(r"(.*?)\s*(?:[(\[](.*)[)\]])?")


class PointList(Source):
    """Positions are `x` and `y` on the map, or else longitude and latitude, projected to `crs`."""

    def __init__(self, dataset: xr.Dataset, path: Path, crs: CRS | None) -> None:
        self.path, self.dataset = path, dataset
        self.variables = {
            str(name): {**column.attrs, "dtype": np.dtype(float)}
            for name, column in dataset.variables.items()
            if column.ndim == 1
        }
        on_map = all(find_axis(dataset, letter) is not None for letter in "xy")
        self.crs = projection_of(dataset, path) if on_map else crs
        self.points = (
            np.column_stack([self._metres(a) for a in "xy"]) if on_map else self._projected()
        )
        placed = np.isfinite(self.points).all(axis=1)
        if not placed.any():
            raise InputError("it holds no point with a position", "Give one in each row", file=path)
        self.box = Box.around(self.points[placed])

    @classmethod
    def from_table(cls, path: Path, crs: CRS | None) -> Self:
        """A heading may end in its units, as in "vx (m/day)"."""
        from sounding.io.tables import read_table

        dataset = xr.Dataset()
        for heading, column in read_table(path).items():
            name, units = _NAME_AND_UNITS.fullmatch(" ".join(str(heading).split())).groups("")  # type: ignore[union-attr]
            dataset[name] = ("row", column.to_numpy(), {"units": units})
        points = cls(dataset, path, crs)
        points.needs_units = False
        return points

    def values(self, name: str, box: Box) -> Floats:
        return with_gaps(self._numbers(name)[box.holds(self.points)])

    def _numbers(self, name: str) -> Floats:
        try:
            return self.dataset[name].values.astype(float)
        except (ValueError, TypeError) as error:
            problem, remedy = (
                f"it is not all numbers ({error})",
                "Mend that entry, or leave it empty",
            )
            raise InputError(problem, remedy, file=self.path, place=f"column {name}") from error

    def _metres(self, letter: str) -> Floats:
        axis = find_axis(self.dataset, letter)
        assert axis is not None
        name = str(axis.name)
        return self._numbers(name) * unit_factor(
            axis.attrs.get("units", ""), "length", self.path, name
        )

    def _projected(self) -> Floats:
        if not {name.lower() for name in self.variables} & set(_DEGREES[0]):
            problem = "it has neither x and y nor lon and lat"
            raise InputError(problem, suggest("x", self.variables), file=self.path)
        if self.crs is None:
            problem = "it is in degrees, and the geometry declares no projection"
            raise InputError(problem, "Give x and y in metres", file=self.path)
        degrees = [self._numbers(self.find(names, f"the {names[1]}")) for names in _DEGREES]
        return project(np.column_stack(degrees), self.crs)


def lists_points(dataset: xr.Dataset) -> bool:
    """Whether both coordinates run along the same dimension, which on a grid they do not."""
    x, y = find_axis(dataset, "x"), find_axis(dataset, "y")
    if x is not None and y is not None:
        return x.dims == y.dims
    return all(variable.ndim < 2 for variable in dataset.variables.values())
