"""The posterior of a process's hyperparameters, and the search for its mode."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from sounding.emulators.process import Process
from sounding.typing import Floats

_LONGEST_STEP = 2.5
_REACH = 6  # In prior standard deviations. Beyond it weights round to 0 or 1.
_SETTLED = 0.1  # A gain in log density too small to matter.


@dataclass(frozen=True, eq=False)
class Candidate:
    """A process, and a normal prior on its hyperparameters. Those with no spread are fixed."""

    process: Process
    centre: Floats
    spread: Floats

    @property
    def free(self) -> np.ndarray:
        return self.spread > 0

    @property
    def position(self) -> Floats:
        """The free hyperparameters, in prior standard deviations from the centre."""
        return (self.process.kernel.theta - self.centre)[self.free] / self.spread[self.free]

    def at(self, position: Floats) -> Self:
        theta = self.centre.copy()
        theta[self.free] += position * self.spread[self.free]
        return type(self)(self.process.at(theta), self.centre, self.spread)

    @cached_property
    def cost(self) -> float:
        """Minus the log posterior density."""
        if np.abs(self.position).max() > _REACH:
            return np.inf
        try:
            return self.process.kriging.cost + float(self.position @ self.position) / 2
        except np.linalg.LinAlgError:
            return np.inf

    @cached_property
    def derivatives(self) -> tuple[Floats, Floats]:
        """The cost's gradient, and its curvature by average information, which costs no more."""
        kriging, scale = self.process.kriging, self.spread[self.free]
        pairs = [
            (np.vdot(kriging.precision, s), s @ kriging.weights) for s in self.process.slopes()
        ]
        traces, pushes = (np.array(part)[self.free] for part in zip(*pairs, strict=True))
        fits = pushes @ kriging.weights / kriging.variance
        information = pushes @ kriging.precision @ pushes.T / kriging.variance
        information -= np.outer(fits, fits) / kriging.freedom
        levels, axes = np.linalg.eigh(information * np.outer(scale, scale) / 2)
        curvature = axes * (levels.clip(0) + 1) @ axes.T
        return (traces - fits) * scale / 2 + self.position, curvature


def inverse_root(curvature: Floats) -> Floats:
    """A root of the covariance that a curvature implies."""
    return np.linalg.inv(np.linalg.cholesky(curvature)).T


def scattered(mode: Candidate, count: int, rng: np.random.Generator) -> list[Process]:
    """Draws from Laplace's approximation, each pulled in where the true posterior falls faster."""
    root, processes = inverse_root(mode.derivatives[1]), []
    for normal in rng.standard_normal((count // 2, len(root))):
        for step in (root @ normal, -root @ normal):
            while (draw := mode.at(mode.position + step)).cost > mode.cost + normal @ normal + 1:
                step = 0.7 * step
            processes.append(draw.process)
    return processes


class Search:
    """Levenberg and Marquardt's damped Newton steps, which can be paused and taken up again."""

    def __init__(self, start: Candidate) -> None:
        self.best, self.settled, self._damping = start, not np.isfinite(start.cost), 1.0

    def advance(self, steps: int) -> Self:
        for _ in range(steps):
            if not self.settled:
                self._step()
        return self

    def _step(self) -> None:
        gradient, curvature = self.best.derivatives
        spread = self.best.spread[self.best.free]
        while self._damping < 1e5:
            step = -np.linalg.solve(curvature + np.diag(self._damping * spread**2), gradient)
            if np.abs(step * spread).max() <= _LONGEST_STEP:
                trial = self.best.at(self.best.position + step)
                if (gain := self.best.cost - trial.cost) > 0:
                    hoped = float(-gradient @ step - step @ curvature @ step / 2)
                    self.settled = max(gain, hoped) < _SETTLED
                    self._damping *= 1 / 3 if gain > 0.6 * hoped else 1 if gain > hoped / 4 else 2
                    self.best = trial
                    return
            self._damping = max(3 * self._damping, 0.1)
        self.settled = True
