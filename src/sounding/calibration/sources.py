"""Where simulated outputs come from: any simulator, an emulator, or stored runs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
import xarray as xr
from scipy.spatial.distance import cdist

from sounding.calibration.likelihood import Patterns, Simulated
from sounding.emulators.emulator import Emulator
from sounding.ensemble.autodiff import Autodiff
from sounding.ensemble.executor import Executor
from sounding.ensemble.jax_function import JaxFunction
from sounding.ensemble.running import evaluate
from sounding.ensemble.runs import Runs
from sounding.errors import ComputationError, InputError, suggest
from sounding.problem.prior import Prior
from sounding.problem.simulator import Traceable
from sounding.typing import Array

BATCH = 64
Outputs = dict[str, Simulated]


def source_of(
    simulator: Any, prior: Prior, names: Sequence[str], executor: Executor | int | None
) -> "Source":
    if isinstance(simulator, Emulator):
        return Emulated(simulator, prior, names)
    if isinstance(simulator, Runs):
        return Stored(simulator, prior, names)
    if isinstance(simulator, Traceable):
        return Compiled(simulator, prior, names)
    return Source(simulator, prior, names, executor)


class Source:
    """A black box. `example` is one run that succeeded, and `reasons` says why others did not."""

    threads = False  # Whether batches may run side by side in this process.

    def __init__(
        self,
        simulator: Any,
        prior: Prior,
        names: Sequence[str],
        executor: Executor | int | None = None,
    ) -> None:
        self.simulator, self.names, self._executor = simulator, names, executor
        self.reasons: Counter[str] = Counter()
        self.example = self._example(prior)
        for name in (name for name in names if name not in self.example):
            raise InputError(f"there is no output '{name}'", suggest(name, self.example.data_vars))

    def _example(self, prior: Prior) -> xr.Dataset:
        for seed, count in enumerate((1, 15, 240)):
            runs = evaluate(self.simulator, prior.sample(count, seed))
            if runs.ok.any():
                return runs.outputs.isel(run=runs.ok.argmax(), drop=True)
        raise ComputationError(f"every run failed: {next(iter(runs.reasons()))}")

    def patterns(self, name: str) -> Patterns | None:
        return None

    def __call__(self, columns: Mapping[str, Array]) -> Outputs:
        """NaN where a run failed."""
        return self.read(evaluate(self.simulator, columns, executor=self._executor))

    def read(self, runs: Runs) -> Outputs:
        self.reasons.update(runs.reasons())
        outputs = {}
        for name in self.names:
            flat = np.full((len(runs), self.example[name].size), np.nan)
            if runs.ok.any():
                if name not in runs.outputs or runs.outputs[name][0].size != flat.shape[1]:
                    problem = f"'{name}' does not have the same shape in every run"
                    raise InputError(problem, "Make the model give it at fixed coordinates")
                flat[runs.ok] = runs.outputs[name].values.reshape(len(runs), -1)[runs.ok]
            outputs[name] = Simulated(flat)
        return outputs

    def trace(self, inputs: Mapping[str, Array]) -> Outputs:
        """One run, in JAX."""
        raise InputError("JAX cannot trace this simulator", "Write it as a JaxFunction or Process")


class Stored(Source):
    """Past runs, which can only be looked up."""

    def _example(self, prior: Prior) -> xr.Dataset:
        if not self.simulator.ok.any():
            raise InputError("none of the runs succeeded", "Give some that did")
        self._prior = prior
        return self.simulator.outputs.isel(run=self.simulator.ok.argmax(), drop=True)

    def __call__(self, columns: Mapping[str, Array]) -> Outputs:
        made = {name: self.simulator.inputs.get(name, self.simulator.ok) for name in self._prior}
        known, wanted = map(self._prior.to_normal, (made, columns))
        rows = [cdist(known, point[None], "sqeuclidean").argmin() for point in wanted]
        return self.read(self.simulator.select(rows))


class Compiled(Source):
    threads = True

    def _example(self, prior: Prior) -> xr.Dataset:
        self._batched = _in_batches(self.simulator)
        self.simulator = self._batched if isinstance(self.simulator, Autodiff) else self.simulator
        return super()._example(prior)

    def __call__(self, columns: Mapping[str, Array]) -> Outputs:
        runs, floats = len(next(iter(columns.values()))), getattr(self.simulator, "defaults", ())
        outputs = self._batched.batch(
            {n: c * 1.0 if n in floats else c for n, c in columns.items()}
        )
        return {name: Simulated(outputs[name].reshape(runs, -1)) for name in self.names}

    def trace(self, inputs: Mapping[str, Array]) -> Outputs:
        outputs = self.simulator.trace(inputs)
        return {name: Simulated(outputs[name].ravel()) for name in self.names}


def _in_batches(simulator: Traceable) -> Any:
    """The same simulator, with a `batch` that takes `BATCH` runs."""
    if not isinstance(simulator, Autodiff):
        return JaxFunction(lambda **inputs: simulator.trace(inputs), batch=BATCH)
    return simulator.in_batches(BATCH)


class Emulated(Source):
    """Its errors are correlated along a series, as they come in a few patterns."""

    threads = True
    simulator: Emulator

    def _example(self, prior: Prior) -> xr.Dataset:
        return self.simulator(**{name: column[0] for name, column in prior.sample(1).items()})

    def patterns(self, name: str) -> Patterns:
        response = self.simulator.response(name)
        widening = np.sqrt(response.widening)
        return Patterns(response.patterns * widening, np.sqrt(response.truncation) * widening)

    def __call__(self, columns: Mapping[str, Array]) -> Outputs:
        outputs = self._predict(self.simulator.points(columns))
        if not self.simulator.runs.ok.all():
            failed = self.simulator.doubts(columns) == "the nearest run failed"
            for output in outputs.values():
                output.mean[failed] = np.nan
        return outputs

    def trace(self, inputs: Mapping[str, Array]) -> Outputs:
        axes = self.simulator.encoding.axes.items()
        point = [a([inputs[n]] if a.choices else jnp.atleast_1d(inputs[n])) for n, a in axes]
        outputs = self._predict(jnp.concatenate(point)[None])
        return {name: Simulated(mean[0], doubt[0]) for name, (mean, doubt) in outputs.items()}

    def _predict(self, points: Array) -> Outputs:
        xp, outputs = points.__array_namespace__(), {}
        for name in self.names:
            response = self.simulator.response(name)
            pairs = [xp.stack(fit.predict(points), axis=1) for fit in response.fits]
            both = xp.stack(pairs, axis=2) if pairs else xp.zeros((len(points), 2, 0))
            mean = both[:, 0] @ response.patterns + response.centre
            outputs[name] = Simulated(mean, xp.sqrt(xp.maximum(both[:, 1], 1e-300)))
        return outputs
