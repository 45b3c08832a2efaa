"""One sparse nonlinear equation: its solution, and its adjoint."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from sounding.errors import ComputationError
from sounding.fields import kernels
from sounding.fields.kernels import Local, Physics, State
from sounding.fields.newton import NotConverged, descend, newton
from sounding.fields.space import Space
from sounding.fields.sparse import Factor, Pattern, SymmetricFactoriser, factor_general
from sounding.threads import serial_blas
from sounding.typing import Floats


class Equation:
    """`physics` on a `space`. `tests` is where its residual lives, if that differs.

    The state's entry `shift`, if it has one, is added to the values that the space fixes.
    """

    def __init__(self, physics: Physics, space: Space, tests: Space | None = None) -> None:
        self.physics, self.space, self.tests = physics, space, tests or space
        self.unknown, self.shift = physics.unknown, kernels.shift_of(physics)
        self.factor = SymmetricFactoriser() if physics.convex else factor_general

    @cached_property
    def pattern(self) -> Pattern:
        return self.tests.pattern(self.space, lower=self.physics.convex)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "pattern"}

    def prepare(self, state: State) -> tuple[Local, Any]:
        """The fields on each cell's stencil, and the known coefficients."""
        return kernels.prepare(self.physics, self.space.stencil, state)

    def jacobian(self, local: Local, known: Any) -> sparse.csc_array:
        """With respect to the free values; only the lower triangle if the physics is convex."""
        return self.pattern.matrix(kernels.jacobian(self.physics, self.unknown, local, known))

    def _with(self, field: Floats, local: Local) -> Local:
        return local | {self.unknown: kernels.split(field.take(self.space.stencil))}

    @serial_blas()
    def solve(
        self,
        state: State,
        tolerance: float = 1e-9,
        guess: Floats | None = None,
        factor: Factor | None = None,
    ) -> tuple[Floats, Factor | None]:
        """The unknown, to a relative `tolerance`, and a factor that can start a similar solve."""
        (local, known), shift = self.prepare(state), state.get(self.shift, 0.0)

        def expand(free: Floats) -> Floats:
            return self.space.expand(free) + shift

        def residual(free: Floats) -> Floats:
            values = self._with(expand(free), local)
            return self.tests.assemble(kernels.residual(self.physics, values, known))

        def refactor(free: Floats) -> Factor:
            return self.factor(self.jacobian(self._with(expand(free), local), known))

        floor = self.space.size * self.physics.small**2

        def settled(step: Floats, free: Floats) -> bool:
            if not np.abs(step).max() < 1e100:
                raise NotConverged("nothing holds it", step)
            return float(step @ step) <= tolerance**2 * max(float(free @ free), floor)

        start = self.space.restrict(state[self.unknown] if guess is None else guess)
        try:
            if self.physics.convex:
                free, factor = descend(residual, refactor, start, settled, factor)
            else:
                free, factor = newton(residual, refactor, start, settled), None
        except NotConverged as error:
            where = self._place(error.worst, state)
            raise ComputationError(f"no {self.unknown} was found: {error} near {where}") from error
        return expand(free), factor

    def _place(self, free: int, state: State) -> str:
        touches = ((self.tests.index == free) & (self.tests.weight != 0)).take(self.tests.stencil)
        cell = np.nonzero(touches)[-1][0]
        return f"x = {state['x'][cell]:.0f}, y = {state['y'][cell]:.0f}"

    def pull_back(
        self, state: State, solution: Floats, cotangents: list[dict[str, Floats]]
    ) -> None:
        """Turn derivatives with respect to the state after this solve into those before it."""
        unknown, names = self.unknown, tuple(cotangents[0])
        local, known = self.prepare(state)
        factor = self.factor(self.jacobian(self._with(solution, local), known))
        right = np.column_stack([self.space.basis.T @ c[unknown].ravel() for c in cotangents])
        adjoints = factor.solve_transposed(-right)
        linearised = kernels.linearise(self.physics, names, self.space.stencil, solution, state)
        for cotangent, adjoint in zip(cotangents, adjoints.T, strict=True):
            through = kernels.pull_back(linearised, self.tests.stencil, self.tests.basis @ adjoint)
            if self.shift in cotangent:
                through = {**through, self.shift: through[self.shift] + cotangent[unknown]}
            cotangent |= {k: v if k == unknown else v + cotangent[k] for k, v in through.items()}
