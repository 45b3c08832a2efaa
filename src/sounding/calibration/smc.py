"""Tempered sequential Monte Carlo, run on at the posterior until its checks pass."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special
from threadpoolctl import threadpool_limits

from sounding import progress
from sounding.calibration.diagnostics import GROUPS, Diagnosis, effective_sizes, require_effective
from sounding.calibration.mixture import Mixture
from sounding.calibration.moves import tilt
from sounding.calibration.population import Checkpoint, Population
from sounding.calibration.sampled import Evidence, SampledPosterior
from sounding.calibration.target import Target
from sounding.calibration.tempering import Tempering
from sounding.errors import ComputationError, InputError
from sounding.typing import Floats

MOST_RUNS = 2_000_000
_CHAINS = 128
_SHORTEST_ROUND, _LONGEST_ROUND = 8, 64
Start = Mixture | Mapping[str, Any] | Population | None


def smc(
    target: Target,
    *,
    seed: int = 0,
    effective: int = 400,
    most_runs: int = MOST_RUNS,
    checkpoint: str | Path | None = None,
    start: Start = None,
) -> SampledPosterior:
    """At least `effective` independent draws' worth, unless that takes over `most_runs`.

    It begins at the prior, or at `start`: a mixture, or draws of the inputs by name.
    """
    require_effective(effective)
    chains = _CHAINS * round(np.sqrt(max(effective / 400, 1)))
    first = start if isinstance(start, Population) else None
    tempering = Tempering(target, None if first else _mixture(start, target), chains, seed)
    origin = tempering.start and [
        a.tolist() for a in (tempering.start.means, tempering.start.factors)
    ]
    saved = Checkpoint(checkpoint, target, seed, effective, origin, first is None)
    with threadpool_limits(1, "blas"), progress.bar("calibrate") as advance:
        now = tempered(tempering, saved.load() or first or tempering.first(), most_runs, saved)
        while not (diagnosis := _passed(now, effective)) and target.runs < most_runs:
            now = _lengthened(now, tempering, max(48, 12 * effective // chains))
            saved.save(now)
            advance(
                note=f"{effective_sizes(_kept(now)).min():,.0f} of {effective:,} effective draws"
            )
        diagnosis = diagnosis or Diagnosis.of(_kept(now))
        draws = _kept(now).reshape(GROUPS, -1, target.size + 1)
        return SampledPosterior.of(
            target,
            draws[..., :-1],
            now.goal[:-1],
            diagnosis.checks(effective),
            method="smc",
            log_likelihood=draws[..., -1],
            evidence=evidence_of(now),
            diagnosis=diagnosis,
        )


def tempered(
    tempering: Tempering, now: Population, most_runs: int, saved: Checkpoint
) -> Population:
    """Stage by stage, as far as the posterior."""
    with progress.bar("temper") as advance:
        while not now.arrived:
            if tempering.target.runs >= most_runs:
                raise ComputationError(
                    f"{tempering.target.runs:,} runs did not reach the posterior. Allow more with "
                    "most_runs, or check that the errors are not stated far too small."
                )
            now = tempering.advance(now)
            saved.save(now)
            advance(note=f"stage {now.stage}, {tempering.target.runs:,} runs")
    return now


def evidence_of(now: Population) -> Evidence:
    """Its error is the larger of what the chains and the independent populations show."""
    between = now.log_evidence.var(ddof=1) / GROUPS
    mean = special.logsumexp(now.log_evidence) - np.log(GROUPS)
    return Evidence(float(mean), float(np.sqrt(max(between, now.evidence_variance))))


def _mixture(start: Any, target: Target) -> Mixture | None:
    if start is None:
        return None
    if not isinstance(start, Mixture):
        for name in (name for name in target.inputs if name not in start):
            raise InputError(f"the starting draws lack '{name}'", "Give draws of every input")
        normal = target.inputs.to_normal({name: np.asarray(start[name]) for name in target.inputs})
        if len(normal) < 4 * target.size + 20 or not np.ptp(normal, axis=0).all():
            remedy = f"Give {4 * target.size + 20} or more, in which every unknown varies"
            raise InputError(f"cannot start from these {len(normal)} draws", remedy)
        rng = np.random.default_rng(0)
        own = rng.standard_normal((len(normal), target.size - target.inputs.size))
        start = Mixture.fitted(rng.permutation(np.hstack([normal, own])))
    if start.means.shape[1] != target.size:
        problem = f"the start has {start.means.shape[1]} coordinates"
        raise InputError(problem, f"Give {target.size}, for {', '.join(target.prior)}")
    return start


def _kept(now: Population) -> Floats:
    """Points beside their log likelihood, without the first quarter of each chain."""
    steps = now.points.shape[1]
    both = np.dstack([now.points, tilt(now.features, now.goal)])
    return both[:, steps // 4 :]


def _passed(now: Population, effective: int) -> Diagnosis | None:
    kept = _kept(now)
    if not now.sweeps or effective_sizes(kept).min() < effective:
        return None
    return diagnosis if (diagnosis := Diagnosis.of(kept)).passes(effective) else None


def _lengthened(now: Population, tempering: Tempering, most_steps: int) -> Population:
    """One more round of moves, guided by all the draws so far, and thinned to bound the memory."""
    rng = np.random.default_rng([tempering.seed, 2, now.sweeps])
    mover = tempering.mover(_kept(now)[..., :-1], now.goal, now.gains, rng)
    points, features = (list(a.swapaxes(0, 1)) for a in (now.points, now.features))
    state = points[-1], features[-1]
    steps = -(-int(np.clip(now.sweeps // 3, _SHORTEST_ROUND, _LONGEST_ROUND)) // now.stride)
    for _ in range(steps):
        for _ in range(now.stride):
            state = mover(*state)
        points.append(state[0])
        features.append(state[1])
    thin = 2 if len(points) > most_steps else 1
    return replace(
        now,
        points=np.stack(points[::-thin][::-1], axis=1),
        features=np.stack(features[::-thin][::-1], axis=1),
        gains=mover.gains,
        sweeps=now.sweeps + steps * now.stride,
        stride=now.stride * thin,
    )
