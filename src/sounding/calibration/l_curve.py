"""How the fit, and anything forecast from it, depend on the strength of the prior."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from sounding import plotting, progress
from sounding.calibration.laplace import LaplacePosterior
from sounding.errors import ComputationError, InputError
from sounding.fields.optimum import refit

FACTORS = (1 / 27, 1 / 9, 1 / 3, 1, 3, 9)

Measure = Callable[[LaplacePosterior], Mapping[str, float]]


@dataclass(frozen=True)
class LCurve:
    """`table` has the `misfit`, `size` and `curvature` at each `factor`; NaN where a search failed.

    The misfit is the residuals' length in their own metric, and the size is the fields' in that of
    the prior as it was.
    """

    table: xr.Dataset

    @property
    def corner(self) -> float:
        """The factor at which the curve, on logarithmic axes, bends most."""
        return self.table["curvature"].idxmax().item()

    @property
    def bracketed(self) -> bool:
        """Whether there is a corner, with factors on both sides of it."""
        known = self.table["curvature"].dropna("factor")
        return bool(known.max() > 0 and self.corner not in known["factor"].values[[0, -1]])

    def plot(self, label: str = "forecast") -> Figure:
        """The curve and, if a `mean` and `sd` were measured, their 90 % band at each factor."""
        table, measured = self.table.dropna("factor", subset=["size"]), "sd" in self.table
        figure, (curve, *others) = plotting.panels(1, 1 + measured)
        curve.loglog(table["misfit"], table["size"], "o-", color=plotting.BLUE)
        curve.set(xlabel="misfit: length of the residuals", ylabel="size of the fields")
        for _, row in table.groupby("factor"):
            text, place = f"×{row['factor'].item():.2g}", (row["misfit"], row["size"])
            curve.annotate(text, [x.item() for x in place], (5, 5), textcoords="offset points")
        corner, ring = table.sel(factor=self.corner), {"ms": 13, "mfc": "none", "label": "corner"}
        curve.plot(corner["misfit"], corner["size"], "o", color=plotting.RED, **ring)
        curve.legend(frameon=False)
        curve.tick_params(axis="x", which="both", labelrotation=45)
        for axis in others:
            axis.errorbar(table["factor"], table["mean"], 1.645 * table["sd"], fmt="o", capsize=3)
            axis.axvline(self.corner, color=plotting.RED, linestyle=":")
            axis.set(xscale="log", xlabel="factor on the prior's standard deviations", ylabel=label)
        return figure


def l_curve(
    posterior: LaplacePosterior,
    factors: Sequence[float] = FACTORS,
    measure: Measure | None = None,
    iterations: int = 300,
) -> LCurve:
    """Calibrate with every field's `sd` multiplied by each factor, and the errors held as they are.

    The searches work outwards from 1, each starting from the last. `measure` adds to the table.
    """
    posterior.require_converged()
    if len(set(factors)) < 3 or not all(0 < factor < np.inf for factor in factors):
        raise InputError("they make no curve", "Give three or more, all positive", place="factors")
    problem, rows, ordered = posterior.problem, {}, sorted(set(factors))
    with progress.bar("L-curve", len(ordered)) as advance:
        for side in ([f for f in ordered[::-1] if f <= 1], [f for f in ordered if f > 1]):
            optimum = posterior.optimum
            for factor in side:
                scales = {f"{k}.sd": factor * field.sd for k, field in problem.fields.items()}
                optimum = refit(weaker := problem.rescaled(scales), optimum, iterations)
                found = LaplacePosterior(weaker, optimum, posterior.hessian, eigenpairs=1)
                if found.decrement < 1:
                    # A fit that is poor because the prior is strong is part of the curve.
                    found.checks = found.checks[:1]
                    rows[factor] = _point(found, factor) | dict(measure(found) if measure else {})
                advance()
    if len(rows) < 3:
        raise ComputationError("fewer than three of the L-curve's searches converged")
    table = pd.DataFrame.from_dict(rows, "index").reindex(ordered).rename_axis("factor")
    return LCurve(table.to_xarray())


def _point(found: LaplacePosterior, factor: float) -> dict[str, float]:
    """At an optimum the curve's slope is −1/t, so its curvature takes only one more solve."""
    fit, gaussian = found.fit, found.gaussian
    squares, pull = fit.squares / found.optimum.scale**2, fit.latent - found.problem.mean
    t = fit.penalty / squares
    rate = 2 * gaussian.variances(gaussian.here.prior(pull[:, None]))[0] / fit.penalty
    curvature = 2 * t * (1 - rate - t * rate) / (rate * (1 + t**2) ** 1.5)
    return {"misfit": squares**0.5, "size": factor * fit.penalty**0.5, "curvature": curvature}
