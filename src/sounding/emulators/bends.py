"""Finding thresholds: values of one input at which the response changes slope."""

import numpy as np

from sounding.emulators.cross_validation import left_out
from sounding.emulators.process import Process
from sounding.typing import Floats

_GRID = np.linspace(0, 1, 41)
_BACKGROUNDS = 12


def suspected_bends(process: Process) -> Floats:
    """An angle and a knot for each input; the angle is 0 where a smooth curve does as well."""
    bends = np.tile([0, 0.5], (process.points.shape[1], 1))
    noticeable = 0.02 * np.mean(left_out(process)[0] ** 2)
    smooth = np.vander(_GRID, 4)
    for axis in np.flatnonzero(~process.kernel.categorical):
        curves = _curves(process, int(axis))
        misses = [
            _fit(np.column_stack([smooth[:, 1:], np.abs(_GRID - k)]), curves)[0]
            for k in _GRID[3:-3]
        ]
        knot, otherwise = _GRID[3 + np.argmin(misses)], _fit(smooth, curves)[0]
        if min(misses) < 0.4 * otherwise and otherwise > noticeable:
            slopes = _fit(np.column_stack([_GRID, np.abs(_GRID - knot), smooth[:, -1]]), curves)[1]
            along, bent = np.linalg.svd(slopes[:2])[0][:, 0]
            bends[axis] = np.arctan2(bent * np.copysign(1, along), abs(along)), knot
    return bends


def _curves(process: Process, axis: int) -> Floats:
    """The mean along one input, with the others as they are in a few of the runs."""
    some = process.points[np.linspace(0, len(process.points) - 1, _BACKGROUNDS).astype(int)]
    points = np.tile(some, (len(_GRID), 1))
    points[:, axis] = _GRID.repeat(_BACKGROUNDS)
    return process.mean(points).reshape(len(_GRID), -1)


def _fit(terms: Floats, curves: Floats) -> tuple[float, Floats]:
    coefficients = np.linalg.lstsq(terms, curves)[0]
    return float(np.mean((curves - terms @ coefficients) ** 2)), coefficients
