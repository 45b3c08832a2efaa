"""What the report of an ice study says."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from sounding.fields import figures
from sounding.io.results import Groups
from sounding.models.ice import Climate, Glacier, plot_change
from sounding.models.ice.constants import MASS_PER_MM
from sounding.prediction.adjoint import AdjointForecast
from sounding.problem.checks import checks_of
from sounding.report.page import Exhibit, Report
from sounding.study.kinds.ice import appraisal
from sounding.study.kinds.ice.outlook import ForecastSection
from sounding.study.kinds.ice.sections import MapFile

if TYPE_CHECKING:
    from sounding.study.kinds.ice.study import IceStudy


def report(study: "IceStudy", results: Groups) -> Report:
    glacier, calibration = Glacier.from_dataset(results["glacier"]), results.get("calibration")
    facts = setting(study, results) + (_priors(calibration) if calibration else [])
    line = "The pink line on each map is today's grounding line."
    grounding = line if np.ptp(np.sign(glacier.outline.values)) else ""
    inputs = [Exhibit("Mesh and inputs", grounding, glacier.plot(), [("Input", "Value"), *facts])]
    if not calibration:
        answer = f"The ice is meshed with {len(glacier.thickness):,} triangles."
        return Report("Ice sheet", answer, evidence=inputs)

    fit, fields, search = _calibration(calibration)
    doubts = list(_doubts(calibration))
    failed = [check for check in checks_of(*results.values()) if not check.passed]
    if failed:
        answer = f"There is no result to trust, because a check failed: {failed[0].name.lower()}."
        return Report("Ice sheet", answer, evidence=[*inputs, fit, fields, search])
    tests = [*appraisal.scores(study, results, glacier), *appraisal.prior_choice(results)]
    basis = [*inputs, fit, fields, *appraisal.scales(calibration)]
    if not study.forecast:
        missed = np.sqrt(((calibration["modelled"] - calibration["observed"]) ** 2).mean())
        answer = f"The calibrated model matches the observed velocities to {missed:.3g} m/yr."
        return Report(
            "Ice sheet calibration",
            answer,
            fields.figure,
            doubts,
            [*tests, *(e for e in basis if e is not fields), search],
        )

    forecast = AdjointForecast.from_groups(results)
    if not forecast["sea_level"]["sd"].any():
        change = _change(glacier, forecast)
        evidence = [*tests, *basis, *_own(forecast), search]
        caveats = [*climate(study.forecast), *doubts]
        return Report("Ice shelf forecast", _answer(forecast), change.figure, caveats, evidence)
    caveats = [*climate(study.forecast), *doubts, *appraisal.scope(study, results)]
    outlook = [_change(glacier, forecast), _sensitivity(forecast, "sea_level"), *_own(forecast)]
    evidence = [
        *appraisal.budget(study, forecast),
        *tests,
        *basis,
        *outlook,
        search,
        _truncation(forecast),
    ]
    return Report(
        "Sea-level forecast", _answer(forecast), forecast.plot("sea_level"), caveats, evidence
    )


def setting(study: "IceStudy", results: Groups) -> list[tuple[str, str]]:
    glacier, data = Glacier.from_dataset(results["glacier"]), results["observed_data"]
    area, height = glacier.mesh.areas / glacier.map_scale**2, glacier.height_above_flotation
    edges = np.linalg.norm(glacier.mesh.normals, axis=-1)
    potential = area @ height.clip(min=0) * glacier.ice_density / MASS_PER_MM
    source = data["velocity"].attrs
    shortest, longest = np.percentile(edges, 1), np.percentile(edges, 99)
    return [
        ("Geometry", f"{study.model.geometry.name}: {area.sum() / 1e6:,.0f} km², "
         f"{np.average(height < 0, weights=area):.0%} afloat, "
         f"holding {potential:.3g} mm of sea level"),
        ("Mesh", f"{len(area):,} triangles, with edges of {shortest:,.0f} to {longest:,.0f} m"),
        ("Velocities", f"{data.sizes['point']:,} points from {source['product']}; "
         f"{source['dropped_outlier']:,} wild ones were dropped"),
        ("Errors", f"{source['error_source']}; and a discrepancy, of median "
         f"{data['discrepancy'].median():.2g} m/yr"),
        ("Sliding law", study.model.sliding),
    ]  # fmt: skip


def _priors(calibration: xr.Dataset) -> list[tuple[str, str]]:
    names = calibration["field"].values.tolist()
    return [(f"Prior {name}", calibration[name].attrs["prior"]) for name in names]


def _doubts(calibration: xr.Dataset) -> Iterator[str]:
    """What passed its checks, but should temper trust in the answer."""
    if (scale := calibration.attrs["error_scale"]) > 2:
        yield (
            f"The model misses the velocities by {scale:.3g} times their errors, which were "
            "widened. Unless they are understated, refine the mesh or calibrate both fields."
        )
    for name in calibration["field"].values.tolist():
        if (departure := calibration[name].attrs["greatest_departure"]) > 6:
            yield (
                f"In places the {name} is {departure:.0f} standard deviations from its prior, so "
                "there it also stands in for errors of the geometry, the data or the physics."
            )


def climate(section: ForecastSection) -> list[str]:
    """The forcing, with whatever the study did not give called idealised."""

    def amount(key: str, unit: str) -> str:
        given = getattr(section, key)
        if isinstance(given, list):
            return f"a series of {len(given)} values"
        if isinstance(given, MapFile):
            return f"the map in {given.file.name}"
        return f"{getattr(Climate, key) if given is None else given:g} {unit}"

    profile = f"rises with draft to {amount('deep_melt', 'm/yr')} below {amount('melt_depth', 'm')}"
    melt = profile if section.melt is None else f"is {amount('melt', 'm/yr')}"
    forcing = (
        f"Surface mass balance is {amount('smb', 'm/yr')}, and melt under floating ice {melt}."
    )
    missing = ["mass balance"] * (section.smb is None)
    missing += ["melt"] * (section.melt is None and section.deep_melt is None)
    idealised = (
        f" The study gives no {' or '.join(missing)}, so that is assumed." if missing else ""
    )
    return [f"{'The climate is idealised. ' * bool(missing)}{forcing}{idealised}"]


def _answer(forecast: AdjointForecast) -> str:
    last = forecast["sea_level"].isel(time=-1)
    mean, sd, years = (float(last[key]) for key in ("mean", "sd", "time"))
    if not sd:
        return f"All of this ice floats, so over {years:g} years it does not change sea level."
    places = max(0, 1 - int(np.floor(np.log10(sd))))
    low, high = (f"{float(last[key]):.{places}f}" for key in ("p05", "p95"))
    return (
        f"Over {years:g} years this ice changes sea level by {mean:+.{places}f} mm "
        f"(90 % band: {low} to {high} mm)."
    )


def _calibration(calibration: xr.Dataset) -> tuple[Exhibit, Exhibit, Exhibit]:
    return (
        Exhibit(
            "Fit to the velocities",
            "The histogram counts both components. Residuals beyond 6 errors are in its end bins.",
            figures.plot_fit(calibration),
        ),
        Exhibit(
            "Calibrated fields",
            "Drag is the α of the sliding law, and stiffness is the square root of the ice's "
            "hardness. Where the data say nothing, the prior remains.",
            figures.plot_fields(calibration),
        ),
        Exhibit("Search and spectrum", figure=figures.plot_spectrum(calibration)),
    )


def _change(glacier: Glacier, forecast: AdjointForecast) -> Exhibit:
    rows = [("Quantity", "Unit", "Start", "Change", "Standard deviation", "Before calibration")]
    for name, band in forecast.quantities.items():
        mean, sd, prior_sd = (band[key].values for key in ("mean", "sd", "prior_sd"))
        means = f"{mean[0]:.5g}", f"{mean[-1] - mean[0]:+.4g}"
        rows.append(
            (name, band["mean"].attrs["units"], *means, f"{sd[-1]:.2g}", f"{prior_sd[-1]:.2g}")
        )
    text = "The maps show the change by the end. A black line is the final grounding line."
    return Exhibit("The ice at the end", text, plot_change(glacier, forecast), rows)


def _sensitivity(forecast: AdjointForecast, name: str) -> Exhibit:
    text = (
        "The change for a unit rise in a field over one square metre. Away from zero the colour "
        "scale is logarithmic."
    )
    return Exhibit(
        f"Sensitivity of {name.replace('_', ' ')}", text, forecast.plot_sensitivity(name)
    )


def _own(forecast: AdjointForecast) -> Iterator[Exhibit]:
    for name in forecast.quantities:
        if name not in ("sea_level", "volume_above_flotation"):
            yield Exhibit(f"Forecast of {name.replace('_', ' ')}", figure=forecast.plot(name))
            yield _sensitivity(forecast, name)


def _truncation(forecast: AdjointForecast) -> Exhibit:
    text = "The calibration's band is exact. One from the leading eigenpairs alone would be wider."
    return Exhibit("Low-rank approximation", text, forecast.plot_truncation("sea_level"))
