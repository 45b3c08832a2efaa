"""What a history match adds to a report."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from sounding.calibration.matching import audit
from sounding.calibration.matching.driver import ACCURATE, doubt
from sounding.calibration.matching.region import Region
from sounding.report.page import Exhibit, Report


def matching_report(region: Region) -> Report:
    exhibits = [_waves(region), _emulators(region), *_validation(region)]
    if region.empty:
        figure, exhibits = region.plot_runs(), [_conflict(region), *exhibits]
    else:
        figure, exhibits = region.plot(), [_left(region), _runs(region), *exhibits]
    inputs = Exhibit("Inputs by wave", "", region.plot_inputs())
    return Report(
        "History match", _answer(region), figure, [*_caveats(region)], [*exhibits, inputs]
    )


def _answer(region: Region) -> str:
    count = len(region.waves)
    effort = f"{len(region.runs):,} runs in {count} wave{'s' * (count > 1)}"
    if region.empty:
        names = list(region.conflict().index)
        which = ", ".join(names[:4]) + (f" and {len(names) - 4} more" if names[4:] else "")
        others = len(region.targets) > 1 and not names[1:]
        together = " together" if names[1:] else " along with the other targets" * others
        return f"No input can match {which}{together}: {effort} rule them all out."
    return (
        f"After {effort}, {_share(region.volume)} of the prior is not ruled out, "
        f"and {region.matching.sum():,} of the runs match the targets."
    )


def _caveats(region: Region) -> Iterator[str]:
    if region.reason and not region.empty:
        yield f"The waves stopped because {region.reason}."
    if not region.empty and doubt(region) >= ACCURATE:
        yield "The emulators are still uncertain, so more runs may rule out more."
    if not region.empty and not region.matching.any():
        yield "No run matches yet, so the region may prove to be empty."
    if dropped := region.waves[-1].dropped:
        yield f"The last wave could not emulate {', '.join(dropped)}, and did not use them."
    if failed := region.runs.reasons():
        yield (
            f"{sum(failed.values()):,} of the runs failed (most often: {next(iter(failed))}). "
            "A failure rules nothing out, so the region may hold inputs at which the model fails."
        )
    if (factor := region.targets.widened) > 1:
        yield f"No input fits within the errors as stated, so they were widened {factor:.2g} times."
    if region.targets.inferred.any():
        yield "Errors that were not stated are those of the closest run."
    misses = region.targets.values - region.targets.bias
    misses = misses - region.targets.simulated(region.runs.select(region.runs.ok).outputs)
    beyond = np.abs(misses / region.targets.sd).min(axis=0) > region.waves[-1].cutoff
    if (aside := beyond & (np.ptp(np.sign(misses), axis=0) == 0)).any():
        names = np.array(region.targets.names)[aside]
        more = f" and {len(names) - 5} more" if len(names) > 5 else ""
        yield f"Every run lies on one side of {', '.join(names[:5])}{more}."


def _left(region: Region) -> Exhibit:
    text = (
        "In the figure at the top, blue cells above the diagonal hold an input that passes the "
        f"cutoff of {region.waves[-1].cutoff:g}. Below it, optical depth is the share of the other "
        "inputs that pass. The region is a set of candidates, wider than a posterior."
    )
    rows = region.summary()[["low", "p05", "p50", "p95", "high"]].to_dataframe()
    rows.insert(0, "prior", [str(region.prior[name]) for name in rows.index])
    header = ["input", "prior", "least", "5 %", "median", "95 %", "greatest"]
    return Exhibit("What is left", text, table=_table(rows, header))


def _conflict(region: Region) -> Exhibit:
    text = (
        "At the input that comes nearest. The discrepancy is a standard deviation, to be added in "
        "quadrature to any that is stated. Before adding it, check the data, their units, and "
        "whether the priors are wide enough."
    )
    header = ["target", "value", "nearest", "implausibility", "discrepancy needed", "runs"]
    return Exhibit("The targets that conflict", text, table=_table(region.conflict(), header))


def _runs(region: Region) -> Exhibit:
    text = "A run matches within the grey band. Beyond it the axis is logarithmic."
    return Exhibit("Runs against targets", text, region.plot_runs())


def _waves(region: Region) -> Exhibit:
    header = ["wave", "runs", "failed", "matching", "volume", "its error", "targets"]
    table = _table(region.history(), header, volume="{:.3g}".format, error="{:.1g}".format)
    outside = int((region.runs.records["wave"] == audit.WAVE).sum())
    text = f"{outside} more runs were made just outside the region, to test the cuts."
    return Exhibit("Waves", text if outside else "", region.plot_volume(), table)


def _emulators(region: Region) -> Exhibit:
    text = (
        "Coverage is that of 95 % intervals, for runs left out in turn. Widening is any repair "
        "to the standard deviation. An emulator removes a share of the region before it, and its "
        "doubt is its standard deviation over its target's."
    )
    header = [
        "target",
        "scale",
        "terms",
        "active inputs",
        "coverage",
        "widening",
        "removes",
        "doubt",
    ]
    formats = {"coverage": _share, "removes": _share, "widening": "{:.2f}".format}
    table = _table(region.emulators(), header, doubt="{:.2g}".format, **formats)
    return Exhibit("The last wave's emulators", text, table=table)


def _validation(region: Region) -> Iterator[Exhibit]:
    if (validation := region.validate()).actual:
        text = "The last wave's least accurate emulators. Each run is predicted from the others."
        yield Exhibit("Validation", text, validation.plot())


def _table(rows: pd.DataFrame, header: list[str], **formats: Callable[..., str]) -> list[list[Any]]:
    def cell(column: str, value: Any) -> Any:
        return formats.get(column, "{:.4g}".format)(value) if isinstance(value, float) else value

    lines = rows.to_dict("index").items()
    return [header, *([name, *(cell(str(k), v) for k, v in row.items())] for name, row in lines)]


def _share(share: float) -> str:
    return f"{share:.2g}" if 0 < share < 1e-5 else f"{float(f'{100 * share:.2g}'):g} %"
