"""The sliding law as a source of error: each law is calibrated in turn, and run forwards."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
import xarray as xr

from sounding.calibration.laplace import LaplacePosterior
from sounding.fields.inverse import InverseProblem
from sounding.fields.optimum import Optimum, Tuning, find_optimum
from sounding.fields.time_steps import refine
from sounding.models.ice.constants import GRAVITY
from sounding.models.ice.model import IceSheet
from sounding.models.ice.momentum import LEAST_PRESSURE, LEAST_SPEED
from sounding.precision import compiled
from sounding.problem.forecast import Forecast, gaussian_band
from sounding.problem.prior import Prior
from sounding.typing import Floats

F = TypeVar("F", bound=Forecast)


def other_problem(posterior: LaplacePosterior, model: IceSheet) -> InverseProblem:
    """The same data and stiffness prior. The drag has other units, so its prior is the default."""
    known = posterior.problem
    fields = {k: model.field(k) if k == "drag" else field for k, field in known.fields.items()}
    return InverseProblem(model, Prior(**fields), known.observations, known.errors)


def recalibrate(
    posterior: LaplacePosterior, model: IceSheet, iterations: int = 300
) -> LaplacePosterior:
    """Calibrate a model with another law, starting from the basal stress that was found."""
    problem, optimum, start = other_problem(posterior, model), posterior.optimum, posterior.mode
    if "drag" in start:
        start["drag"] = _matching_drag(posterior, model)
    shared = {k: v for k, v in posterior.scales.items() if not k.startswith("drag.")}
    revisions = min(optimum.tuning.revisions, 1)
    tuning = Tuning(problem.scales | shared, revisions=revisions, settled=not problem.free)
    first = Optimum(problem.latent(start), optimum.solution, optimum.scale, np.array([]), tuning)
    return LaplacePosterior(problem, find_optimum(problem, first, iterations), "gauss-newton", 1)


def _matching_drag(posterior: LaplacePosterior, model: IceSheet) -> Floats:
    """The nearest on a ladder round the usual value, since a law may never reach the stress."""
    glacier, state, usual = model.glacier, posterior.fit.state, model.state["drag"]
    speed = np.linalg.norm(state["velocity"], axis=1) + LEAST_SPEED
    height = glacier.mesh.to_nodes(glacier.height_above_flotation.clip(min=0))
    pressure = np.maximum(glacier.ice_density * GRAVITY * height, LEAST_PRESSURE)
    known = posterior.problem.pde
    assert isinstance(known, IceSheet)
    stress = compiled(known.sliding)(state["drag"], speed, pressure)
    ladder, law = np.geomspace(0.02, 4, 120), compiled(model.sliding)
    misses = [np.abs(law(rung * usual, speed, pressure) - stress) for rung in ladder]
    return np.where(height > 0, ladder[np.argmin(misses, axis=0)], 1) * usual


def with_laws(forecast: F, others: Mapping[str, LaplacePosterior]) -> F:
    """Add the mean squared departure of the laws' forecasts, counting this one's own as 0."""
    times = next(iter(forecast.quantities.values()))["time"].values
    runs, bands = [], {}
    for other in others.values():
        run = partial(other.problem.pde.trajectory, other.fit.state, times, memory=1)
        runs.append(refine(run, times, 2 * times[-1] / forecast.final_state.attrs["steps"]))
    for name, band in forecast.quantities.items():
        series = np.array([run.values[name] for run, _ in runs])
        own = band.get("linear_mean", band["mean"]).values
        parts = {str(k): band["variance"].sel(source=k).values for k in band["source"].values}
        parts["sliding law"] = np.sum((series - own) ** 2, axis=0) / (len(runs) + 1)
        wider = band.drop_dims("source").assign(dict(gaussian_band(band["mean"], parts).items()))
        coords = {"law": list(others), "time": band["time"]}
        bands[name] = wider.assign(by_law=xr.DataArray(series, coords, attrs=band["mean"].attrs))
    failed = [check for _, check in runs if not check.passed]
    return replace(forecast, quantities=bands, checks=[*forecast.checks, *failed])
