"""A Bayes linear forecast tried on the past: each stretch of it, forecast from the others."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, stats

from sounding.discrepancy.external import FEWEST, Departure
from sounding.discrepancy.history import History
from sounding.emulators.bayes_linear import Beliefs
from sounding.problem.checks import Check
from sounding.typing import Floats

_STRETCHES = 4
_FALSE_ALARMS = 0.001
_WIDEST, _TOO_WIDE = 10.0, 0.6


class Hindcast(NamedTuple):
    """Standardised errors, and how many independent ones they are worth."""

    errors: Floats
    worth: float

    @property
    def rms(self) -> float:
        return float(np.sqrt(np.mean(self.errors**2)))


def hindcast(history: History, mean: Floats, covariance: Floats) -> Hindcast | None:
    times = history.stack.times[history.places]
    distinct = np.unique(times[np.isfinite(times)])
    if len(distinct) < FEWEST:
        return None
    data = Beliefs(history.misfit(mean), history.variance(covariance))
    precision, rows = data.whitening.T @ data.whitening, []
    for stretch in np.array_split(distinct, _STRETCHES):
        held = np.isin(times, stretch)
        given_the_rest = linalg.pinvh(precision[np.ix_(held, held)])
        sd = np.sqrt(given_the_rest.diagonal()).clip(1e-300)
        rows.append(given_the_rest @ precision[held] / sd[:, None])
    weights = np.vstack(rows)
    correlation = weights @ data.variance @ weights.T
    return Hindcast(weights @ data.mean, len(weights) ** 2 / (correlation**2).sum())


def widened(departure: Departure, history: History, rest: Beliefs) -> Departure:
    """An estimate that fits the past more closely than it forecasts it is made larger."""
    covariance = departure.covariance()

    def excess(factor: float) -> float:
        tried = hindcast(history, rest.mean, rest.variance + factor**2 * covariance)
        return 0 if tried is None else tried.rms - 1

    if excess(1) <= 0:
        return departure
    enough = excess(_WIDEST) < 0
    return departure.scaled(optimize.brentq(excess, 1, _WIDEST, xtol=0.01) if enough else _WIDEST)


def hindcast_checks(tried: Hindcast | None) -> list[Check]:
    if tried is None:
        return []
    limit = np.sqrt(stats.chi2.isf(_FALSE_ALARMS, tried.worth) / tried.worth)
    detail = (
        f"With each quarter of it held out in turn, {len(tried.errors)} standardised errors have a "
        f"root mean square of {tried.rms:.2f}, where 1 is expected and the limit is {limit:.2f}."
    )
    return [Check("the past is forecast within its error bars", tried.rms <= limit, detail)]


def hindcast_caveats(tried: Hindcast | None) -> list[str]:
    if tried is None or tried.rms >= _TOO_WIDE:
        return []
    return [
        f"Errors in the past are only {tried.rms:.2f} of the standard deviation, so the band is "
        "cautious: the perturbations or the stated errors may be larger than the real ones."
    ]
