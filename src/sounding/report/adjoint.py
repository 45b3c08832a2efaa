"""What a report says of a variational assimilation, and of derivatives."""

from dataclasses import replace

import numpy as np
import xarray as xr

from sounding.report.page import Exhibit, Report
from sounding.sensitivity.adjoint import Derivatives

_MOST_OUTPUTS = 6


def laplace_exhibit(laplace: xr.Dataset) -> Exhibit:
    costs = laplace["cost"].values
    verdict = "so sampling refined it" if laplace.refined else "which is enough to correct it"
    text = (
        f"Of {len(costs)} starts, {np.sum(costs < costs.min() + 1)} came within 1 of the lowest "
        f"cost. Under importance weights {100 * laplace.efficiency:.2g} % of the Laplace "
        f"approximation's draws count, {verdict}. Uncertainty reduction is one less the "
        "posterior's standard deviation over the prior's, in normal scores."
    )
    table = laplace[["rank", "mode", "sd", "uncertainty_reduction"]].to_dataframe()
    rows = [
        [rank, name, f"{mode:.4g}", f"{sd:.2g}", f"{round(100 * reduction)} %"]
        for name, rank, mode, sd, reduction in table.sort_values("rank").itertuples()
    ]
    header = ["rank", "parameter", "mode", "Laplace sd", "uncertainty reduction"]
    return Exhibit("Variational assimilation", text, table=[header, *rows])


def with_derivatives(report: Report, found: Derivatives, calibrated: bool) -> Report:
    """They give the answer, unless a calibration has."""
    ranking = found.ranking()
    where = "posterior's mean" if calibrated else "prior's medians"
    local = f"The slopes are local: they hold at the {where}, and miss interactions."
    if any("forcing" in data for data in found.outputs.values()):
        local += " Those in the forcing include its part in any spin-up or mean climate."
    exhibits = [
        Exhibit(f"Derivatives of {name}", local, found.plot(name))
        for name in list(found.outputs)[:_MOST_OUTPUTS]
    ]
    if calibrated:
        return replace(report, evidence=[*report.evidence, *exhibits])
    first = ranking.columns[0]
    answer = f"Over its prior's spread, {ranking[first].idxmax()} moves {first} most."
    lead = Report("Sensitivity", answer, exhibits[0].figure, [local], exhibits[1:])
    return report.led_by(lead, "The runs")
