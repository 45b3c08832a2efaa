"""How a model's error wanders from year to year, as a forest ages or an instrument is changed.

Each year's mean error is a level that takes a random walk, plus that year's own noise. A short
record cannot say how large either is, so every pair of sizes is kept, with its probability.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from sounding.typing import Floats

# The prior is even over these variances of a year's noise, and of a step as a multiple of that.
_NOISE, _RATIO = (
    grid.reshape(-1, 1)
    for grid in np.meshgrid(np.geomspace(1e-3, 1, 30), np.geomspace(0.01, 3, 20))
)


@dataclass(frozen=True, eq=False)
class Drift:
    """For each pair of sizes, its chance and the level in the first and the last year, `ends`."""

    ends: Floats
    chances: Floats
    levels: Floats
    doubts: Floats

    @classmethod
    def fit(cls, years: Floats, errors: Floats) -> Self:
        """From the middle of each year, and its mean error in standard deviations of one value."""
        centring = np.eye(len(years)) - 1 / len(years)
        walk = centring @ -np.abs(years[:, None] - years) @ centring / 2
        # Along these axes the years are independent. The first is their mean, which is known.
        sizes, axes = (part[..., 1:] for part in np.linalg.eigh(walk))
        variances, seen = _NOISE * (1 + _RATIO * sizes), errors @ axes
        chances = special.softmax(-(np.log(variances) + seen**2 / variances).sum(axis=1) / 2)
        kept, at_ends = 1 - _NOISE / variances, axes[[0, -1]].T
        doubts = np.sqrt(_NOISE * kept @ at_ends**2)
        return cls(years[[0, -1]], chances, kept * seen @ at_ends, doubts)

    def draw(self, years: Floats, draws: int, rng: np.random.Generator) -> Floats:
        """The level over its past mean, at times that lie before or after the record."""
        pairs = rng.choice(len(self.chances), draws, p=self.chances)
        pace, found = np.sqrt(_NOISE * _RATIO)[pairs], np.zeros((draws, len(years)))
        for end, distances in enumerate([self.ends[0] - years, years - self.ends[1]]):
            beyond = np.flatnonzero(distances > 0)
            beyond = beyond[np.argsort(distances[beyond])]
            start = rng.normal(self.levels[pairs, end], self.doubts[pairs, end])
            steps = rng.normal(0, pace * np.sqrt(np.diff(distances[beyond], prepend=0)))
            found[:, beyond] = start[:, None] + steps.cumsum(axis=1)
        return found
