"""A forward Kalman filter of a model's residuals, which takes the noise out of observations."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import median_abs_deviation

from sounding.typing import Floats


@dataclass(frozen=True)
class Kalman:
    """A random walk that gains the variance `drift` at each step, seen with variance `noise`.

    It is applied to residuals, so the model carries the state from step to step and the filtered
    series does not lag behind the rises and falls that the model knows of.
    """

    drift: float
    noise: float

    @classmethod
    def fit(cls, residuals: Sequence[Floats], noise: float | None = None) -> Self:
        """Noise makes successive changes cancel: their covariance is -`noise`.

        It is estimated from medians, so that a storm which the model mistimes is not called noise.
        """
        seen = [np.flatnonzero(np.isfinite(series)) for series in residuals]
        changes = np.concatenate([np.diff(r[at]) for r, at in zip(residuals, seen, strict=True)])
        gaps = np.concatenate([np.diff(at) for at in seen])
        if noise is None:
            apart, together = (
                median_abs_deviation(changes[1:] + sign * changes[:-1], scale="normal") ** 2
                for sign in (-1, 1)
            )
            noise = max(0.0, (apart - together) / 4)
        # With no drift at all the filter would stop listening, so some is always kept.
        drift = max(np.mean(changes**2) - 2 * noise, 0.01 * noise) / gaps.mean()
        return cls(float(drift), float(noise))

    @property
    def gain(self) -> float:
        """The weight of a new observation, after many without a gap."""
        before = self.drift / 2 + np.sqrt(self.drift**2 / 4 + self.drift * self.noise)
        return float(before / (before + self.noise)) if self.noise else 1.0

    def __call__(self, residuals: Floats) -> Floats:
        """Each value from itself and those before it; never from later ones. Gaps stay gaps."""
        filtered = residuals.copy()
        seen = np.flatnonzero(np.isfinite(residuals) & (self.noise > 0))
        variance = self.noise
        for last, now in zip(seen[:-1], seen[1:], strict=True):  # noqa: RUF007
            variance += self.drift * (now - last)
            gain = variance / (variance + self.noise)
            filtered[now] = filtered[last] + gain * (residuals[now] - filtered[last])
            variance *= 1 - gain
        return filtered
