"""One output, be it a number, a series or a grid, as a sum of emulated patterns."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sounding.emulators.cross_validation import inflation
from sounding.emulators.fitting import Fit
from sounding.emulators.settings import Settings
from sounding.typing import Array, Bools, Floats

MOST_PATTERNS = 30
_NEGLIGIBLE = 1e-6  # Of the output's variance.
_FLOOR = 1e-300


@dataclass(frozen=True, eq=False)
class Response:
    """The flattened output is `centre` + Σ fit × pattern, with principal components as patterns.

    `truncation` is the variance that they leave out, and `widening` calibrates each element.
    """

    centre: Floats
    patterns: Floats
    fits: tuple[Fit, ...]
    truncation: Floats
    widening: Floats

    @classmethod
    def of(cls, points: Floats, values: Floats, categorical: Bools, settings: Settings) -> Self:
        varies = np.ptp(values, axis=0) > 1e-14 * np.abs(values).max(axis=0)
        centre = np.where(varies, values.mean(axis=0), values[0])
        anomalies = np.where(varies, values - centre, 0)
        scores, sizes, shapes = np.linalg.svd(anomalies, full_matrices=False)
        scores, sizes = scores * np.sqrt(len(points)), sizes / np.sqrt(len(points))
        fits: list[Fit] = []
        missed = _NEGLIGIBLE * sizes @ sizes
        for k in range(min(len(sizes), MOST_PATTERNS, max(len(points) // 3, 1))):
            # Further patterns are not worth fitting once they are small beside the errors so far.
            if sizes[k:] @ sizes[k:] <= missed:
                break
            fits.append(Fit.of(points, scores[:, k], categorical, settings))
            missed += 0.1 * sizes[k] ** 2 * np.mean(fits[k].errors ** 2)
        patterns = (sizes[:, None] * shapes * varies)[: len(fits)]
        ones = np.ones(len(centre))
        response = cls(centre, patterns, tuple(fits), 0 * ones, ones)
        if len(centre) == 1:
            return response
        response = replace(response, truncation=np.mean(response._dropped(values) ** 2, axis=0))
        errors, variances = response.left_out(values)
        return replace(response, widening=inflation(errors, variances + _FLOOR))

    def mean(self, points: Array) -> Array:
        return self._combined(points, [fit.mean(points) for fit in self.fits], 1) + self.centre

    def predict(self, points: Array) -> tuple[Array, Array]:
        """The mean and variance of each element, at each point."""
        pairs = [fit.predict(points) for fit in self.fits]
        mean = self._combined(points, [mean for mean, _ in pairs], 1) + self.centre
        return mean, self._variance(points, [variance for _, variance in pairs])

    def left_out(self, values: Floats) -> tuple[Floats, Floats]:
        """The error and variance of each run's prediction from the others."""
        errors = self._combined(values, [fit.errors for fit in self.fits], 1)
        variances = self._variance(values, [fit.variances for fit in self.fits])
        return errors + self._dropped(values), variances

    def _dropped(self, values: Floats) -> Floats:
        """What the patterns would miss of each run, had they been found without it."""
        if len(self.fits) in (0, len(self.centre)):
            return 0 * values
        scores = np.column_stack([fit.processes[0].values for fit in self.fits])
        leverage = (1 + (scores**2).sum(axis=1, keepdims=True)) / len(scores)
        missed = (values - self.centre - scores @ self.patterns) * self.patterns.any(axis=0)
        return missed / np.maximum(1 - leverage, 0.1)

    def _variance(self, rows: Array, variances: list[Array]) -> Array:
        return (self._combined(rows, variances, 2) + self.truncation) * self.widening

    def _combined(self, rows: Array, columns: list[Array], power: int) -> Array:
        xp = rows.__array_namespace__()
        weights = xp.stack(columns, axis=1) if columns else xp.zeros((len(rows), 0))
        return weights @ self.patterns**power
