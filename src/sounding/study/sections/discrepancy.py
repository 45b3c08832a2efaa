"""[discrepancy]: experiments, a history match that allows for them, and a Bayes linear forecast."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, model_validator

from sounding.discrepancy.external import External
from sounding.discrepancy.internal import Discrepancy
from sounding.discrepancy.windows import Windows
from sounding.errors import InputError
from sounding.io.results import Groups
from sounding.problem.forecast import Forecast
from sounding.problem.observations import Observed
from sounding.report import discrepancy as pages
from sounding.report.page import Report
from sounding.study.parts import Part, merged
from sounding.study.schema import Step
from sounding.study.sections.discrepancy_steps import Analysis
from sounding.study.sections.forecast import ForecastSection
from sounding.study.sections.perturbations import ForcingSection

if TYPE_CHECKING:
    from sounding.study.kinds.calibrated import CalibratedStudy


def _files(given: Any) -> list[Any]:
    listed = given if isinstance(given, list) else [given]
    return [{"file": one} if isinstance(one, str) else one for one in listed]


class DiscrepancySection(Part):
    """docs/discrepancy.md explains each key."""

    window: NonNegativeFloat | None = None
    statistics: tuple[str, ...] = ("mean", "max")
    error: float | str | None = None
    forcing: Annotated[list[ForcingSection], BeforeValidator(_files)] = Field(default_factory=list)
    sources: dict[str, dict[str, Any] | bool] = Field(default_factory=dict)
    together: bool = False
    screen: bool = True
    inputs: Annotated[int, Field(ge=1, le=200)] = 12
    repeats: Annotated[int, Field(ge=2, le=1000)] = 12
    external: float | str | dict[str, float | str] = "estimated"
    external_correlation: NonNegativeFloat | None = None
    seed: NonNegativeInt = 0

    replaces: ClassVar[tuple[str, ...]] = ("calibrate", "forecast")

    @model_validator(mode="after")
    def _sound_values(self) -> Self:
        self.external_discrepancy(), Windows(1, statistics=self.statistics), Observed(1, self.error)
        return self

    def external_discrepancy(self) -> External:
        size = None if self.external == "estimated" else self.external
        return External(size, self.external_correlation)

    def steps(self, study: "CalibratedStudy", out: Path) -> list[Step]:
        return Analysis(self, study).steps(out)

    def findings(self, study: "CalibratedStudy") -> list[str]:
        return Analysis(self, study).findings()

    def summary(self, study: "CalibratedStudy", results: Groups) -> dict[str, Any]:
        summary: dict[str, Any] = {}
        if "discrepancy" in results:
            summary["discrepancy"] = Discrepancy.from_groups(results).summary()
        for part in _served(study):
            summary = merged(summary, part.summary(study, results))
        return summary

    def report(self, study: "CalibratedStudy", results: Groups, report: Report) -> Report:
        for part in _served(study):
            report = part.report(study, results, report)
        if "discrepancy" not in results:
            return report
        assumed = results["discrepancy"].attrs.get("assumed", "")
        return pages.with_discrepancy(report, Discrepancy.from_groups(results), assumed)

    def files(self, study: "CalibratedStudy", results: Groups) -> dict[str, str]:
        return {k: v for part in _served(study) for k, v in part.files(study, results).items()}


def _served(study: "CalibratedStudy") -> list[Part]:
    """The tables whose steps it makes. They still describe their own results."""
    return [part for part in (study.calibrate, study.forecast) if part]


class BayesLinearForecast(ForecastSection):
    """[forecast] beside [discrepancy], which makes its step."""

    method: str = "bayes-linear"
    draws: Annotated[int, Field(ge=50, le=20_000)] = 1000

    def steps(self, study: "CalibratedStudy", out: Path) -> list[Step]:
        problem = "a Bayes linear forecast needs the discrepancy"
        raise InputError(problem, "Add a [discrepancy] table", file=study.file, place="forecast")

    def summary(self, study: "CalibratedStudy", results: Groups) -> dict[str, Any]:
        if not (summary := super().summary(study, results)):
            return {}
        forecast = Forecast.from_groups(results)
        own = {"discrepancy": {"external": pages.external_of(forecast)}}
        scores = pages.standardised_scores(forecast)
        return merged(summary, own | ({"validation": scores} if scores else {}))

    def report(self, study: "CalibratedStudy", results: Groups, report: Report) -> Report:
        if "forecast" not in results:
            return report
        return pages.with_bayes_linear(report, Forecast.from_groups(results))
