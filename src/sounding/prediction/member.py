"""One structure's posterior, run through its simulator."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr

from sounding.calibration.fit import residual_model
from sounding.calibration.likelihood import Likelihood, Simulated
from sounding.emulators.emulator import Emulator
from sounding.ensemble.result import OK
from sounding.ensemble.running import evaluate
from sounding.ensemble.runs import Runs
from sounding.errors import ComputationError, InputError, suggest
from sounding.problem.error_model import ErrorModel
from sounding.problem.observations import Observed
from sounding.problem.posterior import Posterior
from sounding.problem.prior import Prior
from sounding.problem.residuals import Residuals

_LEAST_RESIDUALS = 5


@dataclass(frozen=True, eq=False)
class Member:
    """`outputs` hold the runs that succeeded, and `doubts` an emulator's standard deviations.

    `past` are the observations that it may learn its errors from.
    """

    simulator: Any
    posterior: Posterior
    past: Mapping[str, Observed]
    outputs: xr.Dataset
    doubts: xr.Dataset | None
    failures: dict[str, int]
    executor: Any

    @classmethod
    def run(
        cls,
        simulator: Any,
        posterior: Posterior,
        past: Mapping[str, Observed] | None,
        draws: int,
        seed: int,
        executor: Any,
    ) -> Self:
        if not isinstance(posterior, Posterior):
            problem = f"cannot forecast from a {type(posterior).__name__}"
            raise InputError(problem, "Give what `calibrate` returns")
        posterior.require_converged()
        runs, doubts = _simulated(simulator, posterior.sample(draws, seed), executor)
        if not runs.ok.any():
            raise ComputationError(
                f"every run of the forecast failed: {next(iter(runs.reasons()))}"
            )
        past = _fitted_by(posterior) | dict(past or {})
        past = {name: observed for name, observed in past.items() if name in runs.outputs}
        outputs = runs.outputs if runs.ok.all() else runs.select(runs.ok).outputs
        doubts = None if doubts is None else doubts.isel(run=runs.ok)
        return cls(simulator, posterior, past, outputs, doubts, runs.reasons(), executor)

    def output(self, name: str) -> xr.DataArray:
        if name not in self.outputs.data_vars:
            raise InputError(f"there is no output '{name}'", suggest(name, self.outputs.data_vars))
        return self.outputs[name]

    def hindcast(self, name: str) -> xr.DataArray | None:
        """The runs at the past observations, if this simulator reaches any of them."""
        if name not in self.past:
            return None
        runs = self.past[name].simulated(self.outputs[name])
        return runs if (runs[0].notnull() & self.past[name].values.notnull()).any() else None

    def residuals(self, name: str) -> Residuals | None:
        """The calibration's own, or else what the past observations show."""
        if name in (known := getattr(self.posterior, "residuals", {})):
            return known[name]
        if (runs := self.hindcast(name)) is None:
            return None
        part = Likelihood(self.past[name], self.outputs[name][0])
        if not part.unknowns:
            simulated = runs.values.reshape(len(runs), -1)[:, part.rows]
            centre = Simulated(self.outputs[name].values.mean(axis=0).ravel())
            return residual_model(part, simulated, {}, part.weight(part.standardised(centre, {})))
        enough = len(part.rows) >= _LEAST_RESIDUALS
        return Residuals.fit(self.past[name], runs.mean("run")) if enough else None

    def before_calibration(self, draws: int, seed: int) -> xr.Dataset | None:
        """Runs of the prior. They say little of it if most of them fail."""
        if (kept := getattr(self.posterior, "prior_draws", None)) is not None:
            inputs = kept[list(self.posterior.sample(1))].isel(chain=0, draw=slice(draws))
        elif isinstance(prior := getattr(self.posterior, "prior", None), Prior):
            inputs = prior.sample(draws, seed)
        else:
            return None
        runs = _simulated(self.simulator, inputs, self.executor)[0]
        return runs.select(runs.ok).outputs if runs.ok.mean() > 0.5 else None


def _simulated(simulator: Any, inputs: Any, executor: Any) -> tuple[Runs, xr.Dataset | None]:
    if not isinstance(simulator, Emulator):
        return evaluate(simulator, inputs, executor=executor), None
    mean, sd = simulator.predict(inputs)
    doubts = simulator.doubts(inputs)
    status = np.where(doubts == "the nearest run failed", doubts, OK)
    return Runs.of({}, mean, {"status": status}), sd


def _fitted_by(posterior: Posterior) -> dict[str, Observed]:
    """A sampled posterior keeps the values that it was fitted to, and their transform."""
    found = {}
    for name, fit in getattr(posterior, "fits", {}).items():
        transform = posterior.residuals[name].transform  # type: ignore[attr-defined]
        model = ErrorModel(transform=transform.power, offset=transform.offset)
        found[name] = Observed(fit["observed"], interpolate=True, model=model)
    return found
