"""The Bayes linear emulator: a selected polynomial, a correlated residual and a nugget.

f(x) = g(x_A)ᵀβ + u(x_A) + w(x), for the active inputs x_A. Beliefs about β are vague, so the
adjustment by the runs is the algebra of `Kriging`.
"""

from dataclasses import replace

import numpy as np

from sounding.emulators import hyperprior
from sounding.emulators.kernels import Radial
from sounding.emulators.kriging import TRENDS, monomials, trend_powers
from sounding.emulators.process import Process
from sounding.emulators.search import Candidate, Search
from sounding.emulators.settings import Settings
from sounding.errors import ComputationError
from sounding.typing import Bools, Floats, Ints

_RUNS_PER_TERM = 5
_INERT = 25.0  # A log length so great that the input plays no part.
_SUSPECT = np.log(8.0)  # An input with a longer length is tried as an inactive one.
_SCOUTING_STEPS, _STEPS = 5, 20


def selected_mode(
    points: Floats, values: Floats, categorical: Bools, settings: Settings
) -> Candidate:
    """The trend is at most quadratic, unless `settings` ask for a linear one."""
    return refined(scouted(points, values, categorical, settings))


def scouted(points: Floats, values: Floats, categorical: Bools, settings: Settings) -> Candidate:
    """A rough fit, which is enough to compare ways of scaling the runs."""
    powers = selected_trend(points, values, trend_powers(TRENDS[settings.trend] or 2, categorical))
    shape = settings.shape("gaussian" if settings.kernel == "auto" else settings.kernel)
    kernel = Radial(shape, categorical, hyperprior.start(Radial, categorical, settings))
    start = hyperprior.with_prior(Process(kernel, points, values, powers), settings)
    if not np.isfinite(start.cost):
        raise ComputationError("no residual process fits these runs. Leave the nugget out.")
    starts = [start]
    # Among many idle inputs, a search from equal lengths can miss one with a short wave.
    if (wavy := _wavy(start.process)).any():
        theta = kernel.theta.copy()
        theta[1::2] = np.where(wavy, -1.0, 2.0)
        starts.append(replace(start, process=start.process.at(theta)))
    ends = (Search(one).advance(_SCOUTING_STEPS).best for one in starts)
    return min(ends, key=lambda end: end.cost)


def _wavy(process: Process) -> Bools:
    """The inputs along which neighbouring runs are alike in what the trend leaves."""
    terms = monomials(process.points, process.powers)
    left = process.values - terms @ np.linalg.lstsq(terms, process.values)[0]
    ordered = left[np.argsort(process.points, axis=0)]
    return (ordered[1:] * ordered[:-1]).sum(axis=0) > 3 * (left @ left) / np.sqrt(len(left))


def refined(rough: Candidate) -> Candidate:
    mode = Search(rough).advance(_STEPS).best
    return _without_inactive(mode)


def selected_trend(points: Floats, values: Floats, powers: Ints) -> Ints:
    """Add the term that explains most, while the extended information criterion improves."""
    terms, runs = monomials(points, powers), len(points)
    sizes, left = (terms**2).sum(axis=0), values - values.mean()
    floor, penalty = 1e-12 * left @ left, np.log(runs) + np.log(len(powers))
    terms, chosen = terms - terms.mean(axis=0), [0]
    while len(chosen) < runs // _RUNS_PER_TERM and (total := left @ left) > floor:
        norms = (terms**2).sum(axis=0)
        gains = (left @ terms) ** 2 / np.where(norms > 1e-8 * sizes, norms, np.inf)
        if gains.max() < total * -np.expm1(-penalty / runs):
            break
        chosen.append(int(gains.argmax()))
        unit = terms[:, chosen[-1]] / np.sqrt(norms[chosen[-1]])
        left, terms = left - unit * (unit @ left), terms - np.outer(unit, unit @ terms)
    return powers[sorted(chosen)]


def active(process: Process) -> Bools:
    """Which inputs the trend or the correlated residual depends on."""
    return process.powers.any(axis=0) | (process.kernel.rows[:, 0] < _INERT)


def _without_inactive(mode: Candidate) -> Candidate:
    """Drop each input that the runs do not miss. The nugget takes up what little it did."""
    lengths, width = mode.process.kernel.rows[:, 0], mode.process.kernel.rows.shape[1]
    for axis in np.argsort(-lengths):
        if lengths[axis] < _SUSPECT:
            break
        theta, centre, spread = map(np.copy, (mode.process.kernel.theta, mode.centre, mode.spread))
        row = slice(1 + width * axis, 1 + width * (axis + 1))
        theta[row] = centre[row] = [_INERT, 0]
        spread[row] = 0
        trial = replace(mode, process=mode.process.at(theta), centre=centre, spread=spread)
        if trial.free.any() and trial.cost < mode.cost:
            mode = trial
    return mode
