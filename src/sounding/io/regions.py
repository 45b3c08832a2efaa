"""Regions of a map, given as a box, a polygon, a GeoJSON file or a gridded mask."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import shapely
from pyproj import CRS
from pyproj.exceptions import CRSError

from sounding.errors import InputError
from sounding.io.grids import Box, Grid
from sounding.io.maps import File, open_raster
from sounding.io.projections import project, require_same
from sounding.io.sources import existing

RegionLike: TypeAlias = File | Sequence[float] | Sequence[Sequence[float]]

_FORMS = "Give [xmin, xmax, ymin, ymax] or a list of [x, y] in metres, or a GeoJSON or mask file"


@dataclass(frozen=True, eq=False)
class Region:
    """What lies inside `polygon` and, if there is a `mask`, on its true cells."""

    polygon: shapely.Geometry
    mask: Grid | None = None

    @property
    def box(self) -> Box:
        xmin, ymin, xmax, ymax = self.polygon.bounds
        return Box(xmin, xmax, ymin, ymax)


def rectangle(box: Box) -> shapely.Polygon:
    return shapely.box(box.xmin, box.ymin, box.xmax, box.ymax)


def read_region(region: RegionLike, crs: CRS | None, within: Box) -> Region:
    """A region in the projection `crs`. A mask is only searched `within` a box."""
    if not isinstance(region, str | PathLike):
        return Region(_valid(_from_numbers(region), None))
    path = existing(Path(region))
    if path.suffix.lower() in (".json", ".geojson"):
        return Region(_from_geojson(path, crs, within))
    with open_raster(path) as raster:
        require_same(raster.crs, crs, within.centre, path)
        name = raster.only_variable(("domain", "region", "basin", "mask"), "the region")
        box = raster.support(name, raster.overlap(within, "the geometry"))
        mask = raster.read(name, box)
        return Region(rectangle(raster.overlap(box, "its mask")), mask.like(mask.values > 0))


def _from_numbers(region: Any) -> shapely.Polygon:
    try:
        numbers = np.array(region, float)
    except (ValueError, TypeError) as error:
        raise InputError("it is not a box or a polygon", _FORMS, place="region") from error
    if np.isfinite(numbers).all():
        if numbers.shape == (4,) and numbers[0] < numbers[1] and numbers[2] < numbers[3]:
            return rectangle(Box(*numbers))
        if numbers.shape[1:] == (2,) and len(numbers) >= 3:
            return shapely.Polygon(numbers)
    raise InputError("it is not a box or a polygon", _FORMS, place="region")


def _from_geojson(path: Path, crs: CRS | None, within: Box) -> shapely.Geometry:
    try:
        document = json.loads(path.read_bytes())
        parts = shapely.get_parts(shapely.from_geojson(json.dumps(document)))
        declared = CRS(document["crs"]["properties"]["name"]) if document.get("crs") else None
    except (ValueError, KeyError, shapely.errors.GEOSException, CRSError) as error:
        raise InputError(f"it is not GeoJSON ({error})", _FORMS, file=path) from error
    polygon = shapely.union_all([_valid(part, path) for part in parts if part.area > 0])
    if (np.abs(_valid(polygon, path).bounds) > [360, 90, 360, 90]).any():
        require_same(declared, crs, within.centre, path)
        return polygon
    if crs is None:
        problem = "it is in degrees, and the geometry declares no projection"
        raise InputError(problem, "Give its vertices in metres", file=path)
    # A side that is straight in degrees is curved on the map.
    curved = shapely.transform(polygon.segmentize(0.05), lambda degrees: project(degrees, crs))
    return shapely.make_valid(curved, method="structure", keep_collapsed=False)


def _valid(polygon: shapely.Geometry, path: Path | None) -> shapely.Geometry:
    if not polygon.is_valid or polygon.area == 0:
        reason = "it has no area" if polygon.is_valid else shapely.is_valid_reason(polygon)
        remedy = "List the vertices of a polygon in order round its edge"
        raise InputError(f"it is not a valid polygon ({reason})", remedy, file=path, place="region")
    return polygon
