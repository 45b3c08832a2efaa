"""Models behind a UM-Bridge server."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from sounding.ensemble.model import Inputs, Model
from sounding.ensemble.result import Result
from sounding.errors import ComputationError, InputError, suggest
from sounding.io.outputs import as_outputs
from sounding.problem.simulator import Linearisable
from sounding.typing import Array


class UMBridge(Model):
    """A served model. It is `Linearisable` if the server has gradients and Jacobian actions.

    `inputs` names the numbers of its input vectors, in order. `outputs` names each output vector,
    or each number in them. A server is opaque, so change `version` when its model changes.
    """

    workers = 1

    def __init__(
        self,
        url: str,
        name: str | None = None,
        *,
        inputs: Sequence[str],
        outputs: Sequence[str] = (),
        config: Mapping[str, Any] | None = None,
        version: str = "",
    ) -> None:
        self.url, self.inputs, self.config = url.rstrip("/"), list(inputs), dict(config or {})
        self.version, self._client = version, _connect(self.url, name)
        self._input_sizes = self._client.get_input_sizes(self.config)
        self._output_sizes = self._client.get_output_sizes(self.config)
        if sum(self._input_sizes) != len(self.inputs):
            problem = f"takes {sum(self._input_sizes)} numbers, not {len(self.inputs)}"
            raise InputError(problem, "Give an input for each, in the server's order", file=url)
        self._outputs = _positions(outputs, self._output_sizes, url)
        if self._client.supports_gradient() and self._client.supports_apply_jacobian():
            self.__class__ = _LinearisableUMBridge

    def identity(self, names: Sequence[str]) -> dict[str, Any]:
        if set(names) != set(self.inputs):
            raise InputError(
                "the design has other inputs", f"Give {', '.join(self.inputs)}", file=self.url
            )
        server = {"url": self.url, "name": self._client.name, "config": self.config}
        names_used = {"inputs": self.inputs, "outputs": list(self._outputs)}
        return (
            {"kind": "UMBridge", "version": self.version, "sizes": self._output_sizes}
            | server
            | names_used
        )

    def results(self, runs: Sequence[Inputs]) -> list[Result]:
        return [self._result(self._vectors(inputs)) for inputs in runs]

    def _result(self, vectors: list[list[float]]) -> Result:
        try:
            return Result.of(as_outputs(self._named(self._ask(self._client, vectors))))
        except ComputationError:
            raise
        except Exception as error:  # The client raises nothing more specific.
            known = type(error) is Exception
            return Result.failed(str(error) if known else "the server's model failed", repr(error))

    def _ask(self, method: Callable[..., Any], *arguments: Any) -> Any:
        import requests

        try:
            return method(*arguments, self.config)
        except requests.ConnectionError as error:
            raise ComputationError(
                f"{self.url} stopped answering. Start it, and run again."
            ) from error

    def _vectors(self, values: Mapping[str, Any]) -> list[list[float]]:
        for name in (name for name in self.inputs if isinstance(values[name], str)):
            raise InputError(f"input '{name}' is text", "UM-Bridge takes numbers only")
        return _split(
            np.array([values[name] for name in self.inputs], dtype=float), self._input_sizes
        )

    def _named(self, vectors: Sequence[Array]) -> dict[str, Array]:
        joined = np.concatenate(vectors, dtype=float)
        return {name: joined[where] for name, where in self._outputs.items()}

    def jvp(self, inputs: Mapping[str, Any], change: Mapping[str, Array]) -> dict[str, Array]:
        self._require(self._client.supports_apply_jacobian(), "Jacobian actions")
        at, steps = (
            self._vectors(inputs),
            self._vectors(dict.fromkeys(self.inputs, 0.0) | dict(change)),
        )
        apply, outputs = self._client.apply_jacobian, range(len(self._output_sizes))
        return self._named(
            [
                np.sum([self._ask(apply, o, i, at, v) for i, v in enumerate(steps)], 0)
                for o in outputs
            ]
        )

    def vjp(self, inputs: Mapping[str, Any], weights: Mapping[str, Array]) -> dict[str, Array]:
        self._require(self._client.supports_gradient(), "gradients")
        at, joined = self._vectors(inputs), np.zeros(sum(self._output_sizes))
        for name, weight in weights.items():
            joined[self._outputs[name]] = weight
        parts, pull = list(enumerate(_split(joined, self._output_sizes))), self._client.gradient
        sums = [np.sum([self._ask(pull, o, i, at, w) for o, w in parts], 0) for i in range(len(at))]
        return dict(zip(self.inputs, np.concatenate(sums), strict=True))

    def _require(self, offered: bool, what: str) -> None:
        if not offered:
            raise InputError(f"offers no {what}", "Use a method that needs none", file=self.url)


class _LinearisableUMBridge(UMBridge, Linearisable):
    pass


def _connect(url: str, name: str | None) -> Any:
    try:
        import umbridge
    except ImportError as error:
        raise InputError(
            "UM-Bridge is not installed", "Run: pip install 'sounding[umbridge]'"
        ) from error
    try:
        served = umbridge.supported_models(url)
    except (OSError, ValueError, KeyError, TypeError, RuntimeWarning) as error:
        raise InputError(
            "no UM-Bridge server answers", "Start it, or correct the URL", file=url
        ) from error
    name = served[0] if name is None and len(served) == 1 else name
    if name not in served:
        problem = f"has no model '{name}'" if name else "has several models, so one must be named"
        raise InputError(problem, suggest(name or "", served), file=url)
    return umbridge.HTTPModel(url, name)


def _positions(names: Sequence[str], sizes: list[int], url: str) -> dict[str, int | slice]:
    """Where each output is in the server's vectors, joined end to end."""
    names = names or (["y"] if len(sizes) == 1 else [f"y{i + 1}" for i in range(len(sizes))])
    if len(set(names)) == len(names) == sum(sizes):
        return {name: position for position, name in enumerate(names)}
    if not len(set(names)) == len(names) == len(sizes):
        remedy = f"Give {len(sizes)} distinct names, or one for each of the {sum(sizes)} numbers"
        raise InputError(f"returns vectors of sizes {sizes}", remedy, file=url)
    spans = zip(names, sizes, np.cumsum(sizes).tolist(), strict=True)
    return {name: end - 1 if size == 1 else slice(end - size, end) for name, size, end in spans}


def _split(joined: Array, sizes: list[int]) -> list[list[float]]:
    return [part.tolist() for part in np.split(joined, np.cumsum(sizes)[:-1])]
