"""Long series as a few statistics in each of a row of windows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import xarray as xr

from sounding.errors import InputError, suggest
from sounding.io.outputs import Output, Outputs
from sounding.problem.observations import Observations, Observed
from sounding.problem.period import Period
from sounding.typing import Array, Floats

STATISTICS = ("mean", "max", "min", "sum")
_TIMES = "Mfiu"
_WHOLE, _MOST_WINDOWS, _LEAST_STEPS = 300, 400, 4


def is_series(output: xr.DataArray) -> bool:
    return output.ndim == 1 and output[output.dims[0]].dtype.kind in _TIMES


def usual_length(run: xr.Dataset) -> float | None:
    """A week, or as much more as keeps the windows few. Short series need none."""
    times = [output[output.dims[0]].values for output in run.values() if is_series(output)]
    time = max(times, key=len, default=np.zeros(0))
    if len(time) <= _WHOLE:
        return None
    days = elapsed(time)
    step = float(np.median(np.diff(days)))
    least = max(days[-1] / _MOST_WINDOWS, _LEAST_STEPS * step)
    rounded = [7, 14, 30, 91, 365] if time.dtype.kind == "M" else []
    return next((n for n in rounded if n >= least), step * float(np.ceil(least / step)))


def elapsed(time: Array) -> Floats:
    """Since the first time: in days, for dates."""
    since = time - time[:1]
    return since / np.timedelta64(1, "D") if time.dtype.kind == "M" else since.astype(float)


@dataclass(frozen=True)
class Windows:
    """Whole windows of `length` days, laid end to end from the start of each period.

    A series `flow` becomes `flow_mean` and `flow_max`, along the windows' starts.
    """

    length: float
    periods: Sequence[Any] = (None,)
    statistics: Sequence[str] = ("mean", "max")

    def __post_init__(self) -> None:
        object.__setattr__(self, "periods", tuple(dict.fromkeys(map(Period.of, self.periods))))
        if not 0 < self.length < np.inf:
            raise InputError(f"a window cannot be {self.length} long", "Give a positive length")
        for name in set(self.statistics or [""]) - set(STATISTICS):
            raise InputError(f"unknown statistic '{name}'", suggest(name, STATISTICS))

    def spans(self, time: Array) -> list[slice]:
        """The steps in each window."""
        if len(time) < 2 or (time[1:] <= time[:-1]).any():
            raise InputError("a series does not run forwards in time", "Leave out the windows")
        days, spans = elapsed(time), []
        step = np.median(np.diff(days))
        for period in self.periods:
            if len(inside := np.flatnonzero(period.contains(time))):
                first, end = days[inside[0]], days[inside[-1]] + 1.001 * step
                edges = np.searchsorted(days, np.arange(first, end, self.length) - step / 1000)
                spans += [slice(a, b) for a, b in pairwise(edges) if b > a]
        if not spans:
            raise InputError(f"no window of {self.length:g} fits the periods", "Shorten it")
        return sorted(spans, key=lambda span: span.start)

    def reduce(self, outputs: Outputs) -> Outputs:
        """Outputs that are not series stay as they are. `run` is the first dimension of all."""
        reduced = {}
        for name, output in outputs.items():
            axes = [dim for dim in output.dims if dim != "run"]
            time = output.coords.get(output.dims[-1], np.arange(output.values.shape[-1]))
            if len(axes) != 1 or time.dtype.kind not in _TIMES:
                reduced[name] = output
                continue
            spans = self.spans(time)
            starts = {axes[0]: time[[span.start for span in spans]]}
            for statistic in self.statistics:
                values = _each(statistic, output.values, spans)
                reduced[f"{name}_{statistic}"] = Output(values, output.dims, starts, output.units)
        return reduced

    def observed(
        self, observations: Mapping[str, Observed], run: xr.Dataset, error: Any = None
    ) -> Observations:
        """The same statistics of observations, in windows with no gap. `run` is any whole run.

        They have `error` if it is given, and otherwise what follows from each value's own.
        """
        found = {}
        for name, observed in observations.items():
            if not is_series(run[name]):
                found[name] = observed
                continue
            axis = run[name][run[name].dims[0]]
            positions = observed.simulated(axis.copy(data=np.arange(axis.size, dtype=float)))
            row = np.full(axis.size, -1)
            for_step = (positions % 1 == 0).values.ravel()
            row[positions.values.ravel()[for_step].astype(int)] = np.flatnonzero(for_step)
            series = np.where(row < 0, np.nan, observed.values.values.ravel()[row])
            spans = self.spans(axis.values)
            starts = {axis.name: axis.values[[span.start for span in spans]]}
            for statistic in self.statistics:
                values = xr.DataArray(_each(statistic, series, spans), starts, [axis.name])
                sd = error
                if error is None and observed.error is not None:
                    sd = [_error(statistic, observed, row[s], series[s]) for s in spans]
                found[f"{name}_{statistic}"] = Observed(values, sd)
        return Observations(**found)


def _each(statistic: str, values: Floats, spans: list[slice]) -> Floats:
    return np.stack([getattr(np, statistic)(values[..., span], axis=-1) for span in spans], -1)


def _error(statistic: str, observed: Observed, rows: Array, values: Floats) -> float:
    if np.isnan(values).any():
        return np.nan
    if statistic in ("max", "min"):
        rows = rows[[getattr(np, f"arg{statistic}")(values)]]
    total = np.sqrt(observed.covariance(np.isin(np.arange(observed.values.size), rows)).sum())
    return total if statistic == "sum" else total / len(rows)
