"""Hamiltonian Monte Carlo over the hyperparameters of a process."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy import stats

from sounding.emulators.process import Process
from sounding.emulators.search import Candidate
from sounding.typing import Floats

R_HAT_LIMIT = 1.1
_WARM_UP, _BATCH, _MOST_BATCHES, _KEPT = 15, 40, 12, 12
_ACCEPTANCE, _MOST_LEAPS = 0.75, 12


def sample(mode: Candidate, rng: np.random.Generator) -> tuple[list[Process], float]:
    """Evenly spaced draws from two chains, which run until they agree, and their R-hat."""
    # Steps follow the curvature at the mode, in which the posterior is nearly round.
    root = np.linalg.cholesky(np.linalg.inv(mode.derivatives[1]))
    chains = [_chain(mode, root, stream) for stream in rng.spawn(2)]
    positions = np.empty((2, 0, len(root)))
    for _ in range(_MOST_BATCHES):
        positions = np.hstack([positions, [list(islice(chain, _BATCH)) for chain in chains]])
        if (worst := r_hat(positions)) < R_HAT_LIMIT:
            break
    pooled = positions.reshape(-1, len(root))
    kept = pooled[np.linspace(0, len(pooled) - 1, _KEPT).astype(int)]
    return [mode.at(position).process for position in kept], worst


def r_hat(chains: Floats) -> float:
    """The largest split, rank-normalised R-hat of (chains, draws, unknowns)."""
    ranks = stats.rankdata(chains.reshape(-1, chains.shape[2]), axis=0)
    halves = stats.norm.ppf(ranks / (len(ranks) + 1)).reshape(2 * len(chains), -1, chains.shape[2])
    within = np.maximum(halves.var(axis=1, ddof=1).mean(axis=0), 1e-12)
    between = halves.mean(axis=1).var(axis=0, ddof=1)
    return float(np.sqrt(1 - 1 / halves.shape[1] + between / within).max())


def _chain(state: Candidate, root: Floats, rng: np.random.Generator) -> Iterator[Floats]:
    step = 0.4
    for turn in range(_WARM_UP):
        state, chance = _transition(state, root, step, rng)
        step *= np.exp((chance - _ACCEPTANCE) * 2 / (turn + 2) ** 0.75)
    while True:
        state, _ = _transition(state, root, step, rng)
        yield state.position


def _transition(
    state: Candidate, root: Floats, step: float, rng: np.random.Generator
) -> tuple[Candidate, float]:
    momentum, trial = rng.standard_normal(len(root)), state
    before = state.cost + momentum @ momentum / 2
    leaps = min(int(np.ceil(1.6 / step)), _MOST_LEAPS)
    step *= rng.uniform(0.5, 1.3)  # Short steps now and then let a chain out of a narrow place.
    for _ in range(leaps):
        momentum -= step / 2 * trial.derivatives[0] @ root
        trial = trial.at(trial.position + step * root @ momentum)
        if not np.isfinite(trial.cost):
            return state, 0.0
        momentum -= step / 2 * trial.derivatives[0] @ root
    chance = float(np.exp(min(before - trial.cost - momentum @ momentum / 2, 0)))
    return trial if rng.random() < chance else state, chance
