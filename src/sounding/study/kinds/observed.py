"""The periods of a study, and which observations fall to each."""

from typing import Annotated, Any, ClassVar, Self

import xarray as xr
from pydantic import BeforeValidator, ValidationInfo, model_validator

from sounding.ensemble.runs import Runs
from sounding.errors import InputError, suggest
from sounding.io.results import Groups
from sounding.problem.observations import Observations, Observed
from sounding.problem.period import Period, time_of
from sounding.study.kinds.emulated import EmulatedStudy
from sounding.study.parts import Part, read_part
from sounding.study.registry import CALIBRATIONS, FORECASTS, PARTS
from sounding.study.sections.calibration import CalibrateSection
from sounding.study.sections.forecast import ForecastSection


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


class ObservedStudy(EmulatedStudy):
    """Methods get their observations only from here, so those of the forecast cannot be fitted."""

    discrepancy: Annotated[Part | None, BeforeValidator(_discrepancy)] = None
    calibrate: Annotated[CalibrateSection | None, BeforeValidator(_calibration)] = None
    forecast: Annotated[ForecastSection | None, BeforeValidator(_forecast)] = None

    unfitted: ClassVar[tuple[str, ...]] = ()  # Observed outputs that by default are only scored.

    @model_validator(mode="after")
    def _calibrates_on_other_times(self) -> Self:
        if self.forecast and not self.calibrate:
            raise ValueError("a forecast needs a calibration. Add a [calibrate] table")
        if self.forecast and self.calibrate and self.forecast.period and self.calibrate.period:
            past, future = self.calibrate.period, self.forecast.period
            if past.overlaps(future):
                problem = f"forecast.period ({future}) overlaps calibrate.period ({past})"
                raise InputError(problem, "Part them, so that the forecast is scored on new data")
        return self

    def layout(self, results: Groups) -> Runs:
        """Some runs, which show the outputs and their coordinates."""
        return Runs.from_groups(results)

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

    @property
    def _holds_out(self) -> bool:
        return bool(self.forecast) and self.forecast_period != Period()

    def _is_fitted(self, name: str) -> bool:
        chosen = self.observations[name].use if name in self.observations else None
        return name not in self.unfitted if chosen is None else chosen

    def _within(self, period: Period, results: Groups, held_out: bool) -> Observations:
        runs, found = self.layout(results), {}
        self._require_simulated(runs.outputs)
        for name, observed in self.observed(runs).items():
            with self.placing(f"observations.{name}"):
                if period.axis_of(runs.outputs[name]) is None:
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

    def _require_simulated(self, outputs: xr.Dataset) -> None:
        for name in set(getattr(self.forecast, "outputs", None) or ()) - outputs.data_vars.keys():
            problem, remedy = f"'{name}' is not an output", suggest(name, outputs.data_vars)
            raise InputError(problem, remedy, file=self.file, place="forecast.outputs")
        times = [t.values for t in map(time_of, outputs.values()) if t is not None]
        for name, part in (("calibrate", self.calibrate), ("forecast", self.forecast)):
            if part and part.period:
                with self.placing(f"{name}.period"):
                    part.period.require_within(times)
        if self._holds_out and not any(self.forecast_period.reaches(t) for t in times):
            problem, remedy = "nothing is simulated after calibrate.period", "Give a period"
            raise InputError(problem, remedy, file=self.file, place="forecast")


def _during(period: Period, observed: Observed, output: xr.DataArray) -> Observed:
    time, like = time_of(output), output[0].reset_coords(drop=True)
    assert time is not None
    if period == Period():
        return observed
    parts: list[Any] = [observed.values, observed.error, observed.discrepancy]
    if not observed.values.coords:  # A plain list has a value for each of the output's times.
        like = like.assign_coords({time.name: time})
        parts = [None if part is None else like.copy(data=part.values) for part in parts]
    own = parts[0][time.name] if time.name in parts[0].coords else time_of(parts[0])
    if own is None:
        return observed
    inside, correlation = period.contains(own.values), observed.correlation
    if not inside.any() or (correlation is not None and correlation.ndim):
        return observed.where(own.copy(data=inside) if observed.values.coords else inside)
    parts = [None if part is None else part.isel({own.dims[0]: inside}) for part in parts]
    return Observed(
        *parts, correlation=correlation, interpolate=observed.interpolate, model=observed.model
    )
