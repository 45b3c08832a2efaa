"""Metropolis steps that keep a sample even within a region, and make copies forget each other."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from sounding.calibration.matching.straightening import Straightening
from sounding.calibration.mixture import Mixture
from sounding.typing import Bools, Floats, Ints

# The correlation with their starts that points may keep, and the most sweeps to get there.
_ON_THE_WAY, _AT_THE_END = (0.4, 20), (0.15, 60)
_FRESH = 0.3  # The share of proposals that are new draws, which cross between pieces.
_ACCEPTANCE = 0.25


@dataclass(frozen=True, eq=False)
class Guide:
    """A density like the region's own: a mixture, in coordinates in which it is straight."""

    shear: Straightening
    mixture: Mixture

    @classmethod
    def fitted(cls, points: Floats, held_out: Floats) -> Self:
        shear = Straightening.fitted(points, held_out)
        return cls(shear, Mixture.fitted(shear(points), shear(held_out)))

    def step(
        self, points: Floats, sizes: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Proposals, and the log odds of taking each if it lies in the region."""
        straight, before = self.mixture.step(self.shear(points), sizes, rng)
        trial = self.shear.inverse(straight)
        prior = (np.vecdot(points, points) - np.vecdot(trial, trial)) / 2
        return trial, prior + before - self.mixture.log_density(straight)


def moved(
    points: Floats,
    rows: Ints,
    inside: Callable[[Floats], Bools],
    rng: np.random.Generator,
    thorough: bool = True,
) -> Floats:
    """Copies of these `rows` of normal scores, moved apart.

    Each half is guided by the other, since a guide fitted to itself would bias it.
    """
    sides = rng.permutation(np.unique(rows))
    halves, first = (points[sides[::2]], points[sides[1::2]]), np.isin(rows, sides[::2])
    parts = [(first, Guide.fitted(*halves[::-1])), (~first, Guide.fitted(*halves))]
    start, (allowed, sweeps) = points[rows], _AT_THE_END if thorough else _ON_THE_WAY
    points, size, unmoved = start.copy(), 0.7, np.ones(len(rows), bool)
    trial, odds = np.empty_like(points), np.empty(len(rows))
    for _ in range(sweeps):
        fresh = rng.random(len(rows)) < _FRESH
        sizes = np.where(fresh, 1, np.minimum(size * rng.lognormal(0, 0.7, len(rows)), 1))
        for half, guide in parts:
            trial[half], odds[half] = guide.step(points[half], sizes[half], rng)
        taken = odds > -rng.exponential(size=len(rows))
        taken[taken] = inside(trial[taken])
        points[taken], unmoved[taken] = trial[taken], False
        size = min(size * np.exp(2 * (taken[~fresh].mean() - _ACCEPTANCE)), 2)
        if max(_correlation(start, points), 3 * unmoved.mean()) < allowed:
            break
    return points


def _correlation(start: Floats, end: Floats) -> float:
    """The largest, along the principal axes."""
    start, end = start - start.mean(axis=0), end - end.mean(axis=0)
    axes = np.linalg.eigh(end.T @ end)[1]
    start, end = start @ axes, end @ axes
    scale = np.linalg.norm(start, axis=0) * np.linalg.norm(end, axis=0)
    return float(((start * end).sum(axis=0) / scale.clip(1e-300)).max())
