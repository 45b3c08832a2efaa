"""[forecast] by a hybrid: calibrate any further sites, train, and compare with the baselines."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, model_validator

from sounding.ensemble.running import evaluate
from sounding.errors import InputError
from sounding.hybrid.building import train_hybrid, training_records
from sounding.hybrid.comparison import Comparison, compare_hybrid
from sounding.hybrid.model import Hybrid
from sounding.hybrid.site import Site
from sounding.hybrid.training import Settings
from sounding.io.results import Groups
from sounding.problem.forecast import Forecast
from sounding.problem.observations import Observed
from sounding.report.hybrid import with_hybrid
from sounding.report.page import Report
from sounding.study.schema import Section, Step
from sounding.study.sections.forecast import ForecastSection

QUANTITY = "soil_moisture"
_HOME = "[model]"  # The name of the first site, which no other can have.
_NETWORKS = {"hybrid": True, "no_physics": False}
_DRAWS = 512


class NetworkSection(Section):
    width: int = Settings.width
    folds: int = Settings.folds
    updates: int | None = Settings.updates
    learning_rate: float = Settings.learning_rate
    jitter: tuple[float, ...] = tuple(Settings.jitter)

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        Settings(**dict(self))
        return self


def _lead(given: Any) -> int | None:
    if given != "free" and not (type(given) in (int, float) and given >= 1 and given % 1 == 0):
        remedy = 'Give a whole number of days, 1 or more, or "free" to see no observations'
        raise InputError(f"{given!r} is not a lead", remedy)
    return None if given == "free" else int(given)


class Hindcast(ForecastSection):
    method: Literal["hybrid"] = "hybrid"
    lead: Annotated[int | None, BeforeValidator(_lead)] = None

    def findings(self, study: Any) -> list[str]:
        with study.placing("forecast"):
            records = training_records(_sites(study), self.lead, study.calibration_period)
        count = sum(np.isfinite(record.observed).sum() for record in records)
        return [f"The networks train on {count:,} observations, for a hindcast {self._how}."]

    def steps(self, study: Any, out: Path) -> list[Step]:
        self.findings(study)  # A fault should not wait for the calibration.
        fits = [_calibration(name, other, out) for name, other in study.others.items()]
        everywhere = [study, *study.others.values()]
        statics = [list(study.others), [each.model.static for each in everywhere]]
        seen = [[each.observed()[QUANTITY] for each in everywhere], study.forecast_period.bounds]
        return [
            *fits,
            Step(
                "train",
                "train the network, with physics and without",
                [self.lead, self.seed, study.network, statics],
                partial(self._train, study),
                ("calibrate", *(step.name for step in fits)),
            ),
            Step(
                "forecast",
                f"hindcast {study.forecast_period} {self._how}, beside the baselines",
                seen,
                partial(self._hindcast, study),
                ("train",),
            ),
        ]

    @property
    def _how(self) -> str:
        return (
            f"at a lead of {self.lead} day{'s' * (self.lead > 1)}"
            if self.lead
            else "running freely"
        )

    def _train(self, study: Any, results: Groups) -> Groups:
        inputs = {_HOME: _best_inputs(study, results)} | {
            name: _best_inputs(other, _of_site(results, name))
            for name, other in study.others.items()
        }
        options: dict[str, Any] = dict(study.network, seed=self.seed)
        sites, groups = _sites(study, inputs), dict[str, Any]()
        for name, physics in _NETWORKS.items():
            with study.placing("forecast"):
                found = train_hybrid(
                    sites, self.lead, study.calibration_period, physics=physics, **options
                )
            groups |= found.to_groups(name)
        return groups

    def _hindcast(self, study: Any, results: Groups) -> Groups:
        hybrid, plain = (Hybrid.from_groups(results, name) for name in _NETWORKS)
        inputs = {name: known.inputs for name, known in hybrid.learned.sites.items()}
        periods = study.calibration_period, study.forecast_period
        bands, observed, groups = {}, {}, {}
        for site in _sites(study, inputs):
            name = QUANTITY if site.name == _HOME else f"{QUANTITY}_{site.name}"
            bands[name] = hybrid.forecast(site, periods[1])[QUANTITY]
            observed[name] = Observed(site.observed)
            groups[f"comparison/{name}"] = compare_hybrid(hybrid, site, *periods, plain).data
        return {**Forecast(bands).score(observed).to_groups(), **groups}

    def summary(self, study: Any, results: Groups) -> dict[str, Any]:
        summary = super().summary(study, results)
        if "forecast" not in results:
            return summary
        learned = Hybrid.from_groups(results).learned
        summary["hybrid"] = {"lead": self.lead, "trust": learned.trust, "device": learned.device}
        tables = {name: found.scores() for name, found in _comparisons(results).items()}
        summary["comparison"] = {
            name: table.astype(object).where(np.isfinite(table), None).to_dict("index")
            for name, table in tables.items()
            if len(table)
        }
        return summary

    def report(self, study: Any, results: Groups, report: Report) -> Report:
        report = super().report(study, results, report)
        if "forecast" not in results:
            return report
        hybrid, forecast = Hybrid.from_groups(results), Forecast.from_groups(results)
        return with_hybrid(report, hybrid, forecast, _comparisons(results), self._how)


def _sites(study: Any, inputs: dict[str, Any] | None = None) -> list[Site]:
    studies = {_HOME: study} | study.others
    forcings = [set(each.simulator().forcing) for each in studies.values()]
    shared = sorted(set.intersection(*forcings))
    return [
        Site(
            replace(each.simulator(), forcing=each.simulator().forcing[shared]),
            each.observed()[QUANTITY].values.rename(QUANTITY),
            inputs[name] if inputs else {},
            each.model.static,
            name,
            limits=(0, 1),
        )
        for name, each in studies.items()
    ]


def _best_inputs(study: Any, results: Groups) -> dict[str, float]:
    """The draw that fits best. The posterior's mean may lie off its curved ridge."""
    draws = {str(k): v.values for k, v in study.posterior(results).sample(_DRAWS).items()}
    observed = study.past(results)[QUANTITY]
    simulated = observed.simulated(evaluate(study.simulator(), draws).outputs[QUANTITY])
    best = np.nanargmin(((simulated - observed.values) ** 2).mean("time").values)
    return {name: float(values[best]) for name, values in draws.items()}


def _calibration(name: str, study: Any, out: Path) -> Step:
    """A further site's own calibration, stored under its name."""
    *earlier, step = study.calibrate.steps(study, out / "sites" / name)
    if earlier:
        problem = f"[sites] cannot be calibrated by {study.calibrate.method}"
        raise InputError(problem, "Leave the method out", file=study.file)

    def compute(_: Groups) -> Groups:
        return {f"sites/{name}/{key}": group for key, group in step.compute({}).items()}

    description = f"{step.description} at {name}"
    return replace(step, name=f"site-{name}", description=description, compute=compute)


def _of_site(results: Groups, name: str) -> Groups:
    return _under(results, f"sites/{name}/")


def _comparisons(results: Groups) -> dict[str, Comparison]:
    return {name: Comparison(data) for name, data in _under(results, "comparison/").items()}


def _under(results: Groups, prefix: str) -> Groups:
    return {k.removeprefix(prefix): group for k, group in results.items() if k.startswith(prefix)}
