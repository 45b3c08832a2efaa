"""[calibrate] by history matching."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from sounding.calibration.matching.driver import WAITING, next_design
from sounding.calibration.matching.region import Region
from sounding.calibration.matching.settings import Settings
from sounding.calibration.matching.space import Space
from sounding.calibration.matching.training import require_inferable
from sounding.ensemble import spreadsheet
from sounding.errors import InputError
from sounding.io.results import Groups
from sounding.problem.targets import Targets
from sounding.report.matching import matching_report
from sounding.report.page import Report
from sounding.study.schema import Step
from sounding.study.sections.waves import WavesSection, is_slow, summary_of

if TYPE_CHECKING:
    from sounding.study.kinds.calibrated import CalibratedStudy

NEXT = "next-runs.csv"


class MatchingSection(WavesSection):
    def options(self) -> dict[str, Any]:
        """The keywords of `history_match`."""
        return self.model_dump(exclude={"method", "period"})

    def steps(self, study: "CalibratedStudy", out: Path) -> list[Step]:
        emulated = bool(study.forecast) and is_slow(study, out)

        def concluded(results: Groups) -> Groups:
            region = self.region(study, results)
            focused = self.focused(study, region, []) if emulated and region.converged else {}
            return {**region.described(seed=self.seed), **focused}

        waves = self.waves_step(study, out, lambda r: self._targets(study, r), not _by_hand(study))
        settings = [emulated, self.focus_settings(study)]
        return [waves, Step("calibrate", "describe what is left", settings, concluded, ("waves",))]

    def _targets(self, study: "CalibratedStudy", results: Groups) -> Targets:
        observations = study.fitted(results)
        with study.placing("observations"):
            targets = Targets.of(observations)
            require_inferable(targets)
        bounded = [name for name, section in study.observations.items() if section.interval]
        return replace(
            targets, interval=pd.Index([s.output for s in targets.sources]).isin(bounded)
        )

    def findings(self, study: "CalibratedStudy") -> list[str]:
        with study.placing("parameters"):
            inputs = len(Space(study.prior()).names)
        if not study.observations and not hasattr(study, "measured"):
            problem, remedy = "there is nothing to match", "Add [observations.OUTPUT]"
            raise InputError(problem, remedy, file=study.file, place="calibrate")
        size = Settings(**self.wave_options()).wave_size(inputs, 0) * self.replicates
        most = min(self.budget or size * self.waves, size * self.waves)
        return [f"history matching: waves of {size:,} runs, and at most {most:,} runs in all"]

    def posterior(
        self, study: "CalibratedStudy", results: Groups, name: str | None = None
    ) -> Region:
        return self.region(study, results)

    def summary(self, study: "CalibratedStudy", results: Groups) -> dict[str, Any]:
        if "region" not in results:
            return {"calibration": {"converged": False}}
        region = self.region(study, results)
        summary = {"converged": region.converged, "misfit": region.misfit, "method": self.method}
        if not region.empty:
            summary["parameters"] = region.summary().to_dataframe().to_dict("index")
        return {"calibration": summary | summary_of(region)}

    def report(self, study: "CalibratedStudy", results: Groups, report: Report) -> Report:
        steps = f"Run the rows of {NEXT}, add them with their outputs to the table of runs"
        if "region" not in results:
            first = f"{steps}, name that table as model.runs, and run the study again."
            return report if "runs" in results else Report("History match", first)
        region = self.region(study, results)
        lead, notes = matching_report(region), []
        if region.reason == WAITING:
            notes.append(f"{steps}, and run the study again.")
        if len(structures := list(study.structures())) > 1:
            notes.append(f"Only the first structure, {structures[0]}, is matched.")
        return report.led_by(replace(lead, caveats=[*notes, *lead.caveats]), "Runs")

    def files(self, study: "CalibratedStudy", results: Groups) -> dict[str, str]:
        if not _by_hand(study):
            return super().files(study, results)
        region = Region.of(study.prior(), **self.wave_options())
        region = self.region(study, results) if "region" in results else region
        # With no rows once the match is over, so that an old wave is not run again.
        wanted = region.reason == WAITING or not region.waves
        table = pd.DataFrame(next_design(region) if wanted else {n: [] for n in study.prior()})
        return {NEXT: spreadsheet.text(table)}


def _by_hand(study: Any) -> bool:
    return bool(study.model.kind == "table")
