"""From published data products to a meshed glacier and the velocities observed on it."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from sounding.errors import InputError, suggest
from sounding.fields.mesh import Mesh
from sounding.fields.mesh_files import read_mesh
from sounding.fields.meshing import MOST_CELLS
from sounding.io.grids import Box
from sounding.io.maps import File, open_raster, open_source
from sounding.io.projections import map_scale, require_same
from sounding.io.rasters import Raster
from sounding.io.regions import Region, RegionLike, read_region, rectangle
from sounding.models.ice.domain import surveyed
from sounding.models.ice.geometry import Geometry, read_geometry
from sounding.models.ice.glacier import Boundary, Glacier
from sounding.models.ice.meshes import adopt_mesh, make_mesh
from sounding.models.ice.products import BANDS, ErrorChoice, is_series
from sounding.models.ice.sampling import read_map
from sounding.models.ice.velocities import Velocities, read_velocities
from sounding.problem.observations import Observations

__all__ = ["read_glacier", "read_map"]

FEWEST_CELLS = 50
_WALLS = {"fixed": Boundary.LAND, "free-slip": Boundary.FREE_SLIP}


def read_glacier(
    geometry: File,
    velocity: File | Sequence[File],
    *,
    elements: int | None = None,
    resolution: float | None = None,
    region: RegionLike | None = None,
    mesh: File | Mesh | None = None,
    mesh_velocity: File | Sequence[File] | None = None,
    error: ErrorChoice = None,
    discrepancy: float | str | None = None,
    year: int | None = None,
    walls: Literal["fixed", "free-slip"] = "fixed",
) -> tuple[Glacier, Observations]:
    """Mesh the ice in a geometry file, and gather the velocities observed on it.

    The mesh has about `elements` triangles, with edges down to `resolution` metres, and is finest
    where `mesh_velocity` (by default `velocity`) shows fast deformation; or it is your own `mesh`.
    `region` is a box (xmin, xmax, ymin, ymax), a list of vertices, or a GeoJSON or mask file.
    `error` names the error variables, or like `discrepancy` is a number of m/yr or a share such as
    "5% + 2". `year` picks an epoch, and `walls` is how ice meets ice-free land.
    """
    _check_options(elements, resolution, mesh, region=region, mesh_velocity=mesh_velocity)
    if walls not in _WALLS:
        raise InputError(f"it is {walls!r}", suggest(walls, _WALLS), place="walls")
    share = error if isinstance(error, str) and "%" in error else None
    own = mesh if mesh is None or isinstance(mesh, Mesh) else read_mesh(mesh)
    with open_raster(geometry) as raster, open_source(velocity, raster.crs, BANDS) as source:
        require_same(source.crs, raster.crs, raster.box.centre, source.path)
        shared = source.overlap(raster.box, f"the geometry in {raster.path.name}")
        limits = _limits(raster, region) if own is None else [_footprint(raster, own)]
        box = _window(raster, limits) if limits else shared
        ice = read_geometry(raster, box)
        velocities = read_velocities(source, ice.cover, 1.0 if share else error, year)
    if own is None:
        guide = velocities if mesh_velocity is None else _guide(mesh_velocity, ice)
        limits = limits or [
            Region(rectangle(box), ice.cover.like(surveyed(ice.cover, velocities.grids[0])))
        ]
        cells, surroundings = make_mesh(ice, limits, guide, elements, resolution)
    else:
        cells, surroundings = adopt_mesh(ice, own)
    bed, thickness = ice.on_mesh(cells)
    boundary = surroundings.classify(cells)
    glacier = Glacier(
        cells,
        bed,
        thickness,
        velocity=velocities.at(cells.points),
        boundary=np.where(boundary == Boundary.LAND, _WALLS[walls], boundary),
        map_scale=map_scale(ice.crs, cells.centroids),
        ice_density=ice.ice_density,
        water_density=ice.water_density,
        crs=ice.crs.to_string() if ice.crs else "",
    )
    return glacier, Observations(velocity=velocities.observed(cells, share, discrepancy))


def _check_options(
    elements: int | None, resolution: float | None, mesh: object, **others: object
) -> None:
    if elements is not None and not FEWEST_CELLS <= elements <= MOST_CELLS:
        remedy = f"Give from {FEWEST_CELLS} to {MOST_CELLS:,}"
        raise InputError(f"it is {elements:,}", remedy, place="elements")
    if resolution is not None and not 0 < resolution < np.inf:
        raise InputError(f"it is {resolution}", "Give a size in metres", place="resolution")
    for name, value in {"elements": elements, "resolution": resolution, **others}.items():
        if mesh is not None and value is not None:
            raise InputError("it has no effect on your own `mesh`", "Leave one out", place=name)


def _limits(raster: Raster, region: RegionLike | None) -> list[Region]:
    """The region that was asked for, and the file's own."""
    limits = [] if region is None else [read_region(region, raster.crs, raster.box)]
    if "domain" in raster.variables:
        box = raster.support("domain", _window(raster, limits))
        domain = raster.read("domain", box)
        limits.append(Region(rectangle(box), domain.like(domain.values > 0)))
    return limits


def _footprint(raster: Raster, mesh: Mesh) -> Region:
    box = Box.around(mesh.points)
    raster.overlap(box, "the mesh")
    if not raster.box.grown(abs(raster.x[1] - raster.x[0])).holds(mesh.points).all():
        problem = f"it covers {raster.box}, which is only part of the mesh ({box})"
        raise InputError(problem, "Give a geometry that covers the mesh", file=raster.path)
    longest = np.linalg.norm(mesh.normals[mesh.on_boundary], axis=1).max()
    return Region(rectangle(box.grown(longest)))


def _window(raster: Raster, limits: list[Region]) -> Box:
    box = raster.box
    for limit in limits:
        shared = raster.overlap(limit.box, "the region").overlap(box)
        if shared is None:
            remedy = "Move the region, or remove `domain` from the file"
            raise InputError("its `domain` lies outside the region", remedy, file=raster.path)
        box = shared
    return box


def _guide(file: File | Sequence[File], ice: Geometry) -> Velocities:
    with open_source(file, ice.crs, BANDS) as source:
        require_same(source.crs, ice.crs, ice.cover.box.centre, source.path)
        if is_series(source):
            remedy = "Give a single map, such as their mean, as `mesh_velocity`"
            raise InputError("it holds several years", remedy, file=source.path)
        return read_velocities(source, ice.cover, error=1.0, year=None)
