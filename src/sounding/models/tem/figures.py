"""Figures of an ecosystem through the year, through the record, and over a region."""

import calendar
from collections.abc import Mapping

import numpy as np
import xarray as xr
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from sounding import plotting

_MOST_INPUTS, _LEAST_SHARE = 10, 0.01


def monthly_impacts(ratios: Mapping[str, xr.DataArray]) -> Figure:
    """For each output, the leading inputs' shares of its variance in each calendar month."""
    columns = min(len(ratios), 2)
    figure, axes = plotting.panels(-(-len(ratios) // columns), columns, (4.8, 3.1))
    norm = PowerNorm(0.5, 0, max(float(ratio.max()) for ratio in ratios.values()))
    for axis, (name, ratio) in zip(axes, ratios.items(), strict=False):
        leading = ratio.sortby(-ratio.mean("month"))[:_MOST_INPUTS]
        leading = leading[(leading.max("month") > _LEAST_SHARE) | (np.arange(len(leading)) == 0)]
        image = axis.imshow(leading, cmap="Blues", norm=norm, aspect="auto")
        axis.set_xticks(range(12), [calendar.month_abbr[month][0] for month in range(1, 13)])
        axis.set_yticks(range(len(leading)), map(plotting.plain, leading["input"].values))
        axis.set_title(plotting.label(name))
    for axis in axes[len(ratios) :]:
        axis.set_axis_off()
    figure.colorbar(image, ax=axes, label="share of the variance", shrink=0.7)
    return figure


def pools(series: Mapping[str, xr.Dataset]) -> Figure:
    """Each site's pools, whose 5, 50 and 95 % points lie along `quantile`."""
    names = list(next(iter(series.values())))
    colours = [plotting.BLUE, plotting.ORANGE, plotting.GREEN, plotting.RED, plotting.PURPLE]
    figure, axes = plotting.panels(-(-len(names) // 3), 3, (3.4, 2.5))
    for (site, data), colour in zip(series.items(), colours, strict=False):
        years = data["time"].dt.year + (data["time"].dt.month - 0.5) / 12
        for axis, name in zip(axes, names, strict=False):
            low, middle, high = data[name].values
            axis.fill_between(years, low, high, color=colour, alpha=0.25, linewidth=0)
            axis.plot(years, middle, color=colour, linewidth=1, label=plotting.plain(site))
            axis.set(title=plotting.label(name), ylabel=data[name].attrs["units"])
            axis.locator_params("x", nbins=4, integer=True)
    if len(series) > 1:
        axes[0].legend(frameon=False)
    return figure


def maps(mean: xr.DataArray, sd: xr.DataArray, name: str) -> Figure:
    """A grid's mean, in colours that part sources from sinks, and its standard deviation."""
    figure, axes = plotting.panels(1, 2)
    y, x = sorted(map(str, mean.dims), key=lambda dim: dim.lower().startswith(("lon", "x")))
    reach = float(abs(mean).max())
    diverging = {"cmap": "BrBG_r", "vmin": -reach, "vmax": reach}
    styles = {name: diverging if mean.min() < 0 else {}, "sd, from the parameters": {}}
    for axis, field, (title, style) in zip(axes, (mean, sd), styles.items(), strict=True):
        image = axis.pcolormesh(field[x], field[y], field.transpose(y, x), **style)
        figure.colorbar(image, ax=axis, label=field.attrs["units"])
        squeeze = np.cos(np.radians(float(field[y].mean()))) if y.lower().startswith("lat") else 1
        axis.set(title=plotting.label(title), aspect=1 / squeeze)
        axis.set_xlabel(plotting.label(x, field[x].attrs.get("units")))
        axis.set_ylabel(plotting.label(y, field[y].attrs.get("units")))
    return figure
