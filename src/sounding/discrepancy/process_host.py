"""Experiments on a `Process`, whose every part can be disturbed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache
from typing import Any

import jax
import numpy as np

from sounding.discrepancy import perturbations
from sounding.discrepancy.hosts import Host
from sounding.discrepancy.perturbations import Perturbation, Scene
from sounding.discrepancy.windows import Windows
from sounding.ensemble.model import Inputs
from sounding.ensemble.process import Disturbance, Process
from sounding.ensemble.result import Result
from sounding.ensemble.store import digest_of
from sounding.errors import InputError, suggest
from sounding.io.outputs import Output, as_coordinate
from sounding.precision import compiled

_BATCH = 16  # Each run carries several whole series.


class ProcessHost(Host):
    parts = (*Disturbance._fields, "settings")

    def __init__(self, model: Process, windows: Windows | None) -> None:
        super().__init__(model, model.forcing, windows)
        self.batch_size = _BATCH

    def usual_sources(self) -> dict[str, Perturbation]:
        """Forcing is recognised by the names that the readers give it."""
        by_forcing = {
            "rain": ("precipitation", perturbations.RainNoise),
            "evaporation": ("potential_evaporation", perturbations.ForcingNoise),
        }
        sources = {name: kind(of) for name, (of, kind) in by_forcing.items() if of in self.forcing}
        sources |= {
            "drift": perturbations.Drift(),
            "initial": perturbations.InitialNoise(),
            "state": perturbations.StateNoise(),
        }
        if substeps := getattr(self.model, "substeps", None):
            sources["time_step"] = perturbations.TimeStep({"substeps": 4 * substeps})
        return sources

    def scene(self, inputs: Inputs) -> Scene:
        return replace(super().scene({**self.model.defaults, **inputs}), states=self._states)

    def results(self, runs: Sequence[Inputs]) -> list[Result]:
        drawn = [
            (inputs, Disturbance(*(changes[part] for part in Disturbance._fields)))
            for inputs, changes in map(self.changes, runs)
        ]
        # Every call has one shape, so it compiles once and a run's bits do not depend on its batch.
        drawn += drawn[-1:] * (self.batch_size - len(runs))
        series = self._mapped(*jax.tree.map(lambda *each: np.array(each, float), *drawn))
        time = {"time": as_coordinate(self.model.time)}
        outputs = {
            name: Output(values[: len(runs)], ("run", "time"), time, {"": self.model.units[name]})
            for name, values in series.items()
        }
        return Result.of_batch(self.windows.reduce(outputs) if self.windows else outputs, len(runs))

    def _model_identity(self, names: list[str]) -> dict[str, Any]:
        return self._solver().identity(names)

    def _solver(self) -> Process:
        known = [part.name for part in fields(self.model)]
        for name in self.settings.keys() - known:
            raise InputError(f"the model has no setting '{name}'", suggest(name, known))
        return replace(self.model, **self.settings)

    @cached_property
    def _states(self) -> tuple[str, ...]:
        forcing = {str(name): series.values for name, series in self.forcing.items()}
        with jax.enable_x64(True):
            first = jax.eval_shape(
                lambda inputs: self.model.start(self.model.derived(inputs), forcing),
                {name: float(value) for name, value in self.model.defaults.items()},
            )
        return tuple(first)

    @cached_property
    def _mapped(self) -> Callable[..., Any]:
        solver = self._solver()
        return _compiled(_Versioned(digest_of(solver.identity([])), solver))

    def __getstate__(self) -> dict[str, Any]:
        """Copies use this too, and so compile for their own settings."""
        return {name: value for name, value in vars(self).items() if name != "_mapped"}


@dataclass(frozen=True)
class _Versioned:
    digest: str
    model: Process = field(compare=False)


@lru_cache(maxsize=2)
def _compiled(version: _Versioned) -> Callable[..., Any]:
    """A worker is sent the model again for each wave and experiment, and compiles it only once."""
    return compiled(jax.vmap(version.model.trace))
