"""Variational assimilation, with a Laplace posterior that is checked, and if need be refined."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import xarray as xr
from scipy import special

from sounding.calibration.diagnostics import GROUPS, Diagnosis, effective_count, require_effective
from sounding.calibration.evidence import log_prior
from sounding.calibration.mixture import Mixture
from sounding.calibration.modes import Search
from sounding.calibration.moves import tilt
from sounding.calibration.sampled import Evidence, SampledPosterior
from sounding.calibration.smc import MOST_RUNS, smc
from sounding.calibration.summaries import normal_scores
from sounding.calibration.target import Target
from sounding.calibration.tempering import resampled
from sounding.emulators.hamiltonian import r_hat
from sounding.errors import InputError

_MOST_STARTS = 1000
_DRAWS = 10  # Of the approximation, for each effective draw wanted.


def variational(
    target: Target,
    *,
    starts: int = 6,
    seed: int = 0,
    effective: int = 400,
    most_runs: int = MOST_RUNS,
    checkpoint: str | Path | None = None,
) -> SampledPosterior:
    """Descend from the best `starts` of many draws of the prior, and put a Gaussian at each mode.

    Importance weights correct that. If they leave too few `effective` draws, sampling takes over.
    """
    require_effective(effective)
    if not isinstance(starts, int) or not 1 <= starts <= _MOST_STARTS:
        raise InputError(f"cannot make {starts} starts", f"Ask for 1 to {_MOST_STARTS:,}")
    if not target.differentiable:
        problem = "variational assimilation needs derivatives, and only continuous scalar unknowns"
        remedy = "Give a JaxFunction (in a study, `jax = true`), a Process or a Linearisable"
        raise InputError(problem, f'{remedy}; or use "smc"')
    rng = np.random.default_rng(seed)
    search = Search.of(target, starts, rng)
    # Laplace's masses are rough, so no mode is left with too small a share to be corrected.
    shares = special.softmax([mode.log_mass for mode in search.modes]) + 0.1 / len(search.modes)
    approximation = Mixture(
        shares / shares.sum(),
        np.array([mode.point for mode in search.modes]),
        np.linalg.cholesky([mode.covariance for mode in search.modes]),
        freedom=10.0 + target.size,
    )
    posterior, efficiency = _weighted(target, approximation, search, effective, rng)
    # From the prior: populations that all begin at a poor approximation can agree on its error.
    result = posterior or smc(
        target, seed=seed, effective=effective, most_runs=most_runs, checkpoint=checkpoint
    )
    facts = {"efficiency": efficiency, "refined": int(posterior is None), "modes": len(shares)}
    laplace = _described(target, search, result).assign_attrs(facts)
    return replace(result, method="variational", laplace=laplace)


def _weighted(
    target: Target, approximation: Mixture, search: Search, effective: int, rng: np.random.Generator
) -> tuple[SampledPosterior | None, float]:
    """The posterior, if the weights are even enough; and the share of the draws that count."""
    each = _DRAWS * effective // GROUPS
    points = approximation.draw(GROUPS * each, rng)
    logs = tilt(target.log_likelihoods(points), search.weights)
    ratios = logs + log_prior(points) - approximation.log_density(points)
    count = float(effective_count(ratios)) if np.isfinite(ratios).any() else 0.0
    if count < effective:
        return None, count / len(points)
    rows = resampled(special.softmax(ratios.reshape(GROUPS, -1), axis=1), each // 4 * 2, rng)
    rows = rng.permuted(rows, axis=1) + each * np.arange(GROUPS)[:, None]
    agreement = [r_hat(points[rows][..., [axis]]) for axis in range(target.size)]
    after_resampling = 1 / (1 / count + 1 / rows.size)
    diagnosis = Diagnosis(np.array(agreement), np.full(target.size, after_resampling))
    if not diagnosis.passes(effective):
        return None, count / len(points)
    log_evidence = float(special.logsumexp(ratios) - np.log(len(points)))
    posterior = SampledPosterior.of(
        target,
        points[rows],
        search.weights,
        diagnosis.checks(effective),
        method="variational",
        log_likelihood=logs[rows],
        evidence=Evidence(log_evidence, float(np.sqrt(max(1 / count - 1 / len(points), 0)))),
        diagnosis=diagnosis,
    )
    return posterior, count / len(points)


def _described(target: Target, search: Search, posterior: SampledPosterior) -> xr.Dataset:
    """The best mode in the unknowns' own units, and how much the observations narrowed each."""
    mode, names, nudges = search.modes[0], target.map.names, 1e-5 * np.eye(target.size)
    values = target.map.values
    slopes = (values(mode.point + nudges) - values(mode.point - nudges)).T / 2e-5
    covariance = slopes @ mode.covariance @ slopes.T
    reduction = 1 - normal_scores(target.prior, posterior.draws)[names].std().to_numpy()
    columns = {
        "mode": values(mode.point),
        "sd": np.sqrt(covariance.diagonal()),
        "uncertainty_reduction": reduction,
        "rank": np.argsort(np.argsort(-reduction)) + 1,
    }
    return xr.Dataset(
        {key: ("parameter", column) for key, column in columns.items()}
        | {"covariance": (("parameter", "other"), covariance), "cost": ("start", search.costs)},
        {"parameter": names, "other": names},
    )
