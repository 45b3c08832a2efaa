"""What an emulator and its sensitivity indices add to a report."""

from dataclasses import replace

import numpy as np
import xarray as xr

from sounding.emulators.emulator import Emulator
from sounding.emulators.response import Response
from sounding.ensemble.runs import Runs
from sounding.report.page import Exhibit, Report
from sounding.sensitivity import figures
from sounding.sensitivity.indices import INTERVAL, KINDS, Sensitivity
from sounding.sensitivity.morris import Screening

_MOST_ROWS, _MOST_SERIES, _NOTABLE = 100, 4, 0.01
_HEADINGS = {"first": "first-order", "total": "total", "shapley": "Shapley effect"}


def with_emulator(report: Report, emulator: Emulator) -> Report:
    """Put the emulator's accuracy first, and keep the rest as evidence."""
    validation = emulator.validate()
    scores = validation.scores()
    worst = scores["error"].idxmax()
    answer = (
        f"An emulator of {emulator.runs.ok.sum():,} runs predicts {worst} with an error of "
        f"{_percent(scores['error'][worst])} of its standard deviation"
        f"{', and every other output as well or better' if len(scores) > 1 else ''}."
    )
    table: list[list[object]] = [["output", "RMSE", "of its sd", "95 % coverage", "kernel"]]
    for name, row in scores.head(_MOST_ROWS).iterrows():
        rmse = f"{row.rmse:.3g} {validation.actual[name].attrs.get('units', '')}"
        kernel = _kernel(emulator, emulator.responses[str(name)])
        table.append([name, rmse, _percent(row.error), _percent(row.coverage), kernel])
    text = (
        "Each run is predicted from the others. The variance is widened until those predictions "
        "cover, so runs that the emulator has never seen are a sterner test."
    )
    exhibits = [Exhibit("Emulator", text, table=table)]
    return report.led_by(Report("Emulator", answer, validation.plot(), (), exhibits), "Runs")


def with_sensitivity(report: Report, result: Sensitivity) -> Report:
    if not result:
        return replace(report, caveats=[*report.caveats, "No output varies, so none has indices."])
    exhibits = [*_effects(result), _indices(result), *_interactions(result)]
    for name in result.series[:_MOST_SERIES]:
        text = "Medians and 95 % bands. The table above is for the series as a whole."
        exhibits.append(Exhibit(f"Indices along {name}", text, result.plot_series(name)))
    caveats = list(result.caveats)
    first = next(iter(result.values()))
    if len(result) > figures.MOST_OUTPUTS or first.sizes["input"] > figures.MOST_INPUTS:
        caveats.append(
            f"Figures have at most the first {figures.MOST_OUTPUTS} outputs, and the "
            f"{figures.MOST_INPUTS} inputs that matter most. summary.json has them all."
        )
    lead = Report("Sensitivity", _answer(result), result.plot(), caveats, exhibits)
    return report.led_by(lead, "Cross-validation" if report.title == "Emulator" else "Runs")


def with_screening(report: Report, screening: Screening) -> Report:
    table = screening.table.sort_values("mu_star", ascending=False)
    output = screening.table.index[0][0]
    ranked = table.loc[output].index
    answer = f"By Morris's screening, {output} depends most on {', then '.join(ranked[:3])}."
    rows = [
        [*names, *(f"{value:.3g}" for value in (row.mu_star, row.error, row.sigma, row.pairs))]
        for names, row in table.head(_MOST_ROWS).iterrows()
    ]
    header = ["output", "input", "μ*", "its standard error", "σ", "effects"]
    caveat = "Screening ranks the inputs. It does not say what share of the variance each explains."
    exhibit = Exhibit("Elementary effects", table=[header, *rows])
    return report.led_by(Report("Screening", answer, screening.plot(), [caveat], [exhibit]), "Runs")


def with_predictions(report: Report, rows: Runs) -> Report:
    """`rows` have any doubt about them as their status."""
    caveats = [
        f"{count:,} of the {len(rows):,} rows of predictions.csv are guesses, because {doubt}."
        for doubt, count in list(rows.reasons().items())[:3]
    ]
    return replace(report, caveats=[*caveats, *report.caveats])


def _answer(result: Sensitivity) -> str:
    output, data = next(iter(result.items()))
    kind = next(kind for kind in ("shapley", "total", "first") if kind in data)
    low, median, high = data[kind].sel(quantile=INTERVAL).values
    best = median.argmax()
    how = {"total": " with its interactions", "first": " alone", "shapley": ""}[kind]
    rivals = [str(n) for n in data["input"].values[(high >= low[best]) & (median < median[best])]]
    doubt = f", though {' or '.join(rivals[:3])} may matter as much" if rivals else ""
    return (
        f"{output} depends most on {data['input'].values[best]}, which{how} accounts for "
        f"{100 * median[best]:.1f} % of its variance (95 % interval {100 * low[best]:.1f} to "
        f"{100 * high[best]:.1f} %){doubt}.{_alone(data, best) if kind == 'total' else ''}"
    )


def _alone(data: xr.Dataset, position: np.intp) -> str:
    """A total near 100 % would otherwise read as if nothing else mattered."""
    first, total = (data[kind].sel(quantile=0.5).values[position] for kind in ("first", "total"))
    return f" Alone it accounts for {100 * first:.1f} %." if total - first > _NOTABLE else ""


def _effects(result: Sensitivity) -> list[Exhibit]:
    if not any("effect" in data for data in result.values()):
        return []
    text = "How the mean output moves as one input crosses its range: medians and 95 % bands."
    return [Exhibit("Main effects", text, result.plot_effects())]


def _indices(result: Sensitivity) -> Exhibit:
    summary, rows = result.summary(), []
    kinds = [kind for kind in KINDS if kind in next(iter(result.values()))]
    selected = any("inclusion" in data for data in result.values())
    for output, inputs in summary.items():
        for name, found in sorted(inputs.items(), key=lambda item: -item[1][kinds[-1]][1]):
            chance = f"{found['inclusion']:.2f}" if "inclusion" in found else ""
            rows.append([output, name, *(_interval(found[k]) for k in kinds), *[chance] * selected])
    header = ["output", "input", *(_HEADINGS[k] for k in kinds), *["chance active"] * selected]
    text = f"{result.method} Medians, with 95 % intervals."
    if "total" in kinds:
        text += " A total above the first-order index means that the input interacts with others."
    if len(rows) > _MOST_ROWS:
        text += f" summary.json has {len(rows) - _MOST_ROWS:,} more rows."
    return Exhibit("Indices", text, table=[header, *rows[:_MOST_ROWS]])


def _interactions(result: Sensitivity) -> list[Exhibit]:
    rows = [[output, *row] for output, data in result.items() for row in _pairs(data)]
    text = f"Pairs that together explain over {_percent(_NOTABLE)} beyond what each does alone."
    table = [["output", "pair", "second-order"], *rows[:_MOST_ROWS]]
    return [Exhibit("Interactions", text, table=table)] if rows else []


def _pairs(data: xr.Dataset) -> list[list[str]]:
    if "second" not in data:
        return []
    second, names = data["second"].sel(quantile=INTERVAL).values, data["input"].values
    pairs = sorted(np.argwhere(np.triu(second[1]) > _NOTABLE), key=lambda p: -second[1][*p])
    return [[f"{names[a]} and {names[b]}", _interval(list(second[:, a, b]))] for a, b in pairs]


def _kernel(emulator: Emulator, response: Response) -> str:
    if not response.fits:
        return "constant"
    form, kernel = emulator.settings.names_of(response.fits[0].processes[0].kernel)
    several = f", for the first of {len(response.fits)} patterns" if response.fits[1:] else ""
    return f"{form} {kernel}{several}"


def _interval(values: list[float]) -> str:
    low, median, high = values
    return f"{median:.4f} ({low:.4f} to {high:.4f})"


def _percent(share: float) -> str:
    return f"{100 * share:.2g} %" if share < 0.1 else f"{100 * share:.0f} %"
