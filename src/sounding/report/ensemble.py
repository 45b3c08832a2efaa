"""The report on an ensemble: its design, its outputs against its inputs, and its failures."""

import re

import numpy as np

from sounding.ensemble import figures
from sounding.ensemble.diagnosis import failing_region, varied_inputs
from sounding.ensemble.runs import Runs
from sounding.problem.observations import Observations
from sounding.report.page import Exhibit, Report

_MOST_ROWS, _MOST_REASONS, _MOST_FIGURES = 50, 10, 4
# GNU Fortran follows its message with addresses, which would be all of the log that is shown.
_BACKTRACE = re.compile(r"^(#\d+ +0x.*(\n\tat .*)?|.*Backtrace.*:)$", re.MULTILINE)


def ensemble_report(
    runs: Runs, observations: Observations, misfit: np.ndarray | None, origin: str
) -> Report:
    """`origin` is a sentence that says where the runs came from."""
    evidence = [*_failures(runs), _design(runs, origin)]
    if not runs.ok.any():
        reason = next(iter(runs.reasons()))
        answer = f"None of the {len(runs):,} runs succeeded. The commonest reason: {reason}"
        return Report("Ensemble", answer, evidence=evidence)
    evidence += [_outputs(runs), *_series_and_grids(runs, observations), *_closest(runs, misfit)]
    figure = figures.responses(runs, observations)
    return Report("Ensemble", _answer(runs), figure, _caveats(runs, observations), evidence)


def _answer(runs: Runs) -> str:
    good, outputs = runs.ok.sum(), figures.scalars(runs)
    count = f"All {good:,}" if good == len(runs) else f"{good:,} of {len(runs):,}"
    first = next((output for output in outputs if np.ptp(output.values[runs.ok])), None)
    if first is None:
        return f"{count} runs succeeded, but no output, or mean of one, differs between them."
    low, high = np.quantile(first.values[runs.ok], [0.05, 0.95])
    span = f"{low:.4g} and {high:.4g} {first.attrs.get('units', '')}".strip()
    return f"{count} runs succeeded, and in 90 % of them {first.name} lies between {span}."


def _caveats(runs: Runs, observations: Observations) -> list[str]:
    caveats = []
    if not runs.ok.all():
        caveats.append(f"{_where(runs)} Red ticks mark them, and the ranges leave them out.")
    if any(observed.values.size == 1 for observed in observations.values()):
        caveats.append("A black line is an observation, shaded to twice its error.")
    if len(varied_inputs(runs)) > figures.MOST_INPUTS or len(runs.outputs) > figures.MOST_OUTPUTS:
        caveats.append(
            f"The figure has at most the first {figures.MOST_OUTPUTS} outputs, "
            f"and the {figures.MOST_INPUTS} inputs that they follow most closely."
        )
    return caveats


def _where(runs: Runs) -> str:
    conditions, inside = failing_region(runs)
    failed = ~runs.ok
    if not conditions:
        return f"{failed.sum():,} failed, in no one region that stands out from chance."
    return (
        f"Failures gather where {' and '.join(conditions)}: {(failed & inside).sum():,} of the "
        f"{inside.sum():,} runs there failed, and {(failed & ~inside).sum():,} elsewhere."
    )


def _failures(runs: Runs) -> list[Exhibit]:
    if runs.ok.all():
        return []
    table: list[list[object]] = [
        ["runs", "reason", "the end of one log", "its folder in the store"]
    ]
    reasons = list(runs.reasons().items())
    for reason, count in reasons[:_MOST_REASONS]:
        record = runs.records.isel(run=list(runs.status).index(reason))
        lines = _BACKTRACE.sub("", str(record["log"].item())).splitlines()
        said = [line.strip() for line in lines if line.strip(" ^~") not in ("", reason)]
        folder = "/".join(str(record["folder"].item()).split("/")[-3:])
        table.append([count, reason, " ⏎ ".join(said[-2:])[-300:], folder])
    if rest := reasons[_MOST_REASONS:]:
        table.append([sum(count for _, count in rest), f"{len(rest):,} other reasons", "", ""])
    if not any(row[-1] for row in table[1:]):
        table = [row[:-1] for row in table]
    text = _where(runs) if runs.ok.any() else ""
    return [Exhibit("Failed runs", f"{text} runs.csv has the status of every run.", table=table)]


def _design(runs: Runs, origin: str) -> Exhibit:
    if len(varied_inputs(runs)) > figures.MOST_INPUTS:
        origin += f" The figure has {figures.MOST_INPUTS} inputs, chosen to show any failures."
    unknowns = (runs.prior or {}).items()
    rows = [[name, unknown, getattr(unknown, "unit", "")] for name, unknown in unknowns]
    correlations = getattr(runs.prior, "correlations", {})
    rows += [[" and ".join(pair), f"correlated by {r:g}", ""] for pair, r in correlations.items()]
    return Exhibit(
        "Design", origin, figures.design(runs), [["input", "distribution", "unit"], *rows]
    )


def _outputs(runs: Runs) -> Exhibit:
    table: list[list[object]] = [["output", "unit", "least", "5 %", "median", "95 %", "most"]]
    for output in figures.scalars(runs)[:_MOST_ROWS]:
        levels = np.quantile(output.values[runs.ok], [0, 0.05, 0.5, 0.95, 1])
        table.append([output.name, output.attrs.get("units", ""), *(f"{v:.4g}" for v in levels)])
    more = len(runs.outputs) - _MOST_ROWS
    return Exhibit("Outputs", f"results.nc has {more:,} more." if more > 0 else "", table=table)


def _series_and_grids(runs: Runs, observations: Observations) -> list[Exhibit]:
    names = [str(name) for name, output in runs.outputs.items() if output.ndim > 1]
    return [
        Exhibit(name, figure=figures.series(runs, name, observations.get(name)))
        if runs.outputs[name].ndim == 2
        else Exhibit(name, figure=figures.grid(runs, name))
        for name in sorted(names, key=lambda name: name not in observations)[:_MOST_FIGURES]
    ]


def _closest(runs: Runs, misfit: np.ndarray | None) -> list[Exhibit]:
    if misfit is None:
        return []
    names = varied_inputs(runs)
    table: list[list[object]] = [["misfit", *names]]
    for row in np.argsort(misfit)[: min(5, runs.ok.sum())]:
        values = [misfit[row], *(runs.inputs[name].values[row] for name in names)]
        table.append([f"{v:.4g}" if isinstance(v, float) else v for v in values])
    text = "The misfit is the mean squared residual over the stated errors: about 1 is a match."
    return [Exhibit("Runs closest to the observations", text, table=table)]
