"""The figures of a field's calibration and of its forecast."""

import numpy as np
import xarray as xr
from matplotlib import colors
from matplotlib.figure import Figure

from sounding import plotting
from sounding.fields.atlas import Atlas, bulk, signed
from sounding.typing import Floats


def plot_fields(calibration: xr.Dataset) -> Figure:
    """Each field's most probable value, beside its standard deviation."""
    atlas, names = Atlas(calibration), calibration["field"].values.tolist()
    shown = {name: (f"{name}, most probable", "viridis") for name in names}
    shown |= {f"{name}_sd": (f"{name}, standard deviation", "cividis") for name in names}
    order = [key for name in names for key in (name, f"{name}_sd") if key in calibration]
    figure, axes = atlas.panels(len(names), len(order) // len(names))
    for axis, key in zip(axes, order, strict=True):
        image, (title, palette) = atlas.image(calibration[key].values), shown[key]
        atlas.draw(axis, image, title, calibration[key].attrs["units"], cmap=palette, **bulk(image))
    return figure


def plot_fit(calibration: xr.Dataset) -> Figure:
    """The observed and modelled field (its size, if a vector), and the residuals."""
    atlas, name = Atlas(calibration), calibration.attrs["solution"]
    unit, vector = calibration[name].attrs["units"], "component" in calibration[name].dims
    residuals = calibration["residual"].dropna("point")
    points = np.column_stack([calibration["x"], calibration["y"]])

    def size(key: str) -> Floats:
        values = calibration[key].values
        return np.linalg.norm(values, axis=1) if vector else values

    observed = atlas.scattered(points, size("observed"))
    modelled, difference = atlas.image(size(name)), size("modelled") - size("observed")
    low, high = bulk(modelled).values()
    wide = vector and high > 30 * low
    norm = colors.LogNorm(max(low, high / 1e3), high) if wide else colors.Normalize(low, high)
    figure, (first, second, third, last) = atlas.panels(2, 2)
    word = f"|{name}|" if vector else name
    atlas.draw(first, observed, f"observed {word}", unit, cmap="viridis", norm=norm)
    atlas.draw(second, modelled, f"modelled {word}", unit, cmap="viridis", norm=norm)
    missed = atlas.scattered(points, difference)
    atlas.draw(third, missed, "modelled less observed", unit, **signed(missed))

    edges = np.linspace(-6, 6, 61)
    last.hist(residuals.values.ravel().clip(-6, 6), edges, density=True, color=plotting.BLUE)
    last.plot(
        edges, np.exp(-(edges**2) / 2) / np.sqrt(2 * np.pi), "k", lw=1, label="standard normal"
    )
    last.set(xlabel="residual over its error", ylabel="density", yscale="log", ylim=(1e-4, 2))
    last.legend(frameon=False, loc="upper right")
    return figure


def plot_spectrum(calibration: xr.Dataset) -> Figure:
    """The search for the mode, and the leading eigenvalues there."""
    figure, axes = plotting.panels(1, 1 + ("eigenvalue" in calibration))
    axes[0].semilogy(calibration["cost"], ".-", color=plotting.BLUE)
    axes[0].set(xlabel="step", ylabel="cost")
    for axis in axes[1:]:
        values = np.abs(calibration["eigenvalue"].values)
        axis.semilogy(np.arange(len(values)) + 1, values, ".", color=plotting.BLUE)
        axis.set(xlabel="mode", ylabel="eigenvalue: data's weight over the prior's")
    for axis in axes:
        axis.locator_params(axis="x", integer=True)
    return figure
