"""Bed, thickness and mask in BedMachine's layout, made consistent and put on a mesh."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pyproj import CRS

from sounding.errors import InputError
from sounding.fields.mesh import Mesh
from sounding.io.grids import Box, Grid
from sounding.io.rasters import Raster
from sounding.models.ice.flotation import draught
from sounding.typing import Bools, Floats

THINNEST = 1.0  # m
CLEARANCE = 1.0  # m by which the bed must miss the draught, so that rounding cannot undo the mask.
# The share of the mesh whose heights may be taken from the nearest ice.
MOST_MISSING = 0.03


class Cover(IntEnum):
    UNKNOWN = -1
    OCEAN = 0
    LAND = 1
    GROUNDED = 2
    FLOATING = 3


# Words in `flag_meanings`, in the order tried. Ice over a subglacial lake is not in the sea.
_MEANINGS = {
    Cover.FLOATING: ("float", "shelf"),
    Cover.OCEAN: ("ocean", "sea"),
    Cover.GROUNDED: ("grounded", "glacier", "vostok"),
    Cover.LAND: ("land", "rock"),
}


@dataclass(frozen=True, eq=False)
class Geometry:
    """A window of a product. Off the ice, `bed` and `thickness` repeat the nearest ice cell.

    So they do in the `gaps`, where the product has ice but no heights.
    """

    cover: Grid
    bed: Grid
    thickness: Grid
    ice_density: float
    water_density: float
    crs: CRS | None
    path: Path
    gaps: Grid

    @property
    def ice(self) -> Bools:
        return self.cover.values >= Cover.GROUNDED

    @cached_property
    def grounded(self) -> Grid:
        """1 on grounded ice and 0 on floating ice."""
        on_bed = self.cover.like((self.cover.values == Cover.GROUNDED).astype("float32"))
        return on_bed.where(self.ice).filled()

    def draught(self, thickness: Floats) -> Floats:
        return draught(thickness, self.ice_density / self.water_density)

    def on_mesh(self, mesh: Mesh) -> tuple[Floats, Floats]:
        """The bed at the nodes, and the thickness on the cells.

        Both come from the same nodes, so that the bed's roughness cancels in their sum.
        """
        missing = np.average(self.gaps.nearest(mesh.centroids, False), weights=mesh.areas)
        if missing > MOST_MISSING:
            problem = f"{missing:.0%} of the ice has no thickness or no bed"
            raise InputError(problem, "Fill the gaps, or choose another region", file=self.path)
        bed, at_nodes = (grid.linear(mesh.points) for grid in (self.bed, self.thickness))
        # Interpolation lets a deep cavity undercut the lightly grounded ice beside it.
        grounded = self.grounded.linear(mesh.points) > 0.5
        bed[grounded] = np.maximum(bed, CLEARANCE - self.draught(at_nodes))[grounded]
        thickness = at_nodes[mesh.triangles].mean(axis=1)
        # A cell is thicker than its thinnest corner, and must not run aground there for that.
        afloat = (bed < -self.draught(at_nodes))[mesh.triangles].all(axis=1)
        highest = -self.draught(thickness[afloat]) - CLEARANCE
        np.minimum.at(bed, mesh.triangles[afloat], highest[:, None])
        return bed, thickness


def read_geometry(raster: Raster, box: Box) -> Geometry:
    """Read a window, and move its bed to agree with its mask and its surface."""
    bed = _heights(raster, box, "bed", "bedrock_altitude")
    thickness = _heights(raster, box, "thickness", "land_ice_thickness")
    name = raster.find(["mask"], "the mask")
    cover = _cover(raster.read(name, box).values, raster.variables[name], thickness.values)
    ice, grounded = cover >= Cover.GROUNDED, cover == Cover.GROUNDED
    if not (ice & np.isfinite(bed.values + thickness.values)).any():
        problem = f"there is no ice with a bed and a thickness within {box}"
        raise InputError(problem, "Check the region and the mask's codes", file=raster.path)
    if "surface" in raster.variables:
        base = _heights(raster, box, "surface").values - thickness.values
        bed = bed.like(np.where(grounded & np.isfinite(base), base, bed.values))
    ice_density, water_density = _densities(raster)
    depth = np.maximum(thickness.where(ice).filled().values, THINNEST)
    level, keel = bed.where(ice).filled().values, -draught(depth, ice_density / water_density)
    level = np.where(grounded, level.clip(min=keel + CLEARANCE), level.clip(max=keel - CLEARANCE))
    on_ice = [bed.like(values).where(ice).filled() for values in (level, depth)]
    gaps = bed.like(ice & np.isnan(thickness.values) | grounded & np.isnan(bed.values))
    constants = ice_density, water_density, raster.crs, raster.path
    return Geometry(bed.like(cover), on_ice[0], on_ice[1], *constants, gaps)


def _heights(raster: Raster, box: Box, *names: str) -> Grid:
    name = raster.find(names, f"the {names[0]}")
    factor = raster.factor(name, "length")
    grid = raster.read(name, box)
    return grid.like(grid.values * factor)


def _cover(mask: Floats, attrs: Mapping[str, Any], thickness: Floats) -> Any:
    """Decode a mask. Code 4 differs between products, so unexplained codes go by thickness."""
    cover = np.full(mask.shape, Cover.UNKNOWN, "int8")
    cover[mask > 0] = np.where(thickness[mask > 0] > 0, Cover.GROUNDED, Cover.LAND)
    codes = {int(kind): kind for kind in Cover}
    meanings = str(attrs.get("flag_meanings", "")).lower().split()
    flags = attrs.get("flag_values", range(len(meanings)))
    flags = flags.replace(",", " ").split() if isinstance(flags, str) else np.atleast_1d(flags)
    for flag, meaning in zip(flags, meanings, strict=False):
        kinds = [kind for kind, words in _MEANINGS.items() if any(w in meaning for w in words)]
        codes |= {int(flag): kinds[0]} if kinds else {}
    for code, kind in codes.items():
        cover[mask == code] = kind
    return cover


def _densities(raster: Raster) -> tuple[float, float]:
    """Of ice and of sea water. BedMachine's attributes have units in their names."""
    stated = {name.split("(")[0].strip(): value for name, value in raster.attrs.items()}
    ice, water = stated.get("ice_density", 917.0), stated.get("sea_water_density", 1027.0)
    numeric = all(str(value).replace(".", "", 1).isdigit() for value in (ice, water))
    if not (numeric and 500 < float(ice) < float(water) < 1500):
        problem = f"the densities of ice and sea water are {ice} and {water}"
        raise InputError(problem, "Give numbers in kg m-3, such as 917 and 1027", file=raster.path)
    return float(ice), float(water)
