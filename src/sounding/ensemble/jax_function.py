"""Models that JAX can trace, which gives them batches and derivatives."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np

from sounding.ensemble.function import Function
from sounding.precision import compiled
from sounding.problem.simulator import Linearisable
from sounding.typing import Array


class JaxFunction(Function, Linearisable):
    """A function of one run's numbers, compiled in float64 and mapped over `batch` at a time."""

    def __init__(
        self,
        function: Callable[..., Any] | str,
        *,
        batch: int = 256,
        files: Iterable[str | Path] = (),
        folder: str | Path = ".",
    ) -> None:
        super().__init__(function, batch=batch, files=files, folder=folder)

    def jvp(self, inputs: Mapping[str, Any], change: Mapping[str, Array]) -> dict[str, Array]:
        varied = _as_floats({name: inputs[name] for name in change})
        return self._jvp(dict(inputs), varied, _as_floats(change))

    def vjp(self, inputs: Mapping[str, Any], weights: Mapping[str, Array]) -> dict[str, Array]:
        varied = {
            name: value for name, value in inputs.items() if np.asarray(value).dtype.kind == "f"
        }
        return self._vjp(dict(inputs), varied, _as_floats(weights))

    def _named(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        returned = self.function(**inputs)
        return dict(returned) if isinstance(returned, Mapping) else {"y": returned}

    def _call_batch(self, columns: dict[str, Array]) -> Any:
        # Every call has one shape, so it compiles once and a run's bits do not depend on its batch.
        runs = len(next(iter(columns.values())))
        rows = np.minimum(np.arange(self.batch_size), runs - 1)
        outputs = self._mapped({name: column[rows] for name, column in columns.items()})
        return {name: values[:runs] for name, values in outputs.items()}

    @cached_property
    def _mapped(self) -> Callable[..., Any]:
        return compiled(jax.vmap(self._named))

    @cached_property
    def _jvp(self) -> Callable[..., Any]:
        def forward(inputs: Any, varied: Any, change: Any) -> Any:
            return jax.jvp(lambda some: self._named(inputs | some), (varied,), (change,))[1]

        return compiled(forward)

    @cached_property
    def _vjp(self) -> Callable[..., Any]:
        def weighted(varied: Any, inputs: Any, weights: Any) -> Any:
            outputs = self._named(inputs | varied)
            return sum((outputs[name] * weight).sum() for name, weight in weights.items())

        return compiled(lambda inputs, varied, weights: jax.grad(weighted)(varied, inputs, weights))


def _as_floats(values: Mapping[str, Any]) -> dict[str, Array]:
    return {name: np.asarray(value, dtype=float) for name, value in values.items()}
