"""[forecast]: the posterior pushed through the simulator, and scored."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeInt

from sounding.ensemble import spreadsheet
from sounding.io.results import Groups
from sounding.problem.forecast import Forecast
from sounding.report.forecast import with_forecast
from sounding.report.page import Report
from sounding.study.parts import Part
from sounding.study.schema import Step
from sounding.study.sections.calibration import PeriodKey

if TYPE_CHECKING:
    from sounding.study.kinds.calibrated import CalibratedStudy


def summary_of(forecast: Forecast) -> dict[str, Any]:
    """What a forecast adds to summary.json."""
    if not all(check.passed for check in forecast.checks):
        return {}
    found = {
        "forecast": forecast.summary(),
        "validation": forecast.scores(),
        "budget": {name: forecast.shares(name) for name in forecast.quantities},
        "weights": dict(forecast.weights),
    }
    return {key: value for key, value in found.items() if value}


def files_of(forecast: Forecast) -> dict[str, str]:
    table = forecast.to_dataframe()
    sound = len(table) and all(check.passed for check in forecast.checks)
    return {"forecast.csv": spreadsheet.text(table)} if sound else {}


class ForecastSection(Part):
    """A method's subclass adds a step named "forecast", which stores a `Forecast`."""

    method: str = "draws"
    period: PeriodKey = None
    seed: NonNegativeInt = 0

    def summary(self, study: "CalibratedStudy", results: Groups) -> dict[str, Any]:
        return summary_of(Forecast.from_groups(results)) if "forecast" in results else {}

    def report(self, study: "CalibratedStudy", results: Groups, report: Report) -> Report:
        if "forecast" not in results:
            return report
        return with_forecast(report, Forecast.from_groups(results))

    def files(self, study: "CalibratedStudy", results: Groups) -> dict[str, str]:
        return files_of(Forecast.from_groups(results)) if "forecast" in results else {}


class Propagation(ForecastSection):
    outputs: Annotated[list[str], Field(min_length=1)] | None = None
    draws: Annotated[int, Field(ge=50, le=100_000)] | None = None
    discrepancy: Literal["seasonal", "none"] | None = None
    most_trust: Annotated[float, Field(ge=0, le=1)] | None = None
    sums: Literal["year", "water-year", "month", "none"] | None = None

    samples: ClassVar[bool] = True

    def options(self, study: "CalibratedStudy") -> dict[str, Any]:
        own = self.model_dump(exclude={"method", "period"}, exclude_none=True)
        return {k: v for k, v in (study.forecast_defaults | own).items() if v != "none"}

    def steps(self, study: "CalibratedStudy", out: Path) -> list[Step]:
        emulated, period = study.on_emulator(out), study.forecast_period

        def compute(results: Groups) -> Groups:
            from sounding.prediction.choice import forecast

            assert study.calibrate
            posteriors, past = study.calibrate.posteriors(study, results), study.past(results)
            models = {name: study.runnable(results, name, emulated) for name in posteriors}
            options = self.options(study) | ({} if emulated else study.execution(out))
            with study.placing("forecast"):
                found = forecast(models, posteriors, period=period, observations=past, **options)
            return found.score(study.held_out(results), past).to_groups()

        settings = [self.options(study), period.bounds, study.problem_settings(), study.scored()]
        needs = ("calibrate", *["emulate"] * emulated)
        purpose = "run the posterior's draws" + f" for {self.period}" * bool(self.period)
        return [Step("forecast", purpose, settings, compute, needs)]
