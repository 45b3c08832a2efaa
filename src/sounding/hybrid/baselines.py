"""Predictions that need no network. The hybrid starts from one, and is compared with them all."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar

from sounding.hybrid.site import Record
from sounding.typing import Array, Floats


def latest(series: Floats, lead: int | None) -> tuple[Floats, Floats]:
    """At each step, the last value that is at least `lead` steps old, and its age.

    This is the only way by which observations reach a prediction. Where there is none, or with no
    lead, the value is NaN and the age infinite.
    """
    steps = np.arange(len(series), dtype=float)
    known = pd.DataFrame({"value": series, "step": np.where(np.isnan(series), np.nan, steps)})
    known = known.ffill().shift(len(series) if lead is None else lead)
    return known["value"].to_numpy(), np.nan_to_num(steps - known["step"].to_numpy(), nan=np.inf)


@dataclass(frozen=True)
class Decay:
    """The last residual, of which the share `kept` is left after `lead` steps."""

    lead: int | None
    kept: float

    @classmethod
    def fit(cls, residuals: Sequence[Floats], lead: int | None) -> Self:
        """By least squares at this very lead, which is the baseline at its strongest."""
        if lead is None:
            return cls(None, 0.0)
        last, age = np.hstack([latest(series, lead) for series in residuals])
        wanted = np.concatenate(residuals)

        def misfit(kept: float) -> float:
            return np.nansum((wanted - last * kept ** (age / lead)) ** 2)

        return cls(lead, float(minimize_scalar(misfit, bounds=(0, 1), method="bounded").x))

    def share(self, age: Floats | float) -> Floats:
        return np.where(np.isfinite(age), self.kept ** (age / (self.lead or 1)), 0.0)

    def carried(self, residuals: Floats) -> Floats:
        """The residual `lead` steps ago, or what was then left of an older one."""
        last, age = latest(residuals, self.lead)
        return np.nan_to_num(last) * self.share(age - (self.lead or 0))

    def __call__(self, residuals: Floats) -> Floats:
        return self.kept * self.carried(residuals)


def monthly_means(record: Record) -> Floats:
    """The mean observation in each calendar month; the overall mean for a month with none."""
    means = pd.Series(record.observed).groupby(months(record)).mean().reindex(range(12))
    return means.fillna(np.nanmean(record.observed)).to_numpy()


def months(record: Record) -> Array:
    return np.asarray(getattr(record.time, "month", np.ones(len(record.time), int))) - 1
