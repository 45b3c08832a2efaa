"""Choosing a kernel and its hyperparameters from the runs."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sounding.emulators import cross_validation
from sounding.emulators.hamiltonian import sample
from sounding.emulators.kernels import FORMS
from sounding.emulators.kriging import TRENDS, trend_powers
from sounding.emulators.process import Process
from sounding.emulators.search import Candidate, Search
from sounding.emulators.settings import Settings
from sounding.errors import ComputationError
from sounding.typing import Array, Bools, Floats

# Prior centre, prior standard deviation and starting value.
_NUGGET = (-14.0, 8.0, -7.0)
_LENGTH = {"product": (0.0, 1.5, -0.5), "radial": (1.0, 2.0, 0.5)}
_WARP = (0.0, 1.0, 0.0)
_WEIGHT = (-2.0, 3.0, -1.0)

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
        mode = find_mode(points, values, categorical, settings)
        if len(points) <= _REFITTED_RUNS:
            errors, variances = cross_validation.left_out_refitted(mode)
        else:
            errors, variances = cross_validation.left_out(mode.process)
        factor = float(cross_validation.inflation(errors, variances))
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
        centre, spread, theta = hyperprior(form, categorical, settings)
        kernel = FORMS[form](settings.shape(name), categorical, theta)
        starts.append(Candidate(Process(kernel, points, values, powers), centre, spread))
    best = _race([_thinned(start, max(_RACE_RUNS, 2 * len(powers))) for start in starts])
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


def _thinned(candidate: Candidate, runs: int) -> Candidate:
    rows = np.sort(np.random.default_rng(0).permutation(len(candidate.process.points))[:runs])
    return replace(candidate, process=candidate.process.on(rows))


def hyperprior(form: str, categorical: Bools, settings: Settings) -> Floats:
    """The centre, spread and start of every hyperparameter."""
    rows = np.array([[_LENGTH[form], _WARP, _WEIGHT]] * len(categorical))
    rows[categorical | (not settings.warp), 1] = 0
    nugget = _NUGGET
    if settings.nugget is not None:
        level = np.log(max(settings.nugget, 1e-30))
        nugget = (level, 0.0, level)
    return np.vstack([nugget, rows[:, : 3 if form == "product" else 2].reshape(-1, 3)]).T
