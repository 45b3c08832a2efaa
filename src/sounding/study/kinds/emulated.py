"""The steps that follow the runs: an emulator, sensitivity indices and predictions."""

from typing import Any, ClassVar

import xarray as xr

from sounding.emulators.building import chosen_outputs, emulate, most_runs, prepare
from sounding.emulators.emulator import Emulator
from sounding.ensemble.runs import Runs
from sounding.io.results import Groups
from sounding.problem.checks import with_checks
from sounding.report.emulation import with_emulator, with_predictions, with_sensitivity
from sounding.report.page import Report
from sounding.sensitivity.choice import sobol
from sounding.sensitivity.given import first_order
from sounding.sensitivity.indices import Sensitivity
from sounding.sensitivity.shapley import shapley
from sounding.study.kinds.own import RunsStudy
from sounding.study.schema import Step
from sounding.study.sections.emulation import EmulateSection, PredictSection, SensitivitySection


class EmulatedStudy(RunsStudy):
    """A study whose runs can train an emulator. [sensitivity] and [predict] imply [emulate]."""

    emulate: EmulateSection | None = None
    sensitivity: SensitivitySection | None = None
    predict: PredictSection | None = None

    sensitivity_method: ClassVar[str] = "emulator"

    @property
    def indices_by(self) -> str | None:
        """The method of [sensitivity], if that is asked for."""
        if not self.sensitivity:
            return None
        default = "emulator" if self.sensitivity.select else self.sensitivity_method
        return self.sensitivity.method or default

    def emulation_steps(self, needed: bool = False) -> list[Step]:
        """Those that follow the step named "ensemble". Later ones may have `needed` an emulator."""
        steps = []
        prior = [list(self.prior().items()), self.correlations]
        if section := self._emulation(needed):
            with self.placing("emulate"):
                what = f"a Gaussian process for each output, by a {section.settings().method} fit"
            steps.append(Step("emulate", what, [section, prior], self._emulate, ("ensemble",)))
        if self.indices_by in ("emulator", "first-order"):
            needs = ("emulate" if self.indices_by == "emulator" else "ensemble",)
            settings = [self.sensitivity, prior]
            steps.append(Step("sensitivity", "which inputs matter", settings, self._indices, needs))
        if self.predict:
            self.predict.columns(self.prior())  # A fault in them should not wait for the runs.
            what = f"emulate the rows of {self.predict.inputs.name}"
            steps.append(Step("predict", what, self.predict, self._predict, ("emulate",)))
        return steps

    def emulator(self, results: Groups) -> Emulator:
        return Emulator.from_groups(results, self.prior())

    def _emulation(self, needed: bool = False) -> EmulateSection | None:
        implied = needed or self.predict or self.indices_by == "emulator"
        return self.emulate or (EmulateSection() if implied else None)

    def _emulate(self, results: Groups) -> Groups:
        section = self.emulate or EmulateSection()
        runs = most_runs(Runs.from_groups(results, self.prior()), section.settings())
        with self.placing("emulate"):
            emulator = emulate(runs, section.outputs, **section.choices())
        groups = dict(emulator.to_groups())
        return groups | {"emulator": with_checks(groups["emulator"], emulator.checks)}

    def _indices(self, results: Groups) -> Groups:
        assert self.sensitivity
        section = self.sensitivity
        with self.placing("sensitivity"):
            if section.method == "first-order":
                result = first_order(Runs.from_groups(results))
            elif any(self.prior().correlations.values()):
                result = shapley(self.emulator(results), seed=section.seed)
            else:
                result = sobol(self.emulator(results), select=section.select, seed=section.seed)
        # The emulator's checks are already stored with it.
        return Sensitivity(result.outputs, result.method, (), result.caveats).to_groups()

    def _predict(self, results: Groups) -> Groups:
        assert self.predict
        emulator, inputs = self.emulator(results), self.predict.columns(self.prior())
        with self.placing("predict"):
            mean, sd = emulator.predict(inputs)
        outputs = {
            f"{name}_{part}": data[name]
            for name in mean
            for part, data in (("mean", mean), ("sd", sd))
        }
        rows = Runs.of(inputs, xr.Dataset(outputs), {"status": emulator.doubts(inputs)})
        return {name.replace("runs", "predictions"): g for name, g in rows.to_groups().items()}

    def findings(self, runs: Runs) -> list[str]:
        lines = super().findings(runs)
        if section := self._emulation():
            runs, settings = self.summarised(runs), section.settings()
            with self.placing("emulate"):
                names = chosen_outputs(runs, section.outputs)
                if len(runs) > 1:  # One run is only a trial of the simulator.
                    prepare(most_runs(runs, settings), names, settings)
            lines.append(f"to emulate: {', '.join(names[:20])}")
        return lines

    def summary(self, results: Groups) -> dict[str, Any]:
        summary = super().summary(results)
        if "emulator" in results:
            summary["emulator"] = self.emulator(results).validate().scores().to_dict("index")
        if "sensitivity" in results:
            summary["sensitivity"] = Sensitivity.from_groups(results).summary()
        return summary

    def report(self, results: Groups) -> Report:
        report = super().report(results)
        if "emulator" in results:
            report = with_emulator(report, self.emulator(results))
        if "sensitivity" in results:
            report = with_sensitivity(report, Sensitivity.from_groups(results))
        if "predictions" in results:
            report = with_predictions(report, _predictions(results))
        return report

    def files(self, results: Groups) -> dict[str, str]:
        if "predictions" not in results:
            return super().files(results)
        return super().files(results) | {"predictions.csv": _predictions(results).to_csv()}


def _predictions(results: Groups) -> Runs:
    """Predictions are stored like runs, with any doubt about a row in place of its status."""
    names = (name for name in results if name.startswith("predictions"))
    return Runs.from_groups({name.replace("predictions", "runs"): results[name] for name in names})
