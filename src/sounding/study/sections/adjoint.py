"""The adjoint route: [calibrate] by variational assimilation, and [sensitivity] by derivatives."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import xarray as xr
from pydantic import Field

from sounding.io.results import Groups
from sounding.problem.checks import Check, with_checks
from sounding.report.adjoint import laplace_exhibit, with_derivatives
from sounding.report.page import Report
from sounding.sensitivity.adjoint import Derivatives, derivatives
from sounding.sensitivity.gradient_check import check_gradient, require_derivatives
from sounding.study.parts import Part, merged
from sounding.study.schema import Step
from sounding.study.sections.sampling import Sampling

if TYPE_CHECKING:
    from sounding.study.kinds.calibrated import CalibratedStudy


class Assimilation(Sampling):
    starts: Annotated[int, Field(ge=1, le=1000)] | None = None

    def summary(self, study: "CalibratedStudy", results: Groups) -> dict[str, Any]:
        summary = super().summary(study, results)
        if (laplace := self._laplace(study, results)) is None:
            return summary
        table = laplace[["mode", "uncertainty_reduction", "rank"]].to_dataframe()
        return merged(summary, {"calibration": {"parameters": table.to_dict("index")}})

    def report(self, study: "CalibratedStudy", results: Groups, report: Report) -> Report:
        report = super().report(study, results, report)
        if (laplace := self._laplace(study, results)) is None:
            return report
        return replace(report, evidence=[laplace_exhibit(laplace), *report.evidence])

    def _laplace(self, study: "CalibratedStudy", results: Groups) -> xr.Dataset | None:
        return self.posterior(study, results).laplace if "calibration" in results else None


class AdjointSensitivity(Part):
    """At the posterior's mean if the study calibrates, and otherwise at the prior's medians."""

    def steps(self, study: "CalibratedStudy", out: Path) -> list[Step]:
        structure, (model, prior) = next(iter(study.structures().items()))
        with study.placing("sensitivity"):  # Now, since the step comes after the calibration.
            linear = require_derivatives(model)

        def compute(results: Groups) -> Groups:
            at = {}
            if study.calibrate:
                draws = study.posterior(results, structure).sample(1000)
                at = {str(k): float(v.mean()) for k, v in draws.items() if v.dtype.kind == "f"}
            with study.placing("sensitivity"):
                found = derivatives(linear, prior, at)
                checks = check_gradient(linear, found.inputs)
            failed = [check for check in checks if not check.passed]
            passed = Check("the derivatives are right", True, f"They pass {len(checks)} tests.")
            groups = dict(found.to_groups())
            return groups | {"derivatives": with_checks(groups["derivatives"], failed or [passed])}

        needs = (*study.foundation, *["calibrate"] * bool(study.calibrate))
        purpose = "each output's slope in each input, by differentiation"
        return [Step("sensitivity", purpose, ["adjoint", study.model_settings()], compute, needs)]

    def summary(self, study: "CalibratedStudy", results: Groups) -> dict[str, Any]:
        if "derivatives" not in results:
            return {}
        return {"derivatives": Derivatives.from_groups(results).ranking().to_dict()}

    def report(self, study: "CalibratedStudy", results: Groups, report: Report) -> Report:
        if "derivatives" not in results:
            return report
        return with_derivatives(report, Derivatives.from_groups(results), bool(study.calibrate))
