"""A PDE's forecast, with the band that its adjoint carries from a Laplace posterior."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from sounding.calibration.laplace import LaplacePosterior
from sounding.ensemble.executor import Executor
from sounding.errors import ComputationError, InputError
from sounding.fields import forecast_figures as figures
from sounding.fields.influence import Influence, Source
from sounding.fields.inverse import InverseProblem
from sounding.fields.laplace import low_rank_variances
from sounding.fields.pde import PDE, Change
from sounding.fields.time_steps import output_times, refine, verify
from sounding.fields.transient import TOLERANCE, Trajectory
from sounding.prediction.adjoint_maps import sensitivity_maps, survey_maps
from sounding.prediction.adjoint_samples import Sampler, require_enough
from sounding.problem.forecast import Forecast, gaussian_band
from sounding.typing import Floats


class Doubts(Protocol):
    """What a model may have wrong besides its calibrated fields."""

    def sources(self, model: Any, problem: InverseProblem) -> Mapping[str, Source]: ...


class AdjointForecast(Forecast):
    """A forecast whose quantities also have sensitivity maps and low-rank bands."""

    def plot_sensitivity(self, quantity: str | None = None) -> Figure:
        return figures.plot_sensitivity(self[self._named(quantity)])

    def plot_truncation(self, quantity: str | None = None) -> Figure:
        return figures.plot_truncation(self[self._named(quantity)])

    def plot_survey(self, quantity: str | None = None) -> Figure:
        """Which observations the forecast leans on, and where another would narrow it most."""
        return figures.plot_survey(self[self._named(quantity)])

    def plot_samples(self, quantity: str | None = None) -> Figure:
        if "samples" not in (band := self[self._named(quantity)]):
            raise InputError("there are no samples to plot", "Forecast with `samples`")
        return figures.plot_samples(self._named(quantity), band)


def adjoint_forecast(
    pde: PDE,
    posterior: LaplacePosterior,
    *,
    years: float,
    every: float | None = None,
    maps_at: Sequence[float] | None = None,
    states_at: Sequence[float] = (),
    time_step: float | None = None,
    tolerance: float = TOLERANCE,
    errors: Doubts | None = None,
    samples: int = 0,
    seed: int = 0,
    executor: Executor | int | None = None,
    store: str | Path | None = None,
) -> AdjointForecast:
    """Forecast for `years`, reporting `every` so many years and mapping sensitivities `maps_at`.

    By default the time step is halved until it no longer matters. `tolerance` is for each solve.
    `errors` adds the model's other sources to the budget. `samples` are run through the nonlinear
    model, on `executor` and by way of `store`, to test the band. The state is kept `states_at`.
    """
    posterior.require_converged()
    require_enough(samples)
    times, mapped = output_times(years, every, maps_at, states_at)
    run = partial(pde.trajectory, start_of(pde, posterior), times, tolerance=tolerance)
    run = partial(run, states_at=states_at)
    if time_step is None:
        trajectory, check = refine(run, times, first_step=min(1, years / 10))
    else:
        trajectory, check = verify(run, times, time_step)

    sources = errors.sources(pde, posterior.problem) if errors else {}
    time, bands = xr.DataArray(times, dims="time", attrs={"units": "year"}), {}
    found = dict(influences(pde, posterior, trajectory, sources))
    for name, influence in found.items():
        unit = pde.quantities[name].unit
        mean = xr.DataArray(trajectory.values[name], {"time": time}, attrs={"units": unit})
        band = _band(posterior, mean, influence, sources)
        band.update(sensitivity_maps(posterior, influence.slopes[:, mapped], time[mapped], unit))
        band.update(survey_maps(posterior, influence, unit))
        bands[name] = pde.on_mesh(band)
    forecast = AdjointForecast(bands, [check], _states(pde, trajectory))
    if not samples:
        return forecast
    sampler = Sampler(pde, posterior, sources, trajectory, seed)
    return sampler.tested(forecast, found, samples, executor, store)


def influences(
    pde: PDE, posterior: LaplacePosterior, run: Trajectory, sources: Mapping[str, Source]
) -> Iterator[tuple[str, Influence]]:
    moved = [name for source in sources.values() for name in source.effects]
    found = {}
    for name, cotangents in run.cotangents([*posterior.mode, *moved]).items():
        parts: list[Floats] = [run.values[name], *(v for c in cotangents for v in c.values())]
        if not all(np.isfinite(part).all() for part in parts):
            raise ComputationError(f"'{name}' or its derivative is not finite. Check its formula")
        found[name] = Influence.of(posterior.gaussian, run.start, cotangents, sources)
        if name in pde.anchored:
            found[name] = found[name].through(Change(name, 1, ""))
    for name, quantity in pde.quantities.items():
        if isinstance(quantity, Change):
            found[name] = found[quantity.of].through(quantity)
        yield name, found[name]


def _states(pde: PDE, run: Trajectory) -> xr.Dataset:
    fields = {name: pde.label(name, run.end[name]) for name in run.unknowns}
    fields |= {f"{name}_start": pde.label(name, run.start[name]) for name in run.unknowns}
    fields |= {f"{k}_at": pde.label(k, v, "state_time") for k, v in run.history().items()}
    coords = {"state_time": list(run.states)} if run.states else {}
    return pde.mesh.attach(xr.Dataset(fields, coords, {"steps": run.steps}))


def start_of(pde: PDE, posterior: LaplacePosterior) -> dict[str, Floats]:
    """The forcing may differ from the calibrated model's, but the steady problem may not."""
    name, here = posterior.problem.unknown, posterior.gaussian.here
    calibrated, same = posterior.fit.state[name], pde.mesh is posterior.problem.pde.mesh
    if same:
        solved, _ = pde.steady.solve(pde.with_inputs(posterior.mode), 1e-8, calibrated, here.factor)
        same = bool(np.linalg.norm(solved - calibrated) <= 1e-6 * np.linalg.norm(calibrated))
    if not same:
        raise InputError("this is not the model that was calibrated", "Change only its forcing")
    return pde.with_inputs(posterior.mode) | {name: calibrated}


def _band(
    posterior: LaplacePosterior,
    mean: xr.DataArray,
    influence: Influence,
    sources: Mapping[str, Source],
) -> xr.Dataset:
    gaussian, (values, vectors) = posterior.gaussian, posterior.eigenpairs
    gradients = gaussian.here.slopes[:, None] * influence.slopes
    prior, calibration = gaussian.prior_variances(gradients), influence.calibration(gaussian)
    others = {name: sources[name].variances(s) for name, s in influence.on_sources.items()}
    truncated = low_rank_variances(prior, vectors.T @ gradients, values)
    band = gaussian_band(mean, calibration | others)
    band["calibration_sd"] = mean.copy(data=np.sqrt(sum(calibration.values())))
    band["prior_sd"] = mean.copy(data=np.sqrt(prior))
    band["low_rank_sd"] = (("rank", "time"), np.sqrt(truncated.clip(min=0)), mean.attrs)
    return band.assign_coords(rank=np.arange(len(values)) + 1)
