"""Leaving out what chains did before they reached the posterior."""

import numpy as np

from sounding.calibration.diagnostics import GROUPS
from sounding.typing import Floats, Ints

_DRIFT, _ASTRAY = 0.4, 3.0  # Standard deviations of the log density.
_LEAST_SPREAD = 3.0  # With few unknowns, an honest tail lies many of them down.
_MOST_ASTRAY = 0.05


def first_settled(logs: Floats, recent: int) -> int:
    """The step from which the (chain, step) log densities are like the `recent` steps' own."""
    late = logs[:, -recent:]
    apart = np.abs(logs.mean(axis=0) - late.mean()) > _DRIFT * late.std()
    return int(np.flatnonzero(apart[:-recent]).max(initial=-1)) + 1


def replacements(logs: Floats, rng: np.random.Generator) -> Ints:
    """For each chain, itself; but for a few that stayed far below the rest, another of its group.

    Those are caught on a lesser peak, and one alone would spoil every mean for thousands of steps.
    """
    chains = np.arange(len(logs))
    low, middle = np.quantile(logs, [0.16, 0.5])
    astray = logs.max(axis=1) < middle - _ASTRAY * max(middle - low, _LEAST_SPREAD)
    if astray.mean() <= _MOST_ASTRAY:
        for group, lost in zip(np.split(chains, GROUPS), np.split(astray, GROUPS), strict=True):
            group[lost] = rng.choice(group[~lost], lost.sum())
    return chains
