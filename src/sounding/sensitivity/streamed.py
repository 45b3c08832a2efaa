"""First-order indices of every element of the outputs, from a prior ensemble of any size."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse, special, stats

from sounding import progress
from sounding.ensemble.autodiff import Autodiff
from sounding.ensemble.running import evaluate
from sounding.errors import ComputationError, InputError
from sounding.problem.prior import Prior
from sounding.threads import in_threads
from sounding.typing import Array, Floats

LEAST_MEMBERS, MOST_MEMBERS = 500, 100_000_000
_CHUNK, _SLICES, _MOST_FAILED = 4096, 32, 0.05


def impact_ratios(
    model: Any, prior: Prior, members: int = 32_768, *, seed: int = 0
) -> dict[str, xr.Dataset]:
    """Var(E[y | x]) / Var(y), from the means of y in 32 slices of each input x.

    Each output has `ratio` along `input` and its own dimensions, with the ensemble's `mean` and
    `variance`. Members come in Latin hypercubes that are summed and dropped, so memory stays flat.
    """
    if not LEAST_MEMBERS <= members <= MOST_MEMBERS:
        remedy = f"Give {LEAST_MEMBERS} to {MOST_MEMBERS:,}"
        raise InputError(f"cannot take {members:,} members", remedy)
    names = [name for name, unknown in prior.items() if unknown.size == 1]
    if not names:
        raise InputError("every input is fixed", "Give at least one a range")
    trial = evaluate(model, prior.sample(64, seed))
    if not trial.ok.any():
        raise ComputationError(f"every run failed: {next(iter(trial.reasons()))}")
    like = trial.select(trial.ok).outputs.mean("run", keep_attrs=True)
    centre = np.concatenate([output.values.ravel() for output in like.values()])
    spread = prior.sample(8 * _CHUNK, seed)
    edges = {name: np.sort(spread[name]).reshape(_SLICES, -1)[1:, 0] for name in names}

    counts: Array = np.zeros(len(names) * _SLICES)
    sums: Array = np.zeros((len(counts), len(centre)))
    squares = np.zeros(len(centre))
    with progress.bar("prior ensemble", -(-members // _CHUNK)) as advance:
        for inputs in _hypercubes(prior, members, seed):
            values = _rows(model, inputs, like) - centre
            good = np.isfinite(values).all(axis=1)
            slices = _indicators([np.searchsorted(edges[n], inputs[n][good]) for n in names])
            counts, sums = counts + slices.sum(axis=1), sums + slices @ values[good]
            squares += np.einsum("ij,ij->j", values[good], values[good])
            advance()
    shape = (len(names), _SLICES, -1)
    counts, sums = np.reshape(counts, shape), np.reshape(sums, shape)
    if (failed := members - int(counts[0].sum())) > _MOST_FAILED * members:
        raise ComputationError(f"{failed:,} of {members:,} runs failed. Narrow the prior.")
    ratios, mean, variance = _explained(counts, sums, squares)
    found = _labelled(like, names, ratios, centre + mean, variance)
    return {k: data.assign_attrs(members=members, failed=failed) for k, data in found.items()}


def _hypercubes(prior: Prior, members: int, seed: int) -> Iterator[dict[str, Array]]:
    cube = stats.qmc.LatinHypercube(prior.size, rng=seed)
    for start in range(0, members, _CHUNK):
        yield prior.from_normal(special.ndtri(cube.random(min(_CHUNK, members - start))))


def _rows(model: Any, inputs: dict[str, Array], like: xr.Dataset) -> Floats:
    """A row of outputs for each member, with NaN for one that failed."""
    count = len(next(iter(inputs.values())))
    if isinstance(model, Autodiff):  # Labelling every run would cost as much as making it.
        size = model.batch_size
        batches = [{k: v[n : n + size] for k, v in inputs.items()} for n in range(0, count, size)]
        parts: list[dict[str, Array]] = in_threads(model.batch, batches)
        outputs = [np.concatenate([part[str(name)] for part in parts]) for name in like]
    else:
        runs = evaluate(model, inputs)
        outputs = [runs.outputs[name].values for name in like]
    return np.hstack([output.reshape(count, -1) for output in outputs])


def _indicators(slices: list[Array]) -> sparse.csc_array:
    """(input and slice, member)"""
    rows = (np.array(slices).T + _SLICES * np.arange(len(slices))).ravel()
    starts = np.arange(0, len(rows) + 1, len(slices))
    shape = (_SLICES * len(slices), len(starts) - 1)
    return sparse.csc_array((np.ones(len(rows)), rows, starts), shape)


def _explained(counts: Array, sums: Array, squares: Array) -> tuple[Floats, Floats, Floats]:
    """The adjusted R², which takes out what slices would explain by chance."""
    total = counts[0].sum()
    mean = sums[0].sum(axis=0) / total
    variance = np.maximum(squares - total * mean**2, 0) / (total - 1)
    within = squares - (sums**2 / np.maximum(counts, 1)).sum(axis=1)
    within /= total - np.count_nonzero(counts, axis=1)
    varies = variance > 1e-12 * squares / total
    return np.clip(1 - within / np.where(varies, variance, np.nan), 0, 1), mean, variance


def _labelled(
    like: xr.Dataset, names: list[str], ratios: Floats, mean: Floats, variance: Floats
) -> dict[str, xr.Dataset]:
    found, start = {}, 0
    for name, output in like.items():
        own, start = slice(start, start + output.size), start + output.size
        variables = {
            "ratio": (("input", *output.dims), ratios[:, own].reshape(-1, *output.shape)),
            "mean": output.copy(data=mean[own].reshape(output.shape)),
            "variance": (output.dims, variance[own].reshape(output.shape)),
        }
        found[str(name)] = xr.Dataset(variables, {"input": names})
    return found
