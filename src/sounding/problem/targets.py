"""The numbers that a history match must hit, and by how much a good run may miss each."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.linalg import block_diag

from sounding.errors import InputError
from sounding.io.names import original, respelt, storable
from sounding.problem import sources
from sounding.problem.observations import Observed
from sounding.problem.sources import Element, Source
from sounding.problem.summary import Summary
from sounding.typing import Bools, Floats

MOST_CANDIDATES = 1000  # Longer series are thinned evenly to this many values in all.
_MATRICES, _VECTORS = ("error", "discrepancy"), ("values", "bias", "interval", "inferred")


@dataclass(frozen=True)
class Target:
    """A measured value. `error` and `discrepancy` are standard deviations, or shares as in "5%".

    It is `of` an output or a `Summary`; by default, of the output that it is named after.
    """

    value: float
    error: float | str
    discrepancy: float | str = 0.0
    of: str | Summary | None = None
    interval: bool = False

    @classmethod
    def between(cls, low: float, high: float, of: str | Summary | None = None) -> Self:
        """A run matches if it lies inside, whatever the cutoff."""
        if not -np.inf < low < high < np.inf:
            raise InputError(f"{low} to {high} is not an interval", "Give the lower end first")
        return cls((low + high) / 2, (high - low) / 6, of=of, interval=True)


@dataclass(frozen=True, eq=False)
class Targets:
    """value = simulated + `bias` + noise, of covariance `error` + `discrepancy`.

    `varying` holds the bias and the discrepancy's standard deviation at some inputs, if they
    depend on those. An `inferred` error was not stated, and is taken from the closest run.
    """

    names: tuple[str, ...]
    sources: tuple[Source, ...]
    values: Floats
    error: Floats
    discrepancy: Floats
    bias: Floats
    interval: Bools
    inferred: Bools
    varying: xr.Dataset | None = None
    widened: float = 1.0  # What their deviations were multiplied by, to reconcile them.

    @classmethod
    def of(cls, given: "Targets | Mapping[str, Target | Observed]") -> "Targets":
        """From `Observations`, or from any mapping of names to `Target`s and `Observed`s."""
        if isinstance(given, Targets):
            return given
        if not isinstance(given, Mapping) or not given:
            raise InputError("there is nothing to match", "Give at least one observation")
        arrays = sum(isinstance(o, Observed) and o.values.size > 1 for o in given.values())
        parts = [_part(name, one, MOST_CANDIDATES // max(arrays, 1)) for name, one in given.items()]
        fields: dict[str, Any] = {k: block_diag(*(p[k] for p in parts)) for k in _MATRICES}
        fields |= {k: np.concatenate([p[k] for p in parts]) for k in _VECTORS}
        fields |= {k: tuple(x for p in parts for x in p[k]) for k in ("names", "sources")}
        return cls(_distinct(fields.pop("names")), **fields)

    @classmethod
    def windows(
        cls,
        series: xr.DataArray,
        windows: Iterable[tuple[Any, Any]],
        error: float | str,
        statistics: Sequence[str] = ("mean", "max"),
    ) -> "Targets":
        """Statistics of an observed series, named like its output, in each window with no gap."""
        name, found = str(series.name), {}
        record = xr.Dataset({name: series, "gaps": series.isnull() * 1.0}).expand_dims("run")
        for window in windows:
            for statistic in () if Summary("gaps", "sum", window)(record).item() else statistics:
                summary = Summary(name, statistic, window)
                label = f"{name}_{statistic}[{sources.spelt(window[0])}]"
                found[label] = Target(summary(record).item(), error, of=summary)
        return cls.of(found)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def sd(self) -> Floats:
        return np.sqrt(self.error.diagonal() + self.discrepancy.diagonal())

    def simulated(self, outputs: xr.Dataset) -> Floats:
        """(run, target)."""
        return sources.read(self.sources, outputs)

    def implausibility(self, outputs: xr.Dataset) -> Floats:
        """How many standard deviations each run lies from each target."""
        return np.abs(self.values - self.bias - self.simulated(outputs)) / self.sd

    def select(self, rows: Any) -> Self:
        rows = np.arange(len(self))[rows]
        fields: dict[str, Any] = {k: getattr(self, k)[np.ix_(rows, rows)] for k in _MATRICES}
        fields |= {k: getattr(self, k)[rows] for k in _VECTORS}
        fields |= {k: tuple(getattr(self, k)[row] for row in rows) for k in ("names", "sources")}
        return replace(self, **fields, varying=self.varying and self.varying.isel(target=rows))

    def with_discrepancy(
        self, covariance: ArrayLike, bias: ArrayLike = 0.0, at: Mapping[str, Any] | None = None
    ) -> Self:
        """With this discrepancy in place of its own: a matrix, or its diagonal.

        If it was measured `at` several rows of inputs, both have those rows on their first axis.
        """
        rows = 1 if at is None else len(next(iter(at.values())))
        given = np.asarray(covariance, float)[None if at is None else ...]
        matrices = given[..., None] * np.eye(given.shape[-1]) if given.ndim == 2 else given
        fits = matrices.shape == (rows, len(self), len(self))
        if not (fits and np.isfinite(matrices).all() and (matrices.diagonal(0, 1, 2) >= 0).all()):
            problem = f"the discrepancy is not a covariance of {len(self)} targets"
            raise InputError(problem, "Give a finite variance for each, or a matrix")
        biases, varying = np.broadcast_to(np.asarray(bias, float), (rows, len(self))), None
        if at is not None:
            dims, sd = ("point", "target"), np.sqrt(matrices.diagonal(0, 1, 2))
            inputs = {f"at_{name}": ("point", np.asarray(column)) for name, column in at.items()}
            varying = xr.Dataset({"local_bias": (dims, biases), "local_sd": (dims, sd)} | inputs)
        return replace(self, discrepancy=matrices.mean(0), bias=biases.mean(0), varying=varying)

    def scaled(self, factor: float) -> Self:
        """With discrepancy added, so that every standard deviation is `factor` times as large."""
        wider = self.discrepancy + (factor**2 - 1) * (self.error + self.discrepancy)
        return replace(self.with_discrepancy(wider, self.bias), widened=self.widened * factor)

    def informative(self, outputs: xr.Dataset, count: int) -> Self:
        """Up to `count` targets, each the one that best resolves what the runs still differ in.

        How far the runs miss a target plays no part, or else outliers would be preferred.
        """
        if len(self) <= count:
            return self
        scaled = self.simulated(outputs) / self.sd
        scaled = scaled[np.isfinite(scaled).all(axis=1)]
        signal = np.cov(scaled.T, bias=True)
        chosen: list[int] = []
        # Each target's spread counts alike, so that a few floods do not take every place.
        weights = 1 / (1 + signal.diagonal())
        cross, total = signal, signal + (self.error + self.discrepancy) / np.outer(self.sd, self.sd)
        for _ in range(count):
            gains = weights @ cross**2 / total.diagonal().clip(1e-9)
            gains[chosen] = -1
            chosen.append(best := int(gains.argmax()))
            share = total[best] / max(total[best, best], 1e-9)
            cross, total = (m - np.outer(m[:, best], share) for m in (cross, total))
        return self.select(sorted(chosen))

    def to_dataset(self) -> xr.Dataset:
        arrays: dict[str, Any] = {
            k: (("target", "other_target"), getattr(self, k)) for k in _MATRICES
        }
        arrays |= {k: (("target",), getattr(self, k)) for k in _VECTORS}
        texts = {"names": self.names, "sources": [*map(sources.described, self.sources)]}
        attrs = {key: json.dumps(value) for key, value in texts.items()}
        data = xr.Dataset(arrays | dict(self.varying or {}), attrs=attrs)
        return respelt(data, storable).assign_attrs(widened=self.widened)

    @classmethod
    def from_dataset(cls, data: xr.Dataset) -> Self:
        arrays = {k: data[k].values for k in _MATRICES + _VECTORS}
        found = tuple(map(sources.restored, json.loads(data.attrs["sources"])))
        varying = respelt(data.drop_vars(list(arrays)), original) or None
        names, widened = tuple(json.loads(data.attrs["names"])), float(data.attrs.get("widened", 1))
        return cls(names, found, **arrays, varying=varying, widened=widened)


def _part(name: str, given: Target | Observed, most: int) -> dict[str, Any]:
    if not isinstance(given, Target | Observed):
        raise InputError(f"{given!r} is not a target", "Give a Target or an Observed", place=name)
    seen = (
        given
        if isinstance(given, Observed)
        else Observed(given.value, given.error, given.discrepancy)
    )
    rows = np.flatnonzero(seen.values.notnull().values)
    if not len(rows):
        raise InputError("has no value", "Give one, or leave it out", place=name)
    rows = rows[np.unique(np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(int))]
    discrepancy, error = np.diag(seen.discrepancy.values.ravel()[rows] ** 2), np.eye(len(rows))
    if seen.error is not None:
        error = seen.covariance(np.isin(np.arange(seen.values.size), rows)) - discrepancy
    if isinstance(given, Target):
        found: list[Any] = [
            given.of if isinstance(given.of, Summary) else Element(given.of or name)
        ]
    else:
        found = [*sources.elements(name, seen.values, rows, seen.interpolate)]
    return {
        "names": [name] if isinstance(given, Target) else [source.name for source in found],
        "sources": found,
        "values": seen.values.values.ravel()[rows],
        "error": error.clip(np.where(np.eye(len(rows)), 0, -np.inf)),
        "discrepancy": discrepancy,
        "bias": np.zeros(len(rows)),
        "interval": np.full(len(rows), getattr(given, "interval", False)),
        "inferred": np.full(len(rows), seen.error is None),
    }


def _distinct(names: Sequence[str]) -> tuple[str, ...]:
    """Repeated measurements at one place are numbered."""
    repeats = (names[:place].count(name) for place, name in enumerate(names))
    return tuple(f"{name} ({n + 1})" if n else name for name, n in zip(names, repeats, strict=True))
