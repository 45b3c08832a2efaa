"""A glacier's mesh, made from the data or taken from the user, and what surrounds it."""

import numpy as np

from sounding.errors import InputError
from sounding.fields.mesh import Mesh
from sounding.fields.meshing import renumber
from sounding.fields.outlines import trace
from sounding.io.regions import Region
from sounding.models.ice.domain import Surroundings, held_part, within, without_icebergs
from sounding.models.ice.geometry import Cover, Geometry
from sounding.models.ice.refinement import Refinement
from sounding.models.ice.velocities import Velocities
from sounding.typing import Bools

_LEAST_ON_ICE = 0.75  # Of a user's mesh, whose front may be that of another year.
_USUAL_CELLS = (2_000, 24_000)  # By default there is one for each observation, within these.


def make_mesh(
    ice: Geometry,
    limits: list[Region],
    guide: Velocities,
    elements: int | None,
    resolution: float | None,
) -> tuple[Mesh, Surroundings]:
    cover = without_icebergs(ice.cover)
    modelled: Bools = cover.values >= Cover.GROUNDED
    for mask in (limit.mask for limit in limits if limit.mask is not None):
        modelled &= mask.onto(cover, False).values
    area = trace(cover.like(modelled))
    for limit in limits:
        area, modelled = area & limit.polygon, modelled & within(limit.polygon, cover)
    if not (modelled.any() and area.area):
        problem = f"there is no ice but icebergs and specks within {cover.box}"
        raise InputError(problem, "Choose a region with more ice, in metres", place="region")
    surroundings = Surroundings(cover, modelled)
    refinement = Refinement(area, cover, modelled, guide.grids)
    usual = int(np.clip(len(guide.points), *_USUAL_CELLS))
    if elements is None and resolution is not None:
        mesh = _held(refinement.by_resolution(resolution, usual), ice, surroundings)
    else:
        mesh = refinement.by_count(
            elements or usual, resolution, lambda m: _held(m, ice, surroundings)
        )
    return renumber(mesh), surroundings


def adopt_mesh(ice: Geometry, mesh: Mesh) -> tuple[Mesh, Surroundings]:
    on_ice = np.average(ice.cover.like(ice.ice).nearest(mesh.centroids, False), weights=mesh.areas)
    if on_ice < _LEAST_ON_ICE:
        remedy = "Check that it is in metres, in the geometry's projection"
        raise InputError(f"only {on_ice:.0%} of it lies on ice", remedy, place="mesh")
    cover, modelled = without_icebergs(ice.cover), ice.ice
    modelled[modelled] = mesh.locate(cover.centres(modelled)) >= 0
    edges = np.linalg.norm(mesh.normals[mesh.on_boundary], axis=1)
    surroundings = Surroundings(cover, modelled, fringe=np.median(edges) / 2)
    return _held(mesh, ice, surroundings), surroundings


def _held(mesh: Mesh, ice: Geometry, surroundings: Surroundings) -> Mesh:
    bed, thickness = ice.on_mesh(mesh)
    grounded = bed[mesh.triangles].mean(axis=1) > -ice.draught(thickness)
    held = held_part(mesh, surroundings, grounded)
    if held is None:
        problem = "all its ice floats free, so nothing decides its velocity"
        raise InputError(
            problem, "Include grounded ice, or an edge cut through ice", place="region"
        )
    return held
