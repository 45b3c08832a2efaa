"""Long moves at the price of one run each, made on an imitation of the posterior.

A chain takes many steps on the imitation, and the simulator then accepts or rejects where it ended.
That is exact however poor the imitation is (Liu's surrogate transitions, or delayed acceptance).
"""

import numpy as np

from sounding.calibration import network
from sounding.calibration.lessons import KEPT, Lessons
from sounding.calibration.mixture import Mixture
from sounding.calibration.moves import Guide
from sounding.calibration.network import SQUARES, single
from sounding.typing import Bools, Floats, Ints

# For each kind of shortcut: the length of its Hamiltonian path, and whether it also leaps about.
_LENGTHS, _LEAPS = np.array([0.12, 0.35, 1.0, 1.0]), np.array([False, False, False, True])
_STEPS, _ACCEPTANCE = (0.7, 0.5, 0.35, 0.25, 0.17, 0.12, 0.08, 0.04, 0.02), 0.8
_SCOUTS, _SCOUTING, _HOPS = 256, 12, 12


class Shortcut:
    """For a likelihood to the power of `weights`, about `points` with these log likelihoods."""

    def __init__(
        self,
        lessons: Lessons,
        weights: Floats,
        points: Floats,
        typical: float,
        rng: np.random.Generator,
    ) -> None:
        self._rng, self._network = rng, _imitation(lessons, weights, typical, rng)
        scouts = points[rng.integers(len(points), size=_SCOUTS)]
        slopes = np.array(network.slopes(self._network, single(scouts)), float)
        # The mean outer product of the slopes is the mean curvature. Outliers must not set it.
        sizes = np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-30
        slopes *= np.minimum(2 * np.median(sizes) / sizes, 1)
        curvature = slopes.T @ slopes / _SCOUTS + 0.1 * np.eye(points.shape[1])
        self._root = single(np.linalg.inv(np.linalg.cholesky(curvature)).T)
        for self._step in _STEPS:
            if (self._glided(scouts, np.ones(_SCOUTS)) != scouts)[:, 0].mean() > _ACCEPTANCE:
                break
        seen = [scouts := self._glided(scouts, np.ones(_SCOUTS)) for _ in range(_SCOUTING)]
        tracks = np.stack(seen, axis=1).reshape(-1, points.shape[1])
        self.guide = Guide(Mixture.fitted(tracks), tracks)

    def propose(self, points: Floats, kinds: Ints) -> tuple[Floats, Floats]:
        """As a `Guide` does. The steps read the same backwards, which keeps them reversible."""
        moved = self._hopped(points, _LEAPS[kinds])
        moved = self._hopped(self._glided(moved, _LENGTHS[kinds]), _LEAPS[kinds])
        return moved, self._log_density(points) - self._log_density(moved)

    def _log_density(self, points: Floats) -> Floats:
        return np.array(network.log_density(self._network, single(points)), float)

    def _accepted(self, log_ratio: Floats) -> Bools:
        return np.asarray(log_ratio) > -self._rng.exponential(size=len(log_ratio))

    def _glided(self, points: Floats, lengths: Floats) -> Floats:
        steps = self._step * lengths * self._rng.uniform(0.4, 1.2, len(points))
        start, momenta = single(points), single(self._rng.normal(size=points.shape))
        ends, gain = network.glide(
            self._network, start, momenta, self._root, single(steps[:, None])
        )
        return np.where(self._accepted(gain)[:, None], points + (np.asarray(ends) - start), points)

    def _hopped(self, points: Floats, chosen: Bools) -> Floats:
        """Fresh draws from the mixture, which can land in another mode."""
        mixture, count = self.guide.mixture, len(points)
        fresh = mixture.draw(_HOPS * count, self._rng)
        options = np.vstack([points, fresh])
        weights = (self._log_density(options) - mixture.log_density(options)).reshape(-1, count)
        held, chains = np.zeros(count, int), np.arange(count)
        for hop in range(1, _HOPS + 1):
            held[chosen & self._accepted(weights[hop] - weights[held, chains])] = hop
        return options[held * count + chains]


def _imitation(
    lessons: Lessons, weights: Floats, typical: float, rng: np.random.Generator
) -> network.Network:
    points, logs, roots, relevance = lessons.at(weights, typical)
    mean = relevance @ roots
    scatter = (roots - mean).T * relevance @ (roots - mean)
    axes = np.zeros((len(mean), SQUARES))
    axes[:, : len(mean)] = np.linalg.eigh(scatter)[1][:, : -SQUARES - 1 : -1]
    rows = rng.choice(len(points), network.rows_needed(points.shape[1]), p=relevance)
    padded = np.arange(KEPT) % len(points)  # One shape, so one compilation.
    scores = (roots - mean) @ axes
    rest = logs + (scores * (scores + 2 * mean @ axes)).sum(axis=1)
    logs = logs - np.median(rest[rows[:4096]])
    return network.trained(points[padded], logs[padded], scores[padded], mean @ axes, rows, rng)
