"""The figures of a PDE's forecast."""

import numpy as np
import xarray as xr
from matplotlib import colors
from matplotlib.figure import Figure

from sounding import plotting
from sounding.fields.atlas import Atlas, signed


def plot_sensitivity(band: xr.Dataset) -> Figure:
    """How a quantity responds to each field, at the mapped times."""
    atlas, times = Atlas(band), band["map_time"].values
    names = [str(name) for name in band if str(name).endswith("_sensitivity")]
    figure, axes = atlas.panels(len(times), len(names))
    for column, name in enumerate(names):
        images = [atlas.image(values) for values in band[name].values]
        style, unit = (
            signed(np.array(images), decades=2),
            f"{band['mean'].attrs['units']} m-2 per unit",
        )
        for axis, image, time in zip(axes[column :: len(names)], images, times, strict=True):
            title = f"to {name.removesuffix('_sensitivity')}, at year {time:g}"
            atlas.draw(axis, image, title, unit, **style)
    return figure


def plot_truncation(band: xr.Dataset) -> Figure:
    """The final standard deviation as eigenpairs are added, against the exact one."""
    figure, (axis,) = plotting.panels(size=(6.5, 3.4))
    last = band.isel(time=-1)
    last["calibration_sd"] = last.get("calibration_sd", last["sd"])
    truncated = [last["prior_sd"], *last["low_rank_sd"]]
    axis.plot(truncated, ".-", color=plotting.ORANGE, label="low rank")
    axis.axhline(last["calibration_sd"], color=plotting.BLUE, label="exact")
    axis.set(xlabel="eigenpairs", yscale="log" if last["calibration_sd"] > 0 else "linear")
    axis.set_ylabel(plotting.label("standard deviation", last["sd"].attrs["units"]))
    axis.legend(frameon=False)
    return figure


def plot_survey(band: xr.Dataset) -> Figure:
    """The final value's response to each observation, and what a new one would gain."""
    atlas, response = Atlas(band), band["observation_response"]
    points = np.column_stack([band["x"], band["y"]])
    parts = response.values.reshape(len(points), -1).T
    worth = band.get("measurement_worth")
    figure, axes = atlas.panels(-(-(len(parts) + 1) // 2), 2)
    unit = f"{band['mean'].attrs['units']} per unit"
    images = [atlas.scattered(points, part) for part in parts]
    for axis, image, letter in zip(axes, images, "xy", strict=False):
        title = f"response to each observation{f', along {letter}' * (len(parts) > 1)}"
        atlas.draw(axis, image, title, unit, **signed(np.array(images), decades=2))
    shown = len(parts)
    if worth is not None and worth.max() > 0:
        share = worth.values / band["calibration_sd"].values[-1] ** 2
        image = atlas.image(100 * (1 - np.sqrt(1 - share.clip(max=1))))
        most = float(np.nanmax(image))
        norm = colors.LogNorm(most / 1e3, most)
        title, unit = "narrowing by one more measurement", "% of the calibration's band"
        atlas.draw(axes[shown], image.clip(min=most / 1e3), title, unit, cmap="magma_r", norm=norm)
        shown += 1
    for axis in axes[shown:]:
        axis.remove()
    return figure


def plot_samples(name: str, band: xr.Dataset) -> Figure:
    """The nonlinear samples among both bands, and at the end against their linear predictions."""
    figure, (left, right) = plotting.panels(1, 2)
    time, unit = band["time"], band["mean"].attrs["units"]
    left.plot(time, band["samples"].T, color=plotting.GREY, linewidth=0.5)
    for kind, colour in (("linear", plotting.BLUE), ("sampled", plotting.ORANGE)):
        mean, reach = band[f"{kind}_mean"], 1.645 * band[f"{kind}_sd"]
        shade = {"color": colour, "alpha": 0.3, "linewidth": 0, "label": f"{kind} 90 % band"}
        left.fill_between(time, mean - reach, mean + reach, **shade)
    left.set(xlabel=plotting.label("time", time.attrs["units"]), ylabel=plotting.label(name, unit))
    left.legend(frameon=False)
    last = band.isel(time=-1)
    right.axline([last["linear_mean"].item()] * 2, slope=1, linestyle=":", color=plotting.GREY)
    right.plot(last["linear_samples"], last["samples"], "o", color=plotting.ORANGE)
    right.set_xlabel(plotting.label("linear prediction at the end", unit))
    right.set_ylabel(plotting.label("nonlinear sample at the end", unit))
    return figure
