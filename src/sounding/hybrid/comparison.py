"""A hybrid beside everything that it has to beat, at one lead and on raw observations."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from sounding import plotting
from sounding.errors import InputError
from sounding.hybrid.baselines import Decay, latest, monthly_means, months
from sounding.hybrid.model import Hybrid
from sounding.hybrid.site import Site, Span
from sounding.problem.period import Period
from sounding.problem.scores import nse, rmse

MEANINGS = {
    "hybrid": "hybrid",
    "no_physics": "network without physics",
    "decaying_residual": "process model with a decaying residual",
    "process_model": "process model",
    "persistence": "persistence",
    "climatology": "climatology",
}
_BLOCKS, _RESAMPLES = 20, 2000


@dataclass(frozen=True)
class Comparison:
    """`data` has `observed`, and a series for each predictor that `MEANINGS` names."""

    data: xr.Dataset

    def scores(self) -> pd.DataFrame:
        """RMSE and NSE, on the steps that all reach, and the hybrid's RMSE as a `ratio` to each.

        Its 90 % interval, `low` to `high`, comes from resampling long blocks of those steps.
        """
        table = self.data.to_dataframe().dropna()
        observed = table.pop("observed").to_numpy()
        if not len(observed):
            return pd.DataFrame(columns=["rmse", "nse", "ratio", "low", "high"])
        scores = table.apply(
            lambda x: {"rmse": rmse(x.values, observed), "nse": nse(x.values, observed)}
        )
        scores = pd.DataFrame(list(scores), scores.index, dtype=float)
        block = np.arange(len(table)) * _BLOCKS // len(table)
        squares = (table.sub(observed, axis=0) ** 2).groupby(block).sum()
        draws = np.random.default_rng(0).integers(len(squares), size=(_RESAMPLES, len(squares)))
        totals = pd.DataFrame(squares.to_numpy()[draws].sum(axis=1), columns=table.columns)
        low, high = np.sqrt(totals.rdiv(totals["hybrid"], axis=0)).quantile([0.05, 0.95]).to_numpy()
        return scores.assign(ratio=scores["rmse"]["hybrid"] / scores["rmse"], low=low, high=high)

    def plot(self) -> Figure:
        """Each predictor's RMSE."""
        errors, observed = self.scores()["rmse"], self.data["observed"]
        figure, [axis] = plotting.panels(size=(7.5, 2.8))
        colours = [plotting.BLUE if name == "hybrid" else plotting.GREY for name in errors.index]
        bars = axis.barh([MEANINGS[name] for name in errors.index], errors, color=colours)
        axis.bar_label(bars, fmt="%#.3g", padding=3)
        axis.set_xlabel(plotting.label(f"RMSE of {observed.quantity}", observed.units))
        axis.margins(x=0.12)
        axis.invert_yaxis()
        return figure


def compare_hybrid(
    hybrid: Hybrid, site: Site, trained: Span, period: Span, no_physics: Hybrid | None = None
) -> Comparison:
    """Hindcasts of `period`. The baselines are fitted in `trained`, as the networks were.

    With no lead, persistence is the last observation before the period.
    """
    record, lead = site.record, hybrid.lead
    past, inside = record.seen_in(trained), record.within(period)
    if Period.of(trained).overlaps(Period.of(period)):
        raise InputError("the two periods overlap", "Part them, so that the scores are on new data")
    if no_physics and no_physics.lead != lead:
        raise InputError("the two networks have different leads", "Train them with the same")
    if np.isnan(past.observed).all():
        raise InputError("there is no observation to fit the baselines to", "Give another period")
    series = {"observed": record.observed}
    for name, network in {"hybrid": hybrid, "no_physics": no_physics}.items():
        if network:
            series[name] = network.forecast(site)[site.quantity]["mean"].values
    if lead:
        decay = Decay.fit([past.observed - past.simulated], lead)
        series["decaying_residual"] = record.simulated + decay(record.observed - record.simulated)
    known = record.observed if lead else np.where(inside.cumsum(), np.nan, record.observed)
    series |= {
        "process_model": record.simulated,
        "persistence": latest(known, lead or 1)[0],
        "climatology": monthly_means(past)[months(record)],
    }
    attrs = {"units": site.unit, "quantity": site.quantity}
    kept = {
        name: ("time", values[inside], attrs)
        for name, values in series.items()
        if name == "observed" or np.isfinite(values[inside]).any()
    }
    return Comparison(xr.Dataset(kept, {"time": record.time.to_numpy()[inside]}))
