"""Newton's method for a sparse residual."""

from collections.abc import Callable

import numpy as np

from sounding.errors import ComputationError
from sounding.fields.sparse import Factor, Operator
from sounding.typing import Floats

Refactor = Callable[[Floats], Factor]
Settled = Callable[[Floats, Floats], bool]

MAX_ITERATIONS = 300
# A factor is kept while each step with it is at most this fraction of the one before.
CONTRACTION = 0.6


class NotConverged(ComputationError):
    """`worst` is the free value that was still moving most."""

    def __init__(self, reason: str, step: Floats) -> None:
        super().__init__(reason)
        self.worst = int(np.argmax(np.abs(step)))


def newton(residual: Operator, refactor: Refactor, x: Floats, settled: Settled) -> Floats:
    """Undamped, for equations that are nearly linear."""
    force = residual(x)
    for _ in range(MAX_ITERATIONS):
        factor = refactor(x)
        x = x - factor.solve(force)
        force = residual(x)
        step = -factor.solve(force)
        if settled(step, x):
            return x + step
    raise NotConverged("it was still changing", step)


def descend(
    residual: Operator, refactor: Refactor, x: Floats, settled: Settled, factor: Factor | None
) -> tuple[Floats, Factor]:
    """For the gradient of a convex energy. Return the minimum, and the last factor.

    A factor costs about ten solves, so each is kept, with BFGS corrections, until it is slow.
    """
    force, previous = residual(x), np.inf
    _require_finite(force)
    factor = factor or refactor(x)
    history: list[tuple[Floats, Floats]] = []
    for _ in range(MAX_ITERATIONS):
        step = _quasi_newton_step(factor, history, force)
        if settled(step, x):
            return x + step, factor
        decrement = float(-force @ step)
        if history and not 0 < decrement <= CONTRACTION**2 * previous:
            factor, history = refactor(x), []
            continue
        step, after = _line_search(residual, x, step, -decrement)
        history.append((step, after - force))
        x, force, previous = x + step, after, decrement
    raise NotConverged("it was still changing", step)


def _quasi_newton_step(
    factor: Factor, history: list[tuple[Floats, Floats]], force: Floats
) -> Floats:
    if not history:
        return factor.solve(-force)
    *earlier, (moved, change) = history
    curvature = moved @ change
    share = moved @ force / curvature
    step = _quasi_newton_step(factor, earlier, force - share * change)
    return step - (share + change @ step / curvature) * moved


def _line_search(
    residual: Operator, x: Floats, step: Floats, slope: float
) -> tuple[Floats, Floats]:
    """Shorten the step until the energy's slope is no longer steeply uphill."""
    length = 1.0
    for _ in range(50):
        force = residual(x + length * step)
        if (uphill := float(force @ step)) <= -0.3 * slope:
            return length * step, force
        length *= np.clip(np.nan_to_num(slope / (slope - uphill)), 0.1, 0.9).item()
    raise NotConverged("no step lowers its energy", step)


def _require_finite(force: Floats) -> None:
    if not np.isfinite(force).all():
        raise NotConverged("its equation is not finite", ~np.isfinite(force) * 1.0)
