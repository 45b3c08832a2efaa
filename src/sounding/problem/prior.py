"""What is believed about the unknowns before the observations."""

from collections.abc import Iterator, Mapping
from copy import copy
from numbers import Real
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np

from sounding.errors import InputError, suggest
from sounding.problem.design import Design
from sounding.problem.distributions import Distribution, Fixed
from sounding.problem.salib import unknowns_of
from sounding.typing import Floats


@runtime_checkable
class Unknown(Protocol):
    """A scalar or a field, as a function of independent standard normal numbers."""

    @property
    def size(self) -> int:
        """How many standard normal coordinates it takes."""

    def from_normal(self, normal: Floats) -> Floats:
        """Map (draws, size) coordinates to values, with the draws on the first axis."""

    def to_normal(self, values: Floats) -> Floats:
        """The inverse of `from_normal`."""


class Prior(Mapping[str, Unknown]):
    """Named unknowns, scalars and fields together, with a map to standard normal coordinates.

    A SciPy distribution can be given as it is, and a plain value is a fixed input.
    """

    def __init__(self, /, **unknowns: Any) -> None:
        self._unknowns = {name: _as_unknown(name, given) for name, given in unknowns.items()}
        self.correlations: dict[tuple[str, str], float] = {}
        self._linked: list[int] = []
        self._factor: Floats = np.empty((0, 0))

    @classmethod
    def from_salib(cls, problem: Mapping[str, Any]) -> Self:
        """Read `names`, `bounds` and `dists` from a SALib problem."""
        return cls(**unknowns_of(problem))

    def correlated(self, pairs: Mapping[tuple[str, str], float]) -> Self:
        """A copy in which these pairs of scalars are correlated, each keeping its distribution.

        The numbers are correlations of the inputs' normal scores: a Gaussian copula.
        """
        prior = copy(self)
        prior.correlations = self.correlations | dict(pairs)
        prior._linked = sorted({self._position(n) for pair in prior.correlations for n in pair})
        matrix = np.eye(len(prior._linked))
        for pair, value in prior.correlations.items():
            row, column = (prior._linked.index(self._position(name)) for name in pair)
            if matrix[row, column] or not abs(value) < 1:
                remedy = "Give each pair of different inputs one number between -1 and 1"
                raise InputError(f"cannot correlate {' and '.join(pair)} by {value}", remedy)
            matrix[row, column] = matrix[column, row] = value
        try:
            prior._factor = np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            remedy = "Weaken them, or give the other pairs too, since those count as 0"
            raise InputError("the correlations contradict one another", remedy) from None
        return prior

    def extended(self, /, **unknowns: Any) -> Self:
        """A copy with more unknowns, whose coordinates come last."""
        for name in unknowns.keys() & self.keys():
            raise InputError(f"there is already an unknown '{name}'", "Rename it")
        prior = copy(self)
        prior._unknowns = self._unknowns | Prior(**unknowns)._unknowns
        return prior

    def mixing(self) -> Floats:
        """The matrix that turns independent coordinates into the unknowns' own normal scores."""
        matrix = np.eye(self.size)
        matrix[np.ix_(self._linked, self._linked)] = self._factor
        return matrix

    def _position(self, name: str) -> int:
        scalars = [key for key, unknown in self.items() if unknown.size == 1]
        if name not in scalars:
            raise InputError(f"'{name}' is not an uncertain scalar", suggest(name, scalars))
        return sum(self[key].size for key in list(self)[: list(self).index(name)])

    def __getitem__(self, name: str) -> Unknown:
        return self._unknowns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._unknowns)

    def __len__(self) -> int:
        return len(self._unknowns)

    def __repr__(self) -> str:
        return f"Prior({', '.join(f'{name}={unknown!r}' for name, unknown in self.items())})"

    @property
    def size(self) -> int:
        return sum(unknown.size for unknown in self.values())

    def from_normal(self, normal: Floats) -> dict[str, Floats]:
        """Map (draws, size) standard normal coordinates to values of each unknown."""
        if self._linked:
            normal = np.array(normal, dtype=float)
            # Not BLAS, whose last bit depends on the number of rows: a run is known by its inputs.
            terms = zip(normal[:, self._linked].T, self._factor.T, strict=True)
            normal[:, self._linked] = sum(np.outer(scores, weights) for scores, weights in terms)
        ends = np.cumsum([unknown.size for unknown in self.values()])
        parts = np.split(normal, ends[:-1], axis=1)
        return {name: self[name].from_normal(part) for name, part in zip(self, parts, strict=True)}

    def to_normal(self, values: Mapping[str, Floats]) -> Floats:
        normal = np.hstack([unknown.to_normal(values[name]) for name, unknown in self.items()])
        if self._linked:
            normal[:, self._linked] = np.linalg.solve(self._factor, normal[:, self._linked].T).T
        return normal

    def sample(self, draws: int, seed: int = 0) -> dict[str, Floats]:
        return self.from_normal(np.random.default_rng(seed).standard_normal((draws, self.size)))

    def design(self, runs: int, method: str = "maximin", *, seed: int = 0) -> Design:
        """Runs that cover the prior: a "maximin" Latin hypercube, "sobol" or "random"."""
        return Design(self, np.empty((0, self.size)), method, seed).extend(runs)


def _as_unknown(name: str, given: Any) -> Unknown:
    if isinstance(given, Unknown):
        return given
    if isinstance(given, Real | str):
        return Fixed(given)  # type: ignore[arg-type]
    if hasattr(given, "cdf") and not callable(given):
        return Distribution(given)
    remedy = "Give one such as Uniform(0, 1) or scipy.stats.gamma(2), or a fixed value"
    raise InputError(f"{given!r} is not a distribution", remedy, place=name)
