"""Carrying draws from a start to the posterior, through ever larger powers of the likelihood."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from sounding.calibration.diagnostics import GROUPS, effective_count
from sounding.calibration.evidence import log_prior
from sounding.calibration.lessons import Lessons
from sounding.calibration.mixture import Mixture
from sounding.calibration.moves import PLAIN, Mover, guides, tilt
from sounding.calibration.population import Population
from sounding.calibration.target import Target
from sounding.errors import ComputationError
from sounding.typing import Floats, Ints

_FIRST_STEPS, _MOST_FIRST_STEPS = 8, 512
_KEPT = 0.4  # The share of the effective draws that a stage's reweighting leaves.
_FEWEST_SWEEPS, _SWEEPS_BY_SHORTCUT, _FORGOTTEN = 4, 10, 0.35
_DEAR = 500  # Simulated values.
_SETTLED = 0.15  # A weight that changes by less than this share has been found.


class Tempering:
    """Waste-free SMC (Dau and Chopin, 2022): few chains, all of whose steps are reweighted.

    The chains form `GROUPS` populations, each resampled by itself.
    """

    def __init__(self, target: Target, start: Mixture | None, chains: int, seed: int) -> None:
        self.target, self.start, self.chains, self.seed = target, start, chains, seed
        # A shortcut takes a second to learn, which pays sooner if runs are dear. They are judged
        # by their size, since a timing would make the result differ from one machine to the next.
        dear = sum(target.source.example[name].size for name in target.likelihoods) >= _DEAR
        self._patience = 16 if dear else 40

    def features(self, points: Floats, lessons: Lessons | None = None) -> Floats:
        ratio = np.zeros(len(points))
        if self.start is not None:
            ratio = self.start.log_density(points) - log_prior(points)
        return np.column_stack([(lessons or self.target).log_likelihoods(points), ratio])

    def first(self) -> Population:
        """Draws from the start: more of them if few runs succeed."""
        rng, size, steps = np.random.default_rng([self.seed, 0]), self.target.size, _FIRST_STEPS
        while True:
            count = self.chains * steps
            points = self.start.draw(count, rng) if self.start else rng.normal(size=(count, size))
            features = self.features(points)
            alive = np.isfinite(features[:, 0]).reshape(GROUPS, -1).sum(axis=1)
            if alive.min() >= 2 * size + 10:
                break
            if (steps := 4 * steps) > _MOST_FIRST_STEPS or (steps > 128 and not alive.any()):
                raise ComputationError(
                    f"only {alive.sum()} of {count:,} runs gave a likelihood. Narrow the prior to "
                    "where the model runs, and check that it gives no NaN where it is observed."
                )
        return Population.first(*(a.reshape(self.chains, steps, -1) for a in (points, features)))

    def advance(self, now: Population) -> Population:
        """Reweight as far towards the goal as the draws bear, resample, and move."""
        rng = np.random.default_rng([self.seed, 1, now.stage])
        now = self._aimed(now) if now.searching else now
        if now.arrived:
            return now
        exponents, logs = _reweighted(now)
        weights, groups = special.softmax(logs, axis=1), np.arange(GROUPS)[:, None]

        def draws(count: int) -> list[Floats]:
            rows = groups, resampled(weights, count // GROUPS, rng)
            both = now.points, now.features
            return [a.reshape(*logs.shape, -1)[rows].reshape(count, -1) for a in both]

        points, features = draws(min(logs.size, 4096))
        mover = self.mover(now, points, features, exponents, rng)
        points, features = draws(self.chains)
        if now.log_weights is not None:  # Stored outputs may be rounded, or of another version.
            again = self.features(points)
            features = np.where(np.isfinite(again[:, :1]), again, features)
        steps = list(self._until_mixed(mover, points, features))
        now.stuck = now.stuck or len(steps) == self._patience
        points, features = (np.stack(a, axis=1) for a in zip(*steps, strict=True))
        now = replace(now, exponents=exponents, log_weights=None, stage=now.stage + 1)
        return replace(now, points=points, features=features, **mover.learnt)

    def mover(
        self,
        now: Population,
        points: Floats,
        features: Floats,
        exponents: Floats,
        rng: np.random.Generator,
    ) -> Mover:
        """From equally weighted draws. Once plain moves have stuck, it takes shortcuts."""
        if not now.stuck or (self.start and exponents[-1]):
            return Mover(self.features, exponents, guides(*np.split(points, 2)), now.gains, rng)
        from sounding.calibration.shortcut import Shortcut

        if now.lessons is None:
            some = rng.permutation(np.unique(now.points.reshape(-1, self.target.size), axis=0))
            nudges = 0.1 * (points[rng.integers(len(points), size=1024)] - points.mean(axis=0))
            now.lessons = Lessons.first(self.target, some[np.arange(1024) % len(some)] + nudges)
            now.gains[:, PLAIN:] = [[3 * (now.gains[0] / now.gains[1])[:PLAIN].max()], [1]]
        typical = float(np.median(tilt(features, exponents)))
        shortcut = Shortcut(now.lessons, exponents[:-1], points, typical, rng)
        remembered = partial(self.features, lessons=now.lessons)
        return Mover(remembered, exponents, [shortcut.guide] * 2, now.gains, rng, shortcut)

    def _aimed(self, now: Population) -> Population:
        """Weigh each output by the residuals of the best fit so far.

        A poor fit's residuals are so correlated that the fit might never improve, so until the
        weights settle each output counts for a few values per unknown at least.
        """
        logs = tilt(now.features, now.goal)
        best = now.points[np.unravel_index(logs.argmax(), logs.shape)]
        goal = np.append(self.target.tempering(best, self.target.least_values), 0)
        there = np.array_equal(now.exponents, now.goal)
        if there and (goal <= now.exponents * (1 + _SETTLED)).all():
            goal = np.append(self.target.tempering(best), 0)
            near = np.allclose(goal, now.exponents, rtol=_SETTLED / 2, atol=0) and (goal < 1).any()
            return replace(now, goal=now.exponents if near else goal, searching=False)
        return replace(now, goal=goal)

    def _until_mixed(
        self, mover: Mover, points: Floats, features: Floats
    ) -> Iterator[tuple[Floats, Floats]]:
        """Each sweep, until the chains have mostly forgotten where they began."""
        first = np.column_stack([points, tilt(features, mover.exponents)])
        most = _SWEEPS_BY_SHORTCUT if mover.shortcut else self._patience
        for sweep in range(1, most + 1):
            points, features = mover(points, features)
            yield points, features
            kept = _correlations(first, np.column_stack([points, tilt(features, mover.exponents)]))
            if sweep >= _FEWEST_SWEEPS and max(kept[-1], kept[:-1].mean()) < _FORGOTTEN:
                return


def _reweighted(now: Population) -> tuple[Floats, Floats]:
    """The next exponents, and the (group, draw) log weights that lead to them."""
    slope = tilt(now.features, now.goal - now.exponents).reshape(GROUPS, -1)
    base = 0 if now.log_weights is None else now.log_weights.reshape(GROUPS, -1)
    wanted = _KEPT * effective_count(base + np.where(np.isinf(slope), -np.inf, 0)).sum()
    if now.log_weights is not None:
        wanted = min(wanted, 1000)  # Of a large ensemble, a stage's worth will do.
    if effective_count(base + slope).sum() >= wanted:
        return now.goal, base + slope
    low, high = -200.0, 0.0
    for _ in range(18):
        middle = (low + high) / 2
        enough = effective_count(base + np.exp(middle) * slope).sum() >= wanted
        low, high = (middle, high) if enough else (low, middle)
    share = np.exp(low)
    return now.exponents + share * (now.goal - now.exponents), base + share * slope


def resampled(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Systematic resampling, from each row of weights that sum to 1."""
    totals = weights.cumsum(axis=1)
    marks = (np.arange(count) + rng.random((len(weights), 1))) / count * totals[:, -1:]
    return np.array([np.searchsorted(*pair) for pair in zip(totals, marks, strict=True)])


def _correlations(one: Floats, other: Floats) -> Floats:
    one, other = one - one.mean(axis=0), other - other.mean(axis=0)
    return (one * other).mean(axis=0) / (one.std(axis=0) * other.std(axis=0) + 1e-300)
