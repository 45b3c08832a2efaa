"""What FUSE asks of its forcing."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import xarray as xr

from sounding.errors import InputError
from sounding.typing import Array


def step_of(time: Array) -> float:
    """The length in days of even steps."""
    if time.dtype.kind != "M" or len(time) < 2:
        raise InputError("the forcing has fewer than two dates", "Give a series along `time`")
    steps = np.diff(time) / np.timedelta64(1, "D")
    usual = float(np.median(steps))
    if (steps != usual).any():
        before, after = (when(t) for t in time[np.argmax(steps != usual) :][:2])
        remedy = "Give a row for every step, once and in order, without daylight saving"
        raise InputError(f"the forcing goes from {before} to {after}", remedy)
    if not 0 < usual <= 1:
        raise InputError(f"the forcing has steps of {usual:g} days", "Give daily or shorter steps")
    return usual


def unit_of(days: float) -> str:
    """Millimetres a step, as UDUNITS spells it."""
    return {24: "mm day-1", 1: "mm h-1"}.get(round(24 * days, 6), f"mm ({24 * days:g} h)-1")  # type: ignore[call-overload]


def when(time: Array) -> str:
    return str(pd.Timestamp(time)).removesuffix(":00").removesuffix(" 00:00")


def require_complete(forcing: xr.Dataset, names: Iterable[str]) -> None:
    for name in names:
        if name not in forcing:
            raise InputError(f"the forcing has no {name}", "Add it")
        values = forcing[name].values
        wrong = ~np.isfinite(values) | (values < (-90 if name == "temperature" else 0))
        if wrong.any():
            first = np.argmax(wrong)
            value = f"{values[first]:g}".replace("nan", "missing")
            problem = f"{name} is {value} on {when(forcing['time'].values[first])}"
            raise InputError(problem, "Give a value, since a model cannot step over it")
