"""Testing a linearised band against samples of the nonlinear model.

A draw of the Gaussian posterior fits the data badly, because the fields that fit them lie on a
curved surface. So each sample draws errors for the prior's mean, the data and every other source,
calibrates again, and runs forwards: randomised maximum likelihood. The adjoint predicts what the
same errors would do, and a regression on that prediction needs far fewer samples than a spread.
"""

import hashlib
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import xarray as xr
from scipy import stats

from sounding.calibration.laplace import LaplacePosterior
from sounding.ensemble.executor import Executor
from sounding.ensemble.model import Inputs, Model
from sounding.ensemble.result import Result
from sounding.ensemble.running import evaluate, run
from sounding.errors import ComputationError, InputError
from sounding.fields.influence import Draw, Influence, Source
from sounding.fields.memory import room_for
from sounding.fields.optimise import Search
from sounding.fields.pde import PDE
from sounding.fields.sparse import serial_blas
from sounding.fields.transient import Trajectory
from sounding.io.outputs import as_outputs
from sounding.problem.checks import Check
from sounding.problem.forecast import Forecast, gaussian_band
from sounding.threads import usable_cores
from sounding.typing import Floats

F = TypeVar("F", bound=Forecast)

FEWEST, MOST = 8, 2000
# A sample's search stops at this Newton decrement, which is spread over thousands of directions.
GOAL, MOST_STEPS = 3.0, 150
# The bands differ if the mean moves by this many standard deviations, or that by this share.
SHIFT, STRETCH = 0.25, 0.15
# The chance, at any one time, of taking sampling error for a difference.
RISK = 0.05
LEAST_SOUND = 0.75


def require_enough(samples: int) -> None:
    if samples and not FEWEST <= samples <= MOST:
        raise InputError(f"it is {samples}", f"Give 0, or {FEWEST} to {MOST:,}", place="samples")


class Sampler(Model):
    """The nonlinear model, as a function of a sample's number."""

    def __init__(
        self,
        pde: PDE,
        posterior: LaplacePosterior,
        sources: Mapping[str, Source],
        run: Trajectory,
        seed: int,
    ) -> None:
        self.pde, self.sources, self.seed = pde, sources, seed
        self.problem, self.optimum = posterior.problem, posterior.optimum
        self.schedule = run.times, run.substeps, list(run.states)
        self._gaussian, self._digest = posterior.gaussian, ""
        room = room_for(len(pde.mesh.triangles), self.problem.errors) - 1
        self.workers = int(np.clip(room, 1, usable_cores()))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_gaussian": None}

    def identity(self, names: Sequence[str]) -> dict[str, Any]:
        return {"kind": type(self).__name__, "name": "samples", "digest": self._digest}

    def draw(self, number: int) -> Draw:
        return Draw.of(self.problem, self.optimum.scale, self.sources, [self.seed, number])

    def results(self, runs: Sequence[Inputs]) -> list[Result]:
        results = []
        for inputs in runs:
            try:
                results.append(Result.of(as_outputs(self.sample(int(inputs["number"])))))
            except ComputationError as error:
                results.append(Result.failed(str(error)))
        return results

    @serial_blas()
    def sample(self, number: int) -> dict[str, Floats]:
        draw, optimum = self.draw(number), self.optimum
        calibrated, future = copy(self.problem.pde), copy(self.pde)
        for name, source in self.sources.items():
            for pde in (calibrated, future):
                pde.state = dict(source.disturb(pde.state, draw.sources[name]))
        problem = self.problem.disturbed(calibrated, draw.fields, draw.data)
        search = Search(problem, optimum.latent, optimum.solution, optimum.scale, GOAL)
        search.radius = np.sqrt(len(optimum.latent))
        steps = next((step for step in range(MOST_STEPS) if not search.advance()), None)
        if steps is None:
            raise ComputationError(f"its calibration did not converge in {MOST_STEPS} steps")
        start = future.with_inputs(problem.values(search.fit.latent))
        start[problem.unknown] = search.fit.state[problem.unknown]
        times, substeps, states_at = self.schedule
        try:
            run = future.trajectory(start, times, substeps, states_at=states_at, memory=1)
        except ComputationError:  # Its steps may just be too long.
            run = future.trajectory(start, times, 4 * substeps, states_at=states_at, memory=1)
        misfit = np.mean(self.problem.data.residuals(start[problem.unknown]) ** 2)
        states = {f"{name}_start": start[name] for name in run.history()}
        states |= {f"{name}_at": values for name, values in run.history().items()}
        return run.values | states | {"sample_misfit": misfit, "sample_steps": np.array(steps)}

    def tested(
        self,
        forecast: F,
        influences: Mapping[str, Influence],
        count: int,
        executor: Executor | int | None,
        store: str | Path | None,
    ) -> F:
        """The forecast with its samples, and with their band if that differs from its own."""
        linear = {name: np.empty((count, len(self.schedule[0]))) for name in influences}
        for number in range(count):
            draw = self.draw(number)
            for name, influence in influences.items():
                change = influence.response(self._gaussian, draw)
                linear[name][number] = forecast[name]["mean"].values + change
        known = [self.optimum.latent, *self.schedule, *(rows[0] for rows in linear.values())]
        self._digest = hashlib.sha256(np.concatenate(known).astype("float32").data).hexdigest()
        design = {"number": np.arange(count)}
        if store is None:
            runs = evaluate(self, design, executor=executor)
        else:
            runs = run(self, design, store=store, executor=executor)

        detail = f"{runs.ok.sum()} of {count} samples were calibrated again and run"
        if runs.ok.mean() < LEAST_SOUND:
            reason = f"{detail}, which is too few. Most often {next(iter(runs.reasons()))}."
            return replace(forecast, checks=[*forecast.checks, Check("Linearity", False, reason)])
        outputs = {str(name): values.values[runs.ok] for name, values in runs.outputs.items()}
        for name in self.pde.anchored:
            outputs[name] += forecast[name]["mean"].values[0] - outputs[name][:, :1]
        bands = {k: compared(forecast[k], linear[k][runs.ok], outputs.pop(k)) for k in linear}
        check = Check("Linearity", True, f"{detail}. {_verdict(bands)}")
        state = forecast.final_state.copy()
        for name, values in outputs.items():
            like = state.get(name, xr.DataArray())
            state[f"sample_{name.removeprefix('sample_')}"] = (
                ("sample", *like.dims),
                values,
                like.attrs,
            )
        return replace(
            forecast, quantities=bands, checks=[*forecast.checks, check], final_state=state
        )


def compared(band: xr.Dataset, linear: Floats, samples: Floats) -> xr.Dataset:
    """Regress the samples on the linear predictions, whose mean and variance are known exactly.

    The intercept is then the sampled mean, the slope stretches each source's part of the budget,
    and the residuals add one more. The estimates' own errors are counted in that.
    """
    count, sd = len(samples), band["sd"].values
    x = (linear - band["mean"].values) / np.where(sd > 0, sd, 1)
    dx, dy = x - x.mean(axis=0), samples - samples.mean(axis=0)
    squares = np.where(sd > 0, np.sum(dx**2, axis=0), np.inf)
    slope = np.sum(dx * dy, axis=0) / squares
    scatter = np.sum((dy - slope * dx) ** 2, axis=0) / (count - 2)
    mean = samples.mean(axis=0) - slope * x.mean(axis=0)
    of_mean, of_slope = scatter * (1 / count + x.mean(axis=0) ** 2 / squares), scatter / squares
    stretch = np.divide(slope, sd, where=sd > 0, out=np.zeros_like(sd)) ** 2
    parts = {str(k): stretch * band["variance"].sel(source=k).values for k in band["source"].values}
    parts["nonlinearity"] = scatter + of_mean
    sampled = gaussian_band(band["mean"].copy(data=mean), parts)

    chance = stats.t.isf(RISK / 2, count - 2)
    moved = abs(mean - band["mean"].values) > np.maximum(SHIFT * sd, chance * np.sqrt(of_mean))
    change = np.sqrt(slope**2 + scatter) - sd
    # A band is widened on suspicion, but narrowed only on proof.
    limit = np.maximum(STRETCH * sd, (change < 0) * chance * np.sqrt(of_slope))
    differs = bool(((moved | (abs(change) > limit)) & (sd > 0)).any())
    both = {f"linear_{key}": band[key] for key in ("mean", "sd")}
    both |= {f"sampled_{key}": sampled[key] for key in ("mean", "sd")}
    for name, values in {"samples": samples, "linear_samples": linear}.items():
        both[name] = xr.DataArray(values, dims=("sample", "time"), attrs=band["mean"].attrs)
    if differs:
        band = band.drop_dims("source").assign(dict(sampled.items()))
    return band.assign(both).assign_attrs(band="sampled" if differs else "linear")


def _verdict(bands: Mapping[str, xr.Dataset]) -> str:
    name, band = next(iter(bands.items()))
    last = {key: band[key].values[-1] for key in band if str(key).endswith(("_mean", "_sd"))}
    ends = [f"{last[f'{k}_mean']:.3g} ± {last[f'{k}_sd']:.2g}" for k in ("sampled", "linear")]
    found = f"They end at {ends[0]} for {name.replace('_', ' ')}, and the linear band at {ends[1]}."
    differing = [k.replace("_", " ") for k, band in bands.items() if band.attrs["band"] != "linear"]
    if not differing:
        return f"{found} The two agree throughout, so the linear band is given."
    limits = f"{SHIFT} standard deviations in the mean, or {STRETCH:.0%} in width"
    given = f"the sampled band is given for {' and '.join(differing)}"
    return f"{found} At some time they differ by over {limits}, so {given}."
