"""Observed velocities: as points to fit, and as a gridded field to mesh by and to start from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from sounding.errors import InputError
from sounding.fields.mesh import Mesh
from sounding.io.grids import Box, Grid
from sounding.io.netcdf import NetcdfRaster
from sounding.io.points import PointList, gridded
from sounding.io.rasters import Raster
from sounding.io.sources import Source
from sounding.models.ice.geometry import Cover
from sounding.models.ice.outliers import wild
from sounding.models.ice.products import ErrorChoice, Layout, choose
from sounding.problem.observations import Observed
from sounding.typing import Bools, Floats

# An error stored as a whole number reads 0 when it is small. It gets the most that rounds to 0.
_ROUNDED_ERROR = 0.5

# A window with more cells is thinned. No mesh resolves them, and their errors are not independent.
MOST_VELOCITIES = 3_000_000

# In m/yr: three times the top speed of any outlet glacier.
FASTEST = 50_000

# No shallow-shelf model is truer than this, however small the errors that a product states.
DISCREPANCY = "0.2% + 1"
# Where it states none, errors are inferred, but not below those of a good satellite mosaic.
UNSTATED = "0.5% + 3"


@dataclass(frozen=True, eq=False)
class Velocities:
    """`values` and `errors` at `points` on the ice, each (points, 2), and the same as `grids`.

    `gaps` are the places on the ice where a velocity is missing.
    """

    path: Path
    points: Floats
    values: Floats
    errors: Floats | None
    grids: list[Grid]
    gaps: Floats
    attrs: dict[str, Any]

    def at(self, points: Floats) -> Floats:
        """The velocity anywhere, with gaps filled from the nearest value."""
        return np.column_stack([grid.filled().linear(points) for grid in self.grids])

    def observed(self, mesh: Mesh, share: str | None, discrepancy: float | str | None) -> Observed:
        """A `share` of each velocity, such as "5%", replaces the errors that were read."""
        inside = mesh.locate(self.points) >= 0
        keep = inside if self.errors is None else inside & np.isfinite(self.errors).all(axis=1)
        if not inside.any():
            raise InputError("it has no velocity on the mesh", "Check the region", file=self.path)
        if keep.sum() < inside.sum() / 2:
            problem = f"only {keep.sum():,} of the {inside.sum():,} velocities have a valid error"
            remedy = "Set `error` to other variables, or to a number of m/yr"
            raise InputError(problem, remedy, file=self.path, place=self.attrs["error_source"])
        dropped = {
            "dropped_outside_mesh": ~inside,
            "dropped_no_velocity": mesh.locate(self.gaps) >= 0,
            "dropped_no_error": inside & ~keep,
        }
        attrs = self.attrs | {reason: int(points.sum()) for reason, points in dropped.items()}
        x, y = (("point", axis, {"units": "m"}) for axis in self.points[keep].T)
        coords = {"x": x, "y": y, "component": ["x", "y"]}
        values = xr.DataArray(self.values[keep], coords, ("point", "component"), attrs=attrs)
        if share:
            values.attrs["error_source"] = share
        errors = share or (None if self.errors is None else self.errors[keep])
        usual = UNSTATED if errors is None else DISCREPANCY
        return Observed(values, errors, usual if discrepancy is None else discrepancy)


def read_velocities(
    source: Raster | PointList, cover: Grid, error: ErrorChoice, year: int | None
) -> Velocities:
    """Read the velocities on the ice of `cover`, in m/yr."""
    box = source.overlap(cover.box, "the region")
    source, layout = choose(source, error, year)
    product = f"{source.path.name} ({', '.join(layout.components)})" + f", {year}" * bool(year)
    if isinstance(source, Raster):
        source = source.thinned(box, MOST_VELOCITIES)
        product += f", one row and column in {source.stride}" * (source.stride > 1)
        if _is_upside_down(source, layout, cover):
            source, product = source.upside_down(), f"{product}, rows reversed to match the mask"
    values = np.stack([_speeds(source, name, box) for name in layout.components], axis=-1)
    errors, rounded = _errors(source, layout, box)
    known, on_ice = _measured(source, layout, values, errors), _on_ice(source, box, cover)
    keep = known & on_ice
    if not keep.any():
        remedy = "Check the region, and that the files are of the same place"
        raise InputError(f"it has no velocity on the ice within {box}", remedy, file=source.path)
    if (typical := np.median(np.linalg.norm(values[keep], axis=1))) > FASTEST:
        problem = f"half of its speeds exceed {typical:.3g} m/yr"
        raise InputError(
            problem, "Correct their units", file=source.path, place=layout.components[0]
        )
    stated = None if errors is None else np.broadcast_to(errors, values.shape)
    outliers = wild(
        _positions(source, box, keep), values[keep], None if stated is None else stated[keep]
    )
    keep[keep] = ~outliers
    attrs = {
        "units": "m year-1",
        "product": product,
        "error_source": layout.error_source + f", stored 0 read as {_ROUNDED_ERROR}" * rounded,
        "dropped_off_ice": int((known & ~on_ice).sum()),
        "dropped_outlier": int(outliers.sum()),
    }
    points, gaps = _positions(source, box, keep), _positions(source, box, on_ice & ~known)
    if isinstance(source, Raster):
        grids = [source.lattice(box).like(values[..., axis]).where(keep) for axis in range(2)]
    else:
        attrs["dropped_no_position"] = int((~np.isfinite(source.points)).any(axis=1).sum())
        grids = gridded(points, values[keep], cover, source.path)
    errors = None if stated is None else stated[keep]
    return Velocities(source.path, points, values[keep], errors, grids, gaps, attrs)


def _positions(source: Raster | PointList, box: Box, chosen: Bools) -> Floats:
    if isinstance(source, Raster):
        return source.lattice(box).centres(chosen)
    return source.points[box.holds(source.points)][chosen]


def _on_ice(source: Raster | PointList, box: Box, cover: Grid) -> Bools:
    if isinstance(source, Raster):
        return cover.onto(source.lattice(box), Cover.UNKNOWN).values >= Cover.GROUNDED
    return cover.nearest(source.points[box.holds(source.points)], Cover.UNKNOWN) >= Cover.GROUNDED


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
    known: Bools = np.isfinite(values[..., 0] + values[..., 1])
    if isinstance(source, PointList) or _is_whole(source, layout.components[0]):
        return known
    vouched = np.isfinite(errors).all(axis=-1) if errors is not None and layout.errors else False
    return known & ((values != 0).any(axis=-1) | vouched)


def _is_upside_down(source: Raster, layout: Layout, cover: Grid) -> bool:
    """Whether a file with a `yaxis`, which may not follow the rows, fits the mask turned over."""
    if not isinstance(source, NetcdfRaster) or "yaxis" not in source.dataset.variables:
        return False
    ice, misses = cover.values >= Cover.GROUNDED, []
    for candidate in (source, source.upside_down()):
        speeds = candidate.read(layout.components[0], cover.box).onto(cover).values
        misses.append(((np.abs(speeds) > 0) != ice).sum())
    return bool(misses[1] < misses[0] / 2)
