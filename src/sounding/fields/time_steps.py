"""Choosing a time step by the effect that halving it has."""

from collections.abc import Callable

import numpy as np

from sounding.errors import ComputationError, InputError
from sounding.fields.transient import Trajectory
from sounding.problem.checks import Check
from sounding.typing import Floats, Ints

# The last halving may move each quantity by this share of its change; the next moves it by less.
ACCURACY = 0.02
MOST_HALVINGS = 8
MOST_STEPS = 100_000

Run = Callable[[Ints], Trajectory]


def substeps(times: Floats, step: float) -> Ints:
    """How many equal steps, none longer than `step`, fill each interval."""
    if not np.ptp(times) / MOST_STEPS <= step:
        raise InputError(f"it makes over {MOST_STEPS:,} steps", "Lengthen it", place="time_step")
    return np.ceil(np.diff(times) / step - 1e-9).clip(min=1).astype(int)


def refine(run: Run, times: Floats, first_step: float) -> tuple[Trajectory, Trajectory, Check]:
    """Halve the step until the quantities settle, and return the last two runs."""
    counts, coarse = substeps(times, first_step), None
    for halvings in range(MOST_HALVINGS + 1):
        try:
            fine = run(counts * 2**halvings)
        except ComputationError:
            if halvings >= MOST_HALVINGS // 2:
                raise
            continue  # The step was too long to solve.
        error = _difference(coarse, fine) if coarse else np.inf
        if error <= ACCURACY or halvings == MOST_HALVINGS:
            break
        coarse = fine
    assert coarse
    detail = (
        f"Halving it to {np.ptp(times) / fine.steps:.3g} years moved the forecast by {error:.2%} "
        f"of its change; the limit is {ACCURACY:.0%}."
    )
    return coarse, fine, Check("Time step", error <= ACCURACY, detail)


def _difference(coarse: Trajectory, fine: Trajectory) -> float:
    """Where gains and losses cancel, a tenth of their total stands in for the net change."""
    shares = []
    for name, values in fine.values.items():
        net, rounding = np.abs(values - values[0]).max(), 1e-9 * np.abs(values).max()
        change = max(net, fine.gross_change(name) / 10, rounding)
        shares.append(np.abs(values - coarse.values[name]).max() / change if change else 0)
    return max(shares)
