"""A posterior pushed through the simulator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import NormalDist
from typing import Any, Self

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from sounding import plotting
from sounding.errors import InputError, suggest
from sounding.io.results import Groups, save
from sounding.problem.checks import Check, checks_of, with_checks

_STATISTICS = ("mean", "sd", "p05", "p95", "prior_sd")


def gaussian_band(mean: xr.DataArray, variances: Mapping[str, Any]) -> xr.Dataset:
    """A quantity's band and variance budget, from the variance that each source adds."""
    unit = mean.attrs["units"]
    budget = xr.concat([mean.copy(data=variance) for variance in variances.values()], "source")
    sd = np.sqrt(budget.sum("source"))
    reach = NormalDist().inv_cdf(0.95) * sd
    band = xr.Dataset({"mean": mean, "sd": sd, "p05": mean - reach, "p95": mean + reach})
    band = band.map(lambda series: series.assign_attrs(units=unit))
    band["variance"] = budget.assign_attrs(units=f"({unit})2")
    return band.assign_coords(source=list(variances))


@dataclass(frozen=True)
class Forecast:
    """For each quantity, `mean`, `sd`, `p05`, `p95` and `variance` by source, over `time`.

    Methods add what else they know, such as `prior_sd` and sensitivity maps.
    """

    quantities: Mapping[str, xr.Dataset]
    checks: Sequence[Check] = ()
    final_state: xr.Dataset = field(default_factory=xr.Dataset)

    def __getitem__(self, quantity: str) -> xr.Dataset:
        if quantity not in self.quantities:
            raise InputError(f"no quantity '{quantity}'", suggest(quantity, self.quantities))
        return self.quantities[quantity]

    def summary(self) -> dict[str, Any]:
        """The series of every quantity, as plain lists."""
        return {
            name: {"unit": band["mean"].attrs["units"], "time": _listed(band["time"])}
            | {key: _listed(band[key]) for key in _STATISTICS if key in band}
            for name, band in self.quantities.items()
        }

    def plot(self, quantity: str | None = None) -> Figure:
        """The band of a quantity (the first by default), and beside it what calibration gained."""
        name = quantity or next(iter(self.quantities))
        band = self[name]
        unit, time = band["mean"].attrs["units"], band["time"]
        figure, axes = plotting.panels(1, 2 if "prior_sd" in band else 1)
        shade = {"color": plotting.BLUE, "alpha": 0.3, "linewidth": 0, "label": "90 % band"}
        axes[0].fill_between(time, band["p05"], band["p95"], **shade)
        axes[0].plot(time, band["mean"], color=plotting.BLUE, linewidth=1, label="forecast")
        axes[0].set_ylabel(plotting.label(name, unit))
        if "prior_sd" in band:
            uncertain = band.where(band["sd"] > 0)
            axes[1].plot(time, uncertain["prior_sd"], "--", color=plotting.GREY, label="prior")
            axes[1].plot(time, uncertain["sd"], color=plotting.BLUE, label="posterior")
            axes[1].set_ylabel(plotting.label("standard deviation", unit))
            axes[1].set_yscale("log" if band["sd"].max() > 0 else "linear")
        for axis in axes:
            axis.set_xlabel(plotting.label("time", time.attrs.get("units")))
            axis.legend(frameon=False)
        return figure

    def to_groups(self) -> Groups:
        root = with_checks(self.final_state, self.checks)
        return {"forecast": root} | {f"forecast/{k}": v for k, v in self.quantities.items()}

    @classmethod
    def from_groups(cls, groups: Groups) -> Self:
        prefix = "forecast/"
        bands = {k.removeprefix(prefix): v for k, v in groups.items() if k.startswith(prefix)}
        return cls(bands, checks_of(groups["forecast"]), groups["forecast"])

    def save(self, path: str | Path) -> None:
        save(self.to_groups(), path)


def _listed(series: xr.DataArray) -> list[Any]:
    dated = series.dtype.kind == "M"
    return (np.datetime_as_string(series.values, "auto") if dated else series.values).tolist()
