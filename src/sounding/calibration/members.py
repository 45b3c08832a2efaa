"""The members of an ensemble of any size, weighed in bounded memory."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from sounding.calibration.target import Target
from sounding.ensemble.runs import Runs
from sounding.errors import InputError
from sounding.problem.distributions import Distribution, Fixed
from sounding.problem.prior import Prior
from sounding.typing import Array, Floats

KEPT = 20_000
_REFERENCE, _STRAY = 50_000, 5.5  # Draws, and standard errors.


class Members(NamedTuple):
    """Coordinates and log likelihoods. Each stands for exp(`log_counts`) of `total` members."""

    normal: Floats
    logs: Floats
    log_counts: Floats
    total: int


class Reservoir:
    """The likeliest members, and a random sample of the rest: unbiased at any tempering."""

    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng([seed, 6])
        self._held: list[Floats] = []  # Coordinates, log likelihoods and lots, by order of lot.
        self._total = self._alive = 0

    def add(self, normal: Floats, logs: Floats) -> None:
        alive = np.isfinite(logs[:, 0])
        self._total, self._alive = self._total + len(logs), self._alive + int(alive.sum())
        held = [part[alive] for part in (normal, logs, self._rng.random(len(logs)))]
        if self._held:
            held = [np.concatenate(pair) for pair in zip(self._held, held, strict=True)]
        order = np.argsort(held[2])
        kept = order[(np.arange(len(order)) < KEPT) | _likeliest(held[1][order])]
        self._held = [part[kept] for part in held]

    def members(self) -> Members:
        if not self._total:
            raise InputError("the ensemble is empty", "Give some runs")
        normal, logs, _ = self._held
        top = _likeliest(logs)
        each = max(self._alive - top.sum(), 1) / max((~top).sum(), 1)
        return Members(normal, logs, np.where(top, 0, np.log(each)), self._total)


def _likeliest(logs: Floats) -> Array:
    top = np.zeros(len(logs), bool)
    top[np.argsort(-logs.sum(axis=1), kind="stable")[:KEPT]] = True
    return top


def members_of(
    target: Target, chunks: Iterable[Runs], rng: np.random.Generator
) -> Iterator[tuple[Floats, Floats]]:
    """Each chunk's coordinates and log likelihoods. The runs must be draws from the prior."""
    prior, count = target.inputs, 0
    moments: Array = 0.0
    for runs in chunks:
        columns = _inputs(runs, prior)
        normal = target.placed(columns, rng)
        with np.errstate(all="ignore"):
            logs = target.counted(target.scored(target.source.read(runs), target.map(normal)))
        if target.allowed is not None:
            logs[~target.allowed(normal[:, : prior.size])] = -np.inf
        moments, count = moments + _moments(prior.to_normal(columns), 1), count + len(runs)
        yield normal, logs
    reference = prior.to_normal(prior.sample(_REFERENCE))
    mean, square = (_moments(reference, power) / _REFERENCE for power in (1, 2))
    error = np.sqrt((square - mean**2).clip(0) * (1 / max(count, 1) + 1 / _REFERENCE))
    if count and (np.abs(moments / count - mean) > _STRAY * error + 1e-9).any():
        remedy = 'Give the prior that they came from, or emulate them with method = "smc"'
        raise InputError("the runs are not spread as this prior's draws would be", remedy)


def _moments(normal: Floats, power: int) -> Floats:
    """Sums of the products of pairs, among 1 and the coordinates made uniform."""
    terms = np.column_stack([np.ones(len(normal)), special.erf(normal / np.sqrt(2))]) ** power
    return terms.T @ terms


def _inputs(runs: Runs, prior: Prior) -> dict[str, Array]:
    columns = {
        name: np.full(len(runs), u.value) for name, u in prior.items() if isinstance(u, Fixed)
    }
    for name, unknown in prior.items():
        if name not in runs.inputs and name not in columns:
            raise InputError(f"the runs have no input '{name}'", "Give the prior they came from")
        column = runs.inputs[name].values if name in runs.inputs else columns[name]
        if (isinstance(unknown, Distribution) and not unknown.allows(column).all()) or (
            isinstance(unknown, Fixed) and (column != unknown.value).any()
        ):
            problem = f"some runs have a '{name}' that {unknown} does not allow"
            raise InputError(problem, "Leave them out, or widen the prior")
        columns[name] = column
    return columns
