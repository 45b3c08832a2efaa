"""Observed velocities: as points to fit, and as a gridded field to mesh by and to start from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import KDTree, QhullError

from sounding.errors import InputError
from sounding.fields.mesh import Mesh
from sounding.io.grids import Box, Grid
from sounding.io.points import PointList
from sounding.io.rasters import NetcdfRaster, Raster
from sounding.io.sources import Source
from sounding.models.ice.geometry import Cover
from sounding.models.ice.products import ErrorChoice, Layout, choose
from sounding.problem.observations import Observed
from sounding.typing import Bools, Floats

# An error stored as a whole number reads 0 when it is small. It gets the most that rounds to 0.
_ROUNDED_ERROR = 0.5


@dataclass(frozen=True, eq=False)
class Velocities:
    """`values` and `errors` at `points` on the ice, each (points, 2), and the same as `grids`."""

    path: Path
    points: Floats
    values: Floats
    errors: Floats | None
    grids: list[Grid]
    attrs: dict[str, Any]

    def at(self, points: Floats) -> Floats:
        """The velocity anywhere, with gaps filled from the nearest value."""
        return np.column_stack([grid.filled().linear(points) for grid in self.grids])

    def observed(self, mesh: Mesh) -> Observed:
        inside = mesh.locate(self.points) >= 0
        keep = inside if self.errors is None else inside & np.isfinite(self.errors).all(axis=1)
        if not keep.any():
            lacking = f" has a valid error ({self.attrs['error_source']})" * bool(inside.any())
            remedy = "Set `error` to other variables or a number" if lacking else "Check the region"
            problem = f"no velocity on the mesh{lacking or ' is known'}"
            raise InputError(problem, remedy, file=self.path)
        dropped = {"dropped_outside_mesh": ~inside, "dropped_no_error": inside & ~keep}
        attrs = self.attrs | {reason: int(points.sum()) for reason, points in dropped.items()}
        x, y = (("point", axis, {"units": "m"}) for axis in self.points[keep].T)
        coords = {"x": x, "y": y, "component": ["x", "y"]}
        values = xr.DataArray(self.values[keep], coords, ("point", "component"), attrs=attrs)
        return Observed(values, None if self.errors is None else self.errors[keep])


def read_velocities(
    source: Raster | PointList, cover: Grid, error: ErrorChoice, year: int | None
) -> Velocities:
    """Read the velocities on the ice of `cover`, in m/yr."""
    box = source.overlap(cover.box, "the region")
    source, layout = choose(source, error, year)
    attrs: dict[str, Any] = {"units": "m year-1", "product": _product(source, layout, year)}
    if isinstance(source, NetcdfRaster) and _is_upside_down(source, layout, cover):
        source = source.upside_down()
        attrs["product"] += ", rows reversed to match the ice mask"
    values = np.stack([_speeds(source, name, box) for name in layout.components], axis=-1)
    errors, rounded = _errors(source, layout, box)
    known = _measured(source, layout, values, errors)
    if isinstance(source, Raster):
        lattice = source.read(layout.components[0], box)
        on_ice = cover.onto(lattice, Cover.UNKNOWN).values >= Cover.GROUNDED
        points = lattice.centres(known & on_ice)
    else:
        listed = source.points[box.holds(source.points)]
        on_ice = cover.nearest(listed, Cover.UNKNOWN) >= Cover.GROUNDED
        points = listed[known & on_ice]
    keep = known & on_ice
    if not keep.any():
        remedy = "Check the region, and that the files are of the same place"
        raise InputError(f"it has no velocity on the ice within {box}", remedy, file=source.path)
    if isinstance(source, Raster):
        grids = [lattice.like(values[..., axis]).where(keep) for axis in range(2)]
    else:
        grids = _gridded(points, values[keep], cover, source.path)
    attrs["error_source"] = layout.error_source + f", stored 0 read as {_ROUNDED_ERROR}" * rounded
    attrs["dropped_no_velocity"] = int((on_ice & ~known).sum())
    attrs["dropped_off_ice"] = int((known & ~on_ice).sum())
    stated = None if errors is None else np.broadcast_to(errors, values.shape)[keep]
    return Velocities(source.path, points, values[keep], stated, grids, attrs)


def _product(source: Source, layout: Layout, year: int | None) -> str:
    return f"{source.path.name} ({', '.join(layout.components)})" + (f", {year}" if year else "")


def _speeds(source: Source, name: str, box: Box) -> Floats:
    return source.factor(name, "speed") * source.values(name, box)


def _is_whole(source: Source, name: str) -> bool:
    return np.issubdtype(source.variables[name]["dtype"], np.integer)


def _errors(source: Source, layout: Layout, box: Box) -> tuple[Floats | None, bool]:
    """Errors that broadcast against the components, and whether any had been rounded to 0."""
    if not layout.errors:
        return None if layout.constant is None else np.array(layout.constant), False
    columns, rounded = [], False
    for name in layout.errors:
        stored = source.values(name, box)
        if _is_whole(source, name) and (stored == 0).any():
            stored[stored == 0], rounded = _ROUNDED_ERROR, True
        # An error with no units of its own shares the velocity's.
        with_units = name if source.variables[name].get("units") else layout.components[0]
        columns.append(stored * source.factor(with_units, "speed"))
    errors = np.stack(columns, axis=-1)
    if len(columns) == 1:
        errors /= np.sqrt(2)
    if layout.count:
        errors *= np.sqrt(source.values(layout.count, box).clip(min=0))[..., None]
    errors[errors <= 0] = np.nan
    return errors, rounded


def _measured(source: Source, layout: Layout, values: Floats, errors: Floats | None) -> Bools:
    """Where both components are known.

    MEaSUREs stores a gap as two zeros. They count as still ice only in a list of points, in whole
    numbers, or with a stated error.
    """
    known = np.isfinite(values).all(axis=-1)
    if isinstance(source, PointList) or _is_whole(source, layout.components[0]):
        return known
    vouched = np.isfinite(errors).all(axis=-1) if errors is not None and layout.errors else False
    return known & ((values != 0).any(axis=-1) | vouched)


def _is_upside_down(source: NetcdfRaster, layout: Layout, cover: Grid) -> bool:
    """Whether a file with a `yaxis`, which may not follow the rows, fits the mask turned over."""
    if "yaxis" not in source.dataset.variables:
        return False
    ice, misses = cover.values >= Cover.GROUNDED, []
    for candidate in (source, source.upside_down()):
        speeds = candidate.read(layout.components[0], cover.box).onto(cover).values
        misses.append(((np.abs(speeds) > 0) != ice).sum())
    return bool(misses[1] < misses[0] / 2)


def _gridded(points: Floats, values: Floats, like: Grid, path: Path) -> list[Grid]:
    """Interpolate scattered values, leaving gaps far from every point."""
    distinct = np.unique(points, axis=0)
    try:
        interpolate = LinearNDInterpolator(points, values, rescale=True)
    except QhullError as error:
        problem, remedy = "its points on the ice do not span an area", "Give more points"
        raise InputError(problem, remedy, file=path) from error
    tree = KDTree(points)
    neighbour = KDTree(distinct).query(distinct, k=[min(5, len(distinct))])[0]
    centres = like.centres(np.ones(like.values.shape, bool))
    distance, nearest = tree.query(centres)
    field = interpolate(centres)
    field = np.where(np.isnan(field), values[nearest], field)
    field[distance > max(np.quantile(neighbour, 0.9), like.spacing)] = np.nan
    return [like.like(component.reshape(like.values.shape)) for component in field.T]
