"""The posterior's modes and their curvature, from gradients alone.

The search is in normal coordinates, where every point lies within the prior's bounds.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy import optimize

from sounding import progress
from sounding.calibration.target import Target
from sounding.errors import ComputationError
from sounding.typing import Floats

_SCREENED = 64  # Draws of the prior for each start.
_MOST_STEPS, _MOST_REWEIGHTINGS = 300, 5
_FAILED = 1e30  # The cost of a run that fails, which makes a line search step back.
_SETTLED = 0.01  # A fall in cost over ten steps that is too small to matter.
_REACH = 0.01  # Of a difference of gradients, in posterior standard deviations.
_NEGLIGIBLE = 12  # In log density, below the best mode.


@dataclass(frozen=True, eq=False)
class Mode:
    """`cost` is minus the log posterior density, and `covariance` the inverse of its curvature."""

    point: Floats
    cost: float
    covariance: Floats

    @classmethod
    def near(cls, start: Floats, target: Target, weights: Floats) -> Self:
        """By BFGS, whose own guess at the covariance it keeps."""
        costs: list[float] = []

        def watch(intermediate_result: optimize.OptimizeResult) -> None:
            costs.append(intermediate_result.fun)
            if len(costs) > 10 and costs[-11] - costs[-1] < _SETTLED:
                raise StopIteration

        cost, limits = partial(_cost, target, weights), {"maxiter": _MOST_STEPS}
        with np.errstate(all="ignore"):
            found = optimize.minimize(cost, start, (), "BFGS", True, callback=watch, options=limits)
        return cls(found.x, float(found.fun), found.hess_inv)

    def curved(self, target: Target, weights: Floats) -> Self:
        """With the curvature measured, but nowhere below the prior's.

        Gradients are differenced over a small part of the posterior's width, which a first pass
        finds. Longer steps would leave a curved ridge, and make it look short.
        """
        covariance = self.covariance if np.isfinite(self.covariance).all() else np.eye(target.size)
        for _ in range(2):
            variances, axes = np.linalg.eigh(covariance)
            steps = _REACH * axes * np.sqrt(variances.clip(1e-16, 1))
            changes = [self._gradient_change(step, target, weights) for step in steps.T]
            root = steps / _REACH
            # Symmetrised where it is near the identity, so that stiff directions spoil no others.
            scaled = np.array(changes) @ root / _REACH
            inverse = np.linalg.inv(root)
            curvatures, axes = np.linalg.eigh(inverse.T @ (scaled + scaled.T) / 2 @ inverse)
            covariance = axes / curvatures.clip(1) @ axes.T
        return type(self)(self.point, self.cost, covariance)

    def _gradient_change(self, step: Floats, target: Target, weights: Floats) -> Floats:
        for share in (1, 0.1, 0.01):
            ahead, behind = (_cost(target, weights, self.point + s * step) for s in (share, -share))
            if max(ahead[0], behind[0]) < _FAILED:
                return (ahead[1] - behind[1]) / (2 * share)
        return step

    def holds(self, point: Floats) -> bool:
        offset = point - self.point
        return bool(offset @ np.linalg.solve(self.covariance, offset) < len(point))

    @property
    def log_mass(self) -> float:
        """Laplace's approximation to the evidence around it."""
        return float(np.linalg.slogdet(self.covariance)[1] / 2 - self.cost)


@dataclass(frozen=True, eq=False)
class Search:
    """Distinct `modes` that matter, the best first; the cost that each start reached; and the
    `weights` of the outputs' likelihoods."""

    modes: list[Mode]
    costs: Floats
    weights: Floats

    @classmethod
    def of(cls, target: Target, starts: int, rng: np.random.Generator) -> Self:
        points = rng.standard_normal((max(starts, 8) * _SCREENED, target.size))
        logs = target.log_likelihoods(points)
        order = np.argsort(-logs.sum(axis=1))[: np.isfinite(logs[:, 0]).sum()]
        if not len(order):
            problem = f"none of {len(points):,} runs from the prior gave a likelihood"
            raise ComputationError(f"{problem}. Narrow the prior to where the model runs.")
        weights, first = _settled_weights(points[order[0]], target)
        found = []
        with progress.bar("assimilate", starts) as advance:
            for start in [first, *points[order[1:starts]]]:
                found.append(Mode.near(start, target, weights))
                advance()
        found.sort(key=lambda mode: mode.cost)
        if found[0].cost >= _FAILED:
            raise ComputationError("the gradient is not finite. Test it with `check_gradient`.")
        final, modes = target.tempering(found[0].point), list[Mode]()
        for mode in (mode for mode in found if mode.cost < found[0].cost + _NEGLIGIBLE):
            if not any(known.holds(mode.point) for known in modes):
                mode = Mode.near(mode.point, target, final) if (final != weights).any() else mode
                modes.append(mode.curved(target, final))
        modes.sort(key=lambda mode: mode.cost)
        return cls(modes, np.array([mode.cost for mode in found]), final)


def _settled_weights(point: Floats, target: Target) -> tuple[Floats, Floats]:
    """A series counts for as much as its residuals allow, and they change as the fit improves."""
    weights = target.tempering(point, least=3 * target.size + 10)
    for _ in range(_MOST_REWEIGHTINGS):
        point, before = Mode.near(point, target, weights).point, weights
        weights = target.tempering(point, least=3 * target.size + 10)
        if np.allclose(weights, before, rtol=0.1, atol=0):
            break
    return weights, point


def _cost(target: Target, weights: Floats, point: Floats) -> tuple[float, Floats]:
    value, gradient = target.value_and_gradient(point, weights)
    return min(-value, _FAILED), -gradient
