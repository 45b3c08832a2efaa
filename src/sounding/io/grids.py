"""Values on a rectangular lattice, held in memory."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage

from sounding.typing import Array, Bools, Floats


class Box(NamedTuple):
    """A rectangle on the map, in metres."""

    xmin: float
    xmax: float
    ymin: float
    ymax: float

    @classmethod
    def around(cls, points: Floats) -> Self:
        (xmin, ymin), (xmax, ymax) = points.min(axis=0), points.max(axis=0)
        return cls(float(xmin), float(xmax), float(ymin), float(ymax))

    @property
    def centre(self) -> Floats:
        return np.array([self.xmin + self.xmax, self.ymin + self.ymax]) / 2

    def grown(self, margin: float) -> "Box":
        return Box(self.xmin - margin, self.xmax + margin, self.ymin - margin, self.ymax + margin)

    def overlap(self, other: "Box") -> "Box | None":
        low, high = np.maximum(self, other), np.minimum(self, other)
        shared = Box(low[0], high[1], low[2], high[3])
        return shared if shared.xmin < shared.xmax and shared.ymin < shared.ymax else None

    def holds(self, points: Floats) -> Bools:
        x, y = points.T
        return (self.xmin <= x) & (x <= self.xmax) & (self.ymin <= y) & (y <= self.ymax)

    def __str__(self) -> str:
        return "x from {:.1f} to {:.1f} km, y from {:.1f} to {:.1f} km".format(
            *np.divide(self, 1e3)
        )


def extent(x: Floats, y: Floats) -> Box:
    """The outer edges of the cells with these rising centres."""
    (left, right), (bottom, top) = ((1.5 * c[[0, -1]] - 0.5 * c[[1, -2]]) for c in (x, y))
    return Box(float(left), float(right), float(bottom), float(top))


@dataclass(frozen=True, eq=False)
class Grid:
    """`values` (y, x) at cell centres `x` and `y`, which both rise. NaN marks a gap."""

    x: Floats
    y: Floats
    values: Array

    @property
    def spacing(self) -> float:
        return float(max(self.x[1] - self.x[0], self.y[1] - self.y[0]))

    @property
    def box(self) -> Box:
        return extent(self.x, self.y)

    def like(self, values: Array) -> Self:
        return replace(self, values=values)

    def where(self, keep: Bools) -> Self:
        return self.like(np.where(keep, self.values, np.nan))

    def centres(self, chosen: Bools) -> Floats:
        """The chosen cells' centres, in the order of `values[chosen]`."""
        rows, columns = np.nonzero(chosen)
        return np.column_stack([self.x[columns], self.y[rows]])

    def filled(self) -> Self:
        """Each gap takes the nearest value."""
        gaps = np.isnan(self.values)
        if not gaps.any():
            return self
        nearest = ndimage.distance_transform_edt(gaps, return_distances=False, return_indices=True)
        return self.like(self.values[tuple(nearest)])

    def linear(self, points: Floats) -> Floats:
        """Interpolate bilinearly. Beyond the outermost centres the edge's values hold."""
        indices = self._indices(*points.T)
        return ndimage.map_coordinates(self.values, indices, float, order=1, mode="nearest")

    def nearest(self, points: Floats, outside: Array = np.nan) -> Array:
        """The value of the cell that holds each point."""
        rows, columns = (np.rint(index).astype(int) for index in self._indices(*points.T))
        return np.where(self.box.holds(points), self.values[rows, columns], outside)

    def onto(self, other: "Grid", outside: Array = np.nan) -> "Grid":
        """The nearest values on another lattice."""
        rows, columns = (np.rint(index).astype(int) for index in self._indices(other.x, other.y))
        xmin, xmax, ymin, ymax = self.box
        inside = np.outer(
            (ymin <= other.y) & (other.y <= ymax), (xmin <= other.x) & (other.x <= xmax)
        )
        return other.like(np.where(inside, self.values[np.ix_(rows, columns)], outside))

    def _indices(self, x: Floats, y: Floats) -> list[Floats]:
        return [
            np.interp(at, axis, np.arange(axis.size)) for at, axis in ((y, self.y), (x, self.x))
        ]
