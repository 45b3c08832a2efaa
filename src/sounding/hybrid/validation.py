"""What the folds say: how far to trust the network, and how wide its bands must be."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from sounding.hybrid.features import Rows
from sounding.problem.scores import LEVELS
from sounding.typing import Array, Floats

MOST_HARM = 1.02  # Held-out RMSE over the anchor's.
_PRIOR_TRUST, _PRIOR_SD = 0.5, 0.25
_BLOCKS = 20  # Stretches of the record whose errors count as independent.
_RIDGE = 0.05
_MONTH, _LEAST_YEARS = 365.25 / 12, 0.5
_ADAPTING = 0.01  # A band that misses twice too often widens by a tenth in a hundred steps.
_MOST_ADAPTED = np.log(4)


def trust(wanted: Floats, offered: Floats, group: Array) -> float:
    """The factor on the network's corrections, from those `offered` for folds that it never saw.

    It is their regression slope, drawn towards a half as far as it is in doubt. Corrections that
    are plainly useless get none, which leaves the anchor.
    """
    # The model was calibrated on every fold, so the folds' mean residuals sum to nothing, and each
    # member learns the opposite of its own fold's. That cancels in the committee.
    varying = offered - pd.Series(offered).groupby(group).transform("mean").to_numpy()
    if not (size := varying @ varying):
        return 0.0
    slope = varying @ wanted / size
    blocks = np.array_split(varying * (wanted - slope * varying), _BLOCKS)
    doubt = sum(block.sum() ** 2 for block in blocks) / size**2
    believed = slope + (_PRIOR_TRUST - slope) * doubt / (doubt + _PRIOR_SD**2)
    factors = np.linspace(0, np.clip(believed, 0, 1.5), 51)
    return float(max(f for f in factors if harm(wanted, f * offered) <= MOST_HARM))


def harm(wanted: Floats, corrections: Floats) -> float:
    return float(np.linalg.norm(wanted - corrections) / np.linalg.norm(wanted))


def conditions(rows: Rows) -> Floats:
    """What the size of an error may depend on."""
    moves = np.arcsinh(3 * np.abs(rows.levers[:, 1:]))
    return np.hstack(
        [rows.levers[:, :1], moves, rows.history, rows.dynamic, rows.static], dtype=float
    )


@dataclass(frozen=True)
class Scale:
    """The expected size of an error, log-linear in the conditions, within the range it has had."""

    weights: Sequence[float]
    lowest: float
    highest: float

    @classmethod
    def fit(cls, conditions: Floats, errors: Floats) -> Self:
        """By a Laplace likelihood, which a few large errors cannot sway."""
        sizes = np.abs(errors) + 1e-3  # Else a stretch with no error would have no optimum.
        ridge = _RIDGE * (np.arange(conditions.shape[1]) > 0)

        def cost(weights: Floats) -> tuple[float, Floats]:
            logarithm = conditions @ weights
            ratio = sizes * np.exp(-logarithm)
            slope = (1 - ratio) @ conditions / len(sizes) + ridge * weights
            return float(np.mean(logarithm + ratio) + ridge @ weights**2 / 2), slope

        weights = minimize(cost, np.zeros(len(ridge)), jac=True, method="L-BFGS-B").x
        fitted = conditions @ weights
        return cls(weights.tolist(), float(np.quantile(fitted, 0.05)), float(fitted.max()))

    def __call__(self, conditions: Floats) -> Floats:
        return np.exp(np.clip((conditions * self.weights).sum(axis=1), self.lowest, self.highest))


def standardised(conditions: Floats, errors: Floats, fold: Array) -> Floats:
    """Each error over the size that the other folds would have expected of it."""
    scores = np.empty_like(errors)
    for own in (fold == number for number in np.unique(fold)):
        scores[own] = errors[own] / Scale.fit(conditions[~own], errors[~own])(conditions[own])
    return scores


@dataclass(frozen=True)
class Reach:
    """The standard deviation and the quantiles at `LEVELS`, as multiples of the `Scale`."""

    sd: float
    quantiles: Sequence[float]

    @property
    def band(self) -> float:
        """The half-width of the 90 % band."""
        return float(np.interp(0.95, LEVELS, self.quantiles))

    @classmethod
    def fit(cls, scores: Floats, fold: Array, factor: float = 1) -> Self:
        """Widened until bands from the other folds hold 90 % of each fold's errors, on average.

        Errors come in long spells, so the plain percentile of a short record would be too low.
        """
        sizes = np.abs(scores) + 1e-9
        others = np.array([np.quantile(sizes[fold != k], 0.9) for k in range(fold.max() + 1)])
        widening = factor * max(1.0, float(np.quantile(sizes / others[fold], 0.9)))
        quantiles = np.quantile(np.r_[-sizes, sizes], LEVELS)
        return cls(widening * float(np.sqrt(np.mean(sizes**2))), (widening * quantiles).tolist())


def inexperience(errors: Floats, days: Floats) -> float:
    """How much larger a free run's errors are in new years than in these, which fitted its model.

    Errors that last a month count as one value a year. Their variance then lacks a part in `years`
    three times: for what the fit absorbed, for the fit's own error, and for doubt about their size.
    """
    months = pd.Series(errors).groupby(days // _MONTH)
    slow = np.mean(months.transform("mean") ** 2) / np.mean(errors**2)
    years = max(months.ngroups / 12, _LEAST_YEARS)
    return float(np.sqrt(1 + slow * ((1 + 1 / years) ** 3 - 1)))


def adapted(excess: Floats, trained: Array, lead: int | None) -> Floats:
    """A factor on the band that steers its misses to a tenth, as the lead lets them be known.

    `excess` is each error over the band's half-width. This is adaptive conformal prediction: new
    years need not be like the old. Errors on `trained` steps are too small to learn from.
    """
    logs = np.zeros(len(excess))
    if lead:
        rate = min(_ADAPTING, 0.3 / lead)  # Faster, with so late an answer, it would swing.
        for now in range(lead, len(excess)):
            if not trained[then := now - lead]:
                surprise = (excess[then] > np.exp(logs[then])) - 0.1 if excess[then] >= 0 else 0
                logs[now] = min(max(logs[now - 1] + rate * surprise, -_MOST_ADAPTED), _MOST_ADAPTED)
    return np.exp(logs)
