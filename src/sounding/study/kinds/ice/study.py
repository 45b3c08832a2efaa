"""An ice study's tables, and the steps that they ask for."""

from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from sounding.io.results import Groups
from sounding.problem.checks import checks_of
from sounding.problem.forecast import Forecast
from sounding.problem.scores import scores_of
from sounding.report.page import Report
from sounding.study.cache import cache_paths
from sounding.study.kinds.ice import narrative
from sounding.study.kinds.ice.outlook import (
    ExportSection,
    ForecastSection,
    HindcastSection,
    LCurveSection,
)
from sounding.study.kinds.ice.sections import (
    CalibrateSection,
    ModelSection,
    ObservationsSection,
    law_identity,
)
from sounding.study.kinds.ice.work import Work
from sounding.study.schema import Step, Study
from sounding.study.sections.execution import ExecutorSection

# A hindcast's band comes from nonlinear samples.
HINDCAST_SAMPLES = 16


class IceStudy(Study):
    model: ModelSection
    observations: ObservationsSection = ObservationsSection()
    calibrate: CalibrateSection | None = None
    forecast: ForecastSection | None = None
    hindcast: HindcastSection | None = None
    l_curve: LCurveSection | None = None
    export: ExportSection | None = None
    executor: ExecutorSection = ExecutorSection()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        needs = {"forecast": "calibrate", "l_curve": "calibrate", "hindcast": "forecast"}
        for later, earlier in needs.items():
            if getattr(self, later) and not getattr(self, earlier):
                raise ValueError(f"[{later}] follows from [{earlier}]. Add a [{earlier}] table")
        if self.hindcast and self.forecast:
            if not all(0 < time <= self.forecast.years for time in self.states_at):
                remedy = "Set the forecast's `start` to a calendar year, or lengthen its `years`"
                raise ValueError(f"the hindcast's years are not all within the forecast. {remedy}")
            if not self.samples:
                raise ValueError("a hindcast's band needs samples. Remove `samples = 0`")
            fitted = self.observations.thinning
            if self.hindcast.thinning and fitted and not fitted.hold_out:
                raise ValueError("thinning that is fitted cannot be scored. Give it a `hold_out`")
        return self

    @property
    def states_at(self) -> list[float]:
        return self.hindcast.times(self.forecast.start) if self.hindcast and self.forecast else []

    @property
    def samples(self) -> int:
        given = self.forecast.samples if self.forecast else 0
        return HINDCAST_SAMPLES * bool(self.hindcast) if given is None else given

    @property
    def other_laws(self) -> list[str]:
        laws = dict.fromkeys(self.forecast.laws if self.forecast else [])
        return [law for law in laws if law != self.model.sliding]

    def steps(self, out: Path) -> list[Step]:
        work = Work(self, out)
        inputs = (self.model.model_copy(update={"sliding": ""}), self.observations)
        steps = [Step("mesh", "read the geometry and velocities onto a mesh", inputs, work.mesh)]
        if section := self.calibrate:
            keys = ("hessian", "eigenpairs", "draws", "seed")
            later = {key: getattr(section, key) for key in keys}
            law = law_identity(self.model.sliding, self.folder)
            climate = self.observations.thinning and self.forecast and self.forecast.forcing()
            search = (law, section.model_copy(update=dict.fromkeys(later)), climate)

            def find(results: Groups) -> Groups:
                stored = cache_paths(steps[:2], out)["calibrate"]
                return work.search(results, stored.with_name(f"unfinished-{stored.name}"))

            steps += [
                Step("calibrate", "find the most probable fields", search, find, ("mesh",)),
                Step("posterior", "map their uncertainty", later, work.posterior, ("calibrate",)),
                *self._later_steps(work, section),
            ]
        if self.export:
            paths = self.export.paths(out)

            def tally() -> tuple[str, str]:
                return "done" if all(path.exists() for path in paths) else "to do", ""

            steps.append(Step("export", "write the fields", self.export, work.export, (), tally))
        return steps

    def _later_steps(self, work: Work, section: CalibrateSection) -> list[Step]:
        steps, future, curve = [], self.forecast, self.l_curve
        if future:
            code = [f.identity(["state"]) for f in future.functions(self.folder).values()]
            purpose = f"run {future.years:g} years forwards, and back for the band"
            purpose += f"; test it with {self.samples} samples" * bool(self.samples)
            own = future.model_copy(update={"laws": None, "samples": self.samples})
            choices = (code, own, self.states_at, section.hessian, section.eigenpairs)
            steps.append(Step("forecast", purpose, choices, work.forecast, ("calibrate",)))
        names = [f"law{number}" for number in range(1, len(self.other_laws) + 1)]
        for name, law in zip(names, self.other_laws, strict=True):
            identity, find = law_identity(law, self.folder), partial(work.law, name, law)
            steps.append(Step(name, f"calibrate with {law}", identity, find, ("calibrate",)))
        if names:
            purpose, needs = "add the other laws' forecasts to the budget", ("forecast", *names)
            steps.append(Step("laws", purpose, self.other_laws, work.laws, needs))
        if self.hindcast:
            purpose = "score the first years"
            steps.append(Step("hindcast", purpose, self.hindcast, work.hindcast, ("forecast",)))
        if curve:
            settings = (sorted(curve.factors), future and (future.forcing(), future.years))
            steps.append(Step("l_curve", "vary the prior", settings, work.l_curve, ("posterior",)))
        return steps

    def check(self) -> list[str]:
        work = Work(self, self.folder)
        results = work.mesh({})
        problem = work.problem(results)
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
                "scales": found["scale_value"].to_series().to_dict()
                if "scale" in found.dims
                else {},
            } | {key: float(found.attrs[key]) for key in ("misfit", "decrement", "error_scale")}
        if "forecast" in results:
            forecast = Forecast.from_groups(results)
            summary["forecast"] = forecast.summary()
            for name, band in forecast.quantities.items():
                budget = band["variance"].to_pandas().T.to_dict("list")
                more = {
                    "calibration_sd": band["calibration_sd"].values.tolist(),
                    "variance": budget,
                }
                summary["forecast"][name] |= more | {"band": band.attrs.get("band", "linear")}
        if scored := {
            k.split("/")[1]: v for k, v in results.items() if k.startswith("validation/")
        }:
            summary["validation"] = {name: scores_of(data) for name, data in scored.items()}
        if "l_curve" in results:
            summary["l_curve"] = (
                results["l_curve"].to_dataframe().dropna().reset_index().to_dict("list")
            )
        return summary

    def report(self, results: Groups) -> Report:
        return narrative.report(self, results)
