"""Values at scattered points, from a table or from NetCDF variables along one dimension."""

import re
from abc import abstractmethod
from pathlib import Path

import numpy as np
import xarray as xr
from pyproj import CRS
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import KDTree, QhullError

from sounding.errors import InputError
from sounding.io.grids import Box, Grid
from sounding.io.netcdf import find_axis
from sounding.io.projections import project, projection_of
from sounding.io.sources import Source, describe, with_gaps
from sounding.io.tables import numbers_in, read_table
from sounding.typing import Floats

_METRES = (["x", "projection_x_coordinate"], ["y", "projection_y_coordinate"])
_DEGREES = (["lon", "longitude", "long"], ["lat", "latitude"])


class PointList(Source):
    """Positions are `x` and `y` on the map, or else longitude and latitude."""

    points: Floats

    @abstractmethod
    def _column(self, name: str) -> Floats: ...

    def values(self, name: str, box: Box) -> Floats:
        return with_gaps(self._column(name)[box.holds(self.points)])

    def _place(self, crs: CRS | None) -> None:
        """Find the points on the map. Degrees are projected to `crs`."""
        found = {name.lower() for name in self.variables}
        if "x" not in found and found & set(_DEGREES[0]):
            self.crs, self.points = crs, self._projected(crs)
        else:
            axes = [self.find(names, f"the {names[0]} coordinate") for names in _METRES]
            self.points = np.column_stack(
                [self._column(a) * self.factor(a, "length") for a in axes]
            )
        placed = np.isfinite(self.points).all(axis=1)
        if not placed.any():
            raise InputError("no point has a position", "Give one in each row", file=self.path)
        self.box = Box.around(self.points[placed])

    def _projected(self, crs: CRS | None) -> Floats:
        if crs is None:
            problem = "it is in degrees, and the geometry declares no projection"
            raise InputError(problem, "Give x and y in metres", file=self.path)
        degrees = [self._column(self.find(names, f"the {names[1]}")) for names in _DEGREES]
        return project(np.column_stack(degrees), crs)


class TablePoints(PointList):
    """Units may stand in a row of their own, or end a heading, as in "vx (m/day)"."""

    needs_units = False

    def __init__(self, path: Path, crs: CRS | None) -> None:
        self.path, self.crs, self._table = path, None, read_table(path)
        self._headings: dict[str, str] = {}
        self.variables: dict[str, dict[str, object]] = {}
        for heading in self._table:
            name, *rest = re.split(r"\s*[(\[]", heading, maxsplit=1)
            name = re.sub(r"[\s-]+", "_", name)
            if name in self._headings:
                raise InputError(f"two columns are named '{name}'", "Rename one", file=path)
            units = (
                rest[0][:-1] if rest else self._table.attrs["units"].get(heading, "").strip("()[]-")
            )
            self._headings[name] = heading
            self.variables[name] = {"units": units, "dtype": np.dtype(float)}
        self._place(crs)

    def _column(self, name: str) -> Floats:
        return numbers_in(self._table, self._headings[name]).to_numpy(float)


class NetcdfPoints(PointList):
    def __init__(self, dataset: xr.Dataset, path: Path, crs: CRS | None) -> None:
        self.path, self.crs, self._dataset = path, projection_of(dataset, path), dataset
        longest = max(dataset.sizes.values(), default=0)
        self.variables = {
            str(name): describe(dataset[name])
            for name, variable in dataset.variables.items()
            if variable.shape == (longest,) and variable.dtype.kind in "fiu"
        }
        self._place(crs)

    def _column(self, name: str) -> Floats:
        return self._dataset[name].values.astype(float)


def lists_points(dataset: xr.Dataset) -> bool:
    """Whether both coordinates run along the same dimension, which on a grid they do not."""
    x, y = find_axis(dataset, "x"), find_axis(dataset, "y")
    if x is not None and y is not None:
        return x.dims == y.dims
    return all(variable.ndim < 2 for variable in dataset.variables.values())


def gridded(points: Floats, values: Floats, like: Grid, path: Path) -> list[Grid]:
    """Interpolate scattered values, leaving gaps far from every point."""
    distinct = np.unique(points, axis=0)
    try:
        interpolate = LinearNDInterpolator(points, values, rescale=True)
    except QhullError as error:
        problem, remedy = "its usable points do not span an area", "Give more points"
        raise InputError(problem, remedy, file=path) from error
    neighbour = KDTree(distinct).query(distinct, k=[min(5, len(distinct))])[0]
    centres = like.centres(np.ones(like.values.shape, bool))
    distance, nearest = KDTree(points).query(centres)
    field = interpolate(centres)
    field = np.where(np.isnan(field), values[nearest], field)
    field[distance > max(np.quantile(neighbour, 0.9), like.spacing)] = np.nan
    return [like.like(component.reshape(like.values.shape)) for component in field.T]
