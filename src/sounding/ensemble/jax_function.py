"""A user's function that JAX can trace, which gives it batches and derivatives."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from sounding.ensemble.autodiff import Autodiff
from sounding.ensemble.function import Function
from sounding.typing import Array


class JaxFunction(Function, Autodiff):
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

    def trace(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        returned = self.function(**inputs)
        return dict(returned) if isinstance(returned, Mapping) else {"y": returned}

    def _call_batch(self, columns: dict[str, Array]) -> Any:
        return self.batch(columns)
