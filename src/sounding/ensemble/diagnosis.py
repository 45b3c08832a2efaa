"""Where in the space of inputs an ensemble's runs failed."""

from collections.abc import Iterator

import numpy as np
from scipy import stats

from sounding.ensemble.runs import Runs
from sounding.typing import Array, Bools

_FALSE_ALARMS = 0.01
_MOST_CUTS = 200


def varied_inputs(runs: Runs) -> list[str]:
    scalars = {str(name): v.values for name, v in runs.inputs.items() if v.ndim == 1}
    return [name for name, values in scalars.items() if (values != values[0]).any()]


def as_numbers(values: Array) -> Array:
    return values if values.dtype.kind in "fiu" else np.unique(values, return_inverse=True)[1]


def failing_region(runs: Runs) -> tuple[list[str], Bools]:
    """Conditions under which failures gather beyond chance, and the runs that meet them all."""
    conditions: list[str] = []
    inside = np.ones(len(runs), dtype=bool)
    while len(conditions) < 3 and (cut := _best_cut(runs, inside)):
        conditions.append(cut[0])
        inside = inside & cut[1]
    return conditions, inside


def _best_cut(runs: Runs, inside: Bools) -> tuple[str, Bools] | None:
    failed = ~runs.ok & inside
    if failed.sum() in (0, inside.sum()):
        return None
    counts = np.array([((m & inside).sum(), (m & failed).sum()) for _, m in _cuts(runs, failed)])
    if not len(counts):
        return None
    # Fisher's exact test, with Bonferroni's allowance for the number of cuts tried.
    chance = stats.hypergeom.logpmf(counts[:, 1], inside.sum(), failed.sum(), counts[:, 0])
    chance[counts[:, 1] * inside.sum() <= counts[:, 0] * failed.sum()] = 0
    best = int(chance.argmin())
    tail = stats.hypergeom.sf(counts[best, 1] - 1, inside.sum(), failed.sum(), counts[best, 0])
    if tail * len(counts) > _FALSE_ALARMS:
        return None
    return next(cut for position, cut in enumerate(_cuts(runs, failed)) if position == best)


def _cuts(runs: Runs, failed: Bools) -> Iterator[tuple[str, Bools]]:
    for name in varied_inputs(runs):
        values = runs.inputs[name].values
        levels = np.unique(values[failed])
        picks = np.linspace(0, len(levels) - 1, min(len(levels), _MOST_CUTS)).astype(int)
        for level in levels[picks]:
            if values.dtype.kind in "fiu":
                yield f"{name} ≥ {level:.4g}", values >= level
                yield f"{name} ≤ {level:.4g}", values <= level
            else:
                yield f"{name} is {level}", values == level
