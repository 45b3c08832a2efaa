"""Figures of a sampled posterior."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from scipy import special

from sounding.errors import InputError, suggest
from sounding.plotting import BLUE, GREY, ORANGE, label, panels
from sounding.problem.memory import LONG, autocorrelation, memory
from sounding.problem.residuals import SCORES, Residuals
from sounding.problem.series import arranged, mean_step, series_axis
from sounding.typing import Array

if TYPE_CHECKING:
    from sounding.calibration.sampled import SampledPosterior

_MOST_PANELS, _MOST_PAIRED, _MOST_POINTS = 48, 6, 1500
_STYLES = {
    "prior": {"fc": GREY, "alpha": 0.3, "lw": 0},
    "posterior": {"fc": BLUE, "alpha": 0.8, "lw": 0.8, "ec": BLUE},
}


def marginals(posterior: "SampledPosterior") -> Figure:
    names = _uncertain(posterior)[:_MOST_PANELS]
    columns = min(len(names), 4) or 1
    figure, axes = panels(-(-len(names) // columns) or 1, columns, (2.6, 1.9))
    for name, axis in zip(names, axes, strict=False):
        before, after = (d[name].values.ravel() for d in (posterior.prior_draws, posterior.draws))
        (_bars if before.dtype.kind != "f" and len(set(before)) <= 12 else _curves)(
            axis, before, after
        )
        axis.set(xlabel=_label(posterior, name), yticks=[])
        axis.spines["left"].set_visible(False)
    for axis in axes[len(names) :]:
        axis.remove()
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=2, frameon=False
    )
    return figure


def _bars(axis: Any, before: Array, after: Array) -> None:
    choices = np.unique(np.append(before, after))
    for values, shift, name in ((before, -0.2, "prior"), (after, 0.2, "posterior")):
        shares = [np.mean(values == choice) for choice in choices]
        axis.bar(np.arange(len(choices)) + shift, shares, 0.4, label=name, **_STYLES[name])
    axis.set_xticks(range(len(choices)), map(label, choices))


def _curves(axis: Any, before: Array, after: Array) -> None:
    """Each is scaled to its own peak, or a sharp posterior would flatten its prior."""
    logarithmic = _skewed(before) and after.min() > 0
    axis.set_xscale("log" if logarithmic else "linear")
    axis.xaxis.set_minor_formatter("")
    for values, name, bins in ((before, "prior", 16), (after, "posterior", 24)):
        low, high = np.quantile(values, [0.002, 0.998])
        edges = np.geomspace(low, high, bins) if logarithmic else np.linspace(low, high, bins)
        counts = np.histogram(values, edges)[0]
        axis.stairs(counts / counts.max(), edges, fill=True, label=name, **_STYLES[name])


def pairs(posterior: "SampledPosterior", names: list[str] | None) -> Figure:
    offered = [name for name in _uncertain(posterior) if posterior.draws[name].dtype.kind in "fi"]
    for name in (name for name in names or [] if name not in offered):
        raise InputError(f"'{name}' is not an uncertain number", suggest(name, offered))
    columns = {name: posterior.draws[name].values.ravel() for name in names or offered}
    if names is None and len(offered) > _MOST_PAIRED:
        ranks = np.array([np.argsort(np.argsort(values)) for values in columns.values()])
        strongest = np.abs(np.corrcoef(ranks) - np.eye(len(ranks))).max(axis=1)
        columns = {
            offered[i]: columns[offered[i]] for i in sorted(np.argsort(-strongest)[:_MOST_PAIRED])
        }
    if len(columns) < 2:
        return marginals(posterior)
    chosen, side = list(columns), len(columns) - 1
    figure, axes = panels(side, side, (max(1.9, 4 / side), max(1.7, 3.4 / side)))
    for place, axis in enumerate(axes):
        row, column = divmod(place, side)
        if column > row:
            axis.remove()
            continue
        x, y = columns[chosen[column]], columns[chosen[row + 1]]
        every = len(x) // _MOST_POINTS + 1
        axis.scatter(x[::every], y[::every], s=4, color=BLUE, alpha=0.3, lw=0, rasterized=True)
        axis.set_xscale("log" if _skewed(x) else "linear")
        axis.set_yscale("log" if _skewed(y) else "linear")
        axis.set_xlabel(_label(posterior, chosen[column]) if row == side - 1 else "", fontsize=8)
        axis.set_ylabel("" if column else _label(posterior, chosen[row + 1]), fontsize=8)
        axis.tick_params(labelsize=7, labelbottom=row == side - 1, labelleft=not column)
        axis.tick_params(which="minor", labelbottom=False, labelleft=False)
    return figure


def residuals(posterior: "SampledPosterior") -> Figure:
    """Four panels for each long series. Short ones share one panel."""
    long = {name: fit for name, fit in posterior.fits.items() if fit["observed"].count() >= LONG}
    short = [name for name in posterior.fits if name not in long]
    figure = Figure(figsize=(10, 5 * len(long) + 2.8 * bool(short)), layout="constrained")
    grid = figure.add_gridspec(2 * len(long) + bool(short), 3)
    for place, (name, fit) in enumerate(long.items()):
        below = [figure.add_subplot(grid[2 * place + 1, column]) for column in range(3)]
        _series(figure.add_subplot(grid[2 * place, :]), name, fit)
        _checks(below, name, fit, posterior.residuals[name])
    if short:
        axis = figure.add_subplot(grid[-1, :])
        for place, name in enumerate(short):
            z = _standard(posterior.fits[name], posterior.residuals[name]).values.ravel()
            axis.plot(place + np.linspace(-0.3, 0.3, len(z) + 2)[1:-1], z, "o", color=BLUE, ms=4)
        axis.axhspan(-2, 2, color=GREY, alpha=0.15, lw=0)
        axis.set_xticks(range(len(short)), map(label, short))
        axis.set(xlim=(-0.5, len(short) - 0.5), ylabel="residual / its error")
    for axis in figure.axes:
        axis.spines[["top", "right"]].set_visible(False)
    return figure


def _series(axis: Any, name: str, fit: xr.Dataset) -> None:
    along = series_axis(fit["observed"]) if fit["observed"].ndim == 1 else None
    fit = fit if along is None else fit.sortby(fit[along])
    x = np.arange(fit["observed"].size) if along is None else fit[along].values
    axis.plot(x, fit["observed"].values.ravel(), ".", color="black", ms=2, label="observed")
    axis.plot(x, fit["simulated"].values.ravel(), color=BLUE, lw=0.8, label="mean simulation")
    axis.set_ylabel(label(name, fit["observed"].attrs.get("units")))
    axis.legend(frameon=False, ncols=2, loc="lower right", bbox_to_anchor=(1, 0.97), markerscale=3)
    if x.dtype.kind == "M":
        axis.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))
    else:
        axis.set_xlabel(label(along or "observation"))


def _checks(axes: list[Any], name: str, fit: xr.Dataset, model: Residuals) -> None:
    standard, (spread, shape, lags) = _standard(fit, model), axes
    spread.scatter(fit["simulated"], standard, s=3, color=BLUE, alpha=0.3, lw=0, rasterized=True)
    spread.axhline(0, color=GREY, lw=0.8)
    unit = fit["observed"].attrs.get("units")
    spread.set(xlabel=label(f"simulated {name}", unit), ylabel="residual / its error")
    ordered = np.sort(standard.values[standard.notnull().values])
    scores = special.ndtri(np.arange(1, len(ordered) + 1) / (len(ordered) + 1))
    shape.plot(scores, ordered, ".", color=BLUE, ms=3, rasterized=True)
    shape.axline((0, 0), slope=1, color=GREY, lw=0.8)
    shape.set(xlabel="Gaussian quantile", ylabel="quantile of residuals")
    if (along := series_axis(standard := arranged(standard))) is None:
        lags.remove()
        return
    series = standard.values
    found = autocorrelation(series)[: max(int(2 * memory(series)), 15)]
    distance = np.arange(len(found)) * mean_step(standard)
    lags.plot(distance, found, color=BLUE, label="residuals")
    lags.plot(
        distance, np.append(1, model.correlation(distance[1:])), "--", color=ORANGE, label="model"
    )
    lags.axhline(0, color=GREY, lw=0.8)
    dated = standard[along].dtype.kind == "M"
    lags.set(xlabel="lag (days)" if dated else label(f"lag in {along}"), ylabel="autocorrelation")
    lags.legend(frameon=False)


def _standard(fit: xr.Dataset, model: Residuals) -> xr.DataArray:
    observed, level = (model.transform(fit[key].values) for key in ("observed", "simulated"))
    sd = np.interp(special.ndtri(np.linspace(0.001, 0.999, 500)), SCORES, model.quantiles).std()
    return fit["observed"].copy(data=(observed - level) / (model.spread(level) * sd + 1e-300))


def _uncertain(posterior: "SampledPosterior") -> list[str]:
    draws = posterior.prior_draws.items()
    return [str(name) for name, v in draws if v.ndim == 2 and (v != v[0, 0]).any()]


def _label(posterior: "SampledPosterior", name: str) -> str:
    return label(name, posterior.draws[name].attrs.get("units"))


def _skewed(values: Array) -> bool:
    low, middle, high = np.quantile(values, [0.02, 0.5, 0.98])
    return bool(values.min() > 0 and high > 30 * low and high - middle > 2 * (middle - low))
