"""[calibrate] by a method that gives draws."""

import json
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import xarray as xr
from pydantic import Field, PositiveInt

from sounding.errors import ComputationError
from sounding.io.results import Groups
from sounding.problem.posterior import Posterior
from sounding.report.page import Report
from sounding.study.cache import digest
from sounding.study.schema import Step
from sounding.study.sections.calibration import CalibrateSection
from sounding.study.sections.structures import failures, gathered, given_up, set_aside, taken_back

if TYPE_CHECKING:
    from sounding.calibration.sampled import SampledPosterior
    from sounding.study.kinds.calibrated import CalibratedStudy


class Sampling(CalibrateSection):
    effective: Annotated[int, Field(ge=50, le=100_000)] | None = None
    most_runs: PositiveInt | None = None
    emulate: bool | None = None

    samples: ClassVar[bool] = True

    def options(self) -> dict[str, Any]:
        return self.model_dump(exclude={"period", "emulate"}, exclude_unset=True)

    def steps(self, study: "CalibratedStudy", out: Path) -> list[Step]:
        names = list(study.structures())
        if len(names) == 1:
            return [self._step(study, out, names[0], "calibrate")]
        steps = [self._step(study, out, name, f"fit-{n}") for n, name in enumerate(names, 1)]
        needs, purpose = tuple(step.name for step in steps), "keep the structures that converged"
        return [*steps, Step("calibrate", purpose, names, partial(gathered, names), needs)]

    def _step(self, study: "CalibratedStudy", out: Path, structure: str, name: str) -> Step:
        emulated = study.on_emulator(out)
        options = study.sampler_options() | self.options()
        own = self.model_dump(exclude={"period"}, exclude_none=True)
        settings = [options, own, study.problem_settings(structure), emulated, structure]
        needs = self._needs(study, emulated)

        def compute(results: Groups) -> Groups:
            from sounding.calibration.choice import AUTO, calibrate

            versions = [group.attrs.get("digest") for group in results.values()]
            versions = [*filter(None, versions), study.emulate if emulated else None]
            folder = out / "checkpoints" / digest([settings, versions])
            observations, prior = study.fitted(results), study.structures()[structure][1]
            model, where = self._model(study, results, structure, emulated)
            where |= {"checkpoint": folder / "sampler.nc"}
            where |= {} if emulated else study.execution(out)
            # The study has already chosen between the simulator and its emulator.
            automatic = options.get("method", "auto") == "auto"
            chosen = options | where | ({"method": "smc"} if automatic else {})
            try:
                with study.placing("calibrate"):
                    found: Any = calibrate(model, prior, observations, **chosen)
            except ComputationError as error:
                if name == "calibrate":
                    raise
                return given_up(structure, str(error))
            reason = AUTO["emulator" if emulated else "fast"][1] if automatic else found.reason
            groups = replace(found, reason=reason).to_groups()
            shutil.rmtree(folder, ignore_errors=True)
            return groups if name == "calibrate" else set_aside(groups, structure)

        what = " of ".join(filter(None, ["sample the posterior", structure]))
        return Step(name, what + " on the emulator" * emulated, settings, compute, needs)

    def _needs(self, study: "CalibratedStudy", emulated: bool) -> tuple[str, ...]:
        return ("emulate",) if emulated else study.foundation

    def _model(
        self, study: "CalibratedStudy", results: Groups, structure: str, emulated: bool
    ) -> tuple[Any, dict[str, Any]]:
        """What to calibrate, and any options that go with it."""
        return study.runnable(results, structure, emulated, fitting=True), {}

    def posterior(
        self, study: "CalibratedStudy", results: Groups, name: str | None = None
    ) -> "SampledPosterior":
        from sounding.calibration.sampled import SampledPosterior

        structures = study.structures()
        name = name or results["calibration"].attrs.get("structure", next(iter(structures)))
        groups = taken_back(results, name) if len(structures) > 1 else results
        return SampledPosterior.from_groups(groups)

    def posteriors(self, study: "CalibratedStudy", results: Groups) -> dict[str, Posterior]:
        every = self._all(study, results)
        return {name: posterior for name, posterior in every.items() if posterior.converged}

    def _all(self, study: "CalibratedStudy", results: Groups) -> dict[str, "SampledPosterior"]:
        names = [name for name in study.structures() if taken_back(results, name)]
        return {n: self.posterior(study, results, n) for n in names or study.structures()}

    def summary(self, study: "CalibratedStudy", results: Groups) -> dict[str, Any]:
        if "calibration" not in results:
            return {"calibration": {"converged": False}}
        summary = _summary(self.posterior(study, results))
        if len(study.structures()) > 1:
            every = {name: _summary(found) for name, found in self._all(study, results).items()}
            summary["structure"] = results["calibration"].attrs["structure"]
            summary["structures"] = {
                name: {"converged": False} for name in study.structures()
            } | every
        return {"calibration": summary}

    def report(self, study: "CalibratedStudy", results: Groups, report: Report) -> Report:
        from sounding.report.calibration import with_calibration

        if "calibration" not in results:
            return report
        weights = json.loads(results.get("forecast", xr.Dataset()).attrs.get("weights", "{}"))
        priors = {name: prior for name, (_, prior) in study.structures().items()}
        left_out = failures(list(priors), results)
        return with_calibration(report, self._all(study, results), priors, weights, left_out)


def _summary(posterior: "SampledPosterior") -> dict[str, Any]:
    table = posterior.summary()[["mean", "sd", "p05", "p50", "p95"]].to_dataframe()
    figures = {
        "converged": posterior.converged,
        "misfit": posterior.misfit,
        "method": posterior.method,
        "runs": int(posterior.runs),
        "failed_runs": int(posterior.failures),
        "log_evidence": posterior.evidence and list(posterior.evidence),
        "parameters": table.to_dict("index"),
    }
    return json.loads(json.dumps(figures), parse_constant=lambda _: None)
