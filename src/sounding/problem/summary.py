"""Single numbers drawn from a series or a grid."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from sounding.errors import InputError, suggest

STATISTICS = ("mean", "sum", "min", "max", "median", "std", "first", "last", "time-of-max")


@dataclass(frozen=True)
class Summary:
    """A statistic of one output, or a function of one run's values of it.

    `window` is the first and last coordinate to include, along the output's first dimension.
    """

    output: str
    statistic: str | Callable[[xr.DataArray], Any] = "mean"
    window: tuple[Any, Any] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.statistic, str) and self.statistic not in STATISTICS:
            remedy = suggest(self.statistic, STATISTICS)
            raise InputError(f"unknown statistic '{self.statistic}'", remedy)

    def __call__(self, outputs: xr.Dataset) -> xr.DataArray:
        """One value for each run of `outputs`, NaN where the run failed."""
        arrays = [name for name, output in outputs.items() if output.ndim > 1]
        if self.output not in arrays:
            problem = f"there is no series or grid '{self.output}'"
            raise InputError(problem, suggest(self.output, arrays))
        output = outputs[self.output]
        axes = [dim for dim in output.dims if dim != "run"]
        output = self._within_window(self._timed(output, axes[0]), axes[0])
        alive = output.notnull().any(axes).values
        values = np.full(len(alive), np.nan)
        values[alive] = self._reduce(output.isel(run=alive), axes)
        return xr.DataArray(values, dims="run", attrs=self._units(output, axes[0]))

    def _timed(self, output: xr.DataArray, axis: Hashable) -> xr.DataArray:
        """A date is given as days from the start of the whole series, whatever the window."""
        if self.statistic != "time-of-max":
            return output
        times = output[axis].values
        if times.dtype.kind == "M":
            times = (times - times.min()) / np.timedelta64(1, "D")
        elif times.dtype.kind not in "fiu":
            raise InputError(f"'{self.output}' does not vary in time", "Choose another statistic")
        return output.assign_coords(elapsed=(axis, times))

    def _within_window(self, output: xr.DataArray, axis: Hashable) -> xr.DataArray:
        if self.window is None:
            return output
        labelled = output.assign_coords({axis: output[axis]}).sortby(axis)
        dated = labelled[axis].dtype.kind == "M"
        # As text, a date includes the whole of its day.
        ends = [str(end) if dated else end for end in self.window]
        try:
            part = labelled.sel({axis: slice(*ends)})
        except (TypeError, KeyError, ValueError):
            part = labelled.isel({axis: []})
        if not part.sizes[axis]:
            first, last = labelled.indexes[axis][[0, -1]]
            problem = f"the window {ends[0]} to {ends[1]} holds none of '{self.output}'"
            raise InputError(problem, f"Choose one between {first} and {last}")
        return part

    def _reduce(self, output: xr.DataArray, axes: list[Hashable]) -> Any:
        if callable(self.statistic):
            return [float(self.statistic(run)) for run in output]
        if self.statistic in ("first", "last"):
            return output.isel({axes[0]: -(self.statistic == "last")}).mean(axes[1:])
        if self.statistic == "time-of-max":
            return output["elapsed"].values[np.nanargmax(output.max(axes[1:]), axis=1)]
        return getattr(output, self.statistic)(axes)

    def _units(self, output: xr.DataArray, axis: Hashable) -> dict[str, str]:
        if self.statistic == "time-of-max":
            unit = "days" if output[axis].dtype.kind == "M" else output[axis].attrs.get("units")
        else:
            unit = None if callable(self.statistic) else output.attrs.get("units")
        return {"units": unit} if unit else {}
