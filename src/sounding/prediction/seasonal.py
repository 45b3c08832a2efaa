"""A discrepancy that repeats each year: reality = trust × simulated + a seasonal curve.

Leaving out each year in turn chooses the trust, and how far the curve is shrunk towards none.
Outside those years the curve drifts, and the trust is unknown where the model does something new.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from sounding.prediction.drift import Drift
from sounding.typing import Array, Bools, Floats

LEAST_YEARS = 2
_YEAR = np.timedelta64(31_556_952, "s")
_HARMONICS = np.arange(1, 7)
_ROUGHNESS = np.r_[0.1, _HARMONICS**2, _HARMONICS**2]
_PENALTIES = np.geomspace(1e4, 1e-3, 15)  # In years of data. A tie goes to the stiffest.


def months_of(times: Array) -> Array:
    return times.astype("M8[M]").astype(int) % 12


def years_of(times: Array) -> Array:
    """Numbered from the first time, so that a record of whole years has no stub at either end."""
    elapsed = (times - times.min()) / _YEAR + 0.005
    return np.unique(elapsed.astype(int), return_inverse=True)[1]


def spans_enough_years(times: Array) -> bool:
    return np.ptp(times) / _YEAR > LEAST_YEARS - 0.1


def _clock(times: Array) -> Floats:
    return (times - np.datetime64("2000-01-01")) / _YEAR


def _basis(times: Array) -> Floats:
    angles = 2 * np.pi * np.outer(_clock(times), _HARMONICS)
    return np.column_stack([np.ones(len(times)), np.cos(angles), np.sin(angles)])


@dataclass(frozen=True, eq=False)
class Seasonal:
    """`curves` has the coefficients for each run, and `wobbles` the jackknife's doubt about them.

    `left_out` is the corrected mean simulation of each past year, from the other years alone.
    `drift` is in units of `scales`, the size of its misses in each calendar month.
    """

    trust: float
    curves: Floats
    wobbles: Floats
    left_out: Floats
    seen: Bools  # Calendar months with observations. The others are left as simulated.
    tried: Floats  # The least and the most that was simulated in each of them.
    span: Array
    scales: Floats
    drift: Drift

    @classmethod
    def fit(cls, times: Array, observed: Floats, runs: Floats, most_trust: float = 1) -> Self:
        basis, years, mean = _basis(times), years_of(times), runs.mean(axis=0)
        pair, count = np.column_stack([observed, mean]), years.max() + 1
        others = [(basis[years != year], pair[years != year]) for year in range(count)]
        grams = np.array([x.T @ x for x, _ in others])
        moments = np.array([x.T @ y for x, y in others])
        trusts = np.linspace(most_trust, 0, 21)
        mixes = np.stack([np.ones_like(trusts), -trusts])

        def without_each_year(ridge: Floats) -> tuple[Floats, Floats]:
            curves = np.linalg.solve(grams + ridge, moments)
            return curves, (pair - np.einsum("tb,tbk->tk", basis, curves[years])) @ mixes

        ridges = [np.diag(penalty * len(times) / count * _ROUGHNESS) for penalty in _PENALTIES]
        errors = np.array([np.mean(without_each_year(ridge)[1] ** 2, axis=0) for ridge in ridges])
        best, chosen = np.unravel_index(errors.argmin(), errors.shape)
        partial, misses = without_each_year(ridges[best])
        trust, partial = float(trusts[chosen]), partial @ mixes[:, chosen]
        # Each run gets its own curve, which takes up whatever seasonal error is that run's own.
        curves = np.linalg.solve(
            basis.T @ basis + ridges[best], basis.T @ (observed - trust * runs).T
        )
        wobbles = (partial - partial.mean(axis=0)) * np.sqrt((count - 1) / count)
        seen = np.isin(np.arange(12), months_of(times))
        tried = pd.Series(mean).groupby(months_of(times)).agg(["min", "max"]).reindex(range(12))
        misses, span = misses[:, chosen], np.sort(times)[[0, -1]]
        fitted = (trust, curves.T, wobbles, observed - misses, seen, tried.to_numpy(), span)
        return cls(*fitted, *_drift_of(times, misses))

    def corrected(self, times: Array, runs: Floats) -> Floats:
        change = (self.trust - 1) * runs + self.curves @ _basis(times).T
        return runs + change * self.seen[months_of(times)]

    def doubt(self, times: Array, runs: Floats, draws: int, rng: np.random.Generator) -> Floats:
        """Draws of what the correction lacks: of its curve, its drift and its trust."""
        months, mean = months_of(times), runs.mean(axis=0)
        curves = rng.standard_normal((draws, len(self.wobbles))) @ self.wobbles
        outside = (times < self.span[0]) | (times > self.span[1])  # Within, it is in the residuals.
        drift = self.drift.draw(_clock(times), draws, rng) * self.scales[months] * outside
        # Of a response beyond any in the past, as to a warmer climate, all or none may be real.
        untried = mean - mean.clip(*self.tried[months].T)
        shares = rng.normal(0, np.hypot(self.trust - 0.5, 0.5), (draws, 1))
        return np.where(self.seen[months], curves @ _basis(times).T + drift + shares * untried, 0)


def _drift_of(times: Array, misses: Floats) -> tuple[Floats, Drift]:
    """A year that is mostly gaps says too little of its level."""
    size = np.sqrt(np.mean(misses**2))
    scales = size * monthly_factors(times, misses) if size else np.zeros(12)
    years, standard = years_of(times), misses / (scales[months_of(times)] + 1e-300)
    counts = np.bincount(years)
    means = np.array([np.bincount(years, values) / counts for values in (_clock(times), standard)])
    return scales, Drift.fit(*means[:, counts >= np.median(counts) / 2])


def monthly_factors(times: Array, standardised: Floats) -> Floats:
    """How much wider residuals are in each calendar month, smoothed and shrunk towards 1."""
    months, squares = months_of(times), standardised**2 / np.mean(standardised**2)
    totals, counts = (np.bincount(months, values, 12) for values in (squares, None))
    totals, counts = (4 * x + np.roll(x, 1) + np.roll(x, -1) for x in (totals, counts))
    doubt = counts.mean() / (years_of(times).max() + 1)  # As if one more year had shown no season.
    return np.sqrt((totals + doubt) / (counts + doubt))
