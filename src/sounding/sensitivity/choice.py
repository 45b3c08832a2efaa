"""Sobol indices, by the method that suits what is given."""

from collections.abc import Callable
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from sounding import progress
from sounding.emulators.building import emulate
from sounding.emulators.emulator import Emulator
from sounding.ensemble.running import evaluate
from sounding.ensemble.runs import Runs
from sounding.errors import ComputationError, InputError
from sounding.problem.prior import Prior
from sounding.sensitivity import bayesian, caveats
from sounding.sensitivity.direct import direct_indices
from sounding.sensitivity.indices import Sensitivity
from sounding.sensitivity.replicates import uncertain_inputs
from sounding.sensitivity.selection import inclusion

_FALLBACK_RUNS = 500


def sobol(
    model: Emulator | Runs | Callable[..., Any],
    prior: Prior | None = None,
    *,
    select: bool = False,
    samples: int = 8192,
    seed: int = 0,
) -> Sensitivity:
    """The share of each output's variance that each input explains, alone and with others.

    An emulator, or runs, gives the posterior of the indices, and with `select` the probability that
    each input is active. A quick model is run samples × (inputs + 2) times instead.
    """
    if isinstance(model, Emulator | Runs):
        return _emulated(emulate(model) if isinstance(model, Runs) else model, prior, select, seed)
    inputs = len(uncertain_inputs(prior))
    assert prior is not None
    caveats.require_independent(prior)
    if select:
        raise InputError("selection needs an emulator", "Give one, or some runs")
    if (outputs := direct_indices(model, prior, samples, seed)) is not None:
        return Sensitivity(outputs, f"Sobol indices of {inputs} inputs by quasi-Monte Carlo.")
    runs = evaluate(model, prior.design(_FALLBACK_RUNS, seed=seed))
    if not runs.ok.any():
        raise ComputationError(f"every run failed: {next(iter(runs.reasons()))}")
    return sobol(runs, seed=seed)


def _emulated(emulator: Emulator, prior: Prior | None, select: bool, seed: int) -> Sensitivity:
    prior = caveats.matching_prior(emulator, prior)
    caveats.require_independent(prior)
    varying = {name: response for name, response in emulator.responses.items() if response.fits}
    outputs = {}
    with progress.bar("indices", len(varying)) as advance, threadpool_limits(1, "blas"):
        for name, response in varying.items():
            rng = np.random.default_rng(seed)
            outputs[name] = bayesian.posterior(emulator, name, prior, rng)
            if select and response.centre.size == 1:
                chances = inclusion(response.fits[0].processes[0], emulator.settings, rng)
                outputs[name]["inclusion"] = ("input", chances)
            advance(note=name)
    warnings = caveats.of_emulator(emulator, prior) + caveats.of_posteriors(outputs)
    method = f"The posterior of Sobol indices, from an emulator of {emulator.runs.ok.sum():,} runs."
    return Sensitivity(outputs, method, emulator.checks, warnings)
