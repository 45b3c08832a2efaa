"""Batches and derivatives of any simulator that JAX can trace."""

from collections.abc import Callable, Mapping
from copy import copy
from functools import cached_property
from typing import Any, ClassVar, Self

import jax
import numpy as np

from sounding.precision import as_one_kernel, compiled
from sounding.problem.simulator import Traceable
from sounding.typing import Array


class Autodiff(Traceable):
    """The tangent-linear and adjoint models, and many runs at once, all from `trace`."""

    batch_size: int
    one_kernel: ClassVar[bool] = False  # Whether `trace` suits `as_one_kernel`.

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Compile something made from `trace`."""
        return compiled(as_one_kernel(function) if self.one_kernel else function)

    def jvp(self, inputs: Mapping[str, Any], change: Mapping[str, Array]) -> dict[str, Array]:
        varied = _as_floats({name: inputs[name] for name in change})
        return self._jvp(dict(inputs), varied, _as_floats(change))

    def vjp(self, inputs: Mapping[str, Any], weights: Mapping[str, Array]) -> dict[str, Array]:
        varied = {
            name: value for name, value in inputs.items() if np.asarray(value).dtype.kind == "f"
        }
        return self._vjp(dict(inputs), varied, _as_floats(weights))

    def batch(self, columns: Mapping[str, Array]) -> dict[str, Array]:
        """Up to `batch_size` runs, on the first axis of every input and output."""
        # Every call has one shape, so it compiles once and a run's bits do not depend on its batch.
        runs = len(next(iter(columns.values())))
        rows = np.minimum(np.arange(self.batch_size), runs - 1)
        outputs = self._mapped({name: column[rows] for name, column in columns.items()})
        return {name: values[:runs] for name, values in outputs.items()}

    def in_batches(self, size: int) -> Self:
        """A twin with this `batch_size`. They share their compiled code."""
        twin = copy(self)
        vars(twin).update({"_mapped": self._mapped} | vars(self), batch_size=size)
        return twin

    @cached_property
    def _mapped(self) -> Callable[..., Any]:
        return self.compiled(jax.vmap(self.trace))

    @cached_property
    def _jvp(self) -> Callable[..., Any]:
        def forward(inputs: Any, varied: Any, change: Any) -> Any:
            return jax.jvp(lambda some: self.trace(inputs | some), (varied,), (change,))[1]

        return self.compiled(forward)

    @cached_property
    def _vjp(self) -> Callable[..., Any]:
        def weighted(varied: Any, inputs: Any, weights: Any) -> Any:
            outputs = self.trace(inputs | varied)
            return sum((outputs[name] * weight).sum() for name, weight in weights.items())

        return self.compiled(lambda inputs, varied, by: jax.grad(weighted)(varied, inputs, by))


def _as_floats(values: Mapping[str, Any]) -> dict[str, Array]:
    return {name: np.asarray(value, dtype=float) for name, value in values.items()}
