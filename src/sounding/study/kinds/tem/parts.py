"""What a TEM study adds to the general steps: sensitivity by month, and the pools."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import xarray as xr
from pydantic import Field

from sounding.calibration.sites import Sites
from sounding.ensemble.running import evaluate
from sounding.io.results import Groups
from sounding.models.tem import figures
from sounding.report.page import Exhibit, Report
from sounding.sensitivity.streamed import LEAST_MEMBERS, MOST_MEMBERS, impact_ratios
from sounding.study.parts import Part
from sounding.study.schema import Step
from sounding.study.sections.emulation import SensitivitySection

_POOLS = (
    "vegetation_carbon",
    "soil_carbon",
    "soil_water",
    "structural_nitrogen",
    "soil_nitrogen",
    "available_nitrogen",
)
_DRAWS, _MOST_PANELS, _MOST_SITES = 256, 8, 5


class TemSensitivity(SensitivitySection):
    members: Annotated[int, Field(ge=LEAST_MEMBERS, le=MOST_MEMBERS)] = 32_768


def under(results: Groups, parent: str) -> dict[str, xr.Dataset]:
    prefix = f"{parent}/"
    return {k.removeprefix(prefix): v for k, v in results.items() if k.startswith(prefix)}


class MonthlySensitivity(Part):
    def steps(self, study: Any, out: Path) -> list[Step]:
        members, seed = study.sensitivity.members, study.sensitivity.seed

        def compute(results: Groups) -> Groups:
            with study.placing("sensitivity"):
                found = impact_ratios(study.simulator(), study.prior(), members, seed=seed)
            return {f"impacts/{name}": data for name, data in found.items()}

        purpose = f"which inputs matter in each month, from {members:,} runs of the prior"
        return [Step("impacts", purpose, [members, seed, study.model_settings()], compute)]

    def summary(self, study: Any, results: Groups) -> dict[str, Any]:
        found = {
            name: dict(zip(ratio["input"].values.tolist(), ratio.values.tolist(), strict=True))
            for name, ratio in _by_month(results).items()
        }
        return {"monthly_sensitivity": found} if found else {}

    def report(self, study: Any, results: Groups, report: Report) -> Report:
        if not (ratios := _by_month(results)):
            return report
        text = (
            f"Of the variance among {study.sensitivity.members:,} runs of the prior, the share "
            "that each input explains by itself. What a column lacks of 1 is due to interactions, "
            "and to inputs not shown."
        )
        figure = figures.monthly_impacts(dict(list(ratios.items())[:_MOST_PANELS]))
        exhibit = Exhibit("Which inputs matter, month by month", text, figure)
        return replace(report, evidence=[*report.evidence, exhibit])


def _by_month(results: Groups) -> dict[str, xr.DataArray]:
    """A calendar month's years count by their variance. With none, no input matters."""
    found = {}
    for name, data in under(results, "impacts").items():
        explained = (data["ratio"] * data["variance"]).groupby("time.month").sum()
        found[name] = (explained / data["variance"].groupby("time.month").sum()).fillna(0)
    return found


class Pools(Part):
    def steps(self, study: Any, out: Path) -> list[Step]:
        def compute(results: Groups) -> Groups:
            towers = {site: replace(tem, outputs=_POOLS) for site, tem in study.towers.items()}
            model = Sites.of(towers) if study.model.sites else towers[""]
            runs = evaluate(model, study.posterior(results).sample(_DRAWS))
            points = runs.outputs.quantile([0.05, 0.5, 0.95], "run", keep_attrs=True)
            return {"pools": points}

        purpose = "the posterior's carbon, nitrogen and water"
        return [Step("pools", purpose, study.model_settings(), compute, ("calibrate",))]

    def report(self, study: Any, results: Groups, report: Report) -> Report:
        if "pools" not in results:
            return report
        series = {
            site: xr.Dataset({name: results["pools"][study.named(name, site)] for name in _POOLS})
            for site in list(study.towers)[:_MOST_SITES]
        }
        text = (
            "Medians and 90 % bands at each month's end. A tower sees how the carbon pools change, "
            "but hardly their size or the nitrogen, so those rest mostly on the prior."
        )
        return replace(
            report, evidence=[*report.evidence, Exhibit("Pools", text, figures.pools(series))]
        )
