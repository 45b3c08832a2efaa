"""The emulator of one target in one wave: fitted, validated, and repaired or dropped."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sounding.emulators import bayes_linear_fit, cross_validation
from sounding.emulators.fitting import Fit, find_mode
from sounding.emulators.process import Process
from sounding.emulators.search import Candidate
from sounding.emulators.settings import Settings
from sounding.typing import Bools, Floats

_SHIFTS = (0.02, 0.5)  # Of the target, added before taking logarithms.
_REACH = 3.0  # The standard deviations within which a validation run should lie.
_STRAYS = 0.01  # The share of runs that may lie beyond that.
_MOST_WIDENING = 4.0  # An emulator whose standard deviation needs more is dropped.
_BLOCK = 2**17  # Correlations held at once, which then stay in the processor's cache.


@dataclass(frozen=True)
class Scale:
    """The output as it is emulated: standardised, and if there is a `shift`, log(y + shift)."""

    centre: float
    spread: float
    shift: float | None = None

    @classmethod
    def of(cls, values: Floats, shift: float | None) -> Self:
        bent = cls(0.0, 1.0, shift)(values)
        return cls(float(bent.mean()), float(bent.std()), shift)

    def __call__(self, values: Floats) -> Floats:
        bent = values if self.shift is None else np.log(values + self.shift)
        return (bent - self.centre) / self.spread

    def inverse(self, scores: Floats) -> Floats:
        bent = self.centre + self.spread * scores
        return bent if self.shift is None else np.exp(bent.clip(max=300)) - self.shift

    def log_stretch(self, values: Floats) -> Floats:
        """The logarithm of the output's change for a unit change in its score."""
        return np.log(
            self.spread * (np.ones_like(values) if self.shift is None else values + self.shift)
        )

    def towards(self, mean: Floats, sd: Floats, aim: Floats | float) -> tuple[Floats, Floats]:
        """In the output's units. A logarithm makes the spread lopsided, so `aim` picks a side."""
        centre = self.inverse(mean)
        edge = self.inverse(mean + np.copysign(_REACH * sd, aim - centre))
        return centre, np.abs(edge - centre) / _REACH


@dataclass(frozen=True, eq=False)
class Surrogate:
    """`fit` is None for an output that does not vary. `widening` multiplies its deviation.

    `scatter` emulates the log standard deviation of a stochastic simulator's runs about their mean.
    """

    scale: Scale
    fit: Fit | None
    widening: float = 1.0
    scatter: "Surrogate | None" = None
    removes: float = 0.0  # The share of the region before its wave that it alone rules out.

    @classmethod
    def of(cls, points: Floats, values: Floats, aim: float, categorical: Bools, kind: str) -> Self:
        if np.ptp(values) <= 1e-13 * np.abs(values).max():
            return cls(Scale(float(values[0]), 0.0), None)
        positive = aim > 0 and values.min() >= 0
        scales = [Scale.of(values, s) for s in (None, *(aim * s for s in _SHIFTS if positive))]
        settings = Settings()
        rough = [bayes_linear_fit.scouted(points, s(values), categorical, settings) for s in scales]
        best = np.argmin([_loss(r, s, values) for r, s in zip(rough, scales, strict=True)])
        if kind == "bayes-linear":
            mode = bayes_linear_fit.refined(rough[best])
        else:
            mode = find_mode(points, scales[best](values), categorical, settings)
        return cls(scales[best], Fit.at(mode, settings)).repaired()

    def repaired(self) -> Self:
        """Widened until hardly any run, when left out, lies beyond three standard deviations."""
        worst = np.quantile(np.abs(self.errors), 1 - _STRAYS, method="higher")
        return self.widened(max(float(worst) / _REACH, 1.0))

    def widened(self, factor: float) -> Self:
        return replace(self, widening=self.widening * factor)

    @property
    def sound(self) -> bool:
        return self.widening <= _MOST_WIDENING

    @property
    def errors(self) -> Floats:
        """Of each run when it is left out, in standard deviations."""
        if self.fit is None:
            return np.zeros(1)
        return self.fit.errors / np.sqrt(self.fit.variances) / self.widening

    def predict(self, points: Floats, aim: Floats | float) -> tuple[Floats, Floats]:
        """The centre, and the standard deviation on the side of `aim`."""
        mean, variance = np.zeros((2, len(points)))
        for process, rows in self._blocks(len(points)):
            mean[rows], variance[rows] = process.predict(points[rows])
        return self.scale.towards(mean, self.widening * np.sqrt(variance), aim)

    def centre(self, points: Floats) -> Floats:
        mean = np.zeros(len(points))
        for process, rows in self._blocks(len(points)):
            mean[rows] = process.mean(points[rows])
        return self.scale.inverse(mean)

    def _blocks(self, count: int) -> Iterator[tuple[Process, slice]]:
        for process in self.fit.processes if self.fit else ():
            step = _BLOCK // len(process.points)
            yield from ((process, slice(row, row + step)) for row in range(0, count, step))

    def noise(self, points: Floats) -> Floats | float:
        """The standard deviation of a run about the mean, with doubt about that counted in."""
        if self.scatter is None:
            return 0.0
        mean, sd = self.scatter.predict(points, 0.0)
        return np.exp((mean + np.minimum(sd, 1) ** 2).clip(max=300))


def _loss(mode: Candidate, scale: Scale, values: Floats) -> float:
    """Minus the log density of each run when it is left out, in the output's own units."""
    errors, variances = cross_validation.left_out(mode.process)
    return float(
        np.mean((errors**2 / variances + np.log(variances)) / 2 + scale.log_stretch(values))
    )
