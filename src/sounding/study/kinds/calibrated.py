"""What calibration and forecasting need of a study, whatever its model and whatever the method."""

from pathlib import Path
from typing import Any, ClassVar

from sounding.ensemble.model import Model
from sounding.io.results import Groups
from sounding.problem.observations import Observed
from sounding.problem.period import Period, time_of
from sounding.problem.posterior import Posterior
from sounding.problem.prior import Prior
from sounding.report.page import Report
from sounding.study.kinds.observed import ObservedStudy
from sounding.study.kinds.summarised import Summarised
from sounding.study.parts import Part, merged
from sounding.study.schema import Step
from sounding.study.sections.execution import ExecutorSection
from sounding.study.sections.screening import DirectSensitivity


class CalibratedStudy(ObservedStudy):
    """A study that takes [calibrate] and [forecast]. Each is a `Part`, which does the work."""

    executor: ExecutorSection = ExecutorSection()

    title: ClassVar[str] = ""
    forecast_defaults: ClassVar[dict[str, Any]] = {}

    def parts(self) -> list[Part]:
        given = {name: getattr(self, name) for name in ("discrepancy", "calibrate", "forecast")}
        replaced = {name for part in given.values() if part for name in part.replaces}
        parts = [part for name, part in given.items() if part and name not in replaced]
        if self.indices_by in ("direct", "morris"):
            parts.insert(0, DirectSensitivity())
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
        """Each version of the model that is to be calibrated, with its prior. One needs no name."""
        return {"": (self.simulator(), self.prior())}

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

    def posterior(self, results: Groups, name: str | None = None) -> Posterior:
        assert self.calibrate
        return self.calibrate.posterior(self, results, name)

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


def _span(observed: Observed) -> str:
    time = time_of(observed.values)
    return "" if time is None else f", from {Period.spanning(time.values)}"
