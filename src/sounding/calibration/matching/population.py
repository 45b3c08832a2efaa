"""An even sample of a region, and its volume, by splitting down a ladder of cutoffs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from sounding.calibration.matching.mixture import Mixture
from sounding.calibration.matching.space import Space
from sounding.typing import Bools, Floats, Ints

SIZE = 2000
SMALLEST = 1e-40
_KEPT = 0.25  # At each rung.
_MOST_DRAWS = 120_000  # While these fill the sample, it is drawn directly.
_STALLED = 0.05
_ON_THE_WAY, _AT_THE_END = (0.35, 40), (0.1, 200)  # The memory allowed, and the most sweeps.


@dataclass(frozen=True, eq=False)
class Population:
    """Each point descends from one of `founders` draws from the prior: its family.

    `memory` is the correlation left between points and the copies that they started from.
    """

    points: Floats
    families: Ints
    founders: int
    volume: float = 1.0
    memory: float = 0.0

    @classmethod
    def of(cls, space: Space, rng: np.random.Generator) -> Self:
        return cls(space.draw(SIZE, rng), np.arange(SIZE), SIZE)

    @property
    def error(self) -> float:
        """The volume's standard error, from how unevenly families have grown (Chan and Lai)."""
        shares = np.unique(self.families, return_counts=True)[1] / len(self.families)
        return self.volume * float(np.sqrt(max(shares @ shares - 1 / self.founders, 0)))

    def narrowed(
        self,
        space: Space,
        level: Callable[[Floats], Floats],
        inside: Callable[[Floats, float], Bools],
        rng: np.random.Generator,
    ) -> Self:
        """The part where `level` is at most 1. `inside` tests a level, and all earlier cuts.

        If there is none, the volume is 0, and the points are those that come nearest.
        """
        population, rung = self, np.inf
        while rung > 1:
            levels = level(population.points)
            rung = max(float(np.quantile(levels, _KEPT, method="lower")), 1.0)
            if (levels <= 1).mean() > _KEPT / 2:
                rung = 1.0
            elif rung == levels.max() > levels.min():  # A plateau, as whole numbers make.
                rung = max(levels[levels < rung].max(), 1.0)
            elif (
                rung - levels.min() < _STALLED * (levels.min() - 1) or population.volume < SMALLEST
            ):
                return replace(population, volume=0.0)
            population = population._refilled(
                space, levels <= rung, lambda x, top=rung: inside(x, top), rung == 1, rng
            )
        return population

    def _refilled(
        self,
        space: Space,
        kept: Bools,
        inside: Callable[..., Bools],
        last: bool,
        rng: np.random.Generator,
    ) -> Self:
        if kept.all():
            return self
        volume = self.volume * kept.mean()
        if (draws := int(SIZE / volume)) <= _MOST_DRAWS:
            points = space.draw(draws, rng)
            points = points[inside(points)]
            return type(self)(points, np.arange(len(points)), draws, len(points) / draws)
        rows = copies(np.flatnonzero(kept), SIZE, rng)
        points, memory = moved(self.points, rows, restricted(space, inside), rng, last)
        return type(self)(points, self.families[rows], self.founders, volume, memory)


def restricted(space: Space, inside: Callable[[Floats], Bools]) -> Callable[..., Floats]:
    """The prior's log density within a region. Points under `least` need not be tested."""

    def log_density(points: Floats, least: Floats | None = None) -> Floats:
        logs = space.log_density(points)
        if least is not None:
            hopeful = np.flatnonzero(logs > least)
            logs[hopeful[~inside(points[hopeful])]] = -np.inf
        return logs

    return log_density


def copies(rows: Ints, count: int, rng: np.random.Generator) -> Ints:
    """Each row equally often, as nearly as can be."""
    return np.resize(rng.permutation(rows), count)


def moved(
    points: Floats,
    rows: Ints,
    log_density: Callable[..., Floats],
    rng: np.random.Generator,
    thorough: bool = True,
) -> tuple[Floats, float]:
    """Copies of `points`, after Metropolis steps enough to forget them, and the memory left.

    Each half is moved by a mixture fitted to the other, since one fitted to itself would bias it.
    """
    sides = rng.permutation(np.unique(rows))
    first = np.isin(rows, sides[::2])
    halves = points[sides[::2]], points[sides[1::2] if len(sides) > 1 else sides]
    mixtures = Mixture.fitted(*halves[::-1]), Mixture.fitted(*halves)
    parts = list(zip((first, ~first), mixtures, strict=True))
    start, (allowed, sweeps) = points[rows], _AT_THE_END if thorough else _ON_THE_WAY
    points, heights, size, memory = start.copy(), log_density(start), 0.7, 1.0
    trial, odds, unmoved = np.empty_like(points), np.empty(len(rows)), np.ones(len(rows), bool)
    for _ in range(sweeps):
        far = rng.random(len(rows)) < 0.3
        sizes = np.minimum(size * np.exp(rng.normal(0, 0.5, len(rows))), 1)
        for half, mixture in parts:
            trial[half] = mixture.step(points[half], sizes[half], far[half], rng)
            odds[half] = mixture.log_density(trial[half]) - mixture.log_density(points[half])
        least = heights + odds - rng.exponential(size=len(rows))
        reached = log_density(trial, least)
        taken = reached > least
        points[taken], heights[taken] = trial[taken], reached[taken]
        unmoved &= ~taken
        size = min(size * np.exp(2 * (taken[~far].mean() - 0.3)), 2)
        if (memory := max(_correlation(start, points), 3 * unmoved.mean())) < allowed:
            break
    return points, memory


def _correlation(start: Floats, end: Floats) -> float:
    """The largest, along the principal axes."""
    start, end = start - start.mean(axis=0), end - end.mean(axis=0)
    axes = np.linalg.eigh(end.T @ end)[1]
    start, end = start @ axes, end @ axes
    scale = np.linalg.norm(start, axis=0) * np.linalg.norm(end, axis=0)
    return float(((start * end).sum(axis=0) / scale.clip(1e-300)).max())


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
