"""Choosing a kernel and its hyperparameters from the runs."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sounding.emulators import cross_validation, hyperprior
from sounding.emulators.bayes_linear_fit import selected_mode
from sounding.emulators.bends import suspected_bends
from sounding.emulators.hamiltonian import sample
from sounding.emulators.kernels import FORMS, Bent
from sounding.emulators.kriging import TRENDS, trend_powers
from sounding.emulators.process import Process
from sounding.emulators.search import Candidate, Search
from sounding.emulators.settings import Settings
from sounding.errors import ComputationError
from sounding.typing import Array, Bools, Floats

_BEND_COST = 5  # The evidence that a bend must bring, to pay for finding its knot.
_HEATS = ((4, 0.4), (4, 0.1), (6, 0.03), (30, 0))  # Steps, then the lag allowed for each run.
_RACE_RUNS = 400
_REFINEMENTS = ((1000, 10), (2500, 4))  # Runs and steps, when there are too many runs to race on.
_REFITTED_RUNS = 1000  # With more, one run cannot move the hyperparameters.


@dataclass(frozen=True, eq=False)
class Fit:
    """Equally likely processes, with the error and variance of each run when it is left out."""

    processes: tuple[Process, ...]
    errors: Floats
    variances: Floats
    r_hat: float = np.nan

    @classmethod
    def of(cls, points: Floats, values: Floats, categorical: Bools, settings: Settings) -> Self:
        find = selected_mode if settings.method == "bayes-linear" else find_mode
        return cls.at(find(points, values, categorical, settings), settings)

    @classmethod
    def at(cls, mode: Candidate, settings: Settings) -> Self:
        caution = 1.0
        if len(mode.process.points) <= _REFITTED_RUNS:
            errors, variances = cross_validation.left_out_refitted(mode)
            caution = cross_validation.optimism(mode)
        else:
            errors, variances = cross_validation.left_out(mode.process)
        factor = caution * float(cross_validation.inflation(errors, variances))
        processes, r_hat = [mode.process], np.nan
        if settings.method == "mcmc":
            processes, r_hat = sample(mode, np.random.default_rng(settings.seed))
        widened = tuple(replace(process, inflation=factor) for process in processes)
        return cls(widened, errors, variances * factor, r_hat)

    def mean(self, points: Array) -> Array:
        return sum(process.mean(points) for process in self.processes) / len(self.processes)

    def predict(self, points: Array) -> tuple[Array, Array]:
        xp, pairs = points.__array_namespace__(), (p.predict(points) for p in self.processes)
        means, variances = map(xp.stack, zip(*pairs, strict=True))
        return means.mean(axis=0), variances.mean(axis=0) + means.var(axis=0)

    def covariance(self, points: Floats, noise: bool = True) -> Floats:
        means = np.array([process.mean(points) for process in self.processes])
        means -= means.mean(axis=0)
        within = sum(p.covariance(points) for p in self.processes)
        scatter = noise * sum(p.noise for p in self.processes) * np.eye(len(points))
        return (within + scatter + means.T @ means) / len(means)


def find_mode(points: Floats, values: Floats, categorical: Bools, settings: Settings) -> Candidate:
    powers = trend_powers(TRENDS[settings.trend], categorical)
    starts = []
    for form, name in settings.contenders():
        theta = hyperprior.start(FORMS[form], categorical, settings)
        process = Process(
            FORMS[form](settings.shape(name), categorical, theta), points, values, powers
        )
        starts.append(hyperprior.with_prior(process, settings))
    best = _race([_thinned(start, max(_RACE_RUNS, 2 * len(powers))) for start in starts])
    if settings.warp and settings.form != "radial" and np.isfinite(best.cost):
        best = _bent_if_better(best, settings)
    for runs, steps in (*_REFINEMENTS, (len(points), 0)):
        if len(best.process.points) < min(runs, len(points)):
            whole = replace(best, process=replace(best.process, points=points, values=values))
            best = Search(_thinned(whole, runs)).advance(steps).best
    if not np.isfinite(best.cost):
        raise ComputationError("no kernel fits these runs. Try a constant trend, and no nugget.")
    return best


def _race(starts: list[Candidate]) -> Candidate:
    """Search from every start, dropping those whose evidence falls far behind."""
    searches, runs = [Search(start) for start in starts], len(starts[0].process.points)
    for steps, lag in _HEATS:
        least = min(search.advance(steps).best.cost for search in searches)
        searches = [s for s in searches if s.best.cost <= least + lag * (runs + 100)]
    return searches[0].best


def _bent_if_better(best: Candidate, settings: Settings) -> Candidate:
    bends, categorical = suspected_bends(best.process), best.process.kernel.categorical
    if not (count := np.count_nonzero(bends[:, 0])):
        return best
    theta = hyperprior.start(Bent, categorical, settings)
    theta[1:].reshape(len(bends), -1)[:, 2:4] = bends
    names = ["gaussian", "matern52"] if settings.kernel == "auto" else [settings.kernel]
    processes = (
        replace(best.process, kernel=Bent(settings.shape(n), categorical, theta)) for n in names
    )
    bent = _race([hyperprior.with_prior(process, settings) for process in processes])
    return bent if bent.cost + _BEND_COST * count < best.cost else best


def _thinned(candidate: Candidate, runs: int) -> Candidate:
    rows = np.sort(np.random.default_rng(0).permutation(len(candidate.process.points))[:runs])
    return replace(candidate, process=candidate.process.on(rows))
