"""A region seen through pairs of its inputs."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import special

from sounding.errors import InputError, suggest
from sounding.typing import Array, Floats

if TYPE_CHECKING:
    from sounding.calibration.matching.region import Region

CELLS = 14
_TRIES = 16  # For each cell, in the search for its least implausibility.
_PADDING = 0.3


class Pair(NamedTuple):
    """On a grid whose rows follow the first input."""

    depth: Floats  # The share of the other inputs' probability that is not ruled out.
    least: Floats  # The least implausibility found over the other inputs.


class Lattice:
    """The region's sample as each input's share of its own prior, with a grid that frames it."""

    def __init__(self, region: "Region") -> None:
        self.region, space = region, region.cuts.space
        self.sample = dict(space.design(region.cuts.population.points))
        self.names = [n for n, whole in zip(space.names, space.discrete, strict=True) if not whole]
        self.shares = {
            name: special.ndtr(region.prior[name].to_normal(self.sample[name])[:, 0])
            for name in self.names
        }
        self.levels = region.implausibility(self.sample)

    def chosen(self, names: list[str] | None, most: int) -> list[str]:
        """By default, those that are narrowed most, whether alone or together with others."""
        for name in (name for name in names or () if name not in self.names):
            raise InputError(f"'{name}' is not a continuous input", suggest(name, self.names))
        if names or len(self.names) <= most:
            return names or self.names
        precision = np.linalg.pinv(np.cov([*self.shares.values()])).diagonal()
        return [self.names[axis] for axis in sorted(np.argsort(-precision)[:most])]

    def edges(self, name: str, cells: int = CELLS) -> Floats:
        low, high = self.shares[name].min(), self.shares[name].max()
        room = _PADDING * (high - low) + 1e-9
        ends = max(low - room, low / 4, 1e-15), min(high + room, 1 - (1 - high) / 4, 1 - 1e-15)
        return np.linspace(*ends, cells + 1)

    def values(self, name: str, shares: Floats) -> Array:
        normal = special.ndtri(shares.clip(1e-15, 1 - 1e-15))
        return self.region.prior[name].from_normal(normal.reshape(-1, 1))

    def pair(self, first: str, second: str) -> Pair:
        edges = [self.edges(name) for name in (first, second)]
        seen = np.column_stack([self.shares[first], self.shares[second]])
        counts = np.histogramdd(seen, edges)[0]
        depth = self.region.volume * counts / len(seen) / np.outer(*map(np.diff, edges))
        least = self._least(seen, edges)
        cells = tuple(np.digitize(seen[:, k], edges[k][1:-1]) for k in (0, 1))
        np.minimum.at(least, cells, self.levels)
        return Pair(depth.clip(0, 1), least)

    def _least(self, seen: Floats, edges: list[Floats]) -> Floats:
        """A random search in each cell, over offsets from the line along which the region lies."""
        middles = np.meshgrid(*((e[1:] + e[:-1]) / 2 for e in edges), indexing="ij")
        centres, whole = np.reshape(middles, (2, -1)).T, np.transpose([*self.shares.values()])
        slopes = np.linalg.lstsq(seen - seen.mean(axis=0), whole)[0]
        offsets, rng = whole - seen @ slopes, np.random.default_rng(0)
        gaps = (centres[:, None] - seen) / seen.std(axis=0).clip(1e-15)
        rows = ((gaps**2).sum(axis=2) + self.levels).argmin(axis=1)
        best, least = offsets[rows], np.full(len(rows), np.inf)
        for attempt in range(_TRIES):
            nudge = np.subtract(*rng.choice(offsets, (2, len(rows)))) * 0.2 * (attempt % 2)
            beside = (np.arange(len(rows)) + rng.choice([-CELLS, -1, 1, CELLS], len(rows))) % len(
                rows
            )
            trial = best[beside] if attempt and not attempt % 2 else best + nudge
            shares = dict(zip(self.names, (centres @ slopes + trial).T, strict=True))
            inputs = {name: column[rows] for name, column in self.sample.items()}
            found = self.region.implausibility(
                inputs | {n: self.values(n, s) for n, s in shares.items()}
            )
            best[found < least], least = trial[found < least], np.minimum(found, least)
        return least.reshape(CELLS, CELLS)
