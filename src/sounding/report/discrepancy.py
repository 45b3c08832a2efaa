"""What discrepancy experiments and a Bayes linear forecast add to a report."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from sounding.discrepancy.internal import Discrepancy
from sounding.problem.forecast import Forecast
from sounding.report.forecast import with_forecast
from sounding.report.page import Exhibit, Report

_MOST_OUTPUTS = 4


def external_of(forecast: Forecast) -> dict[str, Any]:
    return json.loads(forecast.final_state.attrs["external"])


def standardised_scores(forecast: Forecast) -> dict[str, dict[str, float]]:
    """Held-out errors over their standard deviations, and the mean width of the 90 % band."""
    scores = {}
    for name, data in forecast.validation.items():
        errors = ((data["observed"] - data["mean"]) / data["sd"].clip(1e-100)).values
        scores[name] = {
            "within_3_sd": float(np.mean(np.abs(errors) <= 3)),
            "standardised_rms": float(np.sqrt(np.mean(errors**2))),
            "band_width": float((data["p95"] - data["p05"]).mean()),
        }
        if "climatology_width" in forecast[name].attrs:
            scores[name]["climatology_width"] = float(forecast[name].attrs["climatology_width"])
    return scores


def with_bayes_linear(report: Report, forecast: Forecast) -> Report:
    page = with_forecast(report, forecast)
    if not all(check.passed for check in forecast.checks):
        remedy = "The misfit is more than the discrepancy allows: raise `external`, or estimate it."
        return replace(page, caveats=[remedy] * (not external_of(forecast)["estimated"]))
    own = [*_held_out(forecast), *_other_budgets(forecast), _external(forecast)]
    place = len(page.evidence) - len(report.evidence) - 1  # Before the report that it now leads.
    return replace(page, evidence=[*page.evidence[:place], *own, *page.evidence[place:]])


def _held_out(forecast: Forecast) -> list[Exhibit]:
    table = [["quantity", "within 3 sd", "root mean square", "90 % band's width", "climatology's"]]
    for name, scores in standardised_scores(forecast).items():
        widths = (
            f"{scores[k]:.3g}" if k in scores else "" for k in ("band_width", "climatology_width")
        )
        within = f"{100 * scores['within_3_sd']:.1f} %"
        table.append([name, within, f"{scores['standardised_rms']:.2f}", *widths])
    text = (
        "Each held-out error, over the standard deviation that was forecast for it. At least 95 % "
        "should lie within three, and their root mean square should be near 1. Climatology's band "
        "holds 90 % of the values observed in the calibration period."
    )
    return [Exhibit("Standardised errors", text, table=table)] if forecast.validation else []


def _other_budgets(forecast: Forecast) -> list[Exhibit]:
    names = sorted(forecast.quantities, key=lambda name: name not in forecast.validation)
    return [
        Exhibit(
            f"Where the uncertainty of {_words(name)} comes from", "", forecast.plot_budget(name)
        )
        for name in names[1:_MOST_OUTPUTS]
    ]


def _external(forecast: Forecast) -> Exhibit:
    found = external_of(forecast)
    origin = (
        "estimated from the misfit in the calibration period" if found["estimated"] else "stated"
    )
    text = f"What no experiment shows, such as a missing process. It was {origin}."
    if found["correlation"]:
        text += (
            f" Of its variance, {100 * found['lasting']:.0f} % is correlated over a time of "
            f"{found['correlation']:.3g} (days, for dates), and its correlation between outputs is "
            f"{found['link']:.2f}."
        )
    rows = [[n, f"{100 * s['share']:.1f} % + {s['floor']:.2g}"] for n, s in found["sizes"].items()]
    return Exhibit(
        "External discrepancy", text, table=[["output", "standard deviation"], *rows[:50]]
    )


def with_discrepancy(report: Report, found: Discrepancy, assumed_error: str = "") -> Report:
    summary, outputs = found.summary()["sources"], list(found.plain.outputs)[:_MOST_OUTPUTS]
    table = [["source", "screening", *(f"sd of {_words(name)}" for name in outputs), "emulated"]]
    for name, source in summary.items():
        cells = [""] * len(outputs) + ["left out"]
        if "sd" in source:
            cells = [f"{source['sd'][k]:.2g}" for k in outputs] + [
                f"{100 * source['emulated']:.0f} %"
            ]
        table.append([_words(name), source["screening"], *cells])
    text = (
        f"{found.runs:,} perturbed runs at {len(found.plain)} acceptable inputs, less the plain "
        "runs there. The table has root mean squares over each output, and the share of values "
        "whose bias or spread varies with the inputs enough to be emulated."
    )
    described = found.screening["perturbation"].to_series()
    settings = [["source", "perturbation"], *([_words(k), v] for k, v in described.items())]
    evidence = [
        Exhibit("Internal discrepancy", text, found.plot(), table),
        Exhibit(
            "The perturbations",
            "At one acceptable input: what was changed (left) and the runs that followed (right). "
            "Black is unperturbed. The sizes are assumptions, which the study file can change.",
            found.plot_perturbed(),
            settings,
        ),
    ]
    caveat = (
        f"The observations state no error, so {assumed_error} was assumed: set discrepancy.error."
    )
    caveats = [*report.caveats, *[caveat] * bool(assumed_error)]
    return replace(report, caveats=caveats, evidence=[*report.evidence, *evidence])


def _words(name: object) -> str:
    return str(name).replace("_", " ")
