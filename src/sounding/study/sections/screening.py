"""[sensitivity] by methods that run the simulator itself, with no emulator."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from sounding.io.results import Groups
from sounding.report.emulation import with_screening
from sounding.report.page import Report
from sounding.sensitivity.choice import sobol
from sounding.sensitivity.morris import Screening, morris
from sounding.sensitivity.shapley import shapley
from sounding.study.parts import Part
from sounding.study.schema import Step

if TYPE_CHECKING:
    from sounding.study.kinds.calibrated import CalibratedStudy

_NUMBERS = 1e8  # That the default size of sample simulates, if the outputs are long.


class DirectSensitivity(Part):
    def steps(self, study: "CalibratedStudy", out: Path) -> list[Step]:
        section, prior, method = study.sensitivity, study.prior(), study.indices_by
        structure = next(iter(study.structures()))
        assert section

        def compute(results: Groups) -> Groups:
            model = study.runnable(results, structure, emulated=False)
            size = sum(output[0].size for output in study.layout(results).outputs.values())
            usual = 2 ** int(np.log2(np.clip(_NUMBERS / size / (prior.size + 2), 256, 8192)))
            with study.placing("sensitivity"):
                if method == "morris":
                    table = morris(model, prior, section.samples or 20, seed=section.seed).table
                    flat = table.rename_axis(["output", "input"]).reset_index()
                    return {"screening": xr.Dataset.from_dataframe(flat)}
                options: dict[str, Any] = {
                    "samples": section.samples or usual,
                    "seed": section.seed,
                }
                if any(prior.correlations.values()):
                    return shapley(model, prior, **options).to_groups()
                return sobol(model, prior, select=section.select, **options).to_groups()

        settings = [section, method, study.model_settings(structure)]
        purpose = "which inputs matter, by running the model"
        return [Step("sensitivity", purpose, settings, compute, study.foundation)]

    def summary(self, study: "CalibratedStudy", results: Groups) -> dict[str, Any]:
        if "screening" not in results:
            return {}
        table = _screening(results).table
        return {"screening": {k: table.loc[k].to_dict("index") for k in table.index.unique(0)}}

    def report(self, study: "CalibratedStudy", results: Groups, report: Report) -> Report:
        return with_screening(report, _screening(results)) if "screening" in results else report


def _screening(results: Groups) -> Screening:
    return Screening(results["screening"].to_dataframe().set_index(["output", "input"]))
