"""An even sample of a region, and its volume, by splitting down a ladder of cutoffs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from sounding.calibration.matching.moves import moved
from sounding.typing import Bools, Floats, Ints

SIZE = 2000
SMALLEST = 1e-40
_KEPT = 0.25  # At each rung.
_FEWEST_KEPT = 0.05
_MOST_DRAWS = 200_000  # While these fill the sample, it is drawn directly.
_STALLED = 0.05


@dataclass(frozen=True, eq=False)
class Population:
    """Normal scores. Each point descends from one of `founders` draws from the prior."""

    points: Floats
    families: Ints
    founders: int
    volume: float = 1.0

    @classmethod
    def of(cls, inputs: int, rng: np.random.Generator) -> Self:
        return cls(rng.standard_normal((SIZE, inputs)), np.arange(SIZE), SIZE)

    @property
    def error(self) -> float:
        """The volume's standard error, from how unevenly the families have grown."""
        shares = np.unique(self.families, return_counts=True)[1] / len(self.families)
        return self.volume * max(float(shares @ shares) - 1 / self.founders, 0) ** 0.5

    def narrowed(
        self,
        level: Callable[[Floats], Floats],
        inside: Callable[..., Bools],
        rng: np.random.Generator,
    ) -> Self:
        """The part where `level` is at most 1. `inside` tests a `level`, and all earlier cuts.

        If there is none, the volume is 0, and the points are those that come nearest.
        """
        population = self
        while True:
            levels = level(population.points)
            rung = _next_rung(levels)
            if rung is None or population.volume < SMALLEST:
                return replace(population, volume=0.0)
            test = partial(inside, level=rung)
            population = population._refilled(levels <= rung, test, rung == 1, rng)
            if rung == 1:
                return population

    def _refilled(
        self, kept: Bools, inside: Callable[[Floats], Bools], last: bool, rng: np.random.Generator
    ) -> Self:
        volume = self.volume * float(kept.mean())
        if kept.sum() > 0.9 * SIZE:
            return type(self)(self.points[kept], self.families[kept], self.founders, volume)
        if (draws := int(SIZE / volume)) <= _MOST_DRAWS:
            points = rng.standard_normal((draws, self.points.shape[1]))
            points = points[inside(points)]
            return type(self)(points, np.arange(len(points)), draws, len(points) / draws)
        rows = copies(np.flatnonzero(kept), SIZE, rng)
        apart = moved(self.points, rows, inside, rng, last)
        return type(self)(apart, self.families[rows], self.founders, volume)


def _next_rung(levels: Floats) -> float | None:
    """None if the levels have gathered at a least value that is still above 1."""
    rung, least = float(np.quantile(levels, _KEPT, method="lower")), levels.min()
    if (levels <= 1).mean() > _KEPT / 2:
        return 1.0
    if np.quantile(levels, 1 - _FEWEST_KEPT) - least < _STALLED * (least - 1):
        return None
    if (levels <= rung).mean() > 0.9:  # A plateau, as whole numbers and thresholds make.
        lower = levels[levels < rung]
        return max(float(lower.max()), 1.0) if len(lower) > 3 else None
    return rung


def copies(rows: Ints, count: int, rng: np.random.Generator) -> Ints:
    """Each row equally often, as nearly as can be."""
    return np.resize(rng.permutation(rows), count)


def spread(points: Floats, count: int) -> Ints:
    """Rows that stand for the whole, each lowering the energy distance to it most.

    Taking the farthest point each time would crowd the edges instead.
    """
    white = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[0]
    pull = np.concatenate([cdist(part, white).mean(axis=1) for part in np.array_split(white, 20)])
    push, chosen = np.zeros(len(points)), []
    for taken in range(count):
        chosen.append(best := int((pull - push / (taken + 1)).argmin()))
        push += cdist(white[[best]], white)[0]
        pull[best] = np.inf
    return np.array(chosen)
