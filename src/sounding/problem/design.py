"""Where to run a simulator."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import scipy
from scipy import special
from scipy.spatial.distance import cdist

from sounding.errors import InputError, suggest
from sounding.typing import Array, Floats

if TYPE_CHECKING:
    from sounding.problem.prior import Prior

MAX_RUNS = 5_000_000
MAX_NUMBERS = 200_000_000
MAX_MAXIMIN_RUNS = 3000  # The search holds every distance, and gains little in larger designs.


@dataclass(frozen=True, eq=False)
class Design(Mapping[str, Array]):
    """Values of every input, by name. `points` are the same runs in the unit cube."""

    prior: "Prior"
    points: Floats
    method: str = "maximin"
    seed: int = 0

    @property
    def runs(self) -> int:
        return len(self.points)

    def extend(self, more: int) -> Self:
        """A design that starts with these runs and has `more`, placed in the gaps between them."""
        if self.method not in METHODS:
            raise InputError(f"unknown design '{self.method}'", suggest(self.method, METHODS))
        total = self.runs + more
        if more < 1 or total > MAX_RUNS or total * self.prior.size > MAX_NUMBERS:
            most = min(MAX_RUNS, MAX_NUMBERS // max(self.prior.size, 1))
            raise InputError(f"cannot add {more:,} runs", f"Ask for 1 to {most:,} in all")
        if not self.prior.size:
            raise InputError("every input is fixed", "Give at least one a range")
        added = METHODS[self.method](self.points, more, self.seed)
        return replace(self, points=np.vstack([self.points, added]))

    @cached_property
    def _columns(self) -> dict[str, Array]:
        columns = self.prior.from_normal(special.ndtri(self.points.clip(2**-53, 1 - 2**-53)))
        exact = {name for name in self if getattr(self.prior[name], "discrete", False)}
        return {name: v if name in exact else _portable(v) for name, v in columns.items()}

    def __getitem__(self, name: str) -> Array:
        return self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.prior)

    def __len__(self) -> int:
        return len(self.prior)

    def __repr__(self) -> str:
        return f"<{self.method} design of {self.runs} runs in {', '.join(self)}>"


def _portable(values: Floats) -> Floats:
    """Round to 40 bits. A run is known by its inputs, whose last bits vary between machines."""
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.round(mantissa * 2**40), exponent - 40)


def _random(old: Floats, more: int, seed: int) -> Floats:
    return np.random.default_rng(seed).random((len(old) + more, old.shape[1]))[len(old) :]


def _sobol(old: Floats, more: int, seed: int) -> Floats:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The balance properties")  # Any size can be extended.
        return scipy.stats.qmc.Sobol(old.shape[1], bits=52, rng=seed).random(len(old) + more)[
            len(old) :
        ]


def _maximin(old: Floats, more: int, seed: int) -> Floats:
    """Cut each axis into as many slices as there will be runs, and fill slices that are empty."""
    rng, total = np.random.default_rng([seed, len(old)]), len(old) + more
    empty = [np.setdiff1d(np.arange(total), (column * total).astype(int)) for column in old.T]
    slices = np.column_stack([rng.permutation(free)[:more] for free in empty])
    points = np.vstack([old, (slices + rng.random(slices.shape)) / total])
    if more > 1 and old.shape[1] > 1 and total <= MAX_MAXIMIN_RUNS:
        _spread(points, len(old), rng)
    return points[len(old) :]


def _spread(points: Floats, kept: int, rng: np.random.Generator) -> None:
    """Swap coordinates between points after the first `kept`, lowering the sum of distance⁻¹⁶.

    That sum is Morris and Mitchell's (1995) smooth stand-in for the smallest distance.
    """
    total, axes = points.shape
    squared = cdist(points, points, "sqeuclidean")
    np.fill_diagonal(squared, np.inf)
    nearest = squared.min(axis=1)
    for _ in range(min(6 * total, 3000)):
        some = rng.integers(kept, total, 8)
        one, axis = some[nearest[some].argmin()], rng.integers(axes)
        others, column = rng.integers(kept, total, 12), points[:, axis]
        shift = (column[others, None] - column) ** 2 - (column[one] - column) ** 2
        shift[np.arange(len(others)), others] = shift[:, one] = 0
        before = _crowding(squared[one]) + _crowding(squared[others])
        gain = before - _crowding(squared[one] + shift) - _crowding(squared[others] - shift)
        if gain[best := gain.argmax()] > 0:
            pair = [one, others[best]]
            column[pair] = column[pair[::-1]]
            squared[pair] += [shift[best], -shift[best]]
            squared[:, pair] = squared[pair].T
            nearest[pair] = squared[pair].min(axis=1)


def _crowding(squared: Floats) -> Floats:
    return np.square(np.square(np.square(1 / squared))).sum(axis=-1)


METHODS: dict[str, Callable[[Floats, int, int], Floats]] = {
    "maximin": _maximin,
    "sobol": _sobol,
    "random": _random,
}
