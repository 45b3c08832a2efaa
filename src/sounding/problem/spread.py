"""How the size of residuals follows the simulated level."""

import numpy as np
import pandas as pd

from sounding.problem.memory import SHORT
from sounding.typing import Floats

_CLASS_EDGES = np.array([0.1, 0.25, 0.45, 0.65, 0.8, 0.9, 0.96])  # Finer where floods are.
PER_CLASS = 40
_CLEARLY = 1.64  # Standard errors. It costs less to see a trend in the spread than to miss one.
_UNEVEN = 1.5  # A smaller factor on a variance is as likely to be chance.


def grows(level: Floats, residuals: Floats, independent: float) -> bool:
    """Whether residuals are larger where the simulation is, by their rank correlation."""
    sizes = np.abs(residuals)
    if len(level) < SHORT or not (np.ptp(level) and np.ptp(sizes)):
        return False
    ranks = pd.DataFrame({"level": level, "size": sizes}).corr("spearman")
    return bool(ranks.values[0, 1] * np.sqrt(independent - 1) > _CLEARLY)


def unevenness(level: Floats, residuals: Floats, independent: float) -> float:
    """How far errors of one size understate the variance of a factor on the simulation.

    This is White's (1980) ratio: the largest values decide such a factor, and they err the most.
    """
    if not grows(level, residuals, independent):
        return 1.0
    ratio = np.average(residuals**2, weights=(level - level.mean()) ** 2) / np.mean(residuals**2)
    return float(ratio) if ratio > _UNEVEN else 1.0


def spread_by_class(level: Floats, residuals: Floats, most: int) -> tuple[Floats, Floats]:
    """The mean size of the residuals in classes of the simulated level."""
    shares = _CLASS_EDGES if most >= 25 else np.linspace(0, 1, min(max(most, 1), 8) + 1)[1:-1]
    edges = np.quantile(level, shares)
    classes = np.unique(np.searchsorted(edges, level), return_inverse=True)[1]
    counts, sizes = np.bincount(classes), np.abs(residuals)
    levels, spreads = (np.bincount(classes, values) / counts for values in (level, sizes))
    return levels, np.maximum(spreads, 1e-3 * sizes.mean() + 1e-300)


def spread_at(level: Floats, levels: Floats, spreads: Floats) -> Floats:
    """Beyond the last class it goes on growing, as it did over the upper half of them."""
    middle = (len(levels) - 1) // 2
    growth = max(spreads[-1] - spreads[middle], 0) / ((levels[-1] - levels[middle]) or 1)
    return np.interp(level, levels, spreads) + growth * np.maximum(level - levels[-1], 0)
