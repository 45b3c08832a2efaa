"""What one run gave: a row of numbers and their layout, or a reason."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any, Self

import numpy as np

from sounding.io.outputs import Output, Outputs
from sounding.typing import Array

OK = "ok"
MAX_REASON, MAX_LOG = 300, 4000


@dataclass(frozen=True)
class Layout:
    """Names, shapes and labels of outputs, whose values lie in a row in the order of their names.

    `midline` counts the output files that end without a line break.
    """

    outputs: Outputs
    midline: int = 0

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(b"%d" % self.midline)
        for name, output in sorted(self.outputs.items()):
            digest.update(repr((name, output.dims, output.values.shape, output.units)).encode())
            for labels in output.coords.values():
                digest.update(labels.dtype.str.encode() + labels.tobytes())
        return digest.hexdigest()[:16]

    @property
    def size(self) -> int:
        return sum(output.values.size for output in self.outputs.values())

    def split(self, rows: Array) -> Outputs:
        """Views of a (runs, size) array, with `run` as each output's first dimension."""
        names = sorted(self.outputs)
        ends = np.cumsum([self.outputs[name].values.size for name in names])
        parts = dict(zip(names, np.split(rows, ends[:-1], axis=1), strict=True))
        return {
            name: replace(
                output,
                values=parts[name].reshape(len(rows), *output.values.shape),
                dims=("run", *(f"{name}_run" if dim == "run" else dim for dim in output.dims)),
            )
            for name, output in self.outputs.items()
        }

    def to_json(self) -> dict[str, Any]:
        outputs = {
            name: {
                "dims": output.dims,
                "shape": output.values.shape,
                "units": output.units,
                "coords": {dim: _encoded(labels) for dim, labels in output.coords.items()},
            }
            for name, output in self.outputs.items()
        }
        return {"outputs": outputs, "midline": self.midline}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        outputs = {
            name: Output(
                np.broadcast_to(np.nan, prod(entry["shape"])).reshape(entry["shape"]),
                tuple(entry["dims"]),
                {dim: np.array(c["values"], c["dtype"]) for dim, c in entry["coords"].items()},
                entry["units"],
            )
            for name, entry in stored["outputs"].items()
        }
        return cls(outputs, stored["midline"])


def _encoded(labels: Any) -> dict[str, Any]:
    values = labels.astype(np.int64) if labels.dtype.kind in "Mm" else labels
    return {"dtype": labels.dtype.str, "values": values.tolist()}


@dataclass(frozen=True)
class Result:
    status: str = OK
    layout: Layout | None = None
    log: str = ""
    row: bytes = b""

    @classmethod
    def of(cls, outputs: Outputs, midline: int = 0) -> Self:
        """A grid may have NaN here, until the other runs show whether it is a fixed mask."""
        for name, output in outputs.items():
            finite = np.isfinite(output.values)
            if finite.all():
                continue
            if output.values.ndim < 2 or not finite.any() or np.isinf(output.values).any():
                return cls.failed(f"output '{name}' is missing or not finite")
        return cls(OK, Layout(outputs, midline), row=_rows(outputs, 1).tobytes())

    @classmethod
    def of_batch(cls, outputs: Outputs, runs: int) -> list[Self]:
        """From outputs with the runs on their first axis. Sound runs share one layout."""
        rows, layout = _rows(outputs, runs), Layout(_one_run(outputs, 0))
        return [
            cls(OK, layout, row=rows[run].tobytes()) if finite else cls.of(_one_run(outputs, run))
            for run, finite in enumerate(np.isfinite(rows).all(axis=1).tolist())
        ]

    @classmethod
    def failed(cls, reason: str, log: str = "") -> Self:
        return cls(" ".join(reason.split())[:MAX_REASON], None, log[-MAX_LOG:])


def _rows(outputs: Outputs, runs: int) -> Array:
    parts = [outputs[name].values.reshape(runs, -1) for name in sorted(outputs)]
    return np.concatenate(parts, axis=1, dtype="<f8")


def _one_run(outputs: Outputs, run: int) -> Outputs:
    single = {}
    for name, output in outputs.items():
        unnamed = output.dims[0] == f"{name}_axis0"
        dims = output.dims[:-1] if unnamed else output.dims[1:]
        coords = {dim: labels for dim, labels in output.coords.items() if dim in dims}
        single[name] = Output(output.values[run, ...], dims, coords, output.units)
    return single
