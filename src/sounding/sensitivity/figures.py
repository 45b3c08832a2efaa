"""Figures of indices and main effects."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from sounding import plotting
from sounding.errors import InputError
from sounding.sensitivity.indices import KINDS, Sensitivity

MOST_OUTPUTS, MOST_INPUTS = 12, 12
_COLOURS = (
    plotting.BLUE,
    plotting.ORANGE,
    plotting.GREEN,
    plotting.RED,
    plotting.PURPLE,
    "#56B4E9",
)
_NAMES = {"first": "first-order", "total": "total", "shapley": "Shapley effect"}


def boxes(result: Sensitivity) -> Figure:
    """Boxes span the quartiles, and whiskers the 95 % interval."""
    names = _leading(list(result.values()))
    figure, axes = _grid(list(result), (3.6, 0.9 + 0.32 * len(names)))
    for output, axis in axes.items():
        data = result[output].sel(input=names)
        kinds = [kind for kind in KINDS if kind in data]
        for number, kind in enumerate(kinds):
            rows = np.arange(len(names)) + 0.38 * (number - (len(kinds) - 1) / 2)
            low, lower, median, upper, high = data[kind].values
            colour = _COLOURS[number]
            # A box is often too thin to see, so a pale bar leads up to it.
            axis.barh(rows, median, 0.32, color=colour, alpha=0.25)
            axis.barh(rows, upper - lower, 0.32, lower, color=colour, label=_NAMES[kind])
            axis.hlines(rows, low, high, color=colour, lw=1.2)
            axis.vlines(median, rows - 0.16, rows + 0.16, color="black", lw=0.8)
        axis.set_yticks(range(len(names)), [plotting.label(name) for name in names])
        axis.set(xlim=(0, 1), ylim=(len(names) - 0.5, -0.5), xlabel="share of the variance")
    return _with_legend(figure, "box: quartiles\nline: 95 %")


def effects(result: Sensitivity) -> Figure:
    """Medians and 95 % bands."""
    outputs = [name for name, data in result.items() if "effect" in data]
    if not outputs:
        raise InputError("there are no main effects", "Give `sobol` an emulator of single numbers")
    names = _leading([result[output] for output in outputs])
    figure, axes = _grid(outputs, (3.6, 2.9) if outputs[1:] else (5.5, 3.8))
    for output, axis in axes.items():
        effect = result[output]["effect"]
        _bands(axis, effect["share"], effect, names)
        unit = effect.attrs.get("units")
        axis.set(xlim=(0, 1), xlabel="input, as its quantile")
        axis.set_ylabel(plotting.label("change in the mean", unit))
    return _with_legend(figure)


def series(data: xr.Dataset) -> Figure:
    figure, axes = plotting.panels(1, 2)
    for axis, kind in zip(axes, ("first", "total"), strict=True):
        along = data[data[f"{kind}_each"].dims[-1]]
        _bands(axis, along, data[f"{kind}_each"], _leading([data]))
        axis.set(ylim=(0, 1), xlabel=plotting.label(along.name, along.attrs.get("units")))
        axis.set_ylabel(f"{_NAMES[kind]} index")
        axis.tick_params("x", labelrotation=0 if along.dtype.kind in "fiu" else 30)
    return _with_legend(figure)


def screening(table: pd.DataFrame) -> Figure:
    figure, axes = _grid(list(table.index.unique(0)), (4.2, 3.4))
    for output, axis in axes.items():
        rows = table.loc[output]
        axis.errorbar(rows.mu_star, rows.sigma, xerr=2 * rows.error, fmt="o", color=plotting.BLUE)
        for name, row in rows.nlargest(MOST_INPUTS, "mu_star").iterrows():
            place = {"xytext": (4, 4), "textcoords": "offset points"}
            axis.annotate(plotting.label(name), (row.mu_star, row.sigma), **place)
        axis.set(xlabel="mean size of the effects, μ*", ylabel="spread of the effects, σ")
    return figure


def _leading(outputs: Sequence[xr.Dataset]) -> list[str]:
    """The inputs that matter most to any of the outputs, in their own order."""
    if not outputs:
        raise InputError("no output varies, so there are no indices", "Widen the inputs' ranges")
    sizes = [data[kind].sel(quantile=0.5) for data in outputs for kind in KINDS if kind in data]
    kept = np.argsort(-np.max(sizes, axis=0), kind="stable")[:MOST_INPUTS]
    return outputs[0]["input"].values[np.sort(kept)].tolist()


def _bands(axis: Any, x: xr.DataArray, quantiles: xr.DataArray, names: list[str]) -> None:
    for number, name in enumerate(names):
        dashed, colour = divmod(number, len(_COLOURS))
        low, _, median, _, high = quantiles.sel(input=name).values
        axis.fill_between(x.values, low, high, color=_COLOURS[colour], alpha=0.2, lw=0)
        style = {"color": _COLOURS[colour], "ls": "--" if dashed else "-"}
        axis.plot(x.values, median, label=plotting.label(name), **style)


def _grid(outputs: list[str], size: tuple[float, float]) -> tuple[Figure, dict[str, Any]]:
    outputs = outputs[:MOST_OUTPUTS]
    columns = 2 if len(outputs) == 4 else min(len(outputs), 3)
    width = size[0] if columns > 1 else max(size[0], 5.5)
    figure, axes = plotting.panels(-(-len(outputs) // columns), columns, (width, size[1]))
    for axis in axes[len(outputs) :]:
        axis.set_axis_off()
    for output, axis in zip(outputs, axes, strict=False):
        axis.set_title(plotting.label(output))
    return figure, dict(zip(outputs, axes, strict=False))


def _with_legend(figure: Figure, title: str = "") -> Figure:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside right upper", frameon=False, title=title)
    return figure
