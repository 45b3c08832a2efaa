"""What the report of an ice study says of its errors, and of its scores."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from sounding.calibration.l_curve import LCurve
from sounding.io.results import Groups
from sounding.models.ice import Glacier, hindcast
from sounding.models.ice.boundaries import inflow
from sounding.models.ice.constants import MASS_PER_MM
from sounding.prediction.adjoint import AdjointForecast
from sounding.problem.scores import rmse, scores_of
from sounding.report.page import Exhibit
from sounding.study.kinds.ice.sections import MapFile

if TYPE_CHECKING:
    from sounding.study.kinds.ice.study import IceStudy

_SCALES = {
    "error": "factor on the stated error",
    "error_odds": "that error's smooth part over its independent part",
    "discrepancy": "factor on the discrepancy",
    "discrepancy_odds": "the discrepancy's smooth part over its independent part",
    "length": "length (m)",
    "sd": "standard deviation",
}


def scope(study: "IceStudy", results: Groups) -> Iterator[str]:
    """What the band leaves out, and what it only assumes."""
    assert study.forecast
    band, errors = results["forecast/sea_level"], study.forecast.errors
    labels = {"bed and thickness": "bed", "melt": "melt", "surface mass balance": "snowfall"}
    labels |= {"inflow": "flow across fixed boundaries", "sliding law": "sliding law"}
    missing = [label for source, label in labels.items() if source not in band["source"]]
    yield f"The band leaves out errors in the {', '.join([*missing, 'calving front'])} and mesh."
    if results["calibration"].attrs["errors"] == "independent":
        yield (
            "Velocity errors are taken as independent, which makes the calibration's part of the "
            'band too narrow. Set errors = "correlated" under [calibrate] to estimate them.'
        )
    if errors:
        bed = errors.bed_level(study.model.geometry)
        level = f"those in {bed.file.name}" if isinstance(bed, MapFile) else f"{bed:g} m"
        yield (
            f"Errors are assumed to be {level} in the bed, {errors.melt:.0%} in melt and "
            f"{errors.smb:.0%} in surface mass balance."
        )
    if (entering := inflow(Glacier.from_dataset(results["glacier"]))) > abs(
        band["mean"][-1] * MASS_PER_MM / study.forecast.years
    ):
        yield (
            f"{entering / 1e12:.3g} Gt a year enter across fixed boundaries, more than the "
            "net change. That flow is held as it is, so a whole drainage basin is a safer region."
        )
    if "samples" not in band:
        yield "The band is linearised. Set `samples` to test it against the nonlinear model."
    for number, law in enumerate(study.other_laws, 1):
        if failure := results[f"law{number}"].attrs.get("failure"):
            yield f"The law {law} is left out, because {failure}"
    for name, data in _validation(results).items():
        if (held := scores_of(data)["coverage90"] or 0) < 0.8:
            yield f"The 90 % band held only {held:.0%} of the unseen {name.replace('_', ' ')} data."


def budget(study: "IceStudy", forecast: AdjointForecast) -> Iterator[Exhibit]:
    band = forecast["sea_level"]
    last = band["variance"].isel(time=-1).to_series()
    rows = [(k, f"{v**0.5:.2g}", f"{v / last.sum():.0%}") for k, v in last.items()]
    text = (
        "Drag and stiffness count what the data leave unknown of them. An error in the bed or the "
        "inflow counts with the calibration's answer to it. The table is for the end."
    )
    header = ("Source", "Standard deviation (mm)", "Share of the variance")
    yield Exhibit("The budget", text, forecast.plot_budget("sea_level"), [header, *rows])
    if "by_law" in band:
        own = band.get("linear_mean", band["mean"]).values[-1]
        ends = {study.model.sliding: own} | band["by_law"].isel(time=-1).to_series().to_dict()
        laws = [("Law", "Sea level at the end (mm)"), *((k, f"{v:.3g}") for k, v in ends.items())]
        text = "Each was calibrated. The budget has their mean squared departure from the first."
        yield Exhibit("Sliding laws", text, table=laws)
    if "samples" in band:
        text = (
            "Each sample draws every error but the sliding law's, is calibrated again, and runs "
            f"through the full model. The answer uses the {band.attrs['band']} band."
        )
        yield Exhibit("Is linear good enough?", text, forecast.plot_samples("sea_level"))
    text = (
        "How the final sea level would change if one observed velocity were higher by 1 m/yr, and "
        "how much one new, independent measurement of the local accuracy would narrow the "
        "calibration's part of the band."
    )
    yield Exhibit("What to measure next", text, forecast.plot_survey("sea_level"))


def scales(calibration: xr.Dataset) -> Iterator[Exhibit]:
    if "scale" not in calibration.dims:
        return
    rows = [("Of", "Scale", "Value", "Standard error")]
    for name, row in calibration[["scale_value", "scale_log_sd"]].to_dataframe().iterrows():
        owner, scale = str(name).split(".")
        value = f"{row['scale_value']:,.0f}" if scale == "length" else f"{row['scale_value']:.3g}"
        rows.append((owner, _SCALES[scale], value, f"{row['scale_log_sd']:.0%}"))
    text = (
        "These make the data most probable. No error is made smaller than stated, and no field's "
        "standard deviation more than twice its default."
    )
    yield Exhibit("Scales chosen by the evidence", text, table=rows)


def prior_choice(results: Groups) -> Iterator[Exhibit]:
    if "l_curve" not in results:
        return
    curve = LCurve(results["l_curve"])
    text = (
        "The prior's standard deviations are multiplied by each factor; the answer uses 1. The "
        f"curve bends most at {curve.corner:.2g}"
        f"{'' if curve.bracketed else ', but has no corner within these factors'}."
    )
    text += " The bands are of calibration error alone." * ("sd" in curve.table)
    names = {"misfit": "Misfit", "size": "Size", "mean": "Sea level (mm)", "sd": "Its sd (mm)"}
    table = (
        curve.table.to_dataframe().filter(names).rename(columns=names).reset_index(names="Factor")
    )
    rows = [["failed" if np.isnan(x) else f"{x:.3g}" for x in row] for row in table.values]
    figure = curve.plot("sea level at the end (mm)")
    yield Exhibit("The choice of prior", text, figure, [list(table.columns), *rows])


def scores(study: "IceStudy", results: Groups, glacier: Glacier) -> Iterator[Exhibit]:
    if not (scored := _validation(results)):
        return
    rows = [("Data", "Count", "RMSE (m/yr)", "With no change", "NSE", "Inside the 90 % band")]
    for name, data in scored.items():
        found, still = scores_of(data), 0 if name == "thinning" else data.get("unchanged")
        baseline = (
            "" if still is None else f"{rmse(np.asarray(still), data['observed'].values):.3g}"
        )
        label = "velocity, in held-out blocks" if name == "velocity" else name.replace("_", " ")
        nse = "" if found["nse"] is None else f"{found['nse']:.3g}"
        cells = f"{found['count']:,}", f"{found['rmse']:.3g}", baseline, nse
        rows.append((label, *cells, f"{found['coverage90']:.0%}"))
    text, figure = "The calibration saw none of these.", None
    if "thinning" in scored and study.hindcast:
        data = scored["thinning"]
        lost = (data[["mean", "observed"]] * data["area"]).sum() * glacier.ice_density / 1e12
        text += (
            f" Thinning is the mean of the first {study.hindcast.years:g} years on the ground, in "
            f"squares of {study.hindcast.footprint / 1e3:g} km. Those lose {lost['mean']:.3g} Gt a "
            f"year in the model, and {lost['observed']:.3g} as observed."
        )
        figure = hindcast.plot_thinning(glacier, data)
    yield Exhibit("Scores on unseen data", text, figure, rows)


def _validation(results: Groups) -> dict[str, xr.Dataset]:
    return {k.split("/")[1]: data for k, data in results.items() if k.startswith("validation/")}
