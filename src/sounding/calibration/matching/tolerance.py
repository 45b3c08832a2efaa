"""What a run should give, and by how much it may miss, where the discrepancy may vary."""

from collections.abc import Callable

import numpy as np

from sounding.calibration.matching.space import Space
from sounding.emulators.bayes_linear_fit import selected_trend
from sounding.emulators.kriging import monomials, trend_powers
from sounding.problem.targets import Targets
from sounding.typing import Floats


class Tolerance:
    """At a `cutoff`, which the ends of an interval are made to lie at."""

    def __init__(self, targets: Targets, space: Space, cutoff: float) -> None:
        self.targets = targets
        stretch = np.where(targets.interval, 3 / cutoff, 1)
        self.error = targets.error * np.outer(stretch, stretch)
        self._sd = np.sqrt(targets.discrepancy.diagonal())
        scale = np.where(self._sd > 0, self._sd, 1)
        self.correlation = targets.discrepancy / np.outer(scale, scale)
        self._trends = []
        if (varying := targets.varying) is not None:
            at = {str(name)[3:]: v.values for name, v in varying.items() if v.ndim == 1}
            points, sds = space.features(space.points(at)), varying["local_sd"].values
            logs = np.log(np.maximum(sds, 1e-3 * scale) / scale)
            for pair in zip(varying["local_bias"].values.T, logs.T, strict=True):
                self._trends.append([_regression(points, values, space) for values in pair])

    def at(self, features: Floats, target: int) -> tuple[Floats, Floats]:
        """The value to aim for, and the discrepancy's standard deviation."""
        bias, sd = np.full(len(features), self.targets.bias[target]), self._sd[target]
        if not self._trends:
            return self.targets.values[target] - bias, np.full(len(features), sd)
        (bias, missed), (log_sd, scatter) = (trend(features) for trend in self._trends[target])
        variance = sd**2 * np.exp(2 * log_sd + 2 * scatter) + missed
        return self.targets.values[target] - bias, np.sqrt(variance)


def _regression(
    points: Floats, values: Floats, space: Space
) -> Callable[..., tuple[Floats, float]]:
    """A selected linear trend, kept within the values seen, and the variance that it leaves."""
    powers = selected_trend(points, values, trend_powers(1, space.categorical))
    terms = monomials(points, powers)
    slopes = np.linalg.lstsq(terms, values)[0]
    left = float(np.sum((values - terms @ slopes) ** 2)) / max(len(points) - len(powers), 1)
    return lambda x: ((monomials(x, powers) @ slopes).clip(values.min(), values.max()), left)
