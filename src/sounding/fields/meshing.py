"""Making a mesh: triangles of a wanted size or number inside an outline."""

from collections.abc import Callable

import numpy as np
import shapely
from mmgpy import MmgMesh2D
from scipy import sparse
from scipy.sparse import csgraph

from sounding.errors import InputError
from sounding.fields.mesh import Mesh
from sounding.fields.outlines import GRADING, Size, divide, resolvable
from sounding.fields.polishing import angles, polish
from sounding.typing import Bools, Floats, Ints

MOST_CELLS = 5_000_000
CELL_AREA = 0.40  # Of MMG's average triangle, over the square of the size that it was asked for.
_SURPLUS = 0.05
_TRIES = 12
LEAST_ANGLE = np.radians(15)
_SMALLEST_PIECE = 4  # cells


def triangulate(area: shapely.Geometry, size: Size, finest: float) -> Mesh:
    """Fill an area with triangles whose edges follow `size`, which is never below `finest`."""
    outlines = [divide(piece, size, finest) for piece in resolvable(area, finest)]
    if not outlines:
        raise _too_narrow()
    cells = shapely.get_parts(shapely.constrained_delaunay_triangles(shapely.union_all(outlines)))
    corners = shapely.get_coordinates(cells).reshape(-1, 4, 2)[:, :3].reshape(-1, 2)
    points, nodes = np.unique(corners, axis=0, return_inverse=True)
    mesh = Mesh(points, nodes.reshape(-1, 3))
    # MMG knows sizes only at the nodes that it is given, so it is led down to them in stages.
    for coarsening in (3, 1.7, 1):
        mesh = _adapt(mesh, coarsening * size(mesh.points))
    return _trimmed(polish(mesh))


def _adapt(mesh: Mesh, sizes: Floats) -> Mesh:
    """Remesh the interior, leaving the boundary as it is."""
    origin, unit = mesh.points.min(axis=0), np.ptp(mesh.points, axis=0).max()
    mmg = MmgMesh2D((mesh.points - origin) / unit, mesh.triangles.astype("int32"))
    mmg["metric"] = sizes[:, None] / unit
    mmg.remesh(nosurf=1, hgrad=np.exp(GRADING), hgradreq=np.exp(GRADING), verbose=-1)
    return Mesh(origin + unit * mmg.get_vertices(), mmg.get_triangles())


def _too_narrow() -> InputError:
    remedy = "Give more `elements`, a finer `resolution` or a larger region"
    return InputError("the region is everywhere narrower than its triangles would be", remedy)


def with_count(build: Callable[[float], Mesh], cells: int, size: float) -> Mesh:
    """Adjust the size given to `build` until it makes `cells` triangles, or up to 5 % more.

    Counts jump as details of the outline appear, so a small mesh may overshoot. It never falls
    short.
    """
    best, too_fine, too_coarse, aim = None, 0.0, np.inf, (1 + _SURPLUS / 2) * cells
    tried: list[tuple[float, int]] = []
    while best is None or (len(best.triangles) > (1 + _SURPLUS) * cells and len(tried) < _TRIES):
        mesh = build(size)
        count = len(mesh.triangles)
        if count >= cells and (best is None or count < len(best.triangles)):
            best = mesh
        tried.append((size, count))
        too_fine, too_coarse = (size, too_coarse) if count >= cells else (too_fine, size)
        size *= (count / aim) ** (1 / _steepness(tried))
        if not too_fine < size < too_coarse:
            size = np.sqrt(too_fine * too_coarse)
    return best


def _steepness(tried: list[tuple[float, int]]) -> float:
    """The power of the size by which the count falls: 2, or less if part of the mesh is fixed."""
    if len(tried) < 2:
        return 2.0
    size, count = np.log(np.divide(tried[-1], tried[-2]))
    return float(np.clip(-count / size, 0.5, 2))


def pieces(mesh: Mesh) -> Ints:
    """A label for each cell, shared by all that are joined to it through sides."""
    neighbours = mesh.neighbours()
    cells, sides = np.nonzero(neighbours >= 0)
    links = (np.ones(len(cells)), (cells, neighbours[cells, sides]))
    return csgraph.connected_components(sparse.coo_array(links, (len(neighbours),) * 2), False)[1]


def submesh(mesh: Mesh, keep: Bools) -> Mesh:
    """The chosen cells, and the nodes that they use, in the same order."""
    used, nodes = np.unique(mesh.triangles[keep], return_inverse=True)
    return Mesh(mesh.points[used], nodes.reshape(-1, 3))


def _trimmed(mesh: Mesh) -> Mesh:
    """Cut the necks that are too narrow for good triangles, and drop the crumbs that this leaves.

    A node that the boundary passes twice is such a neck, and would act as a hinge.
    """
    while True:
        passes = np.bincount(mesh.boundary_edges[:, 0], minlength=len(mesh.points))
        most, labels = passes[mesh.triangles].max(axis=1), pieces(mesh)
        sliver = angles(mesh.points[mesh.triangles]).min(axis=1) < LEAST_ANGLE
        drop = (most > 1) | (sliver & (most == 1)) | (np.bincount(labels)[labels] < _SMALLEST_PIECE)
        if not drop.any():
            return mesh
        if drop.all():
            raise _too_narrow()
        mesh = submesh(mesh, ~drop)


def renumber(mesh: Mesh) -> Mesh:
    """Number nodes and cells so that neighbours lie close together in memory."""
    start, end = mesh.sides.reshape(-1, 2).T
    graph = sparse.csr_array((np.ones(len(start)), (start, end)), (len(mesh.points),) * 2)
    order = csgraph.reverse_cuthill_mckee(graph)
    triangles = np.argsort(order)[mesh.triangles]
    return Mesh(mesh.points[order], triangles[np.argsort(triangles.sum(axis=1), kind="stable")])
