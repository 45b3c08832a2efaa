"""External discrepancy: what no experiment shows, and so is stated, or estimated from misfit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import linalg, optimize, special

from sounding.discrepancy.history import History
from sounding.discrepancy.stack import Stack
from sounding.emulators.bayes_linear import Beliefs
from sounding.errors import InputError, suggest
from sounding.problem.observations import Observed
from sounding.problem.targets import Targets
from sounding.typing import Floats

FEWEST = 8  # Observed values, for an estimate at all, and for an output to have one of its own.
_TYPICAL_SHARE, _VAGUENESS = 0.1, 2.0  # A weak prior on the logarithm of each part of the size.


@dataclass(frozen=True, eq=False)
class Departure:
    """Each value's standard deviation is `floor` + `share` × its `level`.

    A part `lasting` of the variance is correlated over a time `correlation`, and the rest is new
    at each time. `link` is the correlation between different outputs.
    """

    stack: Stack
    level: Floats
    floor: Floats
    share: Floats
    correlation: float = 0.0
    lasting: float = 1.0
    link: float = 0.0

    def covariance(self, among: Any = slice(None)) -> Floats:
        sd = (self.floor + self.share * self.level)[among]
        times, names = self.stack.times[among], self.stack.names[among]
        apart = np.abs(times[:, None] - times)
        remembered = self.lasting * np.exp(-apart / max(self.correlation, 1e-12))
        correlation = np.nan_to_num(remembered + (1 - self.lasting) * (apart == 0))
        correlation *= np.where(names[:, None] == names, 1, self.link)
        np.fill_diagonal(correlation, 1)
        return correlation * np.outer(sd, sd)

    def scaled(self, factor: float) -> Self:
        return replace(self, floor=factor * self.floor, share=factor * self.share)

    def summary(self) -> dict[str, Any]:
        first = {str(name): row for row, name in enumerate(self.stack.names)}
        parts = {"floor": self.floor.tolist(), "share": self.share.tolist()}
        sizes = {name: {k: v[row] for k, v in parts.items()} for name, row in first.items()}
        shape = {key: float(vars(self)[key]) for key in ("correlation", "lasting", "link")}
        return {"sizes": sizes} | shape


@dataclass(frozen=True)
class External:
    """`size` is a standard deviation such as 0.1 or "10% + 0.1", or one for each output by name.

    Left out, it is estimated. `correlation` is the time over which it falls to 1/e, in days.
    """

    size: float | str | Mapping[str, float | str] | None = None
    correlation: float | None = None

    def __post_init__(self) -> None:
        if self.correlation is not None and not 0 <= self.correlation < np.inf:
            raise InputError(f"{self.correlation} is not a correlation time", "Give 0 or more")
        for size in self.size.values() if isinstance(self.size, Mapping) else [self.size]:
            _parts(size or 0)

    def departure(self, stack: Stack, simulated: Beliefs, targets: Targets) -> Departure:
        """As stated, or else the likeliest. `simulated` counts all else that is in doubt.

        Its level is the root mean square of what is simulated. One adjusted by the observations
        would take their shape, and a lasting share of that would seem to explain them all.
        """
        level = np.hypot(simulated.mean, simulated.sd)
        if self.size is None:
            return _likeliest(History(stack, targets), simulated, level, self.correlation)
        return self._stated(stack, level)

    def _stated(self, stack: Stack, level: Floats) -> Departure:
        outputs = list(map(str, stack.template))
        given: Any = self.size
        sizes = given if isinstance(given, Mapping) else dict.fromkeys(outputs, given)
        for name in sizes.keys() - outputs:
            raise InputError(f"there is no output '{name}'", suggest(name, outputs))
        for name in outputs - sizes.keys():
            raise InputError(f"'{name}' has no external discrepancy", "State it, if only as 0")
        parts = {name: _parts(size) for name, size in sizes.items()}
        floor, share = np.transpose([parts[name] for name in stack.names])
        return Departure(stack, level, floor, share, self.correlation or 0.0)


def require_enough(observed: int) -> None:
    if observed < FEWEST:
        problem = f"{observed} observed values cannot show the external discrepancy"
        raise InputError(problem, f'State it, as in external = "10%", or observe {FEWEST}')


def _parts(size: float | str) -> tuple[float, float]:
    at_zero, at_one = Observed([0, 1], discrepancy=size).discrepancy.values
    return at_zero, at_one - at_zero


def _likeliest(history: History, given: Beliefs, level: Floats, time: float | None) -> Departure:
    stack, reading = history.stack, history.reading
    misfit, known = history.misfit(given.mean), history.variance(given.variance)
    require_enough(len(misfit))
    seen = reading.any(axis=0)
    names, output = np.unique(stack.names, return_inverse=True)
    counts = np.bincount(output[history.places], minlength=len(names))
    # Outputs with few observations share one size, in proportion to their own levels.
    kinds = np.where(counts >= FEWEST, np.arange(len(names)), -1)
    if not counts[kinds < 0].any():
        kinds[kinds < 0] = counts.argmax()
    kind = np.unique(kinds, return_inverse=True)[1][output]
    typical = np.array([_rms(level, stack.names == name, seen) for name in names])[output]
    steps = np.diff(np.unique(stack.times[seen & np.isfinite(stack.times)]))
    step = np.median(steps) if len(steps) else 1.0

    def departure(free: Floats) -> Departure:
        floor, share = _TYPICAL_SHARE * np.exp(_VAGUENESS * free[3:].reshape(2, -1)[:, kind])
        correlation = 3 * step * np.exp(free[0]) if time is None else time
        lasting = special.expit(1.5 * free[1]) if time is None else 1.0
        link = special.expit(1.5 * free[2])
        return Departure(stack, level, floor * typical, share, correlation, lasting, link)

    def cost(free: Floats) -> float:
        own = reading[:, seen] @ departure(free).covariance(seen) @ reading[:, seen].T
        root = linalg.cholesky(known + own + 1e-12 * np.diag(known.diagonal()), lower=True)
        white = linalg.solve_triangular(root, misfit, lower=True)
        return np.log(root.diagonal()).sum() + (white @ white + free @ free) / 2

    size = 3 + 2 * (kind.max() + 1)
    found = optimize.minimize(cost, np.zeros(size), bounds=[(-4, 4)] * size, tol=1e-6)
    return departure(found.x)


def _rms(level: Floats, own: Any, seen: Any) -> float:
    """From the observed part if there is one, so that what is forecast does not change it."""
    return float(np.sqrt(np.mean(level[own & seen if (own & seen).any() else own] ** 2))) or 1.0
