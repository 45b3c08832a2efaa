"""A shear that takes the bends out of a thin region, and keeps every volume."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from sounding.emulators.bayes_linear_fit import selected_trend
from sounding.emulators.kriging import monomials, trend_powers
from sounding.typing import Floats, Ints

_WORTHWHILE = 0.7  # The residual's size, over that from a straight line.
_MOST_TERMS = 600


class Bend(NamedTuple):
    """One coordinate as a polynomial in the shares of the prior below some others."""

    axis: int
    others: list[int]
    powers: Ints
    slopes: Floats

    def __call__(self, cube: Floats) -> Floats:
        return monomials(cube[:, self.others], self.powers) @ self.slopes


@dataclass(frozen=True, eq=False)
class Straightening:
    """Each bend depends only on coordinates that bend later or never, so it can be undone."""

    low: Floats
    span: Floats
    bends: tuple[Bend, ...] = ()

    @classmethod
    def fitted(cls, points: Floats, held_out: Floats) -> Self:
        shares = special.ndtr(points)
        frame = cls(shares.min(axis=0), np.ptp(shares, axis=0).clip(1e-300))
        cube, test = frame._cube(points), frame._cube(held_out)
        free, bends = list(range(points.shape[1])), []
        hopeful = free if free[1:] else []
        while hopeful and free[1:]:
            degree = max(
                n for n in (1, 2, 3, 4) if special.comb(len(free) + n - 1, n) < _MOST_TERMS
            )
            found = {}
            for axis in hopeful:
                others = [other for other in free if other != axis]
                pair = [_bend(cube, points[:, axis], axis, others, n) for n in (1, degree)]
                straight, curved = (np.std(held_out[:, axis] - bend(test)) for bend in pair)
                if curved < _WORTHWHILE * straight:
                    found[curved / held_out[:, axis].std()] = pair[1]
            if found:
                bends.append(found.pop(min(found)))
                free = bends[-1].others
            hopeful = [bend.axis for bend in found.values()]
        return cls(frame.low, frame.span, tuple(bends))

    def __call__(self, points: Floats) -> Floats:
        straight, cube = points.copy(), self._cube(points)
        for bend in self.bends:
            straight[:, bend.axis] -= bend(cube)
        return straight

    def inverse(self, straight: Floats) -> Floats:
        points = straight.copy()
        for bend in reversed(self.bends):
            points[:, bend.axis] += bend(self._cube(points))
        return points

    def _cube(self, points: Floats) -> Floats:
        # A polynomial must not run wild beyond its points, or rounding would spoil the inverse.
        return ((special.ndtr(points) - self.low) / self.span).clip(-0.2, 1.2)


def _bend(cube: Floats, values: Floats, axis: int, others: list[int], degree: int) -> Bend:
    known = cube[:, others]
    powers = selected_trend(known, values, trend_powers(degree, np.zeros(len(others), bool)))
    return Bend(axis, others, powers, np.linalg.lstsq(monomials(known, powers), values)[0])
