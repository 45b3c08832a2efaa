"""An emulator in JAX: for derivatives, and for a GPU."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from sounding.emulators.encoding import Encoding
from sounding.emulators.response import Response
from sounding.precision import compiled
from sounding.typing import Array, Floats


def predict_compiled(response: Response, points: Floats, block: int, out: Floats) -> Floats:
    """The mean and variance, in blocks of one size, so that it compiles once."""
    predict, block = compiled(response.predict), min(block, len(points))
    for start in (*range(0, len(points) - block, block), len(points) - block):
        out[0, start : start + block], out[1, start : start + block] = predict(
            points[start : start + block]
        )
    return out


class Traced:
    """An emulator at one point, for JAX to trace in float64. Labels stay plain values."""

    def __init__(
        self, encoding: Encoding, responses: dict[str, Response], shapes: dict[str, tuple[int, ...]]
    ) -> None:
        self._axes, self._responses, self._shapes = encoding.axes, responses, shapes
        self._jacobian = compiled(jax.jacfwd(self._means, argnums=1), static=1)

    def __call__(self, /, **inputs: Any) -> dict[str, tuple[Array, ...]]:
        """Each output's mean and variance."""
        columns = [
            axis([inputs[name]] if axis.choices else jnp.atleast_1d(inputs[name]))
            for name, axis in self._axes.items()
        ]
        point = jnp.concatenate(columns)[None]
        return {
            name: tuple(part.reshape(self._shapes[name]) for part in response.predict(point))
            for name, response in self._responses.items()
        }

    def jacobian(self, inputs: Mapping[str, Any]) -> dict[str, dict[str, Array]]:
        """By output, and then by each input that is a number."""
        labels = tuple((name, inputs[name]) for name, axis in self._axes.items() if axis.choices)
        numbers = {name: float(inputs[name]) for name, a in self._axes.items() if not a.choices}
        return self._jacobian(labels, numbers)

    def _means(self, labels: Any, numbers: dict[str, Array]) -> dict[str, Array]:
        return {name: mean for name, (mean, _) in self(**dict(labels), **numbers).items()}
