"""kind = "table": runs that were made elsewhere."""

from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from sounding.ensemble.runs import Runs
from sounding.errors import ComputationError, InputError
from sounding.study.kinds.calibrated import CalibratedStudy
from sounding.study.schema import InputFile, Section, Step


class TableModel(Section):
    kind: Literal["table"]
    runs: InputFile | None = None
    outputs: list[str] | None = None


class TableStudy(CalibratedStudy):
    model: TableModel

    @model_validator(mode="after")
    def _has_runs_or_designs_them(self) -> Self:
        if not (self.model.runs or getattr(self.calibrate, "method", "") == "history-matching"):
            raise ValueError("model.runs is missing. Name the table of runs")
        return self

    def runs(self) -> Runs:
        assert self.model.runs
        return Runs.from_table(self.model.runs, self.prior(), self.model.outputs)

    def steps(self, out: Path) -> list[Step]:
        if not self.model.runs:  # All that it can do is to write the first design.
            return []
        name = self.model.runs.name
        if self.model.runs.resolve() == (out / "runs.csv").resolve():
            problem, remedy = "the results would overwrite it", "Rename it, or give another --out"
            raise InputError(problem, remedy, file=self.file, place="model.runs")
        if self.indices_by in ("direct", "morris", "adjoint"):
            problem, remedy = "needs a simulator to run", 'Use "emulator" or "first-order"'
            raise InputError(problem, remedy, file=self.file, place="sensitivity.method")
        if getattr(self.calibrate, "emulate", None) is False:
            problem, remedy = "a table is calibrated only through an emulator", "Remove the key"
            raise InputError(problem, remedy, file=self.file, place="calibrate.emulate")
        inputs = {key: [unknown, unknown.unit] for key, unknown in self.parameters.items()}
        settings = [self.model, name, inputs, self.summaries]
        origin = f"The runs are those of {name}."
        return [
            Step("ensemble", f"read {name}", settings, lambda _: self.groups(self.runs(), origin)),
            *self.emulation_steps(self.samples),
            *self.calibration_steps(out),
        ]

    def check(self) -> list[str]:
        if not self.model.runs:
            return ["There are no runs yet, so a run writes the first inputs to try."]
        runs = self.runs()
        if not runs.ok.any():
            raise ComputationError(f"every run in the table failed: {next(iter(runs.reasons()))}")
        lines = [f"{len(runs):,} runs, of which {runs.ok.sum():,} are ok.", *self.findings(runs)]
        return lines + self.calibration_findings(self.groups(runs, ""))
