"""Quasi-random samples in independent replicates, and the intervals that they allow."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from scipy import special, stats
from scipy.stats import qmc

from sounding.ensemble.running import evaluate
from sounding.ensemble.runs import Runs
from sounding.errors import InputError
from sounding.problem.prior import Prior
from sounding.sensitivity.indices import LEVELS
from sounding.typing import Array, Floats

REPLICATES = 16
MOST_SAMPLES = 2**20


def uncertain_inputs(prior: Prior | None) -> list[str]:
    if not isinstance(prior, Prior):
        raise InputError("the inputs' distributions are unknown", "Give a prior")
    for name in (name for name, unknown in prior.items() if unknown.size > 1):
        raise InputError(f"input '{name}' is a field", "Describe it by a few scalar inputs")
    if not prior.size:
        raise InputError("every input is fixed", "Give at least one a range")
    return [name for name, unknown in prior.items() if unknown.size]


def normal_replicates(columns: int, samples: int, seed: int) -> Iterator[Floats]:
    """Scrambled Sobol points as normal scores: `samples` in all, rounded up to a power of two."""
    if not 4 * REPLICATES <= samples <= MOST_SAMPLES:
        remedy = f"Ask for {4 * REPLICATES} to {MOST_SAMPLES:,}"
        raise InputError(f"cannot take {samples:,} samples", remedy)
    power = int(np.ceil(np.log2(samples / REPLICATES)))
    for stream in np.random.default_rng(seed).spawn(REPLICATES):
        yield special.ndtri(qmc.Sobol(columns, bits=52, rng=stream).random_base2(power))


def outputs_at(
    model: Callable[..., Any], columns: Mapping[str, Array], blocks: int
) -> tuple[Runs, dict[str, Floats]]:
    """The runs, and each output as (blocks, samples, elements)."""
    runs = evaluate(model, columns)
    shape = (blocks, len(runs) // blocks, -1)
    return runs, {str(name): output.values.reshape(shape) for name, output in runs.outputs.items()}


def ratios(variances: Floats) -> tuple[Floats, Floats]:
    """From (replicates, whole then parts, ...): the shares, and those without each replicate."""
    pooled = variances.sum(axis=0)
    without = pooled - variances
    with np.errstate(invalid="ignore", divide="ignore"):
        return pooled[1:] / pooled[0], without[:, 1:] / without[:, :1]


def standard_error(without: Floats) -> Floats:
    """The jackknife's, from estimates that each leave out one group."""
    return without.std(axis=0) * np.sqrt(len(without) - 1)


def quantiles(estimate: Floats, without: Floats) -> Floats:
    reach = np.multiply.outer(stats.t.ppf(LEVELS, len(without) - 1), standard_error(without))
    return (estimate + reach).clip(0, 1)
