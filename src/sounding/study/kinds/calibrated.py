"""What calibration and forecasting need of a study, whatever its model and whatever the method."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import xarray as xr
from pydantic import BeforeValidator, ValidationInfo, model_validator

from sounding.ensemble.model import Model
from sounding.ensemble.runs import Runs
from sounding.errors import InputError
from sounding.io.results import Groups
from sounding.problem.observations import Observations, Observed
from sounding.problem.period import Period, time_of
from sounding.problem.posterior import Posterior
from sounding.problem.prior import Prior
from sounding.report.page import Report
from sounding.study.kinds.emulated import EmulatedStudy
from sounding.study.kinds.summarised import Summarised
from sounding.study.parts import Part, merged, read_part
from sounding.study.registry import CALIBRATIONS, FORECASTS, PARTS
from sounding.study.schema import Step
from sounding.study.sections.calibration import CalibrateSection
from sounding.study.sections.execution import ExecutorSection
from sounding.study.sections.forecast import ForecastSection
from sounding.study.sections.screening import DirectSensitivity

ONLY = ""  # The name of a model's structure, where it has just one.


def _method(table: Any, default: str) -> str:
    return str(table.get("method", default)) if isinstance(table, dict) else default


def _discrepancy(table: Any, info: ValidationInfo) -> Any:
    return read_part(PARTS, "discrepancy", table, info)


def _calibration(table: Any, info: ValidationInfo) -> Any:
    if info.data.get("discrepancy") and isinstance(table, dict):
        table = {"method": "history-matching"} | table
    return read_part(CALIBRATIONS, _method(table, "auto"), table, info)


def _forecast(table: Any, info: ValidationInfo) -> Any:
    measured = info.data.get("discrepancy") and "bayes-linear" in FORECASTS
    return read_part(
        FORECASTS, _method(table, "bayes-linear" if measured else "draws"), table, info
    )


class CalibratedStudy(EmulatedStudy):
    """A study that takes [calibrate] and [forecast]. Each is a `Part`, which does the work."""

    discrepancy: Annotated[Part | None, BeforeValidator(_discrepancy)] = None
    calibrate: Annotated[CalibrateSection | None, BeforeValidator(_calibration)] = None
    forecast: Annotated[ForecastSection | None, BeforeValidator(_forecast)] = None
    executor: ExecutorSection = ExecutorSection()

    title: ClassVar[str] = ""
    unfitted: ClassVar[tuple[str, ...]] = ()  # Observed outputs that by default are only scored.
    forecast_defaults: ClassVar[dict[str, Any]] = {}

    @model_validator(mode="after")
    def _calibrates_on_other_times(self) -> Self:
        if self.forecast and not self.calibrate:
            raise ValueError("a forecast needs a calibration. Add a [calibrate] table")
        if self.forecast and self.calibrate and self.forecast.period and self.calibrate.period:
            past, future = self.calibrate.period, self.forecast.period
            if past.overlaps(future):
                problem = f"forecast.period ({future}) overlaps calibrate.period ({past})"
                raise ValueError(
                    f"{problem}. Part them, so that the forecast is scored on new data"
                )
        return self

    def parts(self) -> list[Part]:
        given = {name: getattr(self, name) for name in ("discrepancy", "calibrate", "forecast")}
        replaced = {name for part in given.values() if part for name in part.replaces}
        direct: list[Part] = (
            [DirectSensitivity()] if self.indices_by in ("direct", "morris") else []
        )
        parts = direct + [part for name, part in given.items() if part and name not in replaced]
        if self.indices_by == "adjoint":  # Last, since it is taken at the posterior.
            from sounding.study.sections.adjoint import AdjointSensitivity

            parts.append(AdjointSensitivity())
        return parts

    @property
    def samples(self) -> bool:
        """Whether a part needs so many runs that a slow simulator must be emulated for it."""
        parts = self.parts()
        return any(part.samples for part in parts) and not any(part.emulates for part in parts)

    def simulator(self) -> Model | None:
        """The model that the [model] section describes. A table of runs has none."""
        return None

    def structures(self) -> dict[str, tuple[Model | None, Prior]]:
        """Each version of the model that is to be calibrated, with its prior."""
        return {ONLY: (self.simulator(), self.prior())}

    def shortened(self, model: Any, end: Any) -> Model:
        """The model, spared any work after `end`."""
        return model

    def runnable(
        self, results: Groups, structure: str, emulated: bool, fitting: bool = False
    ) -> Any:
        """What a sampler or a forecast runs. Summaries are among its outputs if they are needed."""
        if emulated:
            return self.emulator(results)
        if self.calibrate and (stand_in := self.calibrate.stand_in(self, results)):
            return stand_in
        model, end = self.structures()[structure][0], self.calibration_period.bounds[1]
        assert model
        wanted = self.fitted(results) if fitting else self.summaries
        if summaries := {n: s.summary() for n, s in self.summaries.items() if n in wanted}:
            return Summarised(model, summaries)
        return self.shortened(model, end) if fitting and end is not None else model

    def execution(self, out: Path) -> dict[str, Any]:
        executor = self.executor.executor(out)
        return {"executor": executor} if executor else {}

    def sampler_options(self) -> dict[str, Any]:
        """Defaults for `calibrate` that suit this kind."""
        return {}

    def store(self, out: Path) -> Path:
        return out / "store"

    def on_emulator(self, out: Path) -> bool:
        """Whether samplers and forecasts use an emulator in the simulator's place."""
        return self.samples

    @property
    def foundation(self) -> tuple[str, ...]:
        """The steps whose results identify the model and show its outputs."""
        return ("ensemble",)

    def layout(self, results: Groups) -> Runs:
        """Some runs, which show the outputs and their coordinates."""
        return Runs.from_groups(results)

    def model_settings(self, structure: str | None = None) -> list[Any]:
        """All but the `foundation` that runs of the prior depend on."""
        return [list(self.prior().items()), self.correlations, self.summaries]

    def problem_settings(self, structure: str | None = None) -> list[Any]:
        """All but the `foundation` that a calibration depends on."""
        held_out = [self._reaches_forecast(name) for name in self.observations]
        return [self.model_settings(), self.observations, self.calibration_period.bounds, held_out]

    def scored(self) -> Any:
        """Any observations that a forecast depends on, beyond those in `problem_settings`."""
        return None

    @property
    def calibration_period(self) -> Period:
        """By default, all that comes before the forecast."""
        past, future = (part.period if part else None for part in (self.calibrate, self.forecast))
        return past or (future.before() if future else Period())

    @property
    def forecast_period(self) -> Period:
        """By default, all that follows the calibration."""
        past, future = (part.period if part else None for part in (self.calibrate, self.forecast))
        return future or (past.after() if past else Period())

    def past(self, results: Groups) -> Observations:
        """The observations of the calibration period, whether or not they are fitted."""
        return self._within(self.calibration_period, results, held_out=False)

    def fitted(self, results: Groups) -> Observations:
        used = {name: o for name, o in self.past(results).items() if self._is_fitted(name)}
        if not used:
            problem = f"no observation is there to fit in the period ({self.calibration_period})"
            remedy = "Add [observations.OUTPUT], or change the period"
            raise InputError(problem, remedy, file=self.file, place="calibrate")
        return Observations(**used)

    def held_out(self, results: Groups) -> Observations:
        """The observations of the forecast period. With no periods, all are fitted."""
        if not self._holds_out:
            return Observations()
        return self._within(self.forecast_period, results, held_out=True)

    def posterior(self, results: Groups, name: str | None = None) -> Posterior:
        assert self.calibrate
        return self.calibrate.posterior(self, results, name)

    @property
    def _holds_out(self) -> bool:
        return bool(self.forecast) and self.forecast_period != Period()

    def _is_fitted(self, name: str) -> bool:
        chosen = self.observations[name].use if name in self.observations else None
        return name not in self.unfitted if chosen is None else chosen

    def _within(self, period: Period, results: Groups, held_out: bool) -> Observations:
        runs, found = self.layout(results), {}
        self._require_simulated_periods(runs.outputs)
        for name, observed in self.observed(runs).items():
            with self.placing(f"observations.{name}"):
                if time_of(runs.outputs[name]) is None:
                    kept = observed if self._reaches_forecast(name) == held_out else None
                else:
                    kept = _during(period, observed, runs.outputs[name])
            if kept is not None and kept.values.notnull().any():
                found[name] = kept
        return Observations(**found)

    def _reaches_forecast(self, name: str) -> bool:
        """A summary of times that are forecast would let them into the fit."""
        if name not in self.summaries or not self._holds_out:
            return False
        return Period.of(self.summaries[name].window).overlaps(self.forecast_period)

    def _require_simulated_periods(self, outputs: xr.Dataset) -> None:
        times = [t.values for t in map(time_of, outputs.values()) if t is not None]
        for name, part in (("calibrate", self.calibrate), ("forecast", self.forecast)):
            if part and part.period:
                with self.placing(f"{name}.period"):
                    part.period.require_within(times)
        if self._holds_out and not any(self.forecast_period.reaches(t) for t in times):
            problem, remedy = "nothing is simulated after calibrate.period", "Give a period"
            raise InputError(problem, remedy, file=self.file, place="forecast")

    def calibration_steps(self, out: Path) -> list[Step]:
        return [step for part in self.parts() for step in part.steps(self, out)]

    def calibration_findings(self, results: Groups) -> list[str]:
        if not self.calibrate:
            return []
        uses = {"to fit": self.fitted(results), "to score the forecast": self.held_out(results)}
        lines = [
            f"{use}: {int(observed.values.count()):,} of {name}{_span(observed)}"
            for use, observations in uses.items()
            for name, observed in observations.items()
        ]
        return lines + [line for part in self.parts() for line in part.findings(self)]

    def summary(self, results: Groups) -> dict[str, Any]:
        summary = super().summary(results)
        for part in self.parts():
            summary = merged(summary, part.summary(self, results))
        return summary

    def report(self, results: Groups) -> Report:
        report = super().report(results)
        for part in self.parts():
            report = part.report(self, results, report)
        return report

    def files(self, results: Groups) -> dict[str, str]:
        files = super().files(results)
        for part in self.parts():
            files |= part.files(self, results)
        return files


def _during(period: Period, observed: Observed, output: xr.DataArray) -> Observed:
    values, time = observed.values, time_of(output)
    assert time is not None
    if not values.coords:  # A plain list has a value for each of the output's times.
        inside = time.copy(data=period.contains(time.values)).broadcast_like(output[0])
        return observed.where(inside.values.reshape(values.shape))
    own = values[time.name] if time.name in values.coords else time_of(values)
    if own is None or period == Period():
        return observed
    inside = period.contains(own.values)
    if not inside.any() or np.ndim(observed.correlation):
        return observed.where(own.copy(data=inside))
    values, error, discrepancy = (
        None if part is None else part.isel({own.dims[0]: inside})
        for part in (values, observed.error, observed.discrepancy)
    )
    kept = {key: getattr(observed, key) for key in ("correlation", "interpolate", "model")}
    return Observed(values, error, discrepancy, **kept)


def _span(observed: Observed) -> str:
    time = time_of(observed.values)
    return "" if time is None else f", from {Period.spanning(time.values)}"
