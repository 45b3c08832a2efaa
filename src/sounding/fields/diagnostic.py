"""What can be observed of a PDE's solution besides its own values."""

import numpy as np
from scipy import sparse

from sounding.fields import kernels
from sounding.fields.kernels import Physics, State
from sounding.fields.space import Space
from sounding.typing import Floats


class Diagnostic:
    """A value on each cell: the one row of `physics`' residual, which is linear in its unknown."""

    def __init__(self, physics: Physics, space: Space) -> None:
        self.physics, self._space = physics, Space.free(space.stencil)
        self._cells = Space.free(np.arange(space.stencil.shape[-1])[None])

    def affine(self, state: State) -> tuple[sparse.csr_array, Floats]:
        """The matrix that takes the flattened solution to the values, and their offset."""
        name = self.physics.unknown
        local, known = kernels.prepare(self.physics, self._space.stencil, state)
        entries = kernels.jacobian(self.physics, name, local, known)
        matrix = self._cells.pattern(self._space).matrix(entries).tocsr()
        values = np.ravel(kernels.residual(self.physics, local, known))
        return matrix, values - matrix @ state[name].ravel()

    def pull_back(
        self, state: State, solution: Floats, names: tuple[str, ...], weights: Floats
    ) -> list[State]:
        """The derivatives of each column of `weights` times the values, at a fixed solution."""
        linearised = kernels.linearise(self.physics, names, self._space.stencil, solution, state)
        return [kernels.pull_back(linearised, self._cells.stencil, row) for row in weights.T]
