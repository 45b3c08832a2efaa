"""The most probable fields, by a trust-region Newton method."""

import numpy as np
from scipy import sparse

from sounding.errors import ComputationError
from sounding.fields.hessian import Linearisation
from sounding.fields.inverse import InverseProblem
from sounding.fields.sparse import Operator, conjugate_gradients, dots
from sounding.fields.trust_region import TrustRegion
from sounding.typing import Floats

# The Newton decrement, in posterior standard deviations, at which to stop.
GOAL = 0.5
# The first step's greatest length, in prior standard deviations.
FIRST_RADIUS = 20.0
# The preconditioner is factored again once a step needs this many directions.
STALE = 12
# Second derivatives mislead until a step gains less than this share of the cost.
NEAR = 0.003


class Search:
    """Gauss-Newton steps while they predict well or the optimum is far, and then Newton's own.

    Unless a `scale` is given, the errors are widened as far as the residuals call for.
    """

    def __init__(
        self,
        problem: InverseProblem,
        start: Floats,
        guess: Floats | None = None,
        scale: float | None = None,
        goal: float = GOAL,
    ) -> None:
        self.problem, self.fit = problem, problem.fit(start, guess, tolerance=1e-6)
        self.radius, self.damping, self.gain, self.goal = FIRST_RADIUS, 0.0, np.inf, goal
        self.second_order, self.directions = False, STALE
        self.scale, self.freedom, self.widening = scale or 1.0, 0.0, scale is None

    def change(self, problem: InverseProblem) -> None:
        """Go on with other scales."""
        self.problem, self.fit = problem, problem.judge(self.fit.latent, self.fit.state)
        self.gain, self.directions = np.inf, STALE

    def advance(self) -> bool:
        """Take one step, unless the optimum has been reached or no step helps."""
        if self.widening:
            self.scale = self.problem.data.scale(self.fit.squares, self.freedom)
        here = Linearisation(self.problem, self.fit, self.scale)
        # Squares and softpluses curve the cost in a way that Gauss-Newton does not see.
        bend = sparse.diags_array(np.maximum(here.field_curvature.sum(axis=1), 0))
        if self.directions >= STALE:
            precision = (1 + self.damping) * self.problem.sparse_precision + bend
            self.precondition = here.preconditioner(precision)
            self.freedom = _fitted_freedom(here, self.precondition) if self.widening else 0.0
        if self.gain < 400 * self.goal**2 and _within(here, self.precondition, self.goal):
            return False

        def hessian(direction: Floats) -> Floats:
            curved = here.hessian(direction, self.second_order)
            return curved if self.second_order else curved + bend @ direction

        model = TrustRegion(here.gradient, hessian, here.prior)
        for _ in range(30):
            step = model.step(self.radius, self.precondition, tolerance=0.1, limit=2 * STALE)
            if self._try(here, model, step):
                return True
        return False

    def _try(self, here: Linearisation, model: TrustRegion, step: Floats) -> bool:
        problem, cost = self.problem, self.fit.cost(self.scale)
        solution = self.fit.state[problem.unknown]
        change = (problem.equation.space.basis @ here.tangent(step)).reshape(solution.shape)
        tolerance = np.clip(1e-3 * model.gain / cost, 1e-10, 1e-5)
        try:
            trial = problem.fit(self.fit.latent + step, solution + change, here.factor, tolerance)
            ratio = (cost - trial.cost(self.scale)) / model.gain
        except ComputationError:
            ratio = -np.inf
        if ratio > 0.7:
            self.radius = max(self.radius, 2 * model.length)
        elif ratio < 0.25:
            self.radius = model.length / (2 if ratio > -3 else 3)
        if ratio > 0:
            self.second_order |= model.gain < NEAR * cost and abs(ratio - 1) > 0.2
            self.fit, self.gain, self.damping = trial, model.gain, model.damping
            self.directions = len(model)
        return bool(ratio > 0)


def _within(here: Linearisation, precondition: Operator, goal: float) -> bool:
    """Whether (gᵀ H⁻¹ g)^½ is below `goal`. Its preconditioned estimate rules out most cases."""
    gradient = here.gradient[:, None]
    if dots(gradient, precondition(gradient))[0] > (3 * goal) ** 2:
        return False
    solved = conjugate_gradients(here.hessian, precondition, gradient, tolerance=0.03)
    return bool(dots(gradient, solved)[0] < goal**2)


def _fitted_freedom(here: Linearisation, precondition: Operator) -> float:
    """How many of the data the fields absorb: the trace of the hat matrix, from random probes."""
    noise = here.data_noise(8, np.random.default_rng(0))
    return float(dots(noise, precondition(noise)).mean())
