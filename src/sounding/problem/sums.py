"""Sums of a dated series over whole years or months."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr

from sounding.errors import InputError, suggest
from sounding.typing import Array, Floats, Ints

# Each span's length in months, and the month that it starts in, counting January as 0.
SPANS = {"year": (12, 0), "water-year": (12, 9), "month": (1, 0)}
_SECONDS = {"s": 1, "h": 3600, "hr": 3600, "hour": 3600, "d": 86400, "day": 86400}
_RATE = re.compile(rf"(.+?)(?: *(?:/| per ) *({'|'.join(_SECONDS)})| ({'|'.join(_SECONDS)})\^?-1)")


def is_rate(unit: str) -> bool:
    return bool(_RATE.fullmatch(unit))


def require_span(span: str) -> None:
    if span not in SPANS:
        raise InputError(f"cannot sum over '{span}'", suggest(span, SPANS))


@dataclass(frozen=True, eq=False)
class Sums:
    """The spans that some times cover from end to end. A rate is weighted by its step's length."""

    starts: Array
    span_of_step: Ints  # -1 outside them.
    factors: Floats
    unit: str

    @classmethod
    def of(cls, times: Array, span: str, unit: str) -> Self:
        months, first = SPANS[span]
        numbers = (times.astype("M8[M]").astype(int) - first) // months
        lengths = _seconds(times)
        starts = (np.unique(numbers) * months + first).astype("M8[M]")
        whole = (
            (starts + np.timedelta64(months, "M")).astype("M8[s]") - starts.astype("M8[s]")
        ).astype(float)
        index = np.searchsorted(np.unique(numbers), numbers)
        # Steps such as weeks do not divide a year, so a span may fall short by part of one.
        complete = np.bincount(index, lengths) > whole - 0.95 * lengths.min()
        complete &= lengths.max() <= 1.2 * whole
        kept = np.where(complete[index], np.cumsum(complete)[index] - 1, -1)
        rate = _RATE.fullmatch(unit)
        factors = lengths / _SECONDS[rate[2] or rate[3]] if rate else np.ones(len(times))
        return cls(starts[complete].astype("M8[us]"), kept, factors, rate[1] if rate else unit)

    def __call__(self, values: Floats) -> Floats:
        """Along the last axis. A gap makes its span's sum a gap."""
        sums = np.empty((*values.shape[:-1], len(self.starts)))
        for span in range(len(self.starts)):
            inside = self.span_of_step == span
            sums[..., span] = values[..., inside] @ self.factors[inside]
        return sums

    def labelled(self, values: Floats) -> xr.DataArray:
        return xr.DataArray(values, {"time": self.starts}, attrs={"units": self.unit})


def _seconds(times: Array) -> Floats:
    """The length of each step: a calendar month, or else the usual interval."""
    usual = np.median(np.diff(np.sort(times)) / np.timedelta64(1, "s")) if len(times) > 1 else 1.0
    if not 28 <= usual / 86400 <= 31:
        return np.full(len(times), usual)
    months = times.astype("M8[M]")
    return ((months + np.timedelta64(1, "M")).astype("M8[s]") - months.astype("M8[s]")).astype(
        float
    )
