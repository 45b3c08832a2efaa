"""Hamiltonian Monte Carlo over the hyperparameters of a process."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
from scipy import stats

from sounding.emulators.cross_validation import left_out
from sounding.emulators.process import Process
from sounding.emulators.search import Candidate, Search, inverse_root
from sounding.typing import Floats

R_HAT_LIMIT = 1.1
_WARM_UP, _LENGTHS, _KEPT = 15, (50, 80, 200), 12
_BETTER = 3  # In log density.
_ACCEPTANCE, _MOST_LEAPS = 0.75, 8


def sample(mode: Candidate, rng: np.random.Generator) -> tuple[list[Process], float]:
    """Evenly spaced draws from two chains, and the R-hat of their predictions.

    Hyperparameters trade off along ridges, so the chains are judged by what they predict. If they
    disagree, or have found a better mode, longer ones start again from the best.
    """
    for length in _LENGTHS:
        chains = (islice(_chain(mode, stream), length) for stream in rng.spawn(2))
        states = [(s.position, s.cost, _predictions(s, rng)) for s in chain.from_iterable(chains)]
        positions, costs, predictions = map(np.array, zip(*states, strict=True))
        worst = r_hat(predictions.reshape(2, length, -1))
        if worst < R_HAT_LIMIT and costs.min() > mode.cost - _BETTER:
            break
        found = Search(mode.at(positions[costs.argmin()])).advance(30).best
        mode = min(mode, found, key=lambda candidate: candidate.cost)
    kept = positions[np.linspace(0, len(positions) - 1, _KEPT).astype(int)]
    return [mode.at(position).process for position in kept], worst


def _predictions(state: Candidate, rng: np.random.Generator) -> Floats:
    """A draw of what the other runs predict, for each of a few."""
    errors, variances = left_out(state.process)
    return rng.normal(errors, np.sqrt(variances))[:: len(errors) // 20 + 1]


def r_hat(chains: Floats) -> float:
    """The largest split, rank-normalised R-hat of (chains, draws, unknowns)."""
    ranks = stats.rankdata(chains.reshape(-1, chains.shape[2]), axis=0)
    halves = stats.norm.ppf(ranks / (len(ranks) + 1)).reshape(2 * len(chains), -1, chains.shape[2])
    within = np.maximum(halves.var(axis=1, ddof=1).mean(axis=0), 1e-12)
    between = halves.mean(axis=1).var(axis=0, ddof=1)
    return float(np.sqrt(1 - 1 / halves.shape[1] + between / within).max())


def _chain(state: Candidate, rng: np.random.Generator) -> Iterator[Candidate]:
    step, curvatures = 0.4, []
    for turn in range(_WARM_UP):
        # Steps follow the mean curvature so far, in which the posterior is nearly round.
        curvatures.append(state.derivatives[1])
        root = inverse_root(np.mean(curvatures, axis=0))
        state, chance = _transition(state, root, step, rng)
        step *= np.exp((chance - _ACCEPTANCE) * 2 / (turn + 2) ** 0.75)
    while True:
        state, _ = _transition(state, root, step, rng)
        yield state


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
    chance = float(np.exp(np.minimum(before - trial.cost - momentum @ momentum / 2, 0)))
    return trial if rng.random() < chance else state, chance
