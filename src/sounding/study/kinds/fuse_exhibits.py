"""What a hydrologist looks for in a report, beyond what every forecast shows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sounding.calibration.sampled import SampledPosterior
from sounding.io.results import Groups
from sounding.models.fuse import Fuse, figures
from sounding.models.fuse.structure import MEANINGS
from sounding.problem.forecast import Forecast
from sounding.problem.period import Period
from sounding.report.page import Exhibit
from sounding.study.sections.sampling import Sampling

if TYPE_CHECKING:
    from sounding.study.kinds.fuse import FuseStudy

_DECISIONS = ("upper", "lower", "surface", "percolation", "evaporation", "interflow")
_PATHS = ("precipitation", "evaporation", "surface_runoff", "overflow", "interflow", "baseflow")
_MOST_BALANCES = 6


def exhibits(study: "FuseStudy", results: Groups) -> Iterator[Exhibit]:
    models: dict[str, Any] = {name: model for name, (model, _) in study.structures().items()}
    sampled = isinstance(study.calibrate, Sampling) and not study.discrepancy
    flow = Forecast.from_groups(results).quantities.get("flow") if "forecast" in results else None
    if flow is not None and (observed := study.held_out(results).get("flow")):
        flow = flow.assign(observed=observed.values)
        text = "On the forecast's steps that have an observation. Flows of 0 are off the scale."
        yield Exhibit("Flow duration and regime", text, figures.signatures(flow))
    if sampled and study.calibrate and "calibration" in results:
        posteriors = list(study.calibrate.posteriors(study, results).items())[:_MOST_BALANCES]
        fits = {n: (models[n], p.best) for n, p in posteriors if isinstance(p, SampledPosterior)}
        if fits:
            yield _water_balance(fits, study.calibration_period)
    yield _structures(models if sampled else dict([next(iter(models.items()))]))
    periods = {"calibration": study.calibration_period} if study.calibrate else {}
    periods |= {"forecast": study.forecast_period} if study.forecast else {}
    yield Exhibit("The record", figure=figures.record(study.river, periods))


def _structures(models: dict[str, Fuse]) -> Exhibit:
    header = ["structure", "upper layer", "lower layer", "surface runoff", *_DECISIONS[3:]]
    rows = [
        [name, *(MEANINGS[getattr(model.decisions, decision)] for decision in _DECISIONS)]
        for name, model in models.items()
    ]
    return Exhibit("What the structures assume", table=[header, *rows])


def _water_balance(fits: dict[str, tuple[Fuse, Any]], period: Period) -> Exhibit:
    rows = [["mm a year", *(path.replace("_", " ") for path in _PATHS), "into storage"]]
    for name, (model, inputs) in fits.items():
        run = replace(model, outputs=_PATHS)(**inputs)
        rain, *losses = (float(period.select(run[p]).mean()) * 365.25 / model.days for p in _PATHS)
        rows.append([name, *(f"{round(value):,}" for value in (rain, *losses, rain - sum(losses)))])
    text = (
        "Each structure's best fit over the calibration period, with precipitation as the fit "
        "corrects it. Flow alone says little of the paths, so structures can differ widely here."
    )
    return Exhibit("Where the water goes", text, table=rows)
