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

from sounding.calibration.laplace import LaplacePosterior
from sounding.ensemble.executor import Executor
from sounding.ensemble.model import Inputs, Model
from sounding.ensemble.result import Result
from sounding.ensemble.running import evaluate, run
from sounding.errors import ComputationError, InputError
from sounding.fields.influence import Draw, Influence, Source
from sounding.fields.inverse import InverseProblem
from sounding.fields.memory import room_for
from sounding.fields.optimise import Search
from sounding.fields.pde import PDE
from sounding.fields.transient import Trajectory
from sounding.io.outputs import as_outputs
from sounding.prediction.adjoint_linearity import compared, verdict
from sounding.problem.checks import Check
from sounding.problem.forecast import Forecast
from sounding.problem.prior import Prior
from sounding.threads import serial_blas, usable_cores
from sounding.typing import Floats

F = TypeVar("F", bound=Forecast)

FEWEST, MOST = 8, 2000
# A sample's search stops once its Newton decrement, spread over all the directions, is this much
# in each; but at a total between these limits.
SLACK, GOALS, MOST_STEPS = 0.02, (0.3, 3.0), 150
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
        """A worker builds the problem again, which is quicker than being sent its matrices."""
        known = self.problem
        parts = known.pde, Prior(**known.fields), known.observations, known.errors
        return vars(self) | {"_gaussian": None, "problem": parts}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.problem = InverseProblem(*state["problem"]).rescaled(self.optimum.tuning.scales)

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
        reach = np.sqrt(len(optimum.latent))
        goal = np.clip(SLACK * reach, *GOALS)
        search = Search(problem, optimum.latent, optimum.solution, optimum.scale, goal)
        search.radius = reach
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
        return (
            run.values
            | states
            | {"sample_misfit": np.array(misfit), "sample_steps": np.array(steps)}
        )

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
        known: list[Any] = [
            self.optimum.latent,
            *self.schedule,
            *(rows[0] for rows in linear.values()),
        ]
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
        check = Check("Linearity", True, f"{detail}. {verdict(bands)}")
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
