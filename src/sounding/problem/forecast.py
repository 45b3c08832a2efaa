"""A posterior pushed through the simulator."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import NormalDist
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from sounding.errors import InputError, suggest
from sounding.io.names import original, respelt, storable
from sounding.io.results import Groups, load_groups, save
from sounding.problem import forecast_figures as figures
from sounding.problem.checks import Check, checks_of, with_checks
from sounding.problem.observations import Observations, Observed
from sounding.problem.period import time_of
from sounding.problem.scores import compared, scores_of
from sounding.problem.sums import Sums

_STATISTICS = ("mean", "sd", "p05", "p95", "prior_sd", "model_mean", "model_sd")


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

    Methods add what else they know, such as `prior_sd` and sensitivity maps. `validation` has the
    bands beside held-out observations, and `weights` are those of any structures combined.
    """

    quantities: Mapping[str, xr.Dataset]
    checks: Sequence[Check] = ()
    final_state: xr.Dataset = field(default_factory=xr.Dataset)
    validation: Mapping[str, xr.Dataset] = field(default_factory=dict)
    weights: Mapping[str, float] = field(default_factory=dict)
    caveats: Sequence[str] = ()

    def __getitem__(self, quantity: str) -> xr.Dataset:
        if quantity not in self.quantities:
            raise InputError(f"no quantity '{quantity}'", suggest(quantity, self.quantities))
        return self.quantities[quantity]

    def score(
        self, observations: Mapping[str, Observed], past: Mapping[str, Observed] | None = None
    ) -> Self:
        """This forecast beside observations that it has not seen. `past` ones give climatology."""
        observations, past, found = Observations(**observations), Observations(**past or {}), {}
        for name, band in self.quantities.items():
            new, old = (_observing(name, band, given) for given in (observations, past))
            if new is not None and (data := compared(name, band, new, old)).sizes["point"]:
                found[name] = data
        return replace(self, validation=found)

    def scores(self) -> dict[str, dict[str, float | None]]:
        """RMSE, NSE, KGE, CRPS and coverage of each quantity that `score` found observed."""
        return {name: scores_of(data) for name, data in self.validation.items()}

    def shares(self, quantity: str | None = None) -> dict[str, float]:
        """Each source's share of a quantity's variance, over the whole forecast."""
        variance = self[self._named(quantity)]["variance"]
        totals = variance.sum([dim for dim in variance.dims if dim != "source"])
        return (totals / (totals.sum().item() or 1)).to_series().to_dict()

    def summary(self) -> dict[str, Any]:
        """The series of every quantity, as plain lists."""
        return {
            name: {"unit": band["mean"].attrs["units"], "time": _times(band)}
            | {key: _listed(band[key]) for key in _STATISTICS if key in band}
            for name, band in self.quantities.items()
        }

    def to_dataframe(self) -> pd.DataFrame:
        """A row for each quantity and time. Grids are left out."""
        tables = [
            pd.DataFrame({"quantity": name} | columns)
            for name, columns in self.summary().items()
            if self[name]["mean"].ndim <= 1
        ]
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()

    def plot(self, quantity: str | None = None) -> Figure:
        """The band of a quantity (the first by default), with any observations that scored it."""
        name = self._named(quantity)
        return figures.band(name, self[name], self.validation.get(name))

    def plot_budget(self, quantity: str | None = None) -> Figure:
        """Each source's share of the variance."""
        name = self._named(quantity)
        return figures.budget(name, self[name])

    def plot_reliability(self, quantity: str | None = None) -> Figure:
        """How often each central interval held the observations, and they against the forecast."""
        name = quantity or next(iter(self.validation), "")
        if name not in self.validation:
            raise InputError("there are no scores to plot", "Call `score` with observations first")
        return figures.reliability(name, self.validation[name])

    def _named(self, quantity: str | None) -> str:
        return quantity or next(iter(self.quantities))

    def to_groups(self) -> Groups:
        texts = {"weights": json.dumps(dict(self.weights)), "caveats": json.dumps(self.caveats)}
        groups = {"forecast": with_checks(self.final_state, self.checks).assign_attrs(texts)}
        for parent, parts in (("forecast", self.quantities), ("validation", self.validation)):
            groups |= {f"{parent}/{storable(k)}": respelt(v, storable) for k, v in parts.items()}
        return groups

    @classmethod
    def from_groups(cls, groups: Groups) -> Self:
        def under(prefix: str) -> dict[str, xr.Dataset]:
            names = [name for name in groups if name.startswith(prefix)]
            return {original(k.removeprefix(prefix)): respelt(groups[k], original) for k in names}

        root = groups["forecast"]
        weights = json.loads(root.attrs.get("weights", "{}"))
        caveats = json.loads(root.attrs.get("caveats", "[]"))
        return cls(
            under("forecast/"), checks_of(root), root, under("validation/"), weights, caveats
        )

    def save(self, path: str | Path) -> None:
        save(self.to_groups(), path)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return cls.from_groups(load_groups(path, "forecast"))


def _observing(name: str, band: xr.Dataset, given: Mapping[str, Observed]) -> Observed | None:
    """The observations of a quantity. Those of a sum come from spans with no gap."""
    observed = given.get(band.attrs.get("sum_of", name))
    if observed is None or "sum_of" not in band.attrs:
        return observed
    time = time_of(observed.values)
    if time is None or observed.values.ndim > 1 or not time.size:
        return None
    sums = Sums.of(time.values, band.attrs["span"], band.attrs["summed_unit"])
    steps = np.bincount(sums.span_of_step + 1, minlength=len(sums.starts) + 1)[1:]
    if not steps.size or abs(np.log(steps.mean() / band.attrs["steps"])) > 0.2:
        return None  # They are too sparse to be added up.
    return Observed(sums.labelled(sums(observed.values.values)))


def _times(band: xr.Dataset) -> list[Any]:
    """The labels of the first axis. A single number has one entry, of no time."""
    if not band["mean"].ndim:
        return [None]
    labels = band[band["mean"].dims[0]].values
    if labels.dtype.kind != "M":
        return labels.tolist()
    return np.datetime_as_string(
        labels, "D" if (labels == labels.astype("M8[D]")).all() else "s"
    ).tolist()


def _listed(series: xr.DataArray) -> list[Any]:
    values = np.atleast_1d(series.values)
    return np.where(np.isfinite(values), values, np.array(None)).tolist()
