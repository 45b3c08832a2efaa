"""Sampling-importance-resampling of an ensemble from the prior, with tempering if it collapses."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from sounding.calibration.diagnostics import GROUPS, effective_count, require_effective
from sounding.calibration.evidence import Evidence
from sounding.calibration.members import Members, Reservoir, members_of
from sounding.calibration.moves import tilt
from sounding.calibration.population import Population
from sounding.calibration.sampled import SampledPosterior
from sounding.calibration.sampling import emulator_of
from sounding.calibration.smc import MOST_RUNS, Sampler, smc
from sounding.calibration.target import Target
from sounding.calibration.tempering import resampled
from sounding.ensemble.runs import Runs
from sounding.errors import InputError
from sounding.problem.checks import Check
from sounding.problem.observations import Observations
from sounding.problem.prior import Prior

_CHUNK, _MOST_DRAWS, _FEWEST_TO_START, _FEWEST_NEAR_BEST = 4096, 4000, 1000, 20


def resample(
    target: Target,
    *,
    ensemble: Runs | Iterable[Runs] | int = 20_000,
    seed: int = 0,
    effective: int = 400,
    most_runs: int = MOST_RUNS,
    checkpoint: str | Path | None = None,
) -> SampledPosterior:
    """`ensemble` is runs from the prior, whole or in chunks, or else how many to make."""
    sampler = _AfterCollapse(target, seed, effective, most_runs, checkpoint)
    if resumed := sampler.saved.load(sampler.tempering.features):
        return _noted(sampler.run(resumed))
    members = _gathered(target, ensemble, seed)
    if posterior := _by_weight(target, members, effective, seed):
        return posterior
    sampler.most_runs += target.runs
    return _noted(sampler.run(_population(members)))


def resample_table(
    runs: Runs,
    prior: Prior,
    observations: Observations,
    *,
    seed: int = 0,
    effective: int = 400,
    most_runs: int = MOST_RUNS,
    checkpoint: str | Path | None = None,
    executor: Any = None,
    store: Any = None,
) -> SampledPosterior:
    """With no simulator to run, tempering goes on with an emulator of the runs."""
    require_effective(effective)
    target = Target(runs, prior, observations)
    if posterior := _by_weight(target, _gathered(target, runs, seed), effective, seed):
        return posterior
    target = Target(emulator_of(runs, observations), prior, observations)
    options: dict[str, Any] = {"most_runs": most_runs, "checkpoint": checkpoint}
    return _noted(smc(target, seed=seed, effective=effective, **options), " on an emulator")


class _AfterCollapse(Sampler):
    method = "resampling"


def _noted(posterior: SampledPosterior, how: str = "") -> SampledPosterior:
    reason = f"the ensemble's weights collapsed, so tempering went on{how}"
    return replace(posterior, method="smc", reason=reason)


def _gathered(target: Target, ensemble: Runs | Iterable[Runs] | int, seed: int) -> Members:
    rng, reservoir = np.random.default_rng([seed, 4]), Reservoir(seed)
    if isinstance(ensemble, int | np.integer):
        if ensemble < 1:
            raise InputError(
                f"an ensemble cannot have {ensemble} members", "Ask for some thousands"
            )
        for start in range(0, ensemble, _CHUNK):
            normal = rng.standard_normal((min(_CHUNK, ensemble - start), target.size))
            reservoir.add(normal, target.log_likelihoods(normal))
    else:
        for chunk in members_of(target, _chunks(ensemble), rng):
            reservoir.add(*chunk)
    return reservoir.members()


def _chunks(ensemble: Runs | Iterable[Runs]) -> Iterator[Runs]:
    for runs in [ensemble] if isinstance(ensemble, Runs) else ensemble:
        if not isinstance(runs, Runs):
            raise InputError(f"an ensemble cannot hold a {type(runs).__name__}", "Give Runs")
        yield from (runs.select(slice(row, row + _CHUNK)) for row in range(0, len(runs), _CHUNK))


def _by_weight(target: Target, members: Members, wanted: int, seed: int) -> SampledPosterior | None:
    """None if too few members carry the weight."""
    if len(members.normal) < wanted:
        return None
    best = members.normal[members.logs.sum(axis=1).argmax()]
    weights, searching = (target.tempering(best, least) for least in (0, target.least_values))
    log_likelihood = tilt(members.logs, weights)
    logs = members.log_counts + log_likelihood
    found = float(effective_count(logs))
    # If all fit badly, their residuals' correlation flattens the weights and hides a collapse.
    near_best = effective_count(members.log_counts + tilt(members.logs, searching))
    if found < wanted or near_best < _FEWEST_NEAR_BEST:
        return None
    rng, count = np.random.default_rng([seed, 5]), int(min(found, max(_MOST_DRAWS, wanted)))
    rows = resampled(special.softmax(logs)[None], -(-count // GROUPS) * GROUPS, rng)[0]
    rows = rng.permutation(rows).reshape(GROUPS, -1)
    detail = f"{members.total:,} members are worth {found:,.0f}, and {wanted:,} are needed."
    log_mean = special.logsumexp(logs) - np.log(members.total)
    return SampledPosterior.of(
        target,
        members.normal[rows],
        weights,
        [Check("there are enough effective draws", True, detail)],
        method="resampling",
        log_likelihood=log_likelihood[rows],
        evidence=Evidence(float(log_mean), float(np.sqrt(max(1 / found - 1 / members.total, 0)))),
    )


def _population(members: Members) -> Population | None:
    if (count := len(members.normal) // GROUPS * GROUPS) < _FEWEST_TO_START:
        return None
    features = np.column_stack([members.logs, np.zeros(len(members.logs))])
    arrays = (members.normal, features, members.log_counts)
    points, features, counts = (a[:count].reshape(GROUPS, count // GROUPS, -1) for a in arrays)
    return Population.first(points, features, counts)
