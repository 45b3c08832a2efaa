"""Further gridded maps, such as mass balance, melt or hardness, sampled on a glacier's mesh."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

import numpy as np
import xarray as xr
from pyproj import CRS

from sounding.errors import InputError
from sounding.io.grids import Box, Grid
from sounding.io.maps import File, open_raster
from sounding.io.netcdf import NetcdfRaster
from sounding.io.projections import require_same
from sounding.io.rasters import Raster
from sounding.models.ice.glacier import Glacier
from sounding.typing import Floats

_LEAST_COVERAGE = 0.5


def read_map(
    path: File,
    glacier: Glacier,
    *,
    variable: str | None = None,
    quantity: Literal["rate", "length", "hardness", "mask"],
    at: Literal["node", "cell"] = "cell",
    names: Sequence[str] = (),
    gaps: bool = False,
    layer: int | None = None,
) -> Floats:
    """Sample a gridded map on the glacier's mesh, with gaps filled from the nearest value.

    A rate comes in metres of ice a year and a hardness in Pa yr^(1/3). A mask comes as 1 where it
    is positive and 0 elsewhere, gaps included. `names` are tried in turn when no `variable` is
    given and the file has several. With `gaps`, those are NaN. `layer` picks one of a series.
    """
    points = glacier.mesh.points if at == "node" else glacier.mesh.centroids
    box, what = Box.around(glacier.mesh.points), f"the {quantity}"
    with open_raster(path) as whole:
        raster: Raster = whole
        require_same(raster.crs, CRS(glacier.crs) if glacier.crs else None, box.centre, raster.path)
        name = _variable(raster, variable, names, what)
        if layer is not None and isinstance(raster, NetcdfRaster):
            raster = raster.layer(_time_dimension(raster, name), layer)
        grid = raster.read(name, raster.overlap(box, "the mesh"))
        if quantity == "mask":
            return (grid.nearest(points) > 0).astype(float)
        factor = raster.factor(name, quantity, glacier.ice_density)
    if gaps:
        return factor * np.where(grid.box.holds(points), grid.linear(points), np.nan)
    _require_coverage(grid, glacier, path, name)
    return factor * grid.filled().linear(points)


def read_series(
    path: File, glacier: Glacier, start: float | None, years: float, **how: Any
) -> dict[float, Floats]:
    """A map's layers, by years since `start` (by default the first), as far as a run needs them."""
    with open_raster(path) as raster:
        name = _variable(
            raster, how.get("variable"), how.get("names", ()), f"the {how['quantity']}"
        )
        if not (isinstance(raster, NetcdfRaster) and (dim := _time_dimension(raster, name))):
            return {0: read_map(path, glacier, **how)}
        dates = _decimal_years(raster, dim)
    times = dates - (dates[0] if start is None else start)
    margin = np.diff(times).max()
    if times[0] > margin or times[-1] < years - margin:
        problem = f"it runs from {dates[0]:.6g} to {dates[-1]:.6g}, which is not the whole forecast"
        raise InputError(problem, "Change the forecast's `start` or `years`", file=path)
    layers = np.flatnonzero((-margin <= times) & (times <= years + margin))
    return {times[i].item(): read_map(path, glacier, layer=i.item(), **how) for i in layers}


def _variable(raster: Raster, variable: str | None, names: Sequence[str], what: str) -> str:
    return raster.find([variable], what) if variable else raster.only_variable(names, what)


def _time_dimension(raster: NetcdfRaster, name: str) -> str:
    return next((dim for dim, size in raster.layers(name).items() if size > 1), "")


def _decimal_years(raster: NetcdfRaster, dim: str) -> Floats:
    axis, remedy = raster.dataset.variables.get(dim), "Give it rising dates or years, or their mean"
    if axis is not None and " since " in axis.attrs.get("units", ""):
        with suppress(ValueError):  # Years and months since a date have no fixed length.
            axis = xr.decode_cf(xr.Dataset({"dates": axis}))["dates"].dt.decimal_year.variable
    elif not re.search("(?i)time|year|date", dim):
        axis = None
    units = "" if axis is None else axis.attrs.get("units", "")
    if axis is not None and (since := re.match(r"(?i)(year|month)s? since (\d+)", units)):
        axis = axis / (1 if since[1].lower() == "year" else 12) + int(since[2])
    if axis is None or axis.dtype.kind not in "fiu" or not (np.diff(axis) > 0).all():
        raise InputError(f"it has several layers along {dim}", remedy, file=raster.path)
    return np.asarray(axis, float)


def _require_coverage(grid: Grid, glacier: Glacier, path: File, name: str) -> None:
    """A map must cover most of the mesh or, as one of melt does, most of the floating ice."""
    mesh = glacier.mesh
    known = np.isfinite(grid.nearest(mesh.centroids))
    afloat = glacier.height_above_flotation < 0
    shares = [np.average(known, weights=a) for a in (mesh.areas, mesh.areas * afloat) if a.any()]
    if max(shares) < _LEAST_COVERAGE:
        problem = f"it covers only {shares[0]:.0%} of the mesh"
        raise InputError(problem, "Give a map that covers it", file=path, place=f"variable {name}")
