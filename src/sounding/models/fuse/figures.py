"""A river's record, and the signatures by which hydrologists judge a forecast."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from sounding import plotting
from sounding.models.fuse.catchment import Catchment
from sounding.problem.period import Period
from sounding.problem.scores import quantiles_of

_EXCEEDED = np.array([0.001, 0.01, 0.1, 0.5, 0.9, 0.99])


def record(river: Catchment, periods: Mapping[str, Period]) -> Figure:
    """Precipitation and flow, with the gaps and the named periods."""
    figure, axes = plotting.panels(2, size=(9.6, 2))
    time = river.flow["time"].values
    for axis, series in zip(axes, (river.forcing["precipitation"], river.flow), strict=True):
        axis.plot(time, series, color="black", linewidth=0.4)
        axis.set(xlim=time[[0, -1]], ylabel=plotting.label(series.name, series.attrs["units"]))
    for (name, period), colour in zip(
        periods.items(), (plotting.GREEN, plotting.BLUE), strict=False
    ):
        if len(inside := time[period.contains(time)]):
            axes[1].axvspan(*inside[[0, -1]], color=colour, alpha=0.15, linewidth=0, label=name)
    if len(gaps := time[river.flow.isnull()]):
        axes[1].plot(gaps, np.zeros(len(gaps)), "|", color=plotting.RED, label="no flow recorded")
    if periods or len(gaps):
        axes[1].legend(frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    return figure


def signatures(flow: xr.Dataset) -> Figure:
    """The flow-duration curve and the monthly means of a scored forecast."""
    flow = flow.isel(time=flow["observed"].notnull().values)
    figure, (duration, regime) = plotting.panels(1, 2)
    shares = 1 / (1 + np.geomspace(1000, 0.01, 100))
    # The river's curve is that of all the bands pooled. The mean's own curve is too flat.
    pooled = np.asarray(quantiles_of(flow))
    for name, values, series, colour in (
        ("observed", flow["observed"].values, flow["observed"], "black"),
        ("forecast", pooled, flow["mean"], plotting.BLUE),
    ):
        curve = np.nanquantile(values, 1 - shares)
        duration.plot(shares, np.where(curve > 0, curve, np.nan), color=colour, label=name)
        monthly = series.groupby("time.month").mean()
        regime.plot(monthly["month"], monthly, "o-", color=colour, markersize=4)
    unit = flow["mean"].attrs["units"]
    duration.set(xscale="logit", yscale="log", ylabel=plotting.label("flow", unit))
    duration.set(xticks=_EXCEEDED, xlabel="share of the time that it is exceeded")
    duration.xaxis.set_major_formatter(PercentFormatter(1, decimals=1))
    duration.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
    duration.legend(frameon=False)
    regime.set_xticks(range(1, 13), list("JFMAMJJASOND"))
    regime.set(ylim=(0, None), xlabel="month", ylabel=plotting.label("mean flow", unit))
    return figure
