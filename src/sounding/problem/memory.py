"""How long residuals remember one another."""

import numpy as np
from scipy import fft

from sounding.typing import Floats

LONG = 30  # Fewer values than this say too little of their own correlation or shape.
_SIGNIFICANT = 2.5  # Standard errors.


def autocorrelation(residuals: Floats, axis: int = 0) -> Floats:
    """At lags 0, 1, 2… along an axis, pooled over the others. NaN marks a gap."""
    known = np.isfinite(residuals)
    anomalies = np.where(known, residuals - residuals[known].mean(), 0)
    products, pairs = (_lagged_sums(series, axis) for series in (anomalies, 1.0 * known))
    if not products[0] > 0:
        return np.eye(1, len(products))[0]
    return products / products[0] * (pairs > 0.5)


def memory(residuals: Floats) -> float:
    """How many of these count as one independent value: 1 unless they are clearly correlated."""
    count = np.isfinite(residuals).sum()
    if count < LONG:
        return 1.0
    along = (_integrated(autocorrelation(residuals, axis), count) for axis in range(residuals.ndim))
    return float(min(np.prod(list(along)), count / 2))


def _integrated(correlations: Floats, count: int) -> float:
    """1 + 2 Σ ρ, summed by Geyer's rule: while successive pairs stay positive."""
    if len(correlations) < 2 or correlations[1] < _SIGNIFICANT / np.sqrt(count):
        return 1.0
    pairs = correlations[: len(correlations) // 2 * 2].reshape(-1, 2).sum(axis=1)
    kept = pairs[np.cumprod(pairs > 0).astype(bool)]
    time = 2 * kept.sum() - 1
    # Fitting takes the slowest swings out of the residuals, which shortens their memory.
    return float(time / max(1 - 4 * len(kept) / count, 0.4))


def _lagged_sums(series: Floats, axis: int) -> Floats:
    rows = np.moveaxis(series, axis, -1).reshape(-1, series.shape[axis])
    length = fft.next_fast_len(2 * rows.shape[1])
    return fft.irfft((np.abs(fft.rfft(rows, length)) ** 2).sum(axis=0), length)[: rows.shape[1]]
