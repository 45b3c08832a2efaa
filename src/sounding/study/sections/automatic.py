"""[calibrate] with no method: a quick model is sampled, and a slow one is history matched first."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sounding.calibration.matching.sampling import able_to_cut, sampled
from sounding.io.results import Groups
from sounding.report.matching import matching_report
from sounding.report.page import Exhibit, Report
from sounding.study.cache import digest
from sounding.study.schema import Step
from sounding.study.sections.sampling import Sampling
from sounding.study.sections.waves import SETTINGS, WavesSection, is_slow, summary_of

if TYPE_CHECKING:
    from sounding.study.kinds.calibrated import CalibratedStudy

_REASON = "the simulator is slow, so it ran on an emulator of the runs that history matching kept"


class Automatic(WavesSection, Sampling):
    reconcile: bool = True

    def options(self) -> dict[str, Any]:
        of_waves = SETTINGS - {"seed"} | {"time_limit"}
        return {key: value for key, value in super().options().items() if key not in of_waves}

    def steps(self, study: "CalibratedStudy", out: Path) -> list[Step]:
        slow = is_slow(study, out) if self.emulate is None else self.emulate
        if not slow:
            return super().steps(study, out)
        options = {key: value for key, value in self.options().items() if key != "method"}
        settings = [options, self.focus_settings(study), study.problem_settings()]

        def compute(results: Groups) -> Groups:
            region, observations = self.region(study, results), study.fitted(results)
            folder = out / "checkpoints" / digest([settings, results["region"].attrs["digest"]])
            with study.placing("calibrate"):
                focused = self.focused(study, region, list(observations))
                emulator, checkpoint = self.stand_in(study, focused), folder / "sampler.nc"
                found = sampled(region, observations, emulator, checkpoint, **options)
            shutil.rmtree(folder, ignore_errors=True)
            return {**replace(found, reason=_REASON).to_groups(), **focused}

        # An ensemble whose size is stated is all that a user has agreed to, unless waves are set.
        more = study.model.kind != "table" and (  # type: ignore[attr-defined]
            "ensemble" not in study.model_fields_set
            or bool({"runs", "waves", "budget"} & self.model_fields_set)
        )
        return [
            self.waves_step(study, out, lambda found: able_to_cut(study.fitted(found)), more),
            Step(
                "calibrate", "sample the posterior on the emulator", settings, compute, ("waves",)
            ),
        ]

    def summary(self, study: "CalibratedStudy", results: Groups) -> dict[str, Any]:
        summary = super().summary(study, results)
        if "region/wave1" in results:
            summary["calibration"]["region"] = summary_of(self.region(study, results))
        return summary

    def report(self, study: "CalibratedStudy", results: Groups, report: Report) -> Report:
        if "region/wave1" in results:
            waves = matching_report(self.region(study, results))
            lead = Exhibit(waves.title, " ".join([waves.answer, *waves.caveats]), waves.figure)
            report = replace(report, evidence=[lead, *waves.evidence, *report.evidence])
        return super().report(study, results, report)

    def files(self, study: "CalibratedStudy", results: Groups) -> dict[str, str]:
        return {} if study.model.kind == "table" else super().files(study, results)  # type: ignore[attr-defined]
