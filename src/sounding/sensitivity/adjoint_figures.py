"""The figure of an output's derivatives."""

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from sounding import plotting

_BARS, _LINES = 15, (plotting.BLUE, plotting.ORANGE, plotting.GREEN, plotting.PURPLE)


def derivatives_figure(name: str, data: xr.Dataset, sizes: pd.Series) -> Figure:
    """The inputs ranked; the leading ones through time; and the pull of each forcing series."""
    effect, unit = data["effect"], data["effect"].attrs.get("units")
    series = list(data["series"].values) if "forcing" in data else []
    count = 1 + (effect.ndim == 2) + len(series)
    figure, axes = plotting.panels(-(-count // 2), min(count, 2), (5.4, 3.4))
    leading = sizes.sort_values(ascending=False)[:_BARS]
    axes[0].barh([plotting.label(key) for key in leading.index], leading, color=plotting.BLUE)
    axes[0].invert_yaxis()
    axes[0].set_xlabel(plotting.label(f"RMS change in {name} for one prior sd", unit))
    if effect.ndim == 2:
        along = effect[effect.dims[1]]
        for key, colour in zip(leading.index, _LINES, strict=False):
            line = {"color": colour, "linewidth": 0.8, "label": plotting.label(key)}
            axes[1].plot(along, effect.sel(input=key), **line)
        axes[1].set(xlabel=plotting.label(along.name), ylabel=plotting.label("change", unit))
        axes[1].legend(frameon=False, fontsize="small")
    for axis, key in zip(axes[count - len(series) :], series, strict=False):
        axis.plot(data["step"], data["forcing"].sel(series=key), color=plotting.BLUE, linewidth=0.8)
        axis.set_title(
            plotting.label(f"mean {name} for a unit of {key} in one step"), size="medium"
        )
        axis.set(xlabel="time", ylabel=plotting.label("change", unit))
    for axis in axes[1:]:
        axis.tick_params("x", labelrotation=30)
    for axis in axes[count:]:
        axis.set_visible(False)
    return figure
