"""What an experiment may disturb, and by how much.

A `size` is a standard deviation, of a multiplier's logarithm unless it says otherwise. A
`correlation` is the time over which that falls to 1/e: in days, or else in the forcing's own unit.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from scipy import linalg

from sounding.errors import InputError, suggest
from sounding.typing import Floats


@dataclass(frozen=True)
class Scene:
    """One run, as a perturbation sees it. `bounds` has the range of each uncertain input.

    Time is the last axis of each forcing.
    """

    elapsed: Floats
    forcing: Mapping[str, Floats]
    inputs: Mapping[str, Any]
    bounds: Mapping[str, tuple[float, float]]
    states: Sequence[str] = ()

    @property
    def durations(self) -> Floats:
        return np.gradient(self.elapsed)

    def noise(self, correlation: float, rng: Generator) -> Floats:
        """A stationary Ornstein–Uhlenbeck series of unit variance, however uneven the steps."""
        if len(self.elapsed) < 2:
            raise InputError("there are no times to perturb along", "Give the model's forcing")
        shocks = rng.standard_normal(len(self.elapsed))
        if not correlation:
            return shocks
        memory = np.exp(-np.diff(self.elapsed) / correlation)
        shocks[1:] *= np.sqrt(1 - memory**2)
        return linalg.solve_banded((1, 0), [np.ones(len(shocks)), np.append(-memory, 0)], shocks)

    def series(self, name: str) -> Floats:
        return self.forcing[_known([name], self.forcing, "forcing series")[0]]


class Perturbation(ABC):
    """`part` is the field of a `Disturbance` that it fills, or "settings"."""

    part: ClassVar[str]

    @abstractmethod
    def draw(self, scene: Scene, rng: Generator) -> dict[str, Any]:
        """One random change, by the name of what it changes."""

    def __post_init__(self) -> None:
        for amount in fields(self):  # type: ignore[arg-type]
            if amount.type is float and not 0 <= getattr(self, amount.name) < np.inf:
                problem = f"{amount.name} cannot be {getattr(self, amount.name)}"
                raise InputError(problem, "Give 0 or more")


@dataclass(frozen=True)
class ForcingNoise(Perturbation):
    """Multipliers of mean 1. If `additive`, as suits temperature, `size` is in the series' unit."""

    series: str
    size: float = 0.05
    correlation: float = 1.0
    additive: bool = False
    part = "forcing"

    def draw(self, scene: Scene, rng: Generator) -> dict[str, Any]:
        values, noise = scene.series(self.series), scene.noise(self.correlation, rng)
        if self.additive:
            return {self.series: values + self.size * noise}
        return {self.series: values * _multiplier(self.size, noise)}


@dataclass(frozen=True)
class RainNoise(Perturbation):
    """The gauge's error, rain booked to the wrong step, and the area's rain against the gauge's.

    `timing` is the standard deviation of the shift, in steps. It moves rain and creates none.
    """

    series: str
    gauge: float = 0.05
    gauge_correlation: float = 0.0
    timing: float = 0.25
    areal: float = 0.25
    areal_correlation: float = 0.5
    part = "forcing"

    def draw(self, scene: Scene, rng: Generator) -> dict[str, Any]:
        gauge = _multiplier(self.gauge, scene.noise(self.gauge_correlation, rng))
        areal = _multiplier(self.areal, scene.noise(self.areal_correlation, rng))
        shift = np.clip(self.timing * scene.noise(0, rng), -1, 1)
        rain = scene.series(self.series) * gauge * areal
        if (rain < 0).any():
            raise InputError(f"'{self.series}' has negative rain", "Give its `missing` code")
        passed = (rain * shift.clip(0))[..., :-1] + (rain * shift.clip(None, 0))[..., 1:]
        rain -= np.diff(np.nan_to_num(passed), prepend=0, append=0)  # Nothing enters a gap.
        return {self.series: rain.clip(0)}


@dataclass(frozen=True)
class Drift(Perturbation):
    """Inputs that wander slowly, within their ranges. By default, all the uncertain ones."""

    inputs: Sequence[str] = ()
    size: float = 0.05
    correlation: float = 180.0
    part = "drift"

    def draw(self, scene: Scene, rng: Generator) -> dict[str, Any]:
        return {
            name: np.clip(
                scene.inputs[name] * _multiplier(self.size, scene.noise(self.correlation, rng)),
                *scene.bounds.get(name, (-np.inf, np.inf)),
            )
            for name in _known(self.inputs or scene.bounds, scene.inputs, "input")
        }


@dataclass(frozen=True)
class InitialNoise(Perturbation):
    """Multipliers of the first state. A function or a program has its own among its inputs."""

    states: Sequence[str] = ()
    size: float = 0.3
    part = "initial"

    def draw(self, scene: Scene, rng: Generator) -> dict[str, Any]:
        names = _known(self.states or scene.states, scene.states or scene.inputs, "state")
        return {name: _multiplier(self.size, rng.standard_normal()) for name in names}


@dataclass(frozen=True)
class StateNoise(Perturbation):
    """Multipliers of the state at each step. They add up to `size` a day, whatever the step."""

    states: Sequence[str] = ()
    size: float = 0.01
    correlation: float = 0.0
    part = "jolts"

    def draw(self, scene: Scene, rng: Generator) -> dict[str, Any]:
        step = scene.durations
        # A long sum of correlated shocks has coth(step / 2 correlation) times their own variance.
        share = np.tanh(step / (2 * self.correlation)) if self.correlation else 1
        spread, sag = self.size * np.sqrt(step * share), self.size**2 * step / 2
        return {
            name: np.exp(spread * scene.noise(self.correlation, rng) - sag)
            for name in _known(self.states or scene.states, scene.states, "state")
        }


@dataclass(frozen=True)
class TimeStep(Perturbation):
    """The same run, solved more finely: `settings` are fields of a `Process`, or else inputs."""

    settings: Mapping[str, Any] = field(default_factory=lambda: {"substeps": 4})
    part = "settings"

    def draw(self, scene: Scene, rng: Generator) -> dict[str, Any]:
        return dict(self.settings)


def _multiplier(size: float, noise: Any) -> Any:
    return np.exp(size * noise - size**2 / 2)


def _known(names: Iterable[str], choices: Iterable[str], what: str) -> list[str]:
    names, choices = [names] if isinstance(names, str) else list(names), list(choices)
    if not names or not choices:
        raise InputError(f"there is no {what} to perturb", "Name one that the model is given")
    for name in (name for name in names if name not in choices):
        raise InputError(f"there is no {what} '{name}'", suggest(name, choices))
    return names
