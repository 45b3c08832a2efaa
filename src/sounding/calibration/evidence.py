"""The marginal likelihood, by a bridge between a posterior's draws and a mixture fitted to them."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from sounding.calibration.diagnostics import GROUPS
from sounding.calibration.moves import guides, tilt
from sounding.calibration.target import Target
from sounding.typing import Floats

_PROPOSALS = 256  # For each half of the chains.


class Evidence(NamedTuple):
    """The log of the marginal likelihood, as tempered, and its standard error."""

    log: float
    error: float


def log_prior(points: Floats) -> Floats:
    return -(np.vecdot(points, points) + points.shape[-1] * np.log(2 * np.pi)) / 2


def bridged(
    target: Target, points: Floats, log_likelihood: Floats, weights: Floats, seed: int
) -> Evidence | None:
    """Meng and Wong's (1996) estimator, from (chain, step) draws. None if the bridge does not hold.

    Multiplying up the stages' mean weights would cost no runs, but its error is ten times larger.
    """
    rng, halves = np.random.default_rng([seed, 3]), points.reshape(2, -1, target.size)
    at_draws, at_proposals = [], []
    for half, guide in zip(halves, guides(*halves), strict=True):
        fresh = guide.mixture.draw(_PROPOSALS, rng)
        at_draws.append(log_prior(half) - guide.mixture.log_density(half))
        log_posterior = tilt(target.log_likelihoods(fresh), weights) + log_prior(fresh)
        at_proposals.append(log_posterior - guide.mixture.log_density(fresh))
    drawn = np.reshape(at_draws, log_likelihood.shape) + log_likelihood
    proposed = np.ravel(at_proposals)

    def terms(log: float) -> tuple[Floats, Floats]:
        return special.expit(proposed - log), special.expit(log - drawn).mean(axis=1)

    def imbalance(log: float) -> float:
        forth, back = terms(log)
        return float(forth.mean() - back.mean())

    log = optimize.brentq(imbalance, drawn.min() - 100, max(drawn.max(), proposed.max()) + 100)
    forth, back = terms(log)
    if forth.sum() < 1:
        return None
    by_group = back.reshape(GROUPS, -1).mean(axis=1)
    variance = forth.var() / len(forth) + max(t.var(ddof=1) / len(t) for t in (back, by_group))
    return Evidence(float(log), float(np.sqrt(variance) / forth.mean()))
