"""How long residuals remember one another."""

import numpy as np
from scipy import fft

from sounding.typing import Floats

LONG = 30  # Fewer values than this say too little of their own shape, or to overrule stated errors.
SHORT = 12  # Fewer than this say nothing of their correlation either.
# Standard errors: of the first lag, of a sum over more, and of one that leaves no need for more.
_SIGNIFICANT, _SIGNIFICANT_SUM, _PLAIN = 2.5, 3.0, 8.0


def autocorrelation(residuals: Floats, axis: int = 0) -> Floats:
    """With the 1st, 2nd… next known value along an axis, pooled over the others. NaN marks a gap.

    Gaps are closed up, or weekly values on a daily axis would seem to have no neighbours.
    """
    known = np.isfinite(residuals)
    anomalies = np.where(known, residuals - residuals[known].mean(), 0)
    closed = np.take_along_axis(anomalies, np.argsort(~known, axis, kind="stable"), axis)
    products = _lagged_sums(closed, axis)[: known.sum(axis).max()]
    return products / products[0] if products[0] > 0 else np.eye(1, len(products))[0]


def memory(residuals: Floats) -> float:
    """How many of these count as one independent value: 1 unless they are clearly correlated."""
    count = np.isfinite(residuals).sum()
    if count < SHORT:
        return 1.0
    along = (_integrated(autocorrelation(residuals, axis), count) for axis in range(residuals.ndim))
    return float(min(np.prod(list(along)), count / 2))


def _integrated(correlations: Floats, count: int) -> float:
    """1 + 2 Σ ρ, summed by Geyer's rule: while successive pairs stay positive."""
    if not (lags := 2 * _clearest_width(correlations, count)):
        return 1.0
    pairs = correlations[: len(correlations) // lags * lags].reshape(-1, lags).sum(axis=1)
    kept = pairs[np.cumprod(pairs > 0).astype(bool)]
    time = 2 * kept.sum() - 1
    # Fitting takes the slowest swings out of the residuals, which shortens their memory.
    return float(max(time, 1) / max(1 - 2 * lags * len(kept) / count, 0.4))


def _clearest_width(correlations: Floats, count: int) -> int:
    """How many lags must be summed for the correlation to stand out, or 0 if it never does.

    A slow drift under much noise shows at no single lag, though it decides the error of a mean.
    """
    if len(correlations) < 2:
        return 0
    widths = 2 ** np.arange(max(len(correlations) // 10, 1).bit_length())
    scores = np.cumsum(correlations[1:])[widths - 1] * np.sqrt(count / widths)
    clear = scores >= np.where(widths == 1, _SIGNIFICANT, _SIGNIFICANT_SUM)
    return int(widths[np.argmax(clear * np.minimum(scores, _PLAIN))]) if clear.any() else 0


def _lagged_sums(series: Floats, axis: int) -> Floats:
    rows = np.moveaxis(series, axis, -1).reshape(-1, series.shape[axis])
    length = fft.next_fast_len(2 * rows.shape[1])
    return fft.irfft((np.abs(fft.rfft(rows, length)) ** 2).sum(axis=0), length)[: rows.shape[1]]
