"""What a forecast adds to a report."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from sounding.problem.forecast import Forecast
from sounding.problem.period import Period, time_of
from sounding.report.page import Exhibit, Report

_MOST_FIGURES, _MOST_ROWS, _FEW = 8, 50, 10
_BY_CHANCE = 0.05  # A sound band misses one value in ten, so one miss shows nothing.
_SCORES = {
    "count": ("values", "{:,}"),
    "rmse": ("RMSE", "{:.3g}"),
    "model_rmse": ("model alone", "{:.3g}"),
    "climatology_rmse": ("climatology's", "{:.3g}"),
    "nse": ("NSE", "{:.2f}"),
    "kge": ("KGE", "{:.2f}"),
    "crps": ("CRPS", "{:.3g}"),
    "climatology_crps": ("climatology's", "{:.3g}"),
    "coverage90": ("in 90 % band", "{:.0%}"),
    "coverage90_high": ("highest tenth", "{:.0%}"),
}


def with_forecast(report: Report, forecast: Forecast) -> Report:
    """Put the forecast first, and keep the rest as evidence."""
    if failed := [check.detail for check in forecast.checks if not check.passed]:
        answer = f"The forecast failed a check, so it is not given. {failed[0]}"
        return report.led_by(Report("Forecast", answer), report.title)
    names = sorted(forecast.quantities, key=lambda name: name not in forecast.validation)
    first, evidence = names[0], [*_scores(forecast), *_weights(forecast)]
    for name in names[1:_MOST_FIGURES]:
        if forecast[name]["mean"].ndim:
            evidence.append(Exhibit(f"Forecast of {_words(name)}", "", forecast.plot(name)))
    text = "The share of the forecast's variance that each source adds."
    evidence += [
        *_numbers(forecast),
        Exhibit(
            "Where the uncertainty comes from", text, forecast.plot_budget(first), _budget(forecast)
        ),
    ]
    caveats = [*_misses(forecast), _sources(forecast, first), *forecast.caveats]
    lead = Report("Forecast", _answer(forecast, first), forecast.plot(first), caveats, evidence)
    if report.title == "Calibration":  # What it left out is missing from the forecast too.
        lead, report = (
            replace(lead, caveats=[*caveats, *report.caveats]),
            replace(report, caveats=()),
        )
    return report.led_by(lead, report.title)


def _words(name: object) -> str:
    return str(name).replace("_", " ")


def _answer(forecast: Forecast, name: str) -> str:
    band, scores = forecast[name], forecast.scores().get(name, {})
    mean, low, high = (f"{float(band[key].mean()):.3g}" for key in ("mean", "p05", "p95"))
    unit = f" {band['mean'].attrs['units']}".removesuffix(" 1").rstrip()
    if not band["mean"].ndim:
        return f"The forecast of {name} is {mean}{unit}, with a 90 % band from {low} to {high}."
    time = time_of(band["mean"])
    when = "" if time is None else f"From {Period.spanning(time.values)}, "
    answer = f"{when}{_words(name)} is forecast to average {mean}{unit}"
    if not scores:
        return f"{answer}, with a 90 % band that averages {low} to {high}."
    skill = (
        f"an NSE of {scores['nse']:.2f}"
        if scores["nse"] and (scores["count"] or 0) >= _FEW
        else f"an RMSE of {scores['rmse']:.3g}"
    )
    return (
        f"{answer}; against {scores['count']:,} observations that it was not fitted to it has "
        f"{skill}, and its 90 % band holds {_held(scores)} of them."
    )


def _held(scores: dict[str, Any]) -> str:
    """A few are counted, since a percentage of them would mislead."""
    share, count = scores["coverage90"], scores["count"]
    return _percent(share) if share and count >= _FEW else str(round(share * count) or "none")


def _sources(forecast: Forecast, name: str) -> str:
    shares = sorted(forecast.shares(name).items(), key=lambda pair: -pair[1])
    listed = ", ".join(f"{_words(source)} ({_percent(share)})" for source, share in shares)
    return f"The band includes these sources, with their shares of its variance: {listed}."


def _misses(forecast: Forecast) -> list[str]:
    """Held-out data cannot repair a forecast, or they would no longer be held out."""
    caveats = []
    for name, scores in forecast.scores().items():
        count, held = scores["count"] or 1, scores["coverage90"] or 0
        if held < 0.8 and special.bdtr(round(held * count), count, 0.9) < _BY_CHANCE:
            caveats.append(
                f"The band of {_words(name)} holds {'only ' * bool(held)}{_held(scores)} of the "
                f"{count:,} held-out observations: treat it as too narrow."
            )
        if count >= 12 and (scores.get("climatology_crps") or np.inf) < (scores["crps"] or 0):
            caveats.append(f"Climatology forecasts {_words(name)} better, by the CRPS.")
    return caveats or (
        [] if forecast.validation else ["No held-out observations test this forecast."]
    )


def _scores(forecast: Forecast) -> list[Exhibit]:
    if not (found := forecast.scores()):
        return []
    keys = [key for key in _SCORES if any(key in scores for scores in found.values())]
    if not any(band.attrs.get("corrected") for band in forecast.quantities.values()):
        keys = [key for key in keys if key != "model_rmse"]
    table = [["quantity", *(_SCORES[key][0] for key in keys)]]
    for name, scores in list(found.items())[:_MOST_ROWS]:
        if (scores["count"] or 0) < _FEW:  # An efficiency of a few values is mostly chance.
            scores = scores | {"nse": None, "kge": None}
        cells = ["" if scores.get(k) is None else _SCORES[k][1].format(scores[k]) for k in keys]
        table.append([name, *(cell.replace("%", " %") for cell in cells)])
    text = (
        "No observation scored here was used in any fit. NSE and KGE are 1 for a perfect forecast. "
        "The RMSE, and the CRPS, which judges the whole band, are in the quantity's unit; lower "
        "is better. Climatology is what was observed before, in the same calendar month where "
        "three years show it. The highest tenth is chosen by the forecast."
    )
    first, exhibits = next(iter(found)), [Exhibit("Scores on held-out data", text, table=table)]
    if forecast.validation[first].sizes["point"] >= _FEW:
        text = (
            "A band that holds follows the diagonal. Above it, the band is wider than it need be."
        )
        exhibits.append(Exhibit("Reliability", text, forecast.plot_reliability(first)))
    return exhibits


def _weights(forecast: Forecast) -> list[Exhibit]:
    if len(forecast.weights) < 2:
        return []
    ranked = sorted(forecast.weights.items(), key=lambda pair: -pair[1])
    text = (
        "The forecast mixes these structures. Each block of the calibration period was left out in "
        "turn, and the weights are those whose mixture best predicts the blocks left out."
    )
    table = [["structure", "weight"], *([name, f"{weight:.2f}"] for name, weight in ranked)]
    return [Exhibit("Structures", text, table=table)]


def _numbers(forecast: Forecast) -> list[Exhibit]:
    single = {name: band for name, band in forecast.quantities.items() if not band["mean"].ndim}
    rows = [[name, band["mean"].attrs["units"], *_cells(band)] for name, band in single.items()]
    header = ["quantity", "unit", "mean", "sd", "5 %", "95 %", "sd before calibration"]
    return [Exhibit("Single numbers", table=[header, *rows[:_MOST_ROWS]])] if rows else []


def _cells(band: xr.Dataset) -> list[str]:
    keys = ("mean", "sd", "p05", "p95", "prior_sd")
    return [f"{float(band[key]):.4g}" if key in band else "" for key in keys]


def _budget(forecast: Forecast) -> list[list[str]]:
    shares = {name: forecast.shares(name) for name in list(forecast.quantities)[:_MOST_ROWS]}
    sources = list(dict.fromkeys(source for found in shares.values() for source in found))
    rows = [
        [name, *(_percent(found[source]) if source in found else "" for source in sources)]
        for name, found in shares.items()
    ]
    return [["quantity", *map(_words, sources)], *rows] if len(rows) > 1 else []


def _percent(share: float | None) -> str:
    return f"{100 * (share or 0):.0f} %" if (share or 0) >= 0.01 else "under 1 %"
