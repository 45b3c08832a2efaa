"""Better angles for a mesh with the same boundary: MMG leaves slivers in narrow channels."""

import numpy as np

from sounding.fields.mesh import Mesh
from sounding.typing import Floats

_POOR = np.radians(30)
_ROUNDS = 8


def angles(corners: Floats) -> Floats:
    """The angle at each corner of triangles (cells, 3, 2); negative if one is turned over."""
    z = corners @ [1, 1j]
    return np.angle((np.roll(z, 1, axis=1) - z) / (np.roll(z, -1, axis=1) - z))


def polish(mesh: Mesh) -> Mesh:
    for _ in range(_ROUNDS):
        mesh = _centre_nodes(_flip_sides(mesh))
    return mesh


def _flip_sides(mesh: Mesh) -> Mesh:
    """Swap the diagonal of pairs of cells that are not Delaunay."""
    neighbours, at_corner = mesh.neighbours(), angles(mesh.points[mesh.triangles])
    cells, sides = np.nonzero((neighbours >= 0) & (at_corner > np.pi / 2))
    triangles, touched = mesh.triangles.copy(), np.zeros(len(neighbours), bool)
    for cell, side, other in zip(cells, sides, neighbours[cells, sides], strict=True):
        facing = neighbours[other].tolist().index(cell)
        is_delaunay = at_corner[cell, side] + at_corner[other, facing] < 1.001 * np.pi
        if is_delaunay or touched[cell] or touched[other]:
            continue
        apex, left, right = np.roll(triangles[cell], -side)
        opposite = triangles[other, facing]
        triangles[[cell, other]] = (apex, left, opposite), (apex, opposite, right)
        touched[[cell, other]] = True
    return Mesh(mesh.points, triangles)


def _centre_nodes(mesh: Mesh) -> Mesh:
    """Move inner nodes of poor cells to the middle of the cells round them, where that helps."""
    points, worst = mesh.points.copy(), angles(mesh.points[mesh.triangles]).min(axis=1)
    nodes = np.setdiff1d(mesh.triangles[worst < _POOR], mesh.boundary_edges)
    nearby = mesh.triangles[np.isin(mesh.triangles, nodes).any(axis=1)]
    for node in nodes:
        star = nearby[(nearby == node).any(axis=1)]
        start, before = points[node].copy(), angles(points[star]).min()
        points[node] = points[star[star != node]].mean(axis=0)
        if angles(points[star]).min() <= before:
            points[node] = start
    return Mesh(points, mesh.triangles)
