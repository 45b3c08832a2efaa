"""The samplers, as `calibrate` calls them."""

import inspect
from collections.abc import Callable
from contextlib import nullcontext
from numbers import Integral
from pathlib import Path
from typing import Any

from sounding.calibration.sampled import SampledPosterior
from sounding.calibration.smc import smc
from sounding.calibration.target import Target
from sounding.emulators.building import emulate, most_runs
from sounding.emulators.emulator import Emulator
from sounding.emulators.settings import Settings
from sounding.ensemble.executor import Executor, Processes
from sounding.ensemble.running import run
from sounding.ensemble.runs import Runs
from sounding.errors import InputError, suggest
from sounding.problem.observations import Observations
from sounding.problem.prior import Prior

_RUNS_PER_INPUT, _FEWEST_RUNS = 20, 100


def by_smc(*problem: Any, **options: Any) -> SampledPosterior:
    return _sampled(smc, *problem, **options)


def by_nuts(*problem: Any, **options: Any) -> SampledPosterior:
    from sounding.calibration.nuts import nuts

    return _sampled(nuts, *problem, **options)


def by_variational(*problem: Any, **options: Any) -> SampledPosterior:
    from sounding.calibration.variational import variational

    return _sampled(variational, *problem, **options)


def by_resampling(simulator: Any, *problem: Any, **options: Any) -> SampledPosterior:
    from sounding.calibration.resampling import resample, resample_table

    if isinstance(simulator, Runs):
        require_options(resample_table, options)
        return resample_table(simulator, *problem, **options)
    return _sampled(resample, simulator, *problem, **options)


def by_emulation(
    simulator: Any,
    prior: Prior,
    observations: Observations,
    *,
    runs: int | None = None,
    store: str | Path | None = None,
    executor: Executor | int | None = None,
    **options: Any,
) -> SampledPosterior:
    """SMC on an emulator of past runs, or of so many new ones."""
    require_options(smc, options)
    if not isinstance(simulator, Runs):
        count = runs or max(_RUNS_PER_INPUT * prior.size, _FEWEST_RUNS)
        design = prior.design(count, seed=options.get("seed", 0))
        simulator = run(simulator, design, store=store, executor=executor)
    return by_smc(simulator, prior, observations, **options)


def emulator_of(runs: Runs, observations: Observations) -> Emulator:
    return emulate(most_runs(runs, Settings()), list(observations))


def _sampled(
    sampler: Callable[..., SampledPosterior],
    simulator: Any,
    prior: Prior,
    observations: Observations,
    *,
    executor: Executor | int | None = None,
    store: str | Path | None = None,  # Only an emulator's runs are stored.
    allowed: Any = None,
    **options: Any,
) -> SampledPosterior:
    require_options(sampler, options)
    if isinstance(simulator, Runs):
        simulator = emulator_of(simulator, observations)
    workers = Processes(executor) if isinstance(executor, int) else executor
    with workers or nullcontext():
        return sampler(Target(simulator, prior, observations, workers, allowed), **options)


def require_options(sampler: Callable[..., Any], options: dict[str, Any]) -> None:
    arguments = inspect.signature(sampler).parameters.values()
    known = [argument.name for argument in arguments if argument.kind == argument.KEYWORD_ONLY]
    for key in options.keys() - known:
        raise InputError(f"this method has no option '{key}'", suggest(key, known))
    for key, least in (("seed", 0), ("most_runs", 1)):
        if not isinstance(value := options.get(key, least), Integral) or int(value) < least:
            raise InputError(f"{key} cannot be {value}", f"Give a whole number, {least} or more")
