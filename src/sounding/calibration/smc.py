"""Tempered sequential Monte Carlo, run on at the posterior until its checks pass."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from sounding import progress
from sounding.calibration.diagnostics import GROUPS, Diagnosis, effective_sizes, require_effective
from sounding.calibration.evidence import bridged
from sounding.calibration.mixture import Mixture
from sounding.calibration.moves import Mover, tilt
from sounding.calibration.population import Checkpoint, Population
from sounding.calibration.sampled import SampledPosterior
from sounding.calibration.target import Target
from sounding.calibration.tempering import Tempering
from sounding.errors import ComputationError, InputError
from sounding.problem.checks import Check
from sounding.typing import Floats

MOST_RUNS = 2_000_000
_SHORTEST_ROUND, _LONGEST_ROUND = 8, 64


def smc(
    target: Target,
    *,
    seed: int = 0,
    effective: int = 400,
    most_runs: int = MOST_RUNS,
    checkpoint: str | Path | None = None,
    start: Mixture | Mapping[str, Any] | None = None,
) -> SampledPosterior:
    """At least `effective` independent draws' worth, unless that takes over `most_runs`.

    It begins at the prior, or at `start`: a mixture, or draws of the inputs by name.
    """
    return Sampler(target, seed, effective, most_runs, checkpoint, start).run()


class Sampler:
    method = "smc"

    def __init__(
        self,
        target: Target,
        seed: int,
        effective: int,
        most_runs: int,
        checkpoint: str | Path | None,
        start: Any = None,
    ) -> None:
        require_effective(effective)
        self.target, self.seed, self.effective, self.most_runs = target, seed, effective, most_runs
        chains = 128 * round(np.sqrt(max(effective / 400, 1)))
        self.tempering = Tempering(target, _mixture(start, target), chains, seed)
        self.saved = Checkpoint(checkpoint, target, self.method, seed, effective)

    def run(self, first: Population | None = None) -> SampledPosterior:
        with threadpool_limits(1, "blas"), progress.bar("calibrate") as advance:
            now = first or self.saved.load(self.tempering.features) or self.tempering.first()
            while not now.arrived:
                self._require_runs_left()
                self.saved.save(now := self.tempering.advance(now))
                advance(note=f"tempering, stage {now.stage}: {self.target.runs:,} runs")
            while not (diagnosis := self._passed(now)) and self.target.runs < self.most_runs:
                self.saved.save(now := self._lengthened(now))
                found = effective_sizes(_kept(now)).min()
                advance(note=f"{found:,.0f} effective draws: {self.target.runs:,} runs")
            return self._posterior(now, diagnosis or Diagnosis.of(_kept(now)))

    def mover(self, now: Population, rng: np.random.Generator) -> Mover:
        return self.tempering.mover(_kept(now)[..., :-1], now.goal, now.gains, rng)

    def checks(self, now: Population) -> list[Check]:
        """Any beyond those of every sampler."""
        return []

    def _require_runs_left(self) -> None:
        if self.target.runs >= self.most_runs:
            raise ComputationError(
                f"{self.target.runs:,} runs did not reach the posterior. Allow more with "
                "most_runs, or check that the errors are not stated far too small."
            )

    def _passed(self, now: Population) -> Diagnosis | None:
        kept = _kept(now)
        if not now.sweeps or effective_sizes(kept).min() < self.effective:
            return None
        return diagnosis if (diagnosis := Diagnosis.of(kept)).passes(self.effective) else None

    def _lengthened(self, now: Population) -> Population:
        """One more round of moves, guided by all the draws so far, and thinned to bound memory."""
        mover = self.mover(now, np.random.default_rng([self.seed, 2, now.sweeps]))
        states = list(zip(now.points.swapaxes(0, 1), now.features.swapaxes(0, 1), strict=True))
        sweeps = int(np.clip(now.sweeps // 3, _SHORTEST_ROUND, _LONGEST_ROUND))
        state, made = states[-1], 0
        while made % now.stride or (made < sweeps and self.target.runs < self.most_runs):
            state, made = mover(*state), made + 1
            states += [] if made % now.stride else [state]
        thin = 2 if len(states) > max(48, 12 * self.effective // len(now.points)) else 1
        points, features = (np.stack(a, axis=1) for a in zip(*states[::-thin][::-1], strict=True))
        counts: dict[str, Any] = {"sweeps": now.sweeps + made, "stride": now.stride * thin}
        return replace(now, points=points, features=features, **counts, **mover.learnt)

    def _posterior(self, now: Population, diagnosis: Diagnosis) -> SampledPosterior:
        kept, weights = _kept(now), now.goal[:-1]
        checks = diagnosis.checks(self.effective) + self.checks(now)
        if not diagnosis.passes(self.effective):
            spent = f"{self.target.runs:,} runs were made. Allow more with most_runs."
            checks.append(Check("the sampler had runs enough", False, spent))
        draws = kept.reshape(GROUPS, -1, self.target.size + 1)
        return SampledPosterior.of(
            self.target,
            draws[..., :-1],
            weights,
            checks,
            method=self.method,
            log_likelihood=draws[..., -1],
            evidence=bridged(self.target, kept[..., :-1], kept[..., -1], weights, self.seed),
            diagnosis=diagnosis,
        )


def _mixture(start: Any, target: Target) -> Mixture | None:
    if start is None:
        return None
    if not isinstance(start, Mixture):
        for name in (name for name in target.inputs if name not in start):
            raise InputError(f"the starting draws lack '{name}'", "Give draws of every input")
        rng = np.random.default_rng(0)
        normal = target.placed({name: np.asarray(start[name]) for name in target.inputs}, rng)
        if len(normal) < 4 * target.size + 20 or not np.ptp(normal, axis=0).all():
            remedy = f"Give {4 * target.size + 20} or more, in which every unknown varies"
            raise InputError(f"cannot start from these {len(normal)} draws", remedy)
        start = Mixture.fitted(rng.permutation(normal))
    if start.means.shape[1] != target.size:
        problem = f"the start has {start.means.shape[1]} coordinates"
        raise InputError(problem, f"Give {target.size}, for {', '.join(target.prior)}")
    return start


def _kept(now: Population) -> Floats:
    """Points beside their log likelihood, without the first quarter of each chain."""
    both = np.dstack([now.points, tilt(now.features, now.goal)])
    return both[:, both.shape[1] // 4 :]
