"""Linear finite elements, in terms that JAX can differentiate.

Values at a cell's corners or quadrature points are `Rows`: a short list of arrays, each of which
runs over all cells. XLA turns sums over such lists into vectorised loops, and their derivatives
run three to ten times faster than those of stacked arrays.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from sounding.fields.mesh import Mesh
from sounding.typing import Array, Floats

Rows: TypeAlias = Sequence[Array]


def dot(left: Iterable[Array], right: Iterable[Array]) -> Array:
    first, *rest = (a * b for a, b in zip(left, right, strict=True))
    return sum(rest, first)


class Quadrature(NamedTuple):
    """Barycentric points (points, 3), and weights that sum to one."""

    points: Floats
    weights: Floats

    def values(self, corners: Rows) -> Rows:
        """A field at the points, from its values at the corners."""
        return [dot(point.tolist(), corners) for point in self.points]

    def mean(self, values: Iterable[Array]) -> Array:
        """The mean over the cell."""
        return dot(self.weights.tolist(), values)

    def moments(self, values: Rows) -> Rows:
        """The mean of the product with each corner's basis function."""
        return [dot((basis * self.weights).tolist(), values) for basis in self.points.T]


def _orbits(*orbits: tuple[float, float]) -> Quadrature:
    points = [offset + (1 - 3 * offset) * np.eye(3) for offset, _ in orbits]
    return Quadrature(np.vstack(points), np.repeat([weight for _, weight in orbits], 3))


# By the degree that they integrate exactly (Strang and Fix; Dunavant).
QUADRATURE = {
    2: _orbits((1 / 6, 1 / 3)),
    4: _orbits((0.445948490915965, 0.223381589678011), (0.091576213509771, 0.109951743655322)),
}


class Elements(NamedTuple):
    """Each cell's corner nodes, its area, and the x and y slopes of its basis functions φ."""

    corners: Rows
    areas: Array
    along_x: Rows
    along_y: Rows

    @classmethod
    def of(cls, mesh: Mesh) -> Self:
        along_x, along_y = mesh.gradients.T.copy()
        return cls(rows(mesh.triangles.astype(np.int32)), mesh.areas, list(along_x), list(along_y))

    def gather(self, nodal: Array) -> Rows:
        """A nodal field at the corners."""
        return [nodal[corner] for corner in self.corners]

    def gradient(self, corners: Rows) -> tuple[Array, Array]:
        return dot(corners, self.along_x), dot(corners, self.along_y)

    def weak_form(self, flux: tuple[Array, Array], moments: Rows = (0, 0, 0)) -> Rows:
        """∫ flux · ∇φ + ∫ f φ for each corner, from the flux's mean and the moments of f."""
        slopes = zip(self.along_x, self.along_y, strict=True)
        return [
            self.areas * (dot(flux, slope) + f) for slope, f in zip(slopes, moments, strict=True)
        ]


def rows(by_cell: Array) -> list[Array]:
    """A (cells, k) array as k rows."""
    return list(by_cell.T.copy())
