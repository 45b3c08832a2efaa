"""A simulator, a prior and observations as one density, in standard normal coordinates."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from sounding.calibration.likelihood import Likelihood, Simulated
from sounding.calibration.normal_map import NormalMap
from sounding.calibration.sources import BATCH, Compiled, Emulated, Outputs, source_of
from sounding.calibration.summaries import require_storable
from sounding.ensemble.executor import Executor
from sounding.errors import InputError
from sounding.problem.observations import Observations
from sounding.problem.prior import Prior
from sounding.problem.simulator import Linearisable
from sounding.threads import in_threads
from sounding.typing import Array, Bools, Floats

MOST_UNKNOWNS = 200
_WORTH_A_THREAD = 0.002  # Seconds for a batch.
_BLACK_BOX_BATCH = 1024


class Target:
    """log posterior = -|normal|² / 2 + `log_likelihoods` @ weights, with a weight for each output.

    `prior` is the given one, `inputs`, followed by the error models' unknowns. `allowed` takes rows
    of the inputs' coordinates, and rules some out. `runs` and `failures` count as it is used.
    """

    def __init__(
        self,
        simulator: Any,
        prior: Prior,
        observations: Observations,
        executor: Executor | int | None = None,
        allowed: Callable[[Floats], Bools] | None = None,
    ) -> None:
        _require_problem(prior, observations)
        self.simulator, self.inputs, self.observations = simulator, prior, observations
        self.source = source = source_of(simulator, prior, list(observations), executor)
        self.likelihoods = {
            name: Likelihood(observed, source.example[name], source.patterns(name))
            for name, observed in observations.items()
        }
        own = {k: v for part in self.likelihoods.values() for k, v in part.unknowns.items()}
        self.prior, self.allowed = prior.extended(**own), allowed
        self.size, self.map = self.prior.size, NormalMap(self.prior)
        self.differentiable = self.map.smooth and isinstance(simulator, Linearisable)
        self.traceable = self.map.smooth and isinstance(source, Compiled | Emulated)
        self.least_values = 3 * self.size + 10  # Independent ones, for a fit to be found.
        self.runs = self.failures = 0
        self._seconds = 0.0

    def placed(self, inputs: Mapping[str, Array], rng: np.random.Generator) -> Floats:
        """Coordinates of these inputs, with the error models' unknowns drawn from their prior."""
        normal = self.inputs.to_normal(inputs)
        normal = np.hstack([normal, rng.normal(size=(len(normal), self.size - self.inputs.size))])
        if not self.map.smooth:  # A discrete value has a range of coordinates.
            discrete = [n for n, u in self.inputs.items() if getattr(u, "discrete", False)]
            sizes = [unknown.size for unknown in self.prior.values()]
            nudged = np.repeat([name in discrete for name in self.prior], sizes)
            for width in (1, 0.2, 0.02):
                trial = normal + nudged * width * rng.normal(size=normal.shape)
                values = self.map(trial)
                same = np.all([values[name] == inputs[name] for name in discrete], axis=0)
                normal = np.where(np.reshape(same, (-1, 1)), trial, normal)
        return normal

    def log_likelihoods(self, normal: Floats) -> Floats:
        """(row, output). It is -inf where a run fails, gives NaN or is not allowed."""
        return self._where_allowed(self.scored, normal, len(self.likelihoods))

    def examined(self, normal: Floats) -> tuple[Floats, Floats]:
        """The log likelihoods, and the whitened residuals of the same runs."""
        parts, count = self.likelihoods.items(), len(self.likelihoods)

        def both(outputs: Outputs, values: Mapping[str, Array]) -> Floats:
            residuals = (part.whitened(outputs[name], values)[0] for name, part in parts)
            return np.hstack([self.scored(outputs, values), *residuals])

        found = self._where_allowed(both, normal, count + sum(len(p.rows) for _, p in parts))
        return found[:, :count], np.nan_to_num(found[:, count:], neginf=0, posinf=0)

    def _where_allowed(self, use: Callable[..., Floats], normal: Floats, width: int) -> Floats:
        found, rows = np.full((len(normal), width), -np.inf), np.arange(len(normal))
        rows = rows if self.allowed is None else rows[self.allowed(normal[:, : self.inputs.size])]
        if len(rows):
            found[rows] = self.counted(np.vstack(self._batches(use, normal[rows])))
        return found

    def scored(self, outputs: Outputs, values: Mapping[str, Array]) -> Array:
        logs = [part(outputs[name], values) for name, part in self.likelihoods.items()]
        return logs[0].__array_namespace__().stack(logs, axis=-1)

    def counted(self, logs: Floats) -> Floats:
        failed = ~np.isfinite(logs).all(axis=1, keepdims=True)
        self.runs, self.failures = self.runs + len(logs), self.failures + int(failed.sum())
        return np.where(failed, -np.inf, logs)

    def reasons(self) -> dict[str, int]:
        """How many runs failed for each reason, the commonest first."""
        known = self.source.reasons
        rest = Counter({"no finite likelihood": self.failures - known.total()})
        return dict((known + rest).most_common(10))

    def simulate(self, normal: Floats) -> dict[str, Floats]:
        """Each output at its observations in use: (row, observation)."""
        parts = self.likelihoods.items()
        found = self._batches(lambda o, _: [p.stencil(o[n].mean) for n, p in parts], normal)
        return dict(zip(self.likelihoods, map(np.vstack, zip(*found, strict=True)), strict=True))

    def standardised(self, normal: Floats) -> Floats:
        """Every output's residuals, side by side: independent and of unit variance, ideally."""
        return np.vstack(self._batches(self.standardise, normal))

    def standardise(self, outputs: Outputs, values: Mapping[str, Array]) -> Array:
        parts = [part.standardised(outputs[n], values) for n, part in self.likelihoods.items()]
        return parts[0].__array_namespace__().concatenate(parts, axis=-1)

    def by_output(self, standardised: Floats) -> Iterator[tuple[Likelihood, Floats]]:
        ends = np.cumsum([len(part.rows) for part in self.likelihoods.values()])
        return zip(self.likelihoods.values(), np.split(standardised, ends[:-1], -1), strict=True)

    def tempering(self, normal: Floats, least: float = 0) -> Floats:
        """Each output's weight, judged from its residuals at the best point known."""
        if not any(part.shows_memory for part in self.likelihoods.values()):
            return np.array([p.weight(np.zeros(len(p.rows))) for p in self.likelihoods.values()])
        [weights] = self._batches(partial(self._weights, least), normal[None])
        return weights

    def _weights(self, least: float, outputs: Outputs, values: Mapping[str, Array]) -> Floats:
        weights = []
        for name, part in self.likelihoods.items():
            # With fewer values than unknowns, an unknown scale would grow to excuse any misfit.
            fewest = least if part.scale == "known" else max(least, self.size + 4)
            z, simulated = (
                part.standardised(outputs[name], values),
                part.stencil(outputs[name].mean),
            )
            weights.append(part.weight(z[0], fewest, simulated[0]))
        return np.array(weights)

    def _batches(self, use: Callable[..., Any], normal: Floats) -> list[Any]:
        """Batches do not depend on the number of threads, so neither does the arithmetic."""
        size = BATCH if self.source.threads else _BLACK_BOX_BATCH

        def batch(start: int) -> Any:
            began = time.perf_counter()
            values = self.map(normal[start : start + size])
            outputs = self.source({name: values[name] for name in self.inputs})
            with np.errstate(all="ignore"):
                found = use(outputs, values)
            self._seconds = time.perf_counter() - began
            return found

        threaded = self.source.threads and self._seconds > _WORTH_A_THREAD
        starts = range(0, len(normal), size)
        return in_threads(batch, starts) if threaded else [batch(start) for start in starts]

    def trace(self, normal: Array, weights: Array) -> Array:
        """The log posterior at one point, in JAX. It is NaN where the simulator is."""
        return self.scored(*self._traced(normal)) @ weights - normal @ normal / 2

    def trace_standardised(self, normal: Array) -> Array:
        return self.standardise(*self._traced(normal))

    def _traced(self, normal: Array) -> tuple[Outputs, dict[str, Array]]:
        values = self._values(normal)
        return self.source.trace({name: values[name] for name in self.inputs}), values

    def _values(self, normal: Array) -> dict[str, Array]:
        return self.map.fixed | dict(zip(self.map.names, self.map.values(normal), strict=True))

    def value_and_gradient(self, normal: Floats, weights: Floats) -> tuple[float, Floats]:
        """Of the log posterior at one point; -inf and zeros where the run fails."""
        if not self.differentiable:
            remedy = "Give a simulator with derivatives, and only continuous scalar unknowns"
            raise InputError("this problem has no gradient", remedy)
        value, gradient = self._gradient(np.asarray(normal, float), np.asarray(weights, float))
        if np.isfinite(self.counted(np.append(gradient, value)[None])).all():
            return float(value), gradient
        return -np.inf, np.zeros(self.size)

    @cached_property
    def _gradient(self) -> Callable[[Floats, Floats], tuple[Any, Floats]]:
        import jax

        from sounding.precision import compiled

        if self.traceable:
            return compiled(jax.value_and_grad(self.trace))

        def given_outputs(normal: Array, means: dict[str, Array], weights: Array) -> Array:
            outputs = {name: Simulated(mean.ravel()) for name, mean in means.items()}
            return self.scored(outputs, self._values(normal)) @ weights - normal @ normal / 2

        outer = compiled(jax.value_and_grad(given_outputs, (0, 1)))
        inner = compiled(jax.grad(lambda normal, slopes: self.map.values(normal) @ slopes))

        def by_adjoint(normal: Floats, weights: Floats) -> tuple[Any, Floats]:
            columns = {n: c for n, c in self.map(normal[None]).items() if n in self.inputs}
            outputs, example = self.source(columns), self.source.example
            means = {name: o.mean.reshape(example[name].shape) for name, o in outputs.items()}
            value, (direct, cotangents) = outer(normal, means, weights)
            if not np.isfinite(value):
                return value, direct
            pulled = self.simulator.vjp({n: c[0].item() for n, c in columns.items()}, cotangents)
            slopes = [pulled[name] if name in columns else 0 for name in self.map.names]
            return value, direct + inner(normal, np.array(slopes, float))

        return by_adjoint


def _require_problem(prior: Prior, observations: Observations) -> None:
    if not isinstance(observations, Observations) or not len(observations):
        raise InputError("there are no observations", "Give Observations(name=Observed(...))")
    require_storable(prior)
    if not prior.size:
        raise InputError("every input is fixed", "Give at least one a range")
    if prior.size > MOST_UNKNOWNS:
        problem = f"{prior.size:,} unknowns are more than the {MOST_UNKNOWNS} that a sampler takes"
        raise InputError(problem, "Screen them with `morris`, and fix those that do not matter")
