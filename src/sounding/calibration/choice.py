"""Choosing a method of calibration from what the simulator offers."""

import time
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from sounding.calibration.sampled import SampledPosterior
from sounding.emulators.emulator import Emulator
from sounding.ensemble.model import Program
from sounding.ensemble.running import evaluate
from sounding.ensemble.runs import Runs
from sounding.errors import InputError, suggest
from sounding.fields.pde import PDE
from sounding.io.results import load_groups
from sounding.problem.error_model import ErrorModel
from sounding.problem.observations import Observations
from sounding.problem.posterior import Posterior
from sounding.problem.prior import Prior
from sounding.problem.simulator import Traceable

# Each is "module:function", called with the simulator, prior, observations and options.
METHODS = {
    "smc": "sampling:by_smc",
    "nuts": "sampling:by_nuts",
    "resampling": "sampling:by_resampling",
    "variational": "sampling:by_variational",
    "history-matching": "matching.driver:history_match",
}
PDE_METHODS = {"variational": "laplace:laplace"}
AUTO = {
    "pde": ("laplace:laplace", "the unknowns are fields of a PDE"),
    "table": ("matching.sampling:by_waves", "only past runs are known, so they are emulated"),
    "slow": ("matching.sampling:by_waves", "the simulator is slow, so it is emulated in waves"),
    "emulator": ("sampling:by_smc", "an emulator is quick to run, and its variance is allowed for"),
    "fast": ("sampling:by_smc", "the simulator is quick, and tempering copes with several modes"),
}
SLOW = 0.02  # Seconds for a run. A sampler needs some tens of thousands.
_TRIALS, _LEEWAY = 3, 5


def calibrate(
    simulator: Any,
    prior: Prior,
    observations: Observations,
    method: str = "auto",
    **options: Any,
) -> Posterior:
    """What the observations say about the prior's unknowns. `options` go to the method."""
    offered = PDE_METHODS if isinstance(simulator, PDE) else METHODS
    if method != "auto" and method not in offered:
        known = method in METHODS | PDE_METHODS
        problem = (
            f"'{method}' does not suit this simulator" if known else f"unknown method '{method}'"
        )
        raise InputError(problem, suggest(method, ["auto", *offered]))
    if isinstance(simulator, PDE) and any(o.model != ErrorModel() for o in observations.values()):
        raise InputError("a PDE's errors are Gaussian", "Leave out the error model")
    if not isinstance(prior, Prior):
        problem = f"the prior is a {type(prior).__name__}"
        raise InputError(problem, "Give the simulator, a Prior, and then Observations")
    if method == "auto":
        path, reason = AUTO[kind_of(simulator, prior, _slow_from(options))]
    else:
        path, reason = offered[method], ""
    module, name = path.split(":")
    function = getattr(import_module(f"sounding.calibration.{module}"), name)
    posterior = function(simulator, prior, observations, **options)
    explain = reason and isinstance(posterior, SampledPosterior)
    return replace(posterior, reason=reason) if explain else posterior


def _slow_from(options: Mapping[str, Any]) -> float:
    """The seconds that count as slow. A busy machine must not turn a resumed run from its route."""
    checkpoint, store = (options.get(key) for key in ("checkpoint", "store"))
    if checkpoint and Path(checkpoint).is_file():
        saved = load_groups(checkpoint, "checkpoint")["checkpoint"]
        return SLOW / _LEEWAY if saved.attrs.get("emulated") else SLOW * _LEEWAY
    return SLOW / _LEEWAY if store and any(Path(store).glob("*")) else SLOW


def kind_of(simulator: Any, prior: Prior, slow: float = SLOW) -> str:
    """A key of `AUTO`. A function that cannot be compiled is timed; a program counts as slow."""
    kinds = {PDE: "pde", Runs: "table", Emulator: "emulator", Traceable: "fast", Program: "slow"}
    for kind in (kind for sort, kind in kinds.items() if isinstance(simulator, sort)):
        return kind
    if not callable(simulator):
        remedy = "Give a function, a simulator, an emulator or some runs"
        raise InputError(f"cannot calibrate a {type(simulator).__name__}", remedy)
    count = min(getattr(simulator, "batch_size", 1), 64)
    for seed in range(_TRIALS):
        began = time.perf_counter()
        runs = evaluate(simulator, prior.sample(count, seed))
        seconds = float(runs.records["seconds"].mean())
        if seconds < slow and runs.ok.any():
            return "fast"
        if time.perf_counter() - began > 1000 * SLOW:
            break
    return "slow" if seconds >= slow else "fast"
