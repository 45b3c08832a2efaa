"""A PDE's forecast, with the band that its adjoint carries from a Laplace posterior."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from sounding.calibration.laplace import LaplacePosterior
from sounding.errors import ComputationError, InputError
from sounding.fields import figures
from sounding.fields.laplace import low_rank_variances
from sounding.fields.pde import PDE, Change
from sounding.fields.time_steps import refine, verify
from sounding.fields.transient import TOLERANCE, Trajectory
from sounding.problem.forecast import Forecast, gaussian_band
from sounding.typing import Floats, Ints

# Each output time adds a column to the reverse sweep.
USUAL_TIMES, MOST_TIMES = 50, 1000


class AdjointForecast(Forecast):
    """A forecast whose quantities also have sensitivity maps and low-rank bands."""

    def plot_sensitivity(self, quantity: str | None = None) -> Figure:
        return figures.plot_sensitivity(self[quantity or next(iter(self.quantities))])

    def plot_truncation(self, quantity: str | None = None) -> Figure:
        return figures.plot_truncation(self[quantity or next(iter(self.quantities))])


def adjoint_forecast(
    pde: PDE,
    posterior: LaplacePosterior,
    *,
    years: float,
    every: float | None = None,
    maps_at: Sequence[float] | None = None,
    time_step: float | None = None,
    tolerance: float = TOLERANCE,
) -> AdjointForecast:
    """Forecast for `years`, reporting `every` so many years and mapping sensitivities `maps_at`.

    By default the time step is halved until it no longer matters. `tolerance` is for each solve.
    """
    posterior.require_converged()
    _require_same_start(pde, posterior)
    times, mapped = output_times(years, every, maps_at)
    unknown = posterior.problem.unknown
    start = pde.with_inputs(posterior.mode) | {unknown: posterior.fit.state[unknown]}
    run = partial(pde.trajectory, start, times, tolerance=tolerance)
    if time_step is None:
        trajectory, check = refine(run, times, first_step=min(1, years / 10))
    else:
        trajectory, check = verify(run, times, time_step)

    time, bands = xr.DataArray(times, dims="time", attrs={"units": "year"}), {}
    for name, values, slopes in _series(pde, posterior, trajectory):
        unit = pde.quantities[name].unit
        mean = xr.DataArray(values, {"time": time}, attrs={"units": unit})
        maps = _maps(posterior, slopes[:, mapped], time[mapped], unit)
        bands[name] = pde.on_mesh(_band(posterior, mean, slopes).merge(maps))
    return AdjointForecast(bands, [check], _states(pde, trajectory))


def _series(
    pde: PDE, posterior: LaplacePosterior, run: Trajectory
) -> Iterator[tuple[str, Floats, Floats]]:
    """Each quantity's values over time, and their derivatives with respect to the fields."""
    sensitivity = posterior.gaussian.here.sensitivity
    series = {
        name: (run.values[name], np.column_stack([*map(sensitivity, cotangents)]))
        for name, cotangents in run.cotangents(list(posterior.mode)).items()
    }
    for name, quantity in pde.quantities.items():
        if isinstance(quantity, Change):
            values, slopes = map(quantity, series[quantity.of])
        else:
            values, slopes = series[name]
        if not (np.isfinite(values).all() and np.isfinite(slopes).all()):
            raise ComputationError(f"'{name}' or its derivative is not finite. Check its formula")
        yield name, values, slopes


def _states(pde: PDE, run: Trajectory) -> xr.Dataset:
    last = {name: pde.label(name, run.end[name]) for name in run.unknowns}
    first = {f"{name}_start": pde.label(name, run.start[name]) for name in run.unknowns}
    return pde.mesh.attach(xr.Dataset(last | first, attrs={"steps": run.steps}))


def output_times(
    years: float, every: float | None, maps_at: Sequence[float] | None
) -> tuple[Floats, Ints]:
    """The times to report, and which of them have maps."""
    if not 0 < years < np.inf:
        raise InputError(f"it is {years}", "Give a positive number", place="years")
    if every is None:
        every = np.ceil(years / USUAL_TIMES) if years >= 5 else years / 10
    if not years / MOST_TIMES <= every:
        raise InputError(f"it makes over {MOST_TIMES} times", "Lengthen it", place="every")
    regular = np.append(np.arange(0, years, every), years)
    if maps_at is None:
        maps_at = regular[[-(-len(regular) // 4) - 1 or 1, -1]].tolist()
    if not all(0 < time <= years for time in maps_at):
        raise InputError("it is outside the forecast", f"Give times up to {years}", place="maps_at")
    times = np.unique(np.round([*regular, *maps_at], 9))
    return times, np.flatnonzero(np.isin(times, np.round(maps_at, 9)))


def _require_same_start(pde: PDE, posterior: LaplacePosterior) -> None:
    """The forcing may differ from the calibrated model's, but the steady problem may not."""
    name, here = posterior.problem.unknown, posterior.gaussian.here
    calibrated, same = posterior.fit.state[name], pde.mesh is posterior.problem.pde.mesh
    if same:
        solved, _ = pde.steady.solve(pde.with_inputs(posterior.mode), 1e-8, calibrated, here.factor)
        same = bool(np.linalg.norm(solved - calibrated) <= 1e-6 * np.linalg.norm(calibrated))
    if not same:
        raise InputError("this is not the model that was calibrated", "Change only its forcing")


def _band(posterior: LaplacePosterior, mean: xr.DataArray, slopes: Floats) -> xr.Dataset:
    gaussian, (values, vectors) = posterior.gaussian, posterior.eigenpairs
    gradients = gaussian.here.slopes[:, None] * slopes
    prior = gaussian.prior_variances(gradients)
    truncated = low_rank_variances(prior, vectors.T @ gradients, values)
    band = gaussian_band(mean, {"calibration": gaussian.variances(gradients)})
    band["prior_sd"] = mean.copy(data=np.sqrt(prior))
    band["low_rank_sd"] = (("rank", "time"), np.sqrt(truncated.clip(min=0)), mean.attrs)
    return band.assign_coords(rank=np.arange(len(values)) + 1)


def _maps(
    posterior: LaplacePosterior, slopes: Floats, times: xr.DataArray, unit: str
) -> xr.Dataset:
    """Derivatives for each unit of area, which do not depend on the size of the cells."""
    problem, maps = (
        posterior.problem,
        xr.Dataset(coords={"map_time": times.rename(time="map_time")}),
    )
    for name, part in problem.split(slopes).items():
        density = (part.T / problem.fields[name].node_areas)[:, problem.nodal.index]
        units = f"{unit} m-2 ({problem.pde.units.get(name, '1')})-1"
        maps[f"{name}_sensitivity"] = (("map_time", "node"), density, {"units": units})
    return maps
