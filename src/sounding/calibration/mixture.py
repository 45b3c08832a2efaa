"""Mixtures of Student's t, which stand in for a posterior in normal coordinates."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from sounding.errors import InputError
from sounding.typing import Floats

_MOST_POINTS, _MOST_PARTS, _ROUNDS = 2048, 8, 8
_FREEDOMS = (4.0, 8.0, 16.0, 40.0)
_WORTH_A_SPLIT = 0.05  # In mean log density.


@dataclass(frozen=True, eq=False)
class Mixture:
    """Parts with these `shares` and `means`, and lower Cholesky `factors` of their scales."""

    shares: Floats
    means: Floats
    factors: Floats
    freedom: float = 10.0

    @classmethod
    def gaussian(cls, mean: Floats, covariance: Floats) -> Self:
        """With slightly heavier tails, so that it covers what it approximates."""
        try:
            factor = np.linalg.cholesky(covariance)
        except np.linalg.LinAlgError:
            raise InputError("the covariance is not positive definite", "Correct it") from None
        return cls(np.ones(1), np.asarray(mean, float)[None], factor[None])

    @classmethod
    def fitted(cls, points: Floats, held_out: Floats | None = None) -> Self:
        """Parts are split in two for as long as that describes the `held_out` points better."""
        if held_out is None:
            points, held_out = np.array_split(points, 2)
        points, held_out = (some[:: len(some) // _MOST_POINTS + 1] for some in (points, held_out))
        best, score = cls._of(points, np.ones((1, len(points))))._tuned(held_out)
        while 2 * len(best.shares) <= _MOST_PARTS:
            trial = cls._of(points, best._halves(points))
            for _ in range(_ROUNDS):
                trial = cls._of(points, trial.memberships(points)[0])
            trial, better = trial._tuned(held_out)
            if not better > score + _WORTH_A_SPLIT or len(trial.shares) <= len(best.shares):
                break
            best, score = trial, better
        return best

    @classmethod
    def _of(cls, points: Floats, memberships: Floats) -> Self:
        size = points.shape[1]
        counts = memberships.sum(axis=1)
        kept = counts >= min(size + 2, counts.max())
        memberships, counts = memberships[kept], counts[kept]
        means = memberships @ points / counts[:, None]
        offsets = points - means[:, None]
        scatter = (offsets * memberships[..., None]).mT @ offsets
        # Small parts borrow the shape of the rest. Draws repeat, so each counts for little.
        pooled, borrowed = scatter.sum(axis=0) / counts.sum(), 2.0 * size
        pooled += np.diag(1e-6 * pooled.diagonal() + 1e-22)
        covariances = (scatter + borrowed * pooled) / (counts + borrowed)[:, None, None]
        return cls(counts / counts.sum(), means, np.linalg.cholesky(covariances), 30.0)

    def _tuned(self, held_out: Floats) -> tuple[Self, float]:
        distances = (self.whitened(held_out) ** 2).sum(axis=-1)
        trials = [replace(self, freedom=freedom) for freedom in _FREEDOMS]
        scores = [_normalised(trial.joint(distances))[1].mean() for trial in trials]
        return trials[np.argmax(scores)], max(scores)

    def _halves(self, points: Floats) -> Floats:
        """Memberships, once each part is cut across the direction in which it is least Gaussian."""
        halves = []
        for members, mean, factor in zip(
            self.memberships(points)[0], self.means, self.factors, strict=True
        ):
            axes = np.hstack([np.eye(len(mean)), np.linalg.svd(factor)[0]])
            along, weights = (points - mean) @ axes, members / members.sum()
            squares = along * along
            second = weights @ squares + 1e-100
            skew, kurtosis = weights @ (squares * along), weights @ (squares * squares)
            side = along[:, np.argmin(kurtosis / second**2 - 2 * skew**2 / second**3)] > 0
            halves += [members * side, members * ~side]
        return np.array(halves)

    @cached_property
    def _inverses(self) -> Floats:
        return np.linalg.inv(self.factors).mT

    @cached_property
    def _constants(self) -> Floats:
        size, freedom = self.means.shape[1], self.freedom
        volumes = np.log(np.linalg.diagonal(self.factors)).sum(axis=1)
        gammas = special.gammaln((freedom + size) / 2) - special.gammaln(freedom / 2)
        return np.log(self.shares) - volumes + gammas - size / 2 * np.log(np.pi * freedom)

    def within(self) -> Floats:
        """The parts' mean scale matrix, which leaves out the distances between them."""
        return np.tensordot(self.shares, self.factors @ self.factors.mT, 1)

    def whitened(self, points: Floats) -> Floats:
        """(part, point, coordinate)."""
        return (points - self.means[:, None]) @ self._inverses

    def joint(self, distances: Floats) -> Floats:
        """The log of each part's share times its density, at these squared whitened distances."""
        power = (self.freedom + self.means.shape[1]) / 2
        return self._constants[:, None] - power * np.log1p(distances / self.freedom)

    def memberships(self, points: Floats) -> tuple[Floats, Floats]:
        """The chance that each point came from each part, and the log density."""
        whitened = self.whitened(points)
        return _normalised(self.joint(np.vecdot(whitened, whitened)))

    def log_density(self, points: Floats) -> Floats:
        return self.memberships(points)[1]

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        anywhere = np.zeros((count, self.means.shape[1]))
        return self.step(anywhere, np.ones(count), rng)[0]

    def step(
        self, points: Floats, sizes: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Crank-Nicolson steps that are reversible for this density, and its log at `points`.

        A point keeps √(1 - size²) of its offset from its part's mean. A size of 1 is a fresh draw.
        """
        whitened, rows, fresh = self.whitened(points), np.arange(len(points)), sizes == 1
        distances = np.vecdot(whitened, whitened)
        memberships, log_density = _normalised(self.joint(distances))
        chances = np.where(fresh, self.shares[:, None], memberships).cumsum(axis=0)
        part = (chances[:-1] < rng.random(len(points))).sum(axis=0)
        # Student's t is a Gaussian of random scale, which is drawn given the point.
        rate = self.freedom + ~fresh * distances[part, rows]
        scale = np.sqrt(rate / rng.chisquare(self.freedom + ~fresh * points.shape[1]))
        noise = rng.standard_normal(points.shape) * (sizes * scale)[:, None]
        moved = np.sqrt(1 - sizes**2)[:, None] * whitened[part, rows] + noise
        return self.means[part] + (moved @ self.factors.mT)[part, rows], log_density


def _normalised(logs: Floats) -> tuple[Floats, Floats]:
    most = logs.max(axis=0)
    shares = np.exp(logs - most)
    total = shares.sum(axis=0)
    return shares / total, most + np.log(total)
