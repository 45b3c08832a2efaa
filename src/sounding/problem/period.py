"""A stretch of time, in dates or in a simulator's own numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from sounding.errors import InputError
from sounding.typing import Array, Bools

_INSTANT = np.timedelta64(1, "us")
_FORM = "Give [first, last], as two dates such as 1995-10-01 or as two numbers"


def time_of(data: xr.DataArray | xr.Dataset) -> xr.DataArray | None:
    """The coordinate that a period applies to: one of dates, or else the first of numbers."""
    dims = [dim for dim in data.dims if dim not in ("run", "chain", "draw")]
    axes = [axis for axis in data.coords.values() if axis.ndim == 1 and axis.dims[0] in dims]
    axes = [axis for axis in axes or [data[dim] for dim in dims] if axis.dtype.kind in "Mfiu"]
    return min(axes, key=lambda axis: (axis.dtype.kind != "M", axis.name != "time"), default=None)


@dataclass(frozen=True)
class Period:
    """From `first` to `last`, both included. A date includes its whole day. None is an open end."""

    first: Any = None
    last: Any = None

    def __post_init__(self) -> None:
        low, high = self.bounds
        if low is not None and high is not None:
            if isinstance(low, float) != isinstance(high, float):
                raise InputError(f"the period {self} mixes a date and a number", _FORM)
            if low > high:
                raise InputError(f"the period {self} ends before it starts", "Swap its ends")

    @classmethod
    def of(cls, given: Any) -> Self:
        """From a pair of ends. None is all time."""
        if isinstance(given, cls):
            return given
        if given is not None and not (isinstance(given, list | tuple) and len(given) == 2):
            raise InputError(f"{given} is not a period", _FORM)
        return cls(*given or ())

    def __str__(self) -> str:
        if self.first is None:
            return "all times" if self.last is None else f"up to {_spelt(self.last)}"
        return (
            f"{_spelt(self.first)} {'onwards' if self.last is None else f'to {_spelt(self.last)}'}"
        )

    @property
    def bounds(self) -> tuple[Any, Any]:
        """The first and last instants, as NumPy dates or as numbers."""
        return _extent(self.first)[0], _extent(self.last)[1]

    @classmethod
    def spanning(cls, labels: Array) -> Self:
        ends = (labels.min(), labels.max())
        return cls(*(pd.Timestamp(end) if labels.dtype.kind == "M" else end for end in ends))

    def before(self) -> Self:
        low = self.bounds[0]
        return type(self)(None, np.nextafter(low, -np.inf) if _is_number(low) else low - _INSTANT)

    def after(self) -> Self:
        high = self.bounds[1]
        return type(self)(np.nextafter(high, np.inf) if _is_number(high) else high + _INSTANT)

    def overlaps(self, other: "Period") -> bool:
        pairs = [(self.bounds[0], other.bounds[1]), (other.bounds[0], self.bounds[1])]
        pairs = [(low, high) for low, high in pairs if low is not None and high is not None]
        if any(_is_number(low) != _is_number(high) for low, high in pairs):
            raise InputError("one period has dates and the other numbers", "Use the same for both")
        return all(low <= high for low, high in pairs)

    def contains(self, labels: Array) -> Bools:
        labels = np.asarray(labels)
        if not self.suits(labels):
            kind = "dates" if labels.dtype.kind == "M" else "numbers"
            problem = f"the series runs from {self.spanning(labels)}, but the period is {self}"
            raise InputError(problem, f"Give it in {kind}")
        inside = np.ones(labels.shape, bool)
        for end, holds in zip(self.bounds, (np.greater_equal, np.less_equal), strict=True):
            inside &= True if end is None else holds(labels, end)
        return inside

    def reaches(self, labels: Array) -> bool:
        return self.suits(labels) and bool(self.contains(labels).any())

    def require_within(self, series: Sequence[Array]) -> None:
        """Refuse a period that runs more than a step past the ends of every series."""
        if not series:
            raise InputError("no output varies in time", "Remove the period")
        low, high = self.bounds
        for labels in filter(self.reaches, series):
            dated = labels.dtype.kind == "M"
            least: Any = np.timedelta64(1, "D") if dated else 0
            step = np.diff(np.sort(labels)).max(initial=least)
            early = low is not None and low < labels.min() - step + (_INSTANT if dated else 0)
            if not early and (high is None or high <= labels.max() + step):
                return
        labels = next(filter(self.suits, series), series[0])
        self.contains(labels)
        problem = f"{self} is not within the simulated times, {self.spanning(labels)}"
        raise InputError(problem, "Give a period inside them")

    def suits(self, labels: Array) -> bool:
        dated = labels.dtype.kind == "M"
        return all(end is None or _is_number(end) != dated for end in self.bounds)

    def axis_of(self, data: xr.DataArray) -> xr.DataArray | None:
        """The coordinate that it cuts. Dates leave a spectrum or a profile alone."""
        time = time_of(data)
        return time if time is not None and self.suits(time.values) else None

    def select(self, data: xr.DataArray) -> xr.DataArray:
        """The part inside the period. What does not vary in time is kept whole."""
        time = self.axis_of(data)
        if time is None or self == Period():
            return data
        labelled = data.assign_coords({time.name: time})  # Bare positions must not be renumbered.
        return labelled.isel({time.dims[0]: self.contains(time.values)})


def _is_number(end: Any) -> bool:
    return isinstance(end, Real) and not isinstance(end, bool)


def _extent(end: Any) -> tuple[Any, Any]:
    """The first and last instants of what an end names, which may be a whole day or month."""
    if end is None:
        return None, None
    if _is_number(end) and not np.isnan(end):
        return float(end), float(end)
    try:
        if isinstance(end, datetime):
            end = pd.Timestamp(end).to_datetime64().astype("M8[us]")
        named = np.datetime64(end) if isinstance(end, str | date | np.datetime64) else None
    except ValueError:
        named = None
    if named is None or np.isnat(named):
        raise InputError(f"{end!r} is not a date or a number", _FORM)
    unit: Any = np.datetime_data(named.dtype)
    start, following = named.astype("M8[us]"), (named + np.timedelta64(1, unit)).astype("M8[us]")
    return start, max(start, following - _INSTANT)


def _spelt(end: Any) -> str:
    if _is_number(end):
        return f"{end:.10g}"
    instant = _extent(end)[0]
    day = instant.astype("M8[D]")
    whole = instant in (day, day + np.timedelta64(1, "D") - _INSTANT)
    return str(day if whole else instant.astype("M8[m]")).replace("T", " ")
