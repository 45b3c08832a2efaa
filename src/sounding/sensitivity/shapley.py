"""Shapley effects, which share out the variance even when inputs are correlated."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from sounding import progress
from sounding.emulators.building import emulate
from sounding.emulators.emulator import Emulator
from sounding.emulators.kriging import normal_draws
from sounding.emulators.response import Response
from sounding.ensemble.runs import Runs
from sounding.errors import ComputationError
from sounding.problem.prior import Prior
from sounding.sensitivity import caveats, replicates
from sounding.sensitivity.indices import Sensitivity, summarised
from sounding.typing import Array, Floats, Ints

_DRAWS, _PATH_POINTS, _PATHS = 2000, 1500, 100


def shapley(
    model: Emulator | Runs | Callable[..., Any],
    prior: Prior | None = None,
    *,
    samples: int = 16384,
    seed: int = 0,
) -> Sensitivity:
    """Each input's fair share of the variance. It takes samples × (inputs + 1) evaluations.

    Every sample has its own order of the inputs, and draws one more of them afresh at each stage,
    given the rest. An input is credited with the squared change that its stage adds.
    """
    model = emulate(model) if isinstance(model, Runs) else model
    if isinstance(model, Emulator):
        prior = caveats.matching_prior(model, prior)
    names, rng = replicates.uncertain_inputs(prior), np.random.default_rng(seed)
    assert prior is not None
    variances = defaultdict(list)
    with progress.bar("Shapley effects", replicates.REPLICATES) as advance:
        for normal in replicates.normal_replicates(3 * len(names), samples, seed):
            columns, orders = _stages(prior, names, normal)
            for name, values in _outputs(model, columns, len(names) + 1).items():
                variances[name].append(_credits(values, orders))
            advance()
    outputs = {}
    for name in (name for name, parts in variances.items() if np.any(parts)):
        estimate, without = replicates.ratios(np.array(variances[name]))
        noise = rng.standard_t(len(without) - 1, (_DRAWS, len(names)))
        draws = estimate + replicates.standard_error(without) * noise
        if isinstance(model, Emulator):
            shifts = _path_shifts(model.responses[name], model.points(columns), orders, rng)
            draws += np.resize(shifts, draws.shape)
        data = xr.Dataset({"shapley": (("draw", "input"), draws.clip(0, 1))}, {"input": names})
        outputs[name] = summarised(data)
    if not isinstance(model, Emulator):
        return Sensitivity(outputs, "Shapley effects by quasi-Monte Carlo.")
    method = f"Shapley effects from an emulator of {model.runs.ok.sum():,} runs."
    return Sensitivity(outputs, method, model.checks, caveats.of_emulator(model, prior))


def _stages(prior: Prior, names: list[str], normal: Floats) -> tuple[dict[str, Array], Ints]:
    """The inputs at every stage of every sample, and the order in which they are drawn afresh."""
    old, new, keys = np.split(normal, 3, axis=1)
    matrix, kept = np.eye(len(names)), keys.argsort(axis=1)
    for (a, b), value in prior.correlations.items():
        matrix[names.index(a), names.index(b)] = matrix[names.index(b), names.index(a)] = value
    # In a triangular factor, changing the last numbers leaves the first inputs as they were.
    roots = np.linalg.cholesky(matrix[kept[:, :, None], kept[:, None, :]])
    places, stages = kept.argsort(axis=1), []
    for count in range(len(names), -1, -1):
        mixed = np.take_along_axis(np.where(places < count, old, new), kept, axis=1)
        stages.append(np.take_along_axis(np.einsum("sij,sj->si", roots, mixed), places, axis=1))
    return Prior(**prior).from_normal(np.vstack(stages)), kept[:, ::-1]


def _outputs(model: Any, columns: dict[str, Array], stages: int) -> dict[str, Floats]:
    if isinstance(model, Emulator):
        points = model.points(columns)
        return {
            name: np.vstack(
                [_scores(response, points[rows]) for rows in model.blocks(len(points))]
            ).reshape(stages, len(points) // stages, -1)
            for name, response in model.responses.items()
            if response.fits
        }
    runs, outputs = replicates.outputs_at(model, columns, stages)
    if not runs.ok.all():
        reason = next(iter(runs.reasons()))
        raise ComputationError(f"a run failed: {reason}. Use an emulator of the runs that succeed.")
    return outputs


def _scores(response: Response, points: Floats) -> Floats:
    """The patterns are orthogonal, so distances between these are those between whole outputs."""
    means = np.column_stack([fit.mean(points) for fit in response.fits])
    return means * np.linalg.norm(response.patterns, axis=1)


def _credits(values: Floats, orders: Ints) -> Floats:
    """The whole variance and each input's part, from (stages, samples, elements) outputs."""
    added = np.diff(np.nansum((values - values[0]) ** 2, axis=2), axis=0)
    parts = np.bincount(orders.T.ravel(), added.ravel()) / (2 * len(orders))
    return np.append(parts.sum(), parts)


def _path_shifts(
    response: Response, points: Floats, orders: Ints, rng: np.random.Generator
) -> Floats:
    """How far the effects of whole sample paths lie from the mean's, on a few of the samples."""
    stages = orders.shape[1] + 1
    orders = orders[: _PATH_POINTS // stages]
    points = points.reshape(stages, -1, points.shape[1])[:, : len(orders)].reshape(
        -1, points.shape[1]
    )
    errors = [normal_draws(fit.covariance(points, False), _PATHS, rng) for fit in response.fits]
    mean = _scores(response, points)
    paths = mean + np.stack(errors, axis=2) * np.linalg.norm(response.patterns, axis=1)
    credits = np.array(
        [_credits(p.reshape(stages, len(orders), -1), orders) for p in [mean, *paths]]
    )
    shares = credits[:, 1:] / credits[:, :1]
    return shares[1:] - shares[0]
