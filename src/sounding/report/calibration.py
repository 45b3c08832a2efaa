"""What a sampled posterior adds to a report."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from sounding.calibration.sampled import SampledPosterior
from sounding.calibration.summaries import normal_scores
from sounding.problem.checks import Check
from sounding.problem.prior import Prior
from sounding.report.page import Exhibit, Report

_MOST_ROWS = 100
_OUTER = 1.645  # The normal score beyond which a twentieth of a prior lies.
_METHODS = {
    "smc": "tempered sequential Monte Carlo",
    "nuts": "the no-U-turn sampler",
    "resampling": "importance resampling",
    "variational": "variational assimilation",
}


def with_calibration(
    report: Report,
    posteriors: Mapping[str, SampledPosterior],
    priors: Mapping[str, Prior],
    weights: Mapping[str, float],
    left_out: Mapping[str, str],
) -> Report:
    """Of several structures, the one with the most weight is shown in full."""
    shown = max(posteriors, key=lambda name: (posteriors[name].converged, weights.get(name, 0)))
    posterior, several = posteriors[shown], len(priors) > 1
    method = [_method(posterior), *([_structures(posteriors)] if several else [])]
    if not posterior.converged:
        answer = f"The calibration failed a check, so it has no answer. {_failed(posterior).detail}"
        return report.led_by(Report("Calibration", answer, None, (), method), report.title)
    which = f" of {shown}" * several
    evidence = [_parameters(posterior, priors[shown], which), *method]
    if posterior.table.sizes["parameter"] > 1:
        text = "Inputs that lie along a ridge are fixed by the data only in combination."
        evidence.append(Exhibit(f"Pairs of inputs{which}", text, posterior.plot_pairs()))
    if any(fit["observed"].count() >= 10 for fit in posterior.fits.values()):
        evidence.append(
            Exhibit(f"Fit{which} in the calibration", figure=posterior.plot_residuals())
        )
    caveats = [
        f"{name} is left out: its calibration failed. {why}" for name, why in left_out.items()
    ]
    if posterior.failures:
        caveats.append(
            f"{posterior.failures:,} of {posterior.runs:,} runs failed (mostly: "
            f"{next(iter(posterior.reasons), 'unknown')}), and their inputs count as impossible."
        )
    answer = _answer(posterior, priors[shown], which)
    lead = Report("Calibration", answer, posterior.plot(), caveats, evidence)
    return report.led_by(lead, report.title)


def _failed(posterior: SampledPosterior) -> Check:
    return next(check for check in posterior.checks if not check.passed)


def _narrowing(posterior: SampledPosterior, prior: Prior) -> pd.Series:
    """The share of each prior's spread that is left."""
    table = posterior.summary().to_dataframe()
    plain = table["sd"] / table["prior_sd"]
    return normal_scores(prior, posterior.draws).std().reindex(table.index).fillna(plain)


def _answer(posterior: SampledPosterior, prior: Prior, which: str) -> str:
    table = posterior.summary().to_dataframe()
    table = table.loc[[name for name in table.index if name in posterior.inputs] or table.index]
    narrowing = _narrowing(posterior, prior)[table.index]
    row, unit = table.loc[name := narrowing.idxmin()], table["unit"][narrowing.idxmin()]
    if narrowing.min() > 0.9:
        return (
            f"The observations say little about the inputs{which}: each keeps its prior's spread."
        )
    digits = int(np.clip(2 + np.log10(abs(row.p50) / (row.sd or 1) + 1), 3, 8))
    median, low, high = (f"{row[key]:.{digits}g}" for key in ("p50", "p05", "p95"))
    value = f"{median} {unit}".removesuffix(" 1").strip()
    halved = f" {(narrowing < 0.5).sum()} of {len(table)} inputs lose over half of their spread."
    return (
        f"Among the inputs{which}, the observations say most about {name}: it is "
        f"{value}, with a 90 % interval from {low} to {high}."
    ) + halved * (len(table) > 1)


def _parameters(posterior: SampledPosterior, prior: Prior, which: str) -> Exhibit:
    table: list[list[object]] = [
        ["input", "prior", "unit", "median", "5 %", "95 %", "spread left", "R-hat"]
    ]
    left = _narrowing(posterior, prior)
    for name, row in posterior.summary().to_dataframe().head(_MOST_ROWS).iterrows():
        choice = name not in posterior.draws and "=" in str(name)
        levels = [f"{row[key]:.4g}" for key in ("p50", "p05", "p95")]
        levels = [f"chance {row['mean']:.2f}", "", ""] if choice else levels
        r_hat = "" if np.isnan(row.r_hat) else f"{row.r_hat:.3f}"
        ratio = f"{left[name]:.2f}" if row.prior_sd else ""
        table.append([name, prior.get(str(name), ""), row.unit, *levels, ratio, r_hat])
    text = "The spread left is a share of the prior's, on the scale where that is Gaussian."
    medians = normal_scores(prior, posterior.draws).median()
    if pressed := ", ".join(medians.index[medians.abs() > _OUTER]):
        text += (
            f" The draws lie mostly in an outer twentieth of the prior of {pressed}. A prior may "
            "be too narrow, or an input may be making up for a fault of the model."
        )
    return Exhibit(f"Posterior{which}", text, table=table)


def _method(posterior: SampledPosterior) -> Exhibit:
    name = _METHODS.get(posterior.method, posterior.method)
    text = (
        f"The method is {name}, because {posterior.reason.rstrip('.')}. It took "
        f"{posterior.runs:,} runs. The mean squared residual, over the errors, is "
        f"{posterior.misfit:.3g}."
    )
    for output, weight in posterior.weights.items():
        if weight < 1:
            count = int(posterior.fits[output]["observed"].count())
            text += (
                f" The residuals of {output} are correlated, uneven or larger than stated, so its "
                f"{count:,} observations count as {weight * count:,.0f}."
            )
    return Exhibit("Method", text)


def _structures(posteriors: Mapping[str, SampledPosterior]) -> Exhibit:
    rows = [
        [
            name,
            "yes" if found.converged else "no",
            found.table.sizes["parameter"],
            f"{found.runs:,}",
        ]
        for name, found in posteriors.items()
    ]
    text = "results.nc has each posterior under structures/."
    header = ["structure", "converged", "unknowns", "runs"]
    return Exhibit("Calibration of each structure", text, table=[header, *rows])
