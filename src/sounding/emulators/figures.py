"""Figures of an emulator's validation."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from sounding import plotting
from sounding.emulators.cross_validation import Z95
from sounding.emulators.validation import Validation
from sounding.typing import Floats

MOST_OUTPUTS, _MOST_POINTS = 4, 1000


def validation(result: Validation) -> Figure:
    """A row for each of the outputs that are emulated worst."""
    scores = result.scores()["error"]
    names = [name for name in scores.index if name in scores.nlargest(MOST_OUTPUTS)]
    figure, axes = plotting.panels(len(names), 3, size=(3.4, 2.7))
    for row, name in enumerate(names):
        parts = np.array([d[name].values.ravel() for d in (result.actual, result.mean, result.sd)])
        usable = np.flatnonzero(np.isfinite(parts).all(axis=0) & (parts[2] > 0))
        actual, mean, sd = parts[:, np.random.default_rng(0).permutation(usable)[:_MOST_POINTS]]
        against, errors, normal = axes[3 * row : 3 * row + 3]
        label = plotting.label(name, result.actual[name].attrs.get("units"))
        against.errorbar(actual, mean, Z95 * sd, fmt=".", ms=4, lw=0.5, color=plotting.BLUE)
        against.axline([np.nanmean(parts[0])] * 2, slope=1, color=plotting.GREY, lw=0.8)
        against.set(xlabel=f"simulated {label}", ylabel="emulated, with 95 % interval")
        errors.axhspan(-Z95, Z95, color=plotting.GREY, alpha=0.15, lw=0)
        errors.plot(mean, (actual - mean) / sd, ".", ms=4, color=plotting.BLUE)
        errors.set(xlabel=f"emulated {label}", ylabel="standardised error")
        _quantiles(normal, (actual - mean) / sd, "standardised", plotting.BLUE)
        if name in result.joint:
            _quantiles(normal, result.joint[name].errors, "pivoted Cholesky", plotting.ORANGE)
            normal.legend(frameon=False)
        normal.axline((0, 0), slope=1, color=plotting.GREY, lw=0.8)
        normal.set(xlabel="normal quantile", ylabel="sorted error")
    return figure


def _quantiles(axis: Any, errors: Floats, label: str, colour: str) -> None:
    expected = stats.norm.ppf((np.arange(len(errors)) + 0.5) / max(len(errors), 1))
    axis.plot(expected, np.sort(errors), ".", ms=4, color=colour, label=label)
