"""Any simulator, made ready for experiments: how a perturbation reaches it."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import xarray as xr

from sounding.discrepancy.perturbations import Perturbation, Scene, TimeStep
from sounding.discrepancy.windows import Windows, elapsed
from sounding.ensemble.model import Inputs, Model, Program
from sounding.ensemble.result import Result
from sounding.ensemble.store import digest_of, given
from sounding.errors import InputError

REPEAT = "perturbation"  # The extra input that numbers a source's draws at one set of inputs.
_EXAMPLES = 3
Changes = dict[str, dict[str, Any]]


class Host(Model):
    """A model that runs under the perturbations of one `source`, and returns its `windows`."""

    parts: ClassVar[tuple[str, ...]] = ("forcing", "drift", "initial", "settings")
    source: tuple[Perturbation, ...] = ()
    bounds: Mapping[str, tuple[float, float]] = {}
    seed = 0

    def __init__(self, model: Any, forcing: xr.Dataset, windows: Windows | None) -> None:
        self.model, self.forcing, self.windows = model, forcing, windows
        self.batch_size, self.workers, self.folder = model.batch_size, model.workers, model.folder
        self.reader = digest_of([model.reader, repr(windows)])

    def under(
        self, source: Sequence[Perturbation], bounds: Mapping[str, tuple[float, float]], seed: int
    ) -> Self:
        if any(perturbation.part not in self.parts for perturbation in source):
            raise InputError("only a Process exposes its state", "Leave out the state's noise")
        host = copy(self)
        host.source, host.bounds, host.seed = tuple(source), bounds, seed
        return host

    def usual_sources(self) -> dict[str, Perturbation]:
        """Nothing is known of a black box."""
        return {}

    def scene(self, inputs: Inputs) -> Scene:
        time = self.forcing["time"].values if "time" in self.forcing.dims else np.zeros(0)
        series = {str(name): values.values for name, values in self.forcing.items()}
        if (time[1:] <= time[:-1]).any():
            raise InputError("the forcing's times do not increase", "Sort them, each given once")
        return Scene(elapsed(time), series, inputs, self.bounds)

    def changes(self, run: Inputs) -> tuple[dict[str, Any], Changes]:
        """A run's own inputs, and what its source changes, which those alone decide."""
        inputs = {name: value for name, value in run.items() if name != REPEAT}
        changes: Changes = {part: {} for part in self.parts}
        scene = self.scene(inputs)
        for perturbation in self.source:
            key = [json.dumps(run, sort_keys=True, default=list), self.seed, repr(perturbation)]
            scene = replace(scene, forcing={**scene.forcing, **changes["forcing"]})
            rng = np.random.default_rng(int(digest_of(key), 16))
            changes[perturbation.part] |= perturbation.draw(scene, rng)
        return inputs, changes

    def example(self, inputs: Inputs) -> xr.Dataset:
        """The first series that the source changes: as it is, and in the first few draws."""
        draws = [self.changes({**inputs, REPEAT: repeat})[1] for repeat in range(_EXAMPLES)]
        scene = self.scene(inputs)
        for part, plain in (("forcing", scene.forcing), ("drift", scene.inputs), ("jolts", {})):
            for name in draws[0].get(part, ()):
                series = np.broadcast_arrays(plain.get(name, 1), *(d[part][name] for d in draws))
                values = np.reshape(series, (len(series), -1, len(scene.elapsed))).mean(axis=1)
                unit = self.forcing[name].attrs.get("units", "") if part == "forcing" else ""
                attrs = {"part": part, "name": name, "units": unit}
                coords = {"time": self.forcing["time"].values}
                return xr.Dataset({"series": (("draw", "time"), values, attrs)}, coords)
        return xr.Dataset()

    def identity(self, names: Sequence[str]) -> dict[str, Any]:
        own = [name for name in names if name != REPEAT]
        return {"kind": "Experiment", "model": self._model_identity(own)} | given(
            {
                "forcing": [_digest(series) for series in self.forcing.variables.values()],
                "source": self.source and [repr(self.source), self.seed, dict(self.bounds)],
                "windows": not isinstance(self, Program) and repr(self.windows),
            }
        )

    @property
    def settings(self) -> dict[str, Any]:
        finer = [one.settings for one in self.source if isinstance(one, TimeStep)]
        return {name: value for settings in finer for name, value in settings.items()}

    def _model_identity(self, names: list[str]) -> dict[str, Any]:
        return self.model.identity(sorted({*names, *self.settings}))

    def load(self) -> None:
        self.model.load()

    def files_read(self) -> dict[str, str]:
        return self.model.files_read()

    def _as_inputs(self, run: Inputs) -> tuple[dict[str, Any], dict[str, Any]]:
        """For a black box, all but the forcing is among its inputs."""
        inputs, changes = self.changes(run)
        scaled = {name: inputs[name] * float(by) for name, by in changes["initial"].items()}
        return inputs | scaled | changes["drift"] | changes["settings"], changes["forcing"]

    def _reduced(self, result: Result) -> Result:
        if self.windows is None or result.layout is None:
            return result
        outputs = self.windows.reduce(result.layout.split(np.frombuffer(result.row)[None]))
        [reduced] = Result.of_batch(outputs, 1)
        return reduced


class FunctionHost(Host):
    """A function gets each forcing series, and each input that drifts, as an array."""

    def _model_identity(self, names: list[str]) -> dict[str, Any]:
        return super()._model_identity([*names, *map(str, self.forcing)])

    def results(self, runs: Sequence[Inputs]) -> list[Result]:
        calls = []
        for inputs, changed in map(self._as_inputs, runs):
            calls.append(inputs | {k: v.values.copy() for k, v in self.forcing.items()} | changed)
        return [self._reduced(result) for result in self.model.results(calls)]


def _digest(series: xr.Variable) -> str:
    return hashlib.sha256(series.values.tobytes()).hexdigest()[:16]
