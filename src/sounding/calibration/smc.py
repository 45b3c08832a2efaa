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
from sounding.calibration.settling import first_settled, replacements
from sounding.calibration.starts import outgrown, start_of, widened
from sounding.calibration.target import Target
from sounding.calibration.tempering import Tempering
from sounding.errors import ComputationError
from sounding.problem.checks import Check
from sounding.typing import Floats

MOST_RUNS = 2_000_000
_SHORTEST_ROUND, _LONGEST_ROUND = 8, 64
_FROZEN = 1000  # Sweeps, after which chains that have not moved never will.
_SLOW = 40  # Sweeps for each effective draw.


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

    It begins at the prior, or at `start`: a mixture, or draws of the inputs by name. If the
    posterior turns out wider than the start, it begins again at the prior.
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
        start = start_of(start, target)
        # A region that bounds the posterior cannot be too narrow for it.
        self._guess = start if target.allowed is None else None
        self.tempering = Tempering(
            target, widened(self._guess) if self._guess else start, chains, seed
        )
        self.saved = Checkpoint(checkpoint, target, self.method, seed, effective)

    def run(self, first: Population | None = None) -> SampledPosterior:
        with threadpool_limits(1, "blas"), progress.bar("calibrate") as advance:
            now = first or self.saved.load(self.tempering.features) or self.tempering.first()
            while not now.arrived:
                self._require_runs_left()
                self.saved.save(now := self.tempering.advance(now))
                advance(note=f"tempering, stage {now.stage}: {self.target.runs:,} runs")
            while not (diagnosis := self._passed(now)) and self._may_go_on(now):
                self.saved.save(now := self._lengthened(now))
                found = effective_sizes(_kept(now)).min()
                advance(note=f"{found:,.0f} effective draws: {self.target.runs:,} runs")
            if diagnosis and self._guess and outgrown(self._guess, _kept(now)[..., :-1]):
                self.tempering.start = self._guess = None
                return self.run(self.tempering.first())
            return self._posterior(now, diagnosis or Diagnosis.of(_kept(now)))

    def mover(self, now: Population, rng: np.random.Generator) -> Mover:
        recent = (
            a[:, a.shape[1] // 4 :].reshape(-1, a.shape[2]) for a in (now.points, now.features)
        )
        points, features = recent
        return self.tempering.mover(now, points, features, now.goal, rng)

    def checks(self, now: Population) -> list[Check]:
        """Any beyond those of every sampler."""
        return []

    def _require_runs_left(self) -> None:
        if self.target.runs >= self.most_runs:
            raise ComputationError(
                f"{self.target.runs:,} runs did not reach the posterior. Allow more with "
                "most_runs, or check that the errors are not stated far too small."
            )

    def _may_go_on(self, now: Population) -> bool:
        frozen = now.sweeps > _FROZEN and effective_sizes(_kept(now)).min() < 1.1 * len(now.points)
        return self.target.runs < self.most_runs and not frozen

    def _passed(self, now: Population) -> Diagnosis | None:
        kept = _kept(now)
        if not now.sweeps or effective_sizes(kept).min() < self.effective:
            return None
        return diagnosis if (diagnosis := Diagnosis.of(kept)).passes(self.effective) else None

    def _lengthened(self, now: Population) -> Population:
        """One more round of moves, guided by all the draws so far, and thinned to bound memory."""
        worth = effective_sizes(_kept(now)).min() / len(now.points)
        now.stuck = now.stuck or bool(now.sweeps > _SLOW * worth)
        rng = np.random.default_rng([self.seed, 2, now.sweeps])
        mover = self.mover(now, rng)
        states = list(zip(now.points.swapaxes(0, 1), now.features.swapaxes(0, 1), strict=True))
        sweeps = int(np.clip(now.sweeps // 4, _SHORTEST_ROUND + 4 * now.stuck, _LONGEST_ROUND))
        state, made = states[-1], 0
        while made % now.stride or (made < sweeps and self.target.runs < self.most_runs):
            state, made = mover(*state), made + 1
            states += [] if made % now.stride else [state]
        points, features = (np.stack(a, axis=1) for a in zip(*states, strict=True))
        logs, recent = mover.log_density(points, features), max(made // now.stride, _SHORTEST_ROUND)
        chains = replacements(logs[:, -recent:], rng) if now.stuck else np.arange(len(logs))
        steps = np.arange(first_settled(logs[chains], recent), len(states))
        thin = 2 if len(steps) > max(48, 12 * self.effective // len(chains)) else 1
        kept = np.ix_(chains, steps[::-thin][::-1])
        counts: dict[str, Any] = {"sweeps": now.sweeps + made, "stride": now.stride * thin}
        return replace(now, points=points[kept], features=features[kept], **counts, **mover.learnt)

    def _posterior(self, now: Population, diagnosis: Diagnosis) -> SampledPosterior:
        kept, weights = _kept(now), now.goal[:-1]
        checks = diagnosis.checks(self.effective) + self.checks(now)
        if not diagnosis.passes(self.effective):
            remedy = "Allow more with most_runs"
            if self.target.runs < self.most_runs:
                remedy = "The chains are stuck. If the model is random or jumps about, emulate it"
            spent = f"{self.target.runs:,} runs were made. {remedy}."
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


def _kept(now: Population) -> Floats:
    """Points beside their log likelihood, without the first quarter of each chain."""
    both = np.dstack([now.points, tilt(now.features, now.goal)])
    return both[:, both.shape[1] // 4 :]
