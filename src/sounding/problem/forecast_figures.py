"""A forecast's band, its variance budget and its reliability."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib import dates
from matplotlib.figure import Figure

from sounding import plotting
from sounding.problem.scores import LEVELS, highest_tenth, quantiles_of

_WIDE = (9.6, 2.9)
_READABLE = 300  # Steps that one panel shows clearly.
# Okabe and Ito's palette, and then colours from Tol's.
COLOURS = (
    *(plotting.BLUE, plotting.ORANGE, plotting.GREEN, plotting.PURPLE, "#56B4E9", plotting.RED),
    *("#F0E442", "#332288", "#882255", "#999933", plotting.GREY),
)


def band(name: str, data: xr.Dataset, observed: xr.Dataset | None = None) -> Figure:
    if data["mean"].ndim == 0:
        return _single(name, data, observed)
    if data["mean"].ndim > 1:
        return _maps(name, data)
    if observed is None and "prior_sd" in data and "quantiles" not in data:
        return _beside_the_prior(name, data)
    long = data["mean"].size > 2 * _READABLE
    figure, axes = plotting.panels(2 if long else 1, 1, _WIDE if long else (_WIDE[0], 3.6))
    _series(axes[0], name, data, observed)
    if long:
        _close_up(axes, name, data, observed)
    for axis in axes if _is_flashy(data) else ():
        _root_scale(axis.set_yscale, axis.yaxis)
    figure.legend(
        *axes[-1].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
    )
    return figure


def _is_flashy(data: xr.Dataset) -> bool:
    """On a linear axis, a few floods would press all else flat."""
    return bool(data["p05"].min() >= 0 and data["p95"].max() > 30 * data["mean"].median())


def _root_scale(set_scale: Any, axis: Any) -> None:
    high = axis.get_view_interval()[1]
    set_scale("function", functions=(lambda y: np.sign(y) * abs(y) ** 0.5, lambda y: y * abs(y)))
    ticks = np.outer(10 ** (np.floor(np.log10(high)) - np.arange(3)), [1, 2, 5]).ravel()
    kept = [0.0]
    for tick in np.sort(ticks[ticks <= high]):
        kept += [tick] if tick**0.5 - kept[-1] ** 0.5 > 0.11 * high**0.5 else []  # Room to label.
    axis.set_ticks(kept)
    axis.set_major_formatter("{x:g}")
    axis.set_view_interval(0, high, ignore=True)
    axis.set_label_text(f"{axis.get_label_text()}, root scale")


def _along(data: xr.Dataset) -> xr.DataArray:
    return data[data["mean"].dims[0]]


def _series(axis: Any, name: str, data: xr.Dataset, observed: xr.Dataset | None) -> None:
    time, thin = _along(data), data["mean"].size > 2 * _READABLE
    if ("sum_of" in data.attrs and time.size <= 40) or time.size == 1:
        axis.vlines(
            time, data["p05"], data["p95"], plotting.BLUE, alpha=0.3, lw=7, label="90 % band"
        )
        style: dict[str, Any] = {"marker": "_", "markersize": 9, "linestyle": ""}
    else:
        shade = {"color": plotting.BLUE, "alpha": 0.3, "linewidth": 0, "label": "90 % band"}
        axis.fill_between(time, data["p05"], data["p95"], **shade)
        style = {"linewidth": 0.5 if thin else 1}
    axis.plot(time, data["mean"], color=plotting.BLUE, label="forecast", **style)
    if data.attrs.get("corrected"):
        axis.plot(time, data["model_mean"], color=plotting.ORANGE, label="model alone", **style)
    if observed is not None and "time" in observed:
        size = 1 if thin else 2.5 if observed.sizes["point"] > 60 else 6
        axis.plot(
            observed["time"], observed["observed"], "k.", ms=size, label="observed, not fitted"
        )
    axis.set_ylabel(plotting.label(name, data["mean"].attrs["units"]))
    if data.attrs.get("span", "month") != "month":
        every = 1 + time.size // 12
        axis.set_xticks(time[::every], time.dt.strftime("%b %Y")[::every].values)
    else:
        label_time(axis, time)


def label_time(axis: Any, time: xr.DataArray) -> None:
    if time.dtype.kind == "M":
        axis.xaxis.set_major_formatter(dates.ConciseDateFormatter(axis.xaxis.get_major_locator()))
    else:
        axis.set_xlabel(plotting.label(time.name, time.attrs.get("units")))


def _close_up(axes: list[Any], name: str, data: xr.Dataset, observed: xr.Dataset | None) -> None:
    """The stretch around the forecast's peak, which is chosen without seeing the observations."""
    time, peak = _along(data), int(np.nanargmax(data["mean"].values))
    start = int(np.clip(peak - _READABLE // 2, 0, time.size - _READABLE))
    part = data.isel({time.dims[0]: slice(start, start + _READABLE)})
    first, last = _along(part).values[[0, -1]]
    if observed is not None and "time" in observed:
        observed = observed.isel(point=((first <= observed.time) & (observed.time <= last)).values)
    _series(axes[1], name, part, observed)
    axes[0].axvspan(first, last, color=plotting.GREY, alpha=0.15, linewidth=0)
    axes[1].set_title("The shaded stretch, around the forecast's peak", loc="left", fontsize=10)


def _beside_the_prior(name: str, data: xr.Dataset) -> Figure:
    figure, axes = plotting.panels(1, 2)
    _series(axes[0], name, data, None)
    time, uncertain = _along(data), data.where(data["sd"] > 0)
    axes[1].plot(time, uncertain["prior_sd"], "--", color=plotting.GREY, label="prior")
    axes[1].plot(time, uncertain["sd"], color=plotting.BLUE, label="posterior")
    axes[1].set_ylabel(plotting.label("standard deviation", data["mean"].attrs["units"]))
    axes[1].set_yscale("log" if data["sd"].max() > 0 else "linear")
    label_time(axes[1], time)
    for axis in axes:
        axis.legend(frameon=False)
    return figure


def _single(name: str, data: xr.Dataset, observed: xr.Dataset | None) -> Figure:
    figure, [axis] = plotting.panels()
    axis.axvspan(data["p05"], data["p95"], color=plotting.BLUE, alpha=0.2, lw=0, label="90 % band")
    axis.plot(quantiles_of(data), LEVELS, color=plotting.BLUE, label="forecast")
    if observed is not None:
        axis.plot(observed["observed"], 0 * observed["observed"], "k^", label="observed")
    axis.set(xlabel=plotting.label(name, data["mean"].attrs["units"]), ylabel="chance of less")
    axis.legend(frameon=False)
    return figure


def _maps(name: str, data: xr.Dataset) -> Figure:
    """A grid, averaged over any axes before its last two."""
    figure, axes = plotting.panels(1, 2)
    *others, rows, columns = data["mean"].dims
    for axis, key in zip(axes, ("mean", "sd"), strict=True):
        mesh = axis.pcolormesh(data[columns], data[rows], data[key].mean(others), cmap="cividis")
        figure.colorbar(mesh, label=plotting.label(f"{key} of {name}", data[key].attrs["units"]))
        axis.set(xlabel=plotting.label(columns), ylabel=plotting.label(rows))
    return figure


def budget(name: str, data: xr.Dataset) -> Figure:
    """Overall, and through time. A long series is shown by the forecast's level instead."""
    variance, series = data["variance"], data["mean"].ndim == 1 and data["mean"].size > 1
    figure, axes = plotting.panels(1, 2 if series else 1, (4.8, 3.2))
    sources = [plotting.label(source) for source in variance["source"].values]
    totals = variance.sum(data["mean"].dims).values
    bars = axes[0].barh(sources, 100 * totals / (totals.sum() or 1), color=COLOURS)
    axes[0].bar_label(bars, fmt="%.1f", padding=3)
    axes[0].set(xlabel=f"share of the variance of {plotting.label(name)} (%)", xlim=(0, 112))
    axes[0].invert_yaxis()
    if not series:
        return figure
    along, parts = _along(data), variance.transpose("source", ...).values
    if along.size > 200:
        known = np.flatnonzero(np.isfinite(data["mean"].values))
        groups = np.array_split(known[np.argsort(data["mean"].values[known])], 20)
        parts = np.column_stack([parts[:, group].sum(axis=1) for group in groups])
        along = xr.DataArray(np.linspace(2.5, 97.5, 20), name="percentile of the forecast")
    with np.errstate(invalid="ignore"):
        axes[1].stackplot(along.values, 100 * parts / parts.sum(axis=0), colors=COLOURS)
    axes[1].set(ylabel="share (%)", ylim=(0, 100))
    axes[1].margins(x=0)
    label_time(axes[1], along)
    return figure


def reliability(name: str, data: xr.Dataset) -> Figure:
    figure, (left, right) = plotting.panels(1, 2, (4.4, 3.8))
    left.plot([0, 100], [0, 100], ":", color=plotting.GREY, label="perfect")
    parts = {"all": (data, plotting.BLUE), "highest tenth": (highest_tenth(data), plotting.ORANGE)}
    for label, (part, colour) in parts.items():
        if part is not None:
            held = 100 * part["held"].mean("point")
            left.plot(100 * part["interval"], held, color=colour, label=label)
    left.set(xlabel="central interval (%)", ylabel="observations inside it (%)", aspect=1)
    left.legend(frameon=False)
    unit, many = data["observed"].attrs.get("units"), data.sizes["point"] > 500
    right.plot(data["mean"], data["observed"], ".", color=plotting.BLUE, alpha=0.3 if many else 1)
    ends = [float(data["mean"].min()), float(data["mean"].max())]
    right.plot(ends, ends, ":", color=plotting.GREY)
    right.set_xlabel(plotting.label(f"forecast {name}", unit))
    right.set_ylabel(plotting.label(f"observed {name}", unit))
    right.set_box_aspect(1)
    if _is_flashy(data):
        _root_scale(right.set_xscale, right.xaxis)
        _root_scale(right.set_yscale, right.yaxis)
    return figure
