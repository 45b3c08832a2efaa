"""Which inputs are active at all: a spike-and-slab prior on the weights of a product kernel."""

from dataclasses import replace

import numpy as np
from scipy import special

from sounding.emulators.fitting import find_mode
from sounding.emulators.process import Process
from sounding.emulators.search import Candidate
from sounding.emulators.settings import Settings
from sounding.typing import Floats

_WARM_UP, _SWEEPS, _MOST_RUNS = 30, 150, 300
_ABSENT = -40.0  # The logit of a weight that is 0 to within rounding.
# An active input's length and weight, as centre and spread. It must have some effect to count.
_SLAB = np.array([[0.0, 0.0, -2.0], [1.0, 1.0, 2.0]])


def inclusion(process: Process, settings: Settings, rng: np.random.Generator) -> Floats:
    """The posterior probability that each input is active, from even odds.

    An absent input's hyperparameters come from their prior (Kuo and Mallick, 1998), so the odds on
    including it are the ratio of likelihoods.
    """
    process = process.on(np.sort(rng.permutation(len(process.points))[:_MOST_RUNS]))
    settings = replace(settings, form="product", trend="constant", warp=False)
    mode = find_mode(process.points, process.values, process.kernel.categorical, settings)
    chain = _Chain(mode, rng)
    return np.mean([chain.sweep() for _ in range(_WARM_UP + _SWEEPS)][_WARM_UP:], axis=0)


class _Chain:
    def __init__(self, mode: Candidate, rng: np.random.Generator) -> None:
        self._process, self._rng = mode.process, rng
        self._centre, self._spread = mode.centre.copy(), mode.spread.copy()
        inputs = len(mode.process.kernel.rows)
        self._centre[1:] = np.tile(_SLAB[0], inputs)
        self._spread[1:] = np.tile(_SLAB[1], inputs) * mode.free[1:]
        self._steps = np.zeros(len(mode.free))
        self._steps[mode.free] = mode.spread[mode.free] / mode.derivatives[1].diagonal() ** 0.5
        self._theta = mode.process.kernel.theta.copy()
        self._cost = self._cost_at(self._theta)

    def sweep(self) -> list[float]:
        self._walk(slice(1))
        return [self._update(slice(start, start + 3)) for start in range(1, len(self._theta), 3)]

    def _update(self, row: slice) -> float:
        """Draw whether an input is active, and return the chance that it was."""
        other, active = self._theta.copy(), self._theta[row][2] != _ABSENT
        other[row] = (
            (0, 0, _ABSENT) if active else self._rng.normal(self._centre[row], self._spread[row])
        )
        cost = self._cost_at(other)
        switch = float(special.expit(self._cost - cost))
        if self._rng.random() < switch:
            self._theta, self._cost = other, cost
        if self._theta[row][2] != _ABSENT:
            self._walk(row)
        return 1 - switch if active else switch

    def _walk(self, part: slice) -> None:
        other = self._theta.copy()
        other[part] += self._rng.normal(0, self._steps[part])
        free = self._spread > 0
        old, new = (((t - self._centre)[free] / self._spread[free]) for t in (self._theta, other))
        cost = self._cost_at(other)
        if self._rng.exponential() > cost - self._cost + (new @ new - old @ old) / 2:
            self._theta, self._cost = other, cost

    def _cost_at(self, theta: Floats) -> float:
        try:
            return self._process.at(theta).kriging.cost
        except np.linalg.LinAlgError:
            return np.inf
