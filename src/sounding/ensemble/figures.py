"""Figures of an ensemble: its design, its outputs, and where it failed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import ticker
from matplotlib.figure import Figure
from scipy import stats

from sounding import plotting
from sounding.ensemble.diagnosis import as_numbers, varied_inputs
from sounding.ensemble.runs import Runs
from sounding.errors import ComputationError
from sounding.problem.distributions import LogNormal, LogUniform
from sounding.problem.observations import Observed

MOST_INPUTS, MOST_OUTPUTS = 6, 6
_MOST_POINTS, _MOST_LINES = 2000, 100
_GOOD = {"color": plotting.BLUE, "s": 10, "alpha": 0.6, "linewidths": 0}
_FAILED = {"color": plotting.RED, "s": 22, "marker": "x", "linewidths": 1.2}


def design(runs: Runs) -> Figure:
    """Each pair of inputs; of many, those that best tell failed runs from good ones."""
    names, runs = _most_related(runs, [runs.ok]), _thinned(runs, _MOST_POINTS)
    side = max(len(names) - 1, 1)
    figure, axes = plotting.panels(side, side, size=(2.6, 2.3) if side > 1 else (4.8, 3.6))
    for position, axis in enumerate(axes):
        row, column = divmod(position, side)
        if column > row:
            axis.set_axis_off()
            continue
        x = _scale(axis.xaxis, runs, names[column], row == side - 1)
        y = _scale(axis.yaxis, runs, names[row + 1], not column) if names[1:] else runs.ok
        axis.yaxis.set_visible(bool(names[1:]))
        axis.scatter(x[runs.ok], y[runs.ok], label="ok", **_GOOD)
        axis.scatter(x[~runs.ok], y[~runs.ok], label="failed", **_FAILED)
    if not runs.ok.all():
        figure.legend(
            *axes[0].get_legend_handles_labels(), loc="outside upper right", frameon=False
        )
    return figure


def responses(runs: Runs, observed: Mapping[str, Observed] | None = None) -> Figure:
    """The first outputs against the inputs that they follow most; a series or grid by its mean."""
    if not runs.ok.any():
        raise ComputationError("no run succeeded, so there are no outputs to plot")
    outputs = scalars(runs)[:MOST_OUTPUTS]
    names = _most_related(runs, [output.values for output in outputs])
    shown = _rows(len(runs), _MOST_POINTS)
    size = (2.3, 2.0) if len(names) > 2 else (3.6, 2.6)
    figure, axes = plotting.panels(len(outputs), len(names), size=size)
    for position, axis in enumerate(axes):
        output, column = outputs[position // len(names)], position % len(names)
        x = _scale(axis.xaxis, runs, names[column], output is outputs[-1])[shown]
        axis.scatter(x, output.values[shown], **_GOOD)
        rug = x[~runs.ok[shown]]
        axis.plot(
            rug,
            np.full(len(rug), 0.02),
            "|",
            color=plotting.RED,
            transform=axis.get_xaxis_transform(),
        )
        if (target := (observed or {}).get(str(output.name))) is not None:
            _mark_observed(axis, target)
        axis.set_ylabel("" if column else _label(output))
        axis.tick_params(labelleft=not column)
    return figure


def series(runs: Runs, name: str, observed: Observed | None = None) -> Figure:
    """A line for each of some runs, with any observations over them."""
    output = _thinned(runs.select(runs.ok), _MOST_LINES).outputs[name]
    along = output[output.dims[1]]
    figure, [axis] = plotting.panels(size=(8, 3.2))
    lines = axis.plot(
        _places(along), output.values.T, color=plotting.BLUE, alpha=0.25, linewidth=0.7
    )
    lines[0].set_label(f"{len(lines)} runs")
    if observed is not None:
        seen = observed.values.where(observed.simulated(output).notnull().any("run"))
        at = seen.coords.get(along.name, next(iter(seen.indexes.values()), along))
        reach = None if observed.error is None else 2 * observed.error.values
        style = {"color": "black", "fmt": "o", "markersize": 2.5, "linewidth": 0.7}
        axis.errorbar(_places(at), seen, reach, label="observed, ± 2 errors", **style)
    axis.set(xlabel=_label(along), ylabel=_label(output))
    axis.legend(frameon=False)
    return figure


def _places(along: Any) -> Any:
    return [plotting.plain(v) for v in along.values] if along.dtype.kind in "UO" else along.values


def grid(runs: Runs, name: str) -> Figure:
    """The mean and the spread over runs, averaged down to the grid's last two dimensions."""
    output = runs.select(runs.ok).outputs[name]
    output = output.mean(output.dims[1:-2])
    rows, columns = (output[dim] for dim in output.dims[1:])
    x, y = (a.values if a.dtype.kind in "fiuM" else np.arange(a.size) for a in (columns, rows))
    maps = {"mean": output.values.mean(axis=0), "standard deviation": output.values.std(axis=0)}
    figure, axes = plotting.panels(1, 2)
    for axis, (title, values) in zip(axes, maps.items(), strict=True):
        figure.colorbar(axis.pcolormesh(x, y, values, cmap="viridis"), label=_label(output))
        axis.set(title=title, xlabel=_label(columns), ylabel=_label(rows))
        alike = x.dtype.kind == y.dtype.kind != "M" and 0.1 * np.ptp(y) < np.ptp(x) < 10 * np.ptp(y)
        axis.set_aspect("equal" if alike else "auto")
    return figure


def scalars(runs: Runs) -> list[xr.DataArray]:
    """The outputs that are single numbers, then the means of the others."""
    outputs = sorted(runs.outputs.values(), key=lambda output: output.ndim > 1)
    return [
        output.mean(output.dims[1:], keep_attrs=True).rename(f"mean {output.name}")
        if output.ndim > 1
        else output
        for output in outputs
    ]


def _most_related(runs: Runs, outcomes: list[Any]) -> list[str]:
    names = varied_inputs(runs) or [str(n) for n, v in runs.inputs.items() if v.ndim == 1][:1]
    if len(names) <= MOST_INPUTS:
        return names
    strength = {n: max(_explained(runs.inputs[n].values, o) for o in outcomes) for n in names}
    chosen = sorted(names, key=lambda name: -strength[name])[:MOST_INPUTS]
    return [name for name in names if name in chosen]


def _explained(values: Any, outcome: Any) -> float:
    """The share of an outcome's variance in rank that lies between groups of an input's values."""
    known = np.isfinite(outcome)
    ranks, groups = stats.rankdata(outcome[known]), np.unique(values[known], return_inverse=True)[1]
    if values.dtype.kind in "fiu":
        groups = groups * 5 // (groups.max() + 1)
    ranks -= ranks.mean()
    between = np.bincount(groups, ranks) ** 2 / np.maximum(np.bincount(groups), 1)
    return between.sum() / (ranks @ ranks) if ranks.any() else 0.0


def _scale(axis: Any, runs: Runs, name: str, labelled: bool) -> Any:
    """Set an axis up for an input, and return the input's positions along it."""
    values, unknown = runs.inputs[name].values, runs.prior and runs.prior.get(name)
    if values.dtype.kind not in "fiu":
        labels = np.unique(values)
        axis.set_ticks(range(len(labels)), [plotting.plain(label) for label in labels])
        axis.axes.set(**{f"{axis.axis_name}lim": (-0.5, len(labels) - 0.5)})
    elif values.dtype.kind != "f":
        axis.get_major_locator().set_params(integer=True)
    elif (
        isinstance(getattr(unknown, "whole", unknown), LogUniform | LogNormal)
        and values.max() > 10 * values.min()
    ):
        axis.axes.set(**{f"{axis.axis_name}scale": "log"})
        axis.set_major_locator(
            ticker.LogLocator(subs=(1, 3) if np.ptp(np.log10(values)) < 2 else (1,), numticks=5)
        )
        axis.set(
            major_formatter=ticker.FormatStrFormatter("%g"), minor_formatter=ticker.NullFormatter()
        )
    axis.set_label_text(_label(runs.inputs[name]) if labelled else "")
    axis.set_tick_params(which="both", label1On=labelled)
    return as_numbers(values)


def _mark_observed(axis: Any, observed: Observed) -> None:
    value = float(observed.values.mean())
    axis.axhline(value, color="black", linewidth=0.8)
    if observed.error is not None:
        reach = 2 * float(observed.error.mean())
        axis.axhspan(value - reach, value + reach, color=plotting.GREY, alpha=0.25, linewidth=0)


def _label(variable: xr.DataArray) -> str:
    return plotting.label(variable.name, variable.attrs.get("units"))


def _rows(runs: int, most: int) -> Any:
    """At random, since a table of runs is sorted and every n-th point of a sequence is biased."""
    return np.sort(np.random.default_rng(0).permutation(runs)[:most])


def _thinned(runs: Runs, most: int) -> Runs:
    return runs.select(_rows(len(runs), most))
