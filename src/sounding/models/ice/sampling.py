"""Further gridded maps, such as mass balance, melt or hardness, sampled on a glacier's mesh."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pyproj import CRS

from sounding.errors import InputError
from sounding.io.grids import Box, Grid
from sounding.io.maps import File, open_raster
from sounding.io.projections import require_same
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
) -> Floats:
    """Sample a gridded map on the glacier's mesh, with gaps filled from the nearest value.

    A rate comes in metres of ice a year and a hardness in Pa yr^(1/3). A mask comes as 1 where it
    is positive and 0 elsewhere, gaps included. `names` are tried in turn when no `variable` is
    given and the file has several.
    """
    points = glacier.mesh.points if at == "node" else glacier.mesh.centroids
    box, what = Box.around(glacier.mesh.points), f"the {quantity}"
    with open_raster(path) as raster:
        require_same(raster.crs, CRS(glacier.crs) if glacier.crs else None, box.centre, raster.path)
        name = raster.find([variable], what) if variable else raster.only_variable(names, what)
        grid = raster.read(name, raster.overlap(box, "the mesh"))
        if quantity == "mask":
            return (grid.nearest(points) > 0).astype(float)
        factor = raster.factor(name, quantity, glacier.ice_density)
    _require_coverage(grid, glacier, path, name)
    return factor * grid.filled().linear(points)


def _require_coverage(grid: Grid, glacier: Glacier, path: File, name: str) -> None:
    """A map must cover most of the mesh or, as one of melt does, most of the floating ice."""
    mesh = glacier.mesh
    known = np.isfinite(grid.nearest(mesh.centroids))
    afloat = glacier.height_above_flotation < 0
    shares = [np.average(known, weights=a) for a in (mesh.areas, mesh.areas * afloat) if a.any()]
    if max(shares) < _LEAST_COVERAGE:
        problem = f"it covers only {shares[0]:.0%} of the mesh"
        raise InputError(problem, "Give a map that covers it", file=path, place=f"variable {name}")
