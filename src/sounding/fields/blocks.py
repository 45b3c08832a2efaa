"""Dividing scattered observations by the squares that they lie in."""

import numpy as np

from sounding.errors import InputError
from sounding.problem.observations import Observed
from sounding.typing import Array, Bools, Ints


def squares(observed: Observed, side: float) -> Ints:
    """For each point, the number of its square, counting only those that hold one."""
    corners = np.column_stack([observed.values["x"], observed.values["y"]]) // side
    return np.unique(corners, axis=0, return_inverse=True)[1].ravel()


def held_out(observed: Observed, share: float, block: float, seed: int = 0) -> Bools:
    """Which points lie in a random `share` of the squares, whose side is `block`."""
    square = squares(observed, block)
    count = square.max() + 1
    if not 0 < round(share * count) < count:
        problem = f"the observations fill {count} squares, of which {share:.0%} cannot be held out"
        raise InputError(problem, "Give a smaller `block`, in metres")
    return np.random.default_rng(seed).permutation(count)[square] < round(share * count)


def chosen(observed: Observed, points: Array) -> Observed:
    error = None if observed.error is None else observed.error[points]
    values, discrepancy = observed.values[points], observed.discrepancy[points]
    return Observed(values, error, discrepancy, correlation=observed.correlation)
