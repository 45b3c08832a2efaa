"""Weights for several structures, earned on blocks of the past that each is made to forget.

A block is forgotten by importance weights on the posterior's draws, so nothing is calibrated again.
The weights minimise the mixture's CRPS on those blocks (Yao, Vehtari, Simpson and Gelman, 2018).
"""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace

import numpy as np
from scipy import optimize, special

from sounding.calibration.sampled import SampledPosterior
from sounding.errors import InputError
from sounding.prediction.member import Member
from sounding.prediction.predictive import Predictive
from sounding.problem.observations import Observations, Observed
from sounding.problem.period import time_of
from sounding.typing import Array, Floats, Ints

BLOCKS = 12
LEAST_EFFECTIVE = 10  # Draws that are left once a typical block is forgotten.
_DRAWS, _RESAMPLES = 100, 100


def stacked(
    members: Sequence[Member], predictives: Sequence[Mapping[str, Predictive]], seed: int
) -> Floats | None:
    """None if the past is too short to spare a block, or the draws cannot forget one."""
    blocks = _blocks({n: p.past for n, p in predictives[0].items() if p.past is not None})
    if not blocks:
        return None
    importances = [_importance(member, blocks) for member in members]
    if min(np.median(1 / (weights**2).sum(axis=1)) for weights in importances) < LEAST_EFFECTIVE:
        return None
    misses, gaps = np.zeros((BLOCKS, len(members))), np.zeros((BLOCKS, *[len(members)] * 2))
    for name, block in blocks.items():
        observed = predictives[0][name].observed.values.ravel()
        pairs = zip(predictives, importances, strict=True)
        draws = np.stack([_left_out(own[name], weights, block, seed) for own, weights in pairs])
        scale = np.nanstd(observed) or 1
        for number in range(BLOCKS):
            inside = (block == number) & np.isfinite(observed)
            new = draws[..., inside] / scale
            misses[number] += np.abs(new - observed[inside] / scale).sum(axis=2).mean(axis=1)
            others = np.roll(new, 1, axis=1)
            gaps[number] += [np.abs(one - others).sum(axis=2).mean(axis=1) for one in new]
    # A few blocks pick a winner too surely, so the best weights are averaged over resamples.
    shares = np.random.default_rng(seed).dirichlet(np.ones(BLOCKS), _RESAMPLES)
    return np.mean([best_mixture(s @ misses, np.tensordot(s, gaps, 1)) for s in shares], axis=0)


def best_mixture(misses: Floats, gaps: Floats) -> Floats:
    """A mixture's CRPS is Σ wₖ E|Xₖ − y| − ½ ΣΣ wₖ wₗ E|Xₖ − Xₗ|, which is convex in w."""
    size = misses.mean() or 1
    misses, gaps = misses / size, (gaps + gaps.T) / 2 / size
    found = optimize.minimize(
        lambda w: (w @ misses - w @ gaps @ w / 2, misses - gaps @ w),
        np.full(len(misses), 1 / len(misses)),
        jac=True,
        method="SLSQP",
        bounds=optimize.Bounds(0, 1),
        constraints=optimize.LinearConstraint(np.ones(len(misses)), 1, 1),
        tol=1e-9,
    )
    return found.x.clip(0) / found.x.clip(0).sum()


def _blocks(past: Mapping[str, Observed]) -> dict[str, Ints]:
    """The block of each flattened value. Outputs share the blocks, which hold equally many."""
    times: dict[str, Array] = {}
    for name, observed in past.items():
        values = observed.values
        if (time := time_of(values)) is not None and values.count() >= 2 * BLOCKS:
            labels = time.broadcast_like(values).transpose(*values.dims).values.ravel()
            times[name] = labels.astype("M8[s]" if labels.dtype.kind == "M" else float).astype(
                float
            )
    if not times:
        return {}
    known = np.concatenate(
        [t[past[name].values.notnull().values.ravel()] for name, t in times.items()]
    )
    edges = np.quantile(known, np.linspace(0, 1, BLOCKS + 1)[1:-1])
    return {name: np.digitize(labels, edges) for name, labels in times.items()}


def _importance(member: Member, blocks: Mapping[str, Ints]) -> Floats:
    """For each block, the weights that turn the runs into those of a fit without it."""
    posterior, past = member.posterior, {n: _pinned(o) for n, o in member.past.items()}
    if not isinstance(posterior, SampledPosterior):
        raise InputError("only sampled posteriors can earn their weights", "Give the weights")

    def without(block: int) -> Floats:
        rest = {
            name: past[name].where((blocks[name] != block).reshape(past[name].values.shape))
            for name in posterior.weights
            if name in blocks
        }
        rest = {name: observed for name, observed in rest.items() if observed.values.count()}
        return posterior.log_likelihood(Observations(**rest), member.outputs)

    logs = np.array([without(block) for block in range(BLOCKS)]) - without(-1)
    # Ionides's (2008) truncation keeps one run from standing for all.
    weights = np.minimum(special.softmax(logs, axis=1), logs.shape[1] ** -0.5)
    return weights / weights.sum(axis=1, keepdims=True)


def _pinned(observed: Observed) -> Observed:
    """With a transform that does not shift when some of the values are left out."""
    offset, pinned = observed.model.box_cox(observed.values.values).offset, copy(observed)
    pinned.model = replace(observed.model, offset=offset)
    return pinned


def _left_out(own: Predictive, importance: Floats, block: Ints, seed: int) -> Floats:
    """Draws of each past observation, from runs that have forgotten its block."""
    assert own.hindcast is not None
    rng, runs = np.random.default_rng(seed), own.hindcast
    if own.seasonal:
        runs = runs.copy(data=own.parts(runs, None, np.arange(len(runs)), rng)["parameters"])
    rows = np.array([rng.choice(len(runs), _DRAWS, p=weights) for weights in importance])
    flat = np.take_along_axis(runs.values.reshape(len(runs), -1), rows[block].T, axis=0)
    chosen = runs.isel(run=np.zeros(_DRAWS, int)).copy(data=flat.reshape(_DRAWS, *runs.shape[1:]))
    # Every structure gets the same random numbers, so that they do not decide between them.
    parts = replace(own, seasonal=None).parts(chosen, None, np.arange(_DRAWS), rng)
    return np.reshape(sum(parts.values()), (_DRAWS, -1))
