"""Figures of retrieved leaf area."""

import numpy as np
import xarray as xr
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from sounding.models.canopy.leaf_area import Flag
from sounding.plotting import BLUE, GREY, ORANGE, PURPLE, RED, panels

_UNIT = "(m² m⁻²)"
_MOST_ACROSS, _MOST_PLOTS = 800, 2000


def maps(data: xr.Dataset) -> Figure:
    """Leaf area, its uncertainty, and why any pixel has neither."""
    step = max(data["flag"].shape) // _MOST_ACROSS + 1
    data = data.isel(x=slice(None, None, step), y=slice(None, None, step))
    figure, axes = panels(1, 3, size=(4.0, 4.6))
    meanings = data["flag"].attrs["flag_meanings"].replace("_", "\n").split(" ")
    colours = ListedColormap(["#eeeeee", GREY, BLUE, PURPLE, RED])
    styles = {
        "lai_mean": (f"leaf area index {_UNIT}", {"cmap": "viridis", "vmin": 0}),
        "lai_sd": (f"its standard deviation {_UNIT}", {"cmap": "magma", "vmin": 0}),
        "flag": ("flag", {"cmap": colours, "vmin": -0.5, "vmax": len(meanings) - 0.5}),
    }
    for axis, (name, (title, style)) in zip(axes, styles.items(), strict=True):
        image = axis.pcolormesh(data["x"] / 1e3, data["y"] / 1e3, data[name], **style)
        axis.set(aspect="equal", xlabel="x (km)", title=title)
        axis.locator_params(nbins=4)
        axis.ticklabel_format(useOffset=False)
        bar = figure.colorbar(image, ax=axis, location="bottom")
    bar.set_ticks(range(len(meanings)), labels=meanings, fontsize=8)
    axes[0].set_ylabel("y (km)")
    return figure


def plots(data: xr.Dataset) -> Figure:
    """Each plot's mean and 90 % interval, against its measurement if there is one."""
    data = data.isel(line=slice(None, None, data.sizes["line"] // _MOST_PLOTS + 1))
    figure, [axis] = panels(size=(6.0, 4.6))
    at = data.get("measured", data["line"])
    axis.vlines(at, data["lai_p05"], data["lai_p95"], color=BLUE, alpha=0.25, label="90 % interval")
    axis.plot(at, data["lai_mean"], "o", color=BLUE, markersize=3, label="posterior mean")
    axis.set(xlabel="line of the table", ylabel=f"retrieved leaf area index {_UNIT}")
    if "measured" in data:
        axis.axline((0, 0), slope=1, color=ORANGE, label="equality")
        axis.set(xlabel=f"measured leaf area index {_UNIT}", aspect="equal")
    axis.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def diagnostics(data: xr.Dataset) -> Figure:
    """How much the reflectances narrow the prior, and how well the model fits them."""
    figure, (spread, fit) = panels(1, 2)
    step = data["flag"].size // _MOST_PLOTS + 1
    mean, sd, misfit = (data[name].values.ravel() for name in ("lai_mean", "lai_sd", "misfit"))
    spread.plot(mean[::step], sd[::step], ".", color=BLUE, markersize=3, alpha=0.5)
    spread.axhline(data.attrs["prior_sd"], color=GREY, linestyle="--", label="prior")
    spread.set(xlabel=f"leaf area index {_UNIT}", ylabel=f"standard deviation {_UNIT}")
    spread.set_ylim(0, 1.25 * data.attrs["prior_sd"])
    spread.legend(frameon=False, loc="upper left")
    flag = data["flag"].values.ravel()
    groups = [misfit[flag == each].clip(0.01, 100) for each in (Flag.RETRIEVED, Flag.UNEXPLAINED)]
    names = ["retrieved", "unexplained"]
    fit.hist(groups, np.geomspace(0.01, 100, 50), stacked=True, color=[BLUE, RED], label=names)
    fit.set(xscale="log", xlabel="best member's misfit", ylabel="spectra")
    fit.legend(frameon=False)
    return figure
