"""What is believed about the hyperparameters before the runs, on inputs scaled to [0, 1]."""

import numpy as np

from sounding.emulators.kernels import Bent, Kernel, Product, Radial
from sounding.emulators.process import Process
from sounding.emulators.search import Candidate
from sounding.emulators.settings import Settings
from sounding.typing import Bools, Floats

# A normal prior's centre and standard deviation, and where a search starts.
_NUGGET = (-14.0, 8.0, -7.0)
_LENGTH, _RADIAL_LENGTH = (0.0, 1.5, -0.5), (1.0, 2.0, 0.5)
_WARP = (0.0, 1.5, 0.0)
_ANGLE, _KNOT = (0.0, 1.5, 0.0), (0.5, 0.3, 0.5)
_WEIGHT = (-2.0, 3.0, -1.0)
_ROWS = {
    Radial: [_RADIAL_LENGTH, _WARP],
    Product: [_LENGTH, _WARP, _WEIGHT],
    Bent: [_LENGTH, _WARP, _ANGLE, _KNOT, _WEIGHT],
}


def start(form: type[Kernel], categorical: Bools, settings: Settings) -> Floats:
    return _table(form, categorical, settings)[:, 2]


def with_prior(process: Process, settings: Settings) -> Candidate:
    kernel = process.kernel
    centre, spread, _ = _table(type(kernel), kernel.categorical, settings).T
    if isinstance(kernel, Bent):
        for axis in np.flatnonzero(kernel.rows[:, 2] == 0):
            spread[3 + 5 * axis : 5 + 5 * axis] = 0
    return Candidate(process, centre, spread)


def _table(form: type[Kernel], categorical: Bools, settings: Settings) -> Floats:
    rows = np.array([_ROWS[form]] * len(categorical))
    rows[categorical | (not settings.warp), 1] = 0
    nugget = _NUGGET
    if settings.nugget is not None:
        level = np.log(max(settings.nugget, 1e-30))
        nugget = (level, 0.0, level)
    return np.vstack([nugget, rows.reshape(-1, 3)])
