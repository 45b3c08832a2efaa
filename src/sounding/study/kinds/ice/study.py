"""The steps of an ice study."""

from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from sounding.calibration.laplace import LaplacePosterior
from sounding.errors import naming
from sounding.fields.inverse import InverseProblem
from sounding.fields.optimise import Optimum, find_optimum
from sounding.io.results import Groups
from sounding.models.ice import Glacier, IceSheet, read_glacier
from sounding.prediction.adjoint import adjoint_forecast
from sounding.problem.checks import checks_of
from sounding.problem.forecast import Forecast
from sounding.problem.observations import Observations, Observed
from sounding.problem.prior import Prior
from sounding.report.page import Report
from sounding.study.kinds.ice import narrative
from sounding.study.kinds.ice.sections import (
    CalibrateSection,
    ForecastSection,
    ModelSection,
    ObservationsSection,
)
from sounding.study.schema import Step, Study


class IceStudy(Study):
    model: ModelSection
    observations: ObservationsSection = ObservationsSection()
    calibrate: CalibrateSection | None = None
    forecast: ForecastSection | None = None

    @model_validator(mode="after")
    def _calibrates_first(self) -> Self:
        if self.forecast and not self.calibrate:
            raise ValueError("a forecast needs a calibration. Add a [calibrate] table")
        return self

    def steps(self, out: Path) -> list[Step]:
        inputs = (self.model.model_copy(update={"sliding": ""}), self.observations)
        steps = [Step("mesh", "read the geometry and velocities onto a mesh", inputs, self._mesh)]
        if section := self.calibrate:
            later = {
                key: getattr(section, key) for key in ("hessian", "eigenpairs", "draws", "seed")
            }
            law = self.model.law_identity(self.folder)
            search = (law, section.model_copy(update=dict.fromkeys(later)))
            steps += [
                Step("calibrate", "find the most probable fields", search, self._search, ("mesh",)),
                Step("posterior", "map their uncertainty", later, self._posterior, ("calibrate",)),
            ]
        if section and self.forecast:
            code = [f.identity(["state"]) for f in self.forecast.functions(self.folder).values()]
            purpose = f"run {self.forecast.years:g} years forwards, and back for the band"
            choices = (code, self.forecast, section.hessian, section.eigenpairs)
            steps.append(Step("forecast", purpose, choices, self._forecast, ("calibrate",)))
        return steps

    def _mesh(self, results: Groups) -> Groups:
        options = self.model.model_dump(exclude={"kind", "sliding"})
        with naming(self.file):
            glacier, observations = read_glacier(**options, **dict(self.observations.velocity))
        observed = observations["velocity"]
        data = observed.values.to_dataset(name="velocity")
        spreads = {"discrepancy": observed.discrepancy, "error": observed.error}
        data.update({name: sd for name, sd in spreads.items() if sd is not None})
        return {"glacier": glacier.to_dataset(), "observed_data": data}

    def _problem(self, results: Groups) -> tuple[IceSheet, Prior, Observations]:
        """Forcing and quantities are read here too, so that a fault shows before any long step."""
        glacier, data = Glacier.from_dataset(results["glacier"]), results["observed_data"]
        section, future = self.calibrate or CalibrateSection(), self.forecast
        climate = future.climate(glacier) if future else None
        own = future.own_quantities(self.folder) if future else None
        law = self.model.law(self.folder)
        with naming(self.file):
            model = IceSheet(glacier, law, climate, own, **section.means(glacier))
            prior = section.prior(model)
        observed = Observed(data["velocity"], data.get("error"), data["discrepancy"])
        return model, prior, Observations(velocity=observed)

    def _search(self, results: Groups) -> Groups:
        assert self.calibrate
        problem = InverseProblem(*self._problem(results))
        optimum = find_optimum(problem, problem.mean, self.calibrate.iterations)
        return {"search": optimum.to_dataset(list(problem.fields))}

    def _posterior(self, results: Groups) -> Groups:
        section = self.calibrate or CalibrateSection()
        problem = InverseProblem(*self._problem(results))
        optimum = Optimum.from_dataset(results["search"], problem)
        posterior = LaplacePosterior(problem, optimum, section.hessian, section.eigenpairs)
        return posterior.to_groups(section.draws, section.seed)

    def _forecast(self, results: Groups) -> Groups:
        assert self.forecast
        model, prior, observations = self._problem(results)
        posterior = LaplacePosterior.restore(results, model, prior, observations)
        return adjoint_forecast(model, posterior, **self.forecast.options()).to_groups()

    def check(self) -> list[str]:
        results = self._mesh({})
        problem = InverseProblem(*self._problem(results))
        speed = np.linalg.norm(problem.fit(problem.mean).state["velocity"], axis=1).max()
        facts = narrative.setting(self, results)
        facts += [(f"Prior {name}", field.describe()) for name, field in problem.fields.items()]
        facts.append(
            ("Trial", f"solved with the prior's means; the top speed is {speed:,.0f} m/yr")
        )
        lines = [f"{name}: {fact}" for name, fact in facts]
        return lines + (narrative.climate(self.forecast) if self.forecast else [])

    def summary(self, results: Groups) -> dict[str, Any]:
        sizes, source = results["glacier"].sizes, results["observed_data"]["velocity"]
        summary: dict[str, Any] = {
            "mesh": {"elements": sizes["cell"], "nodes": sizes["node"]},
            "observations": {
                "count": source.sizes["point"],
                "errors": source.attrs["error_source"],
            },
        }
        if found := results.get("calibration"):
            summary["calibration"] = {
                "converged": all(check.passed for check in checks_of(found)),
                "steps": found.sizes["iteration"] - 1,
            } | {key: float(found.attrs[key]) for key in ("misfit", "decrement", "error_scale")}
        if "forecast" in results:
            summary["forecast"] = Forecast.from_groups(results).summary()
        return summary

    def report(self, results: Groups) -> Report:
        return narrative.report(self, results)
