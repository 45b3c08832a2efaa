"""What is believed about the unknowns before the observations."""

from collections.abc import Iterator, Mapping
from typing import Protocol, runtime_checkable

import numpy as np

from sounding.errors import InputError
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
    """Named unknowns, scalars and fields together, with a map to standard normal coordinates."""

    def __init__(self, **unknowns: Unknown) -> None:
        for name, unknown in unknowns.items():
            if not isinstance(unknown, Unknown):
                raise InputError(f"{unknown!r} is not a distribution", "Give one", place=name)
        self._unknowns = unknowns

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
        ends = np.cumsum([unknown.size for unknown in self.values()])
        parts = np.split(normal, ends[:-1], axis=1)
        return {name: self[name].from_normal(part) for name, part in zip(self, parts, strict=True)}

    def to_normal(self, values: Mapping[str, Floats]) -> Floats:
        return np.hstack([unknown.to_normal(values[name]) for name, unknown in self.items()])

    def sample(self, draws: int, seed: int = 0) -> dict[str, Floats]:
        return self.from_normal(np.random.default_rng(seed).standard_normal((draws, self.size)))
