"""Which values of a field are free, and how local matrices are summed over them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from sounding.fields.mesh import Mesh
from sounding.fields.sparse import Pattern
from sounding.typing import Array, Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Space:
    """Fields of the form `offset + weight * free[index]`.

    That one form covers fixed values (weight 0), periodic images (a shared index) and sliding
    along a wall (a shared index, weighted by the tangent). `stencil` (..., cells) holds the
    positions, in the flattened field, that each cell touches.
    """

    index: Ints
    weight: Floats
    offset: Floats
    stencil: Ints

    @classmethod
    def nodal(
        cls,
        mesh: Mesh,
        components: tuple[int, ...] = (),
        fixed: Bools | None = None,
        values: Array = 0.0,
        tangents: Floats | None = None,
    ) -> Self:
        """Values at the nodes: given where `fixed`, and along `tangents` where those are not 0."""
        nodes = len(mesh.points)
        position = np.arange(nodes * int(np.prod(components))).reshape(nodes, *components)
        index = position[mesh.distinct]
        weight, offset = np.ones(index.shape), np.zeros(index.shape)
        if tangents is not None:
            sliding = tangents.any(axis=1)
            index[sliding], weight[sliding] = index[sliding, :1], tangents[sliding]
        if fixed is not None:
            weight[fixed], offset[fixed] = 0, np.broadcast_to(values, index.shape)[fixed]
        renumbered = np.zeros_like(index)
        renumbered[weight != 0] = np.unique(index[weight != 0], return_inverse=True)[1]
        return cls(renumbered, weight, offset, position[mesh.triangles].T.copy())

    @classmethod
    def free(cls, stencil: Ints) -> Self:
        """Values with no constraints, such as one on each cell."""
        size = stencil.max() + 1
        return cls(np.arange(size), np.ones(size), np.zeros(size), stencil)

    def __reduce__(self) -> tuple[type, tuple[Array, ...]]:
        return type(self), (self.index, self.weight, self.offset, self.stencil)

    @cached_property
    def size(self) -> int:
        return int(self.index.max()) + 1

    @cached_property
    def basis(self) -> sparse.csr_array:
        """The matrix from free values to the flattened field, less its offset."""
        entries = (np.arange(self.index.size), self.index.ravel())
        return sparse.csr_array((self.weight.ravel(), entries), (self.index.size, self.size))

    def expand(self, free: Floats) -> Floats:
        return self.offset + self.weight * free[self.index]

    def restrict(self, field: Floats) -> Floats:
        """The free values of the nearest field in the space."""
        return self.basis.T @ field.ravel() / (self.basis.T @ self.weight.ravel())

    @cached_property
    def _scatter(self) -> sparse.csr_array:
        return self.basis[self.stencil.ravel()].T.tocsr()

    def assemble(self, local: Array) -> Floats:
        """Sum vectors, laid out like the stencil, over the cells."""
        return self._scatter @ np.ravel(local)

    def pattern(self, columns: "Space", lower: bool = False) -> Pattern:
        """For local matrices laid out as (row, column, cell)."""
        cells = self.stencil.shape[-1]
        own, other = self.stencil.reshape(-1, 1, cells), columns.stencil.reshape(1, -1, cells)
        row, column = self.index.ravel()[own], columns.index.ravel()[other]
        weight = self.weight.ravel()[own] * columns.weight.ravel()[other]
        kept = weight * (row >= column) if lower else weight
        return Pattern(row, column, kept, (self.size, columns.size))
