"""The most probable fields, by a trust-region Newton method."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr
from scipy import sparse

from sounding import progress
from sounding.errors import ComputationError, InputError
from sounding.fields.hessian import Linearisation
from sounding.fields.inverse import InverseProblem
from sounding.fields.sparse import Operator, conjugate_gradients, dots, serial_blas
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


@dataclass(frozen=True)
class Optimum:
    """Where the search stopped, the errors' multiplier there, and the cost after each step."""

    latent: Floats
    solution: Floats
    scale: float
    costs: Floats

    def to_dataset(self, fields: list[str]) -> xr.Dataset:
        variables = {
            "latent": (("field", "latent_node"), self.latent.reshape(len(fields), -1)),
            "solution": (("node", "component")[: self.solution.ndim], self.solution),
            "cost": ("iteration", self.costs),
        }
        return xr.Dataset(variables, {"field": fields}, {"error_scale": self.scale})

    @classmethod
    def from_dataset(cls, stored: xr.Dataset, problem: InverseProblem) -> Self:
        fields = list(problem.fields)
        if stored["field"].values.tolist() != fields or stored["latent"].size != problem.mean.size:
            raise InputError("the posterior is of another problem", "Give its own mesh and prior")
        latent, solution, costs = (stored[key].values for key in ("latent", "solution", "cost"))
        return cls(latent.ravel(), solution, stored.attrs["error_scale"], costs)


@serial_blas()
def find_optimum(problem: InverseProblem, start: Floats, iterations: int) -> Optimum:
    search = _Search(problem, start)
    costs = [search.fit.cost()]
    with progress.bar("most probable fields") as advance:
        while len(costs) <= iterations and search.advance():
            costs.append(search.fit.cost())
            misfit = np.mean(search.fit.residuals**2)
            advance(note=f"step {len(costs) - 1}, misfit {misfit:.3g}, gain {search.gain:.3g}")
    return Optimum(
        search.fit.latent, search.fit.state[problem.unknown], search.scale, np.array(costs)
    )


class _Search:
    """Gauss-Newton steps while they predict well or the optimum is far, and then Newton's own."""

    def __init__(self, problem: InverseProblem, start: Floats) -> None:
        self.problem, self.fit = problem, problem.fit(start, tolerance=1e-6)
        self.radius, self.damping, self.gain = FIRST_RADIUS, 0.0, np.inf
        self.second_order, self.directions = False, STALE
        self.scale, self.freedom = 1.0, 0.0

    def advance(self) -> bool:
        """Take one step, unless the optimum has been reached or no step helps."""
        self.scale = self.problem.data.scale(self.fit.residuals, self.freedom)
        here = Linearisation(self.problem, self.fit, self.scale)
        # Squares and softpluses curve the cost in a way that Gauss-Newton does not see.
        bend = sparse.diags_array(np.maximum(here.field_curvature.sum(axis=1), 0))
        if self.directions >= STALE:
            precision = (1 + self.damping) * self.problem.sparse_precision + bend
            self.precondition = here.preconditioner(precision)
            self.freedom = _fitted_freedom(here, self.precondition)
        if self.gain < 100 and _decrement(here, self.precondition) < GOAL:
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


def _decrement(here: Linearisation, precondition: Operator) -> float:
    """(gᵀ H⁻¹ g)^½. Its preconditioned estimate rules out most cases at once."""
    gradient = here.gradient[:, None]
    rough = np.sqrt(dots(gradient, precondition(gradient))[0])
    if rough > 3 * GOAL:
        return rough
    solved = conjugate_gradients(here.hessian, precondition, gradient, tolerance=0.03)
    return np.sqrt(dots(gradient, solved)[0])


def _fitted_freedom(here: Linearisation, precondition: Operator) -> float:
    """How many of the data the fields absorb: the trace of the hat matrix, from random probes."""
    probes = np.random.default_rng(0).choice([-1.0, 1.0], (here.problem.data.count, 8))
    noise = here.data_noise(probes)
    return float(dots(noise, precondition(noise)).mean())
