"""Models that step a state through a series of forcing."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeAlias

import jax
import numpy as np
import xarray as xr

import sounding
from sounding.ensemble.autodiff import Autodiff
from sounding.ensemble.fingerprint import fingerprint, module_digests
from sounding.ensemble.function import send_whole_if_unimportable
from sounding.ensemble.model import Inputs, Model
from sounding.ensemble.result import Result
from sounding.errors import InputError, suggest
from sounding.io.outputs import Output, Outputs, as_coordinate, as_dataset
from sounding.typing import Array

Named: TypeAlias = dict[str, Array]


class Disturbance(NamedTuple):
    """Departures from a plain run, each by name. All but `initial` are series along time."""

    forcing: Mapping[str, Array] = {}  # Replaces a forcing series.
    drift: Mapping[str, Array] = {}  # Replaces an input, step by step.
    initial: Mapping[str, Array] = {}  # Multiplies a state at the start.
    jolts: Mapping[str, Array] = {}  # Multiplies a state before each step.


@dataclass(frozen=True, eq=False, kw_only=True)
class Process(Model, Autodiff):
    """A subclass gives `start` and `step` in JAX, and every method then applies to it.

    `forcing` lies along `time`. A run returns those of the step's terms that `outputs` names.
    Use `dataclasses.replace` for the same model under other forcing, or with other outputs.
    """

    forcing: xr.Dataset = field(repr=False)
    outputs: tuple[str, ...]
    units: ClassVar[Mapping[str, str]]  # Of every term.
    site_fields: ClassVar[tuple[str, ...]] = ()  # Fields that act only through `defaults`.
    batch_size = 64

    def __init_subclass__(cls) -> None:
        send_whole_if_unimportable(cls.__module__)

    @property
    @abstractmethod
    def defaults(self) -> Mapping[str, float]:
        """Every input that it takes, with the value used when a run leaves it out."""

    def derived(self, inputs: Named) -> Named:
        """The inputs as the other methods get them, with anything too costly to do in each step."""
        return inputs

    @abstractmethod
    def start(self, inputs: Named, forcing: Named) -> Named:
        """The state before the first step."""

    @abstractmethod
    def step(self, inputs: Named, state: Named, weather: Named) -> tuple[Named, Named]:
        """The next state, and the step's terms: fluxes, stores and whatever lies between."""

    def finish(self, inputs: Named, terms: Named) -> Named:
        """Anything that needs the whole series, such as routing or monthly means."""
        return terms

    def admissible(self, inputs: Named, state: Named) -> Named:
        """The nearest state that the model allows, after a disturbance."""
        return state

    @property
    def time(self) -> Array:
        """The start of each step of the outputs."""
        return self.forcing["time"].values

    def trace(self, inputs: Mapping[str, Array], disturbance: Disturbance | None = None) -> Named:
        changed, drift, initial, jolts = disturbance or Disturbance()
        plain = {**self.defaults, **inputs}
        given = self.derived(plain)
        forcing = {str(name): series.values for name, series in self.forcing.items()} | {**changed}

        def scaled(inputs: Named, state: Named, factors: Mapping[str, Array]) -> Named:
            moved = {name: state[name] * factor for name, factor in factors.items()}
            return self.admissible(inputs, state | moved) if moved else state

        def advance(state: Named, now: Any) -> tuple[Named, Named]:
            weather, drifted, jolt = now
            current = self.derived(plain | drifted) if drifted else given
            return self.step(current, scaled(current, state, jolt), weather)

        first = scaled(given, self.start(given, forcing), initial)
        terms = jax.lax.scan(advance, first, (forcing, dict(drift), dict(jolts)))[1]
        terms = self.finish(given, terms)
        return {name: terms[name] for name in self.outputs}

    def __call__(self, /, **inputs: Any) -> xr.Dataset:
        self._require_known(inputs)
        return as_dataset(self._labelled(self._one({k: float(v) for k, v in inputs.items()})))

    def identity(self, names: Sequence[str]) -> dict[str, Any]:
        self._require_known(names)
        settings = {part.name: getattr(self, part.name) for part in fields(self)}
        settings["forcing"] = {name: v.values for name, v in self.forcing.variables.items()}
        return {
            "kind": "Process",
            "name": type(self).__name__,
            "code": fingerprint([type(self), settings, sounding.__version__], Path()),
            "module": module_digests(type(self).__module__).get(type(self).__module__),
        }

    def results(self, runs: Sequence[Inputs]) -> list[Result]:
        self._require_known(runs[0])
        columns = {name: np.array([run[name] for run in runs], float) for name in runs[0]}
        return Result.of_batch(self._labelled(self.batch(columns), "run"), len(runs))

    @cached_property
    def _one(self) -> Callable[..., Named]:
        return self.compiled(self.trace)

    def _labelled(self, series: Named, *leading: str) -> Outputs:
        time = {"time": as_coordinate(self.time)}
        return {
            name: Output(series[name], (*leading, "time"), time, {"": self.units[name]})
            for name in self.outputs
        }

    def _require_known(self, names: Any) -> None:
        for name in names:
            if name not in self.defaults:
                raise InputError(f"the model has no input '{name}'", suggest(name, self.defaults))

    def __getstate__(self) -> dict[str, Any]:
        return {part.name: getattr(self, part.name) for part in fields(self)}
