"""Figures of a history match."""

from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps, colors, ticker
from matplotlib.figure import Figure

from sounding import plotting
from sounding.calibration.matching.lattice import CELLS, Lattice
from sounding.errors import InputError, suggest
from sounding.typing import Array

if TYPE_CHECKING:
    from sounding.calibration.matching.region import Region

MOST_INPUTS, _MOST_TARGETS, _MOST_RUNS = 5, 24, 100


def pairs(region: "Region", names: list[str] | None = None) -> Figure:
    """Least implausibility above the diagonal, and optical depth below it."""
    lattice = Lattice(region)
    if not (names := lattice.chosen(names, MOST_INPUTS)):
        return volume(region)
    side, cutoff = len(names), region.waves[-1].cutoff
    size = (2.1, 1.75) if side > 2 else (3.6, 2.8)
    figure, flat = plotting.panels(side, side, size)
    axes = np.reshape(np.array(flat, object), (side, side))
    edges = [lattice.values(name, lattice.edges(name)) for name in names]
    found = {pair: lattice.pair(*(names[k] for k in pair)) for pair in combinations(range(side), 2)}
    deepest = max((pair.depth.max() for pair in found.values()), default=0) or 1
    for (i, j), (depth, least) in found.items():
        above = axes[i, j].pcolormesh(edges[j], edges[i], least, **_implausible(cutoff))
        left = np.ma.masked_equal(depth.T, 0)
        below = axes[j, i].pcolormesh(
            edges[i], edges[j], left, cmap="viridis_r", norm=colors.LogNorm(deepest / 100, deepest)
        )
    for (row, column), axis in np.ndenumerate(axes):
        _scaled(axis, "x", region, names[column], edges[column], row == side - 1)
        if row != column:
            _scaled(axis, "y", region, names[row], edges[row], column == (row == 0) * (side - 1))
            axis.yaxis.set(
                **dict.fromkeys(("ticks_position", "label_position"), "left" if row else "right")
            )
        else:
            axis.hist(lattice.sample[names[row]], edges[row], color=plotting.BLUE)
            axis.set_yticks([])
    if found:
        bar: dict[str, Any] = {"ax": flat, "shrink": 0.5, "aspect": 25}
        figure.colorbar(above, label="least implausibility", extend="max", **bar)
        figure.colorbar(below, label="optical depth", extend="min", location="bottom", **bar)
    return figure


def volume(region: "Region") -> Figure:
    """What is left after each wave, and how many of each wave's runs match."""
    figure, (left, hits) = plotting.panels(1, 2, (4.4, 3.0))
    volumes, errors = np.array([(1.0, 0.0), *(v for v in region.cuts.volumes if v[0])]).T
    left.errorbar(range(len(volumes)), volumes, 2 * errors, marker="o", color=plotting.BLUE)
    left.set(yscale="log", xlabel="wave", ylabel="share of the prior left, ± 2 s.e.")
    history = region.history()
    hits.bar(history.index, 100 * history["matching"] / history["runs"], color=plotting.BLUE)
    hits.set(xlabel="wave", ylabel="runs that match (%)", ylim=(0, 100))
    left.set_xticks(range(len(history) + 1))
    hits.set_xticks(history.index)
    return figure


def runs(region: "Region") -> Figure:
    """Each run's miss of each target, coloured by wave."""
    targets, cutoff = region.targets, region.waves[-1].cutoff
    used = dict.fromkeys(n for wave in region.waves[::-1] for n in wave.targets.names)
    shown = set(list(used)[:_MOST_TARGETS]) & set(targets.names) or targets.names[:_MOST_TARGETS]
    targets = targets.select([name in shown for name in targets.names])
    misses = (targets.simulated(region.runs.outputs) + targets.bias - targets.values) / targets.sd
    figure, [axis] = plotting.panels(size=(min(9.5, 4 + 0.6 * len(targets)), 4.2))
    axis.axhspan(-cutoff, cutoff, color=plotting.GREY, alpha=0.2, lw=0)
    for number, rows, colour in _by_wave(region):
        place = np.arange(len(targets)) + 0.7 * ((number - 0.5) / len(region.waves) - 0.5)
        x = np.broadcast_to(place, misses[rows].shape).ravel()
        axis.plot(x, misses[rows].ravel(), ".", ms=3, color=colour, label=f"wave {number}")
    axis.set_yscale("symlog", linthresh=cutoff)
    reach = np.nanmax(np.abs(misses)) * 1.3
    ticks = [0, *(s * t for t in (cutoff, *np.logspace(1, 8, 8)) for s in (1, -1) if t <= reach)]
    axis.set_yticks(ticks, [f"{tick:g}".replace("-", "−") for tick in ticks])
    labels = [plotting.plain(name) for name in targets.names]
    axis.set_xticks(range(len(targets)), labels, rotation=45, ha="right", rotation_mode="anchor")
    axis.set(ylabel="run − target, in standard deviations")
    figure.legend(loc="outside right upper", frameon=False, markerscale=3)
    return figure


def inputs(region: "Region", names: list[str] | None = None) -> Figure:
    """Where each wave's runs were made."""
    names = Lattice(region).chosen(names, MOST_INPUTS)
    if len(names) < 2:
        return region.runs.plot_design()
    side, data = len(names) - 1, region.runs.inputs
    figure, axes = plotting.panels(side, side, (2.2, 1.9) if side > 1 else (4.8, 3.6))
    for position, axis in enumerate(axes):
        row, column = divmod(position, side)
        if column > row:
            axis.set_axis_off()
            continue
        x, y = (data[names[k]].values for k in (column, row + 1))
        for number, rows, colour in _by_wave(region):
            axis.plot(x[rows], y[rows], ".", ms=3, color=colour, label=f"wave {number}")
        _scaled(axis, "x", region, names[column], x, row == side - 1)
        _scaled(axis, "y", region, names[row + 1], y, not column)
    handles = axes[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside right upper", frameon=False, markerscale=3)
    return figure


def section(region: "Region", target: str, first: str, second: str) -> Figure:
    """An emulator's mean, deviation and implausibility, with other inputs at the best point."""
    lattice, wave = Lattice(region), region.waves[-1]
    if target not in wave.targets.names:
        raise InputError(f"'{target}' is not emulated", suggest(target, wave.targets.names))
    names, cells = lattice.chosen([first, second], 2), 3 * CELLS
    x, y = (lattice.values(name, lattice.edges(name, cells)) for name in names)
    best = {
        n: np.full(x.size * y.size, c[lattice.levels.argmin()]) for n, c in lattice.sample.items()
    }
    grid = best | dict(zip(names, map(np.ravel, np.meshgrid(x, y)), strict=True))
    mean, sd = (table[target].to_numpy() for table in region.predict(grid))
    found = wave.compare(
        wave.space.features(wave.space.points(grid)), wave.targets.names.index(target)
    )
    layers = {
        f"mean of {target}": mean,
        "its standard deviation": sd,
        "implausibility": wave.each(found),
    }
    figure, axes = plotting.panels(1, 3, (3.6, 2.8))
    for axis, (title, values) in zip(axes, layers.items(), strict=True):
        style = _implausible(wave.cutoff) if axis is axes[-1] else {}
        mesh = axis.pcolormesh(x, y, values.reshape(y.size, x.size), **style)
        figure.colorbar(mesh, label=plotting.plain(title))
        _scaled(axis, "x", region, first, x, True)
        _scaled(axis, "y", region, second, y, axis is axes[0])
    return figure


def _implausible(cutoff: float) -> dict[str, Any]:
    """Blue passes the cutoff, and red does not."""
    return {"cmap": "RdBu_r", "norm": colors.TwoSlopeNorm(cutoff, 0, 2 * cutoff)}


def _by_wave(region: "Region") -> list[tuple[int, Array, Any]]:
    count, waves = len(region.waves), region.runs.records["wave"].values
    shades = colormaps["viridis_r"](np.linspace(0.1, 1, count) if count > 1 else [0.6])
    rows = (np.flatnonzero(region.runs.ok & (waves == n + 1)) for n in range(count))
    return [(n + 1, r[:: len(r) // _MOST_RUNS + 1], shades[n]) for n, r in enumerate(rows)]


def _scaled(axis: Any, which: str, region: "Region", name: str, values: Array, label: bool) -> None:
    along, unknown = getattr(axis, f"{which}axis"), region.prior[name]
    low, middle, high = unknown.from_normal(np.array([[-1.0], [0.0], [1.0]]))
    if (
        values.min() > 0
        and values.max() > 8 * values.min()
        and high - middle > 1.5 * (middle - low)
    ):
        axis.set(**{f"{which}scale": "log"})
        along.set_minor_formatter(ticker.NullFormatter())
    else:
        along.set_major_locator(ticker.MaxNLocator(3))
    if label:
        along.set_label_text(plotting.label(name, getattr(unknown, "unit", "")))
    else:
        along.set_major_formatter(ticker.NullFormatter())
