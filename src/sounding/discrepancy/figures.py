"""What the experiments did, and what came of it."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from matplotlib.dates import AutoDateLocator
from matplotlib.figure import Figure

from sounding import plotting
from sounding.problem.forecast_figures import COLOURS, label_time

if TYPE_CHECKING:
    from sounding.discrepancy.internal import Discrepancy

_MOST_OUTPUTS, _MOST_RUNS, _CLOSE_UP = 4, 12, 60


def sizes(found: "Discrepancy") -> Figure:
    """Series against the level of the output, on which the size mostly depends."""
    names = list(found.plain.outputs)[:_MOST_OUTPUTS]
    figure, axes = plotting.panels(len(names), 2, (4.8, 3.0))
    level = found.plain.outputs.mean("run")
    for place, source in enumerate(found.effects):
        style = {"color": COLOURS[place % len(COLOURS)], "label": plotting.label(source)}
        for column, values in enumerate((found.sd(source), found.bias(source))):
            for axis, name in zip(axes[column::2], names, strict=True):
                axis.plot(level[name].values.ravel(), values[name].values.ravel(), ".", **style)
    for name, spread, bias in zip(names, axes[::2], axes[1::2], strict=True):
        unit = found.plain.outputs[name].attrs.get("units")
        for axis, what in ((spread, "standard deviation"), (bias, "bias")):
            axis.set(xlabel=plotting.label(name, unit), ylabel=plotting.label(what, unit))
        largest = float(found.sd()[name].max())
        if largest > 0:
            spread.set_yscale("log")
            spread.set_ylim(max(spread.get_ylim()[0], largest / 1e5), 2 * largest)
        if level[name].max() > 30 * level[name].min() > 0:
            spread.set_xscale("log")
            bias.set_xscale("log")
        bias.axhline(0, color=plotting.GREY, linewidth=0.5)
    legend = axes[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside upper center", ncols=6, frameon=False)
    return figure


def perturbed(found: "Discrepancy") -> Figure:
    figure, axes = plotting.panels(max(len(found.changes), 1), 2, (4.8, 2.1))
    name = max(found.plain.outputs, key=lambda name: found.plain.outputs[name].ndim == 2)
    plain = found.plain.outputs[name][0]
    for source, left, right in zip(found.changes, axes[::2], axes[1::2], strict=False):
        left.set_title(plotting.label(source), loc="left", fontsize=10)
        if found.examples[source]:
            _drawn(left, found.examples[source]["series"])
        else:
            left.text(0.5, 0.5, "changes no series", ha="center", color=plotting.GREY)
            left.set_axis_off()
        changes = found.stack.labelled(found.changes[source][0, :_MOST_RUNS], "draw")[name]
        if plain.ndim == 1:
            _lines(right, plain[plain.dims[0]], [plain, *(plain + change for change in changes)])
        else:
            right.plot((changes + plain).mean(plain.dims), ".", color=plotting.ORANGE)
            right.axhline(plain.mean(), color="k", linewidth=0.8)
            right.set_xlabel("perturbed run")
        right.set_ylabel(plotting.label(name, plain.attrs.get("units")))
    return figure


def _drawn(axis: Any, series: xr.DataArray) -> None:
    part, name, unit = (series.attrs[key] for key in ("part", "name", "units"))
    if part == "forcing":  # Around the largest value, where single steps can be seen.
        start = max(int(np.nanargmax(series[0].values)) - _CLOSE_UP // 2, 0)
        series = series[:, start : start + _CLOSE_UP]
    if part == "jolts":
        series, name = series.cumprod("time"), f"all shocks to {name}"
    _lines(axis, series["time"], list(series))
    axis.set_ylabel(plotting.label(name, unit))


def _lines(axis: Any, along: xr.DataArray, series: list[xr.DataArray]) -> None:
    """The first is the plain one."""
    axis.plot(along, np.transpose(series[1:]), color=plotting.ORANGE, linewidth=0.7, alpha=0.7)
    axis.plot(along, series[0], color="k", linewidth=0.7)
    if along.dtype.kind == "M":
        axis.xaxis.set_major_locator(AutoDateLocator(minticks=3, maxticks=7))
    label_time(axis, along)
