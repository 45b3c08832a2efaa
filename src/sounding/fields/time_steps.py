"""Choosing a time step by the effect that halving it has."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count

import numpy as np

from sounding.errors import ComputationError, InputError
from sounding.fields.transient import Trajectory
from sounding.problem.checks import Check
from sounding.typing import Floats, Ints

# The last halving may move each quantity by this share of its change; the next moves it by less.
ACCURACY = 0.02
# A step that the user gives is refused only if it is far too long.
GIVEN_ACCURACY = 0.15
MOST_HALVINGS, MOST_FAILURES = 8, 6
MOST_STEPS = 100_000
# Each output time adds a column to the reverse sweep.
USUAL_TIMES, MOST_TIMES = 50, 1000

Run = Callable[[Ints], Trajectory]


def output_times(
    years: float, every: float | None, maps_at: Sequence[float] | None, also: Sequence[float] = ()
) -> tuple[Floats, Ints]:
    """The times to report, and which of them have maps."""
    if not 0 < years < np.inf:
        raise InputError(f"it is {years}", "Give a positive number", place="years")
    if every is None:
        every = np.ceil(years / USUAL_TIMES) if years >= 5 else years / 10
    if not years / MOST_TIMES <= every:
        raise InputError(f"it makes over {MOST_TIMES} times", "Lengthen it", place="every")
    regular = np.append(np.arange(0, years, every), years)
    if maps_at is None:
        maps_at = regular[[-(-len(regular) // 4) - 1 or 1, -1]].tolist()
    for key, given in {"maps_at": maps_at, "states_at": also}.items():
        if not all(0 < time <= years for time in given):
            raise InputError("it is outside the forecast", f"Give times up to {years}", place=key)
    times = np.unique(np.round([*regular, *maps_at, *also], 9))
    return times, np.flatnonzero(np.isin(times, np.round(maps_at, 9)))


def substeps(times: Floats, step: float) -> Ints:
    """How many equal steps, none longer than `step`, fill each interval."""
    if not (step > 0 and times[-1] > times[0]):
        raise InputError("the run and its time step must be positive", "Give such values")
    if not np.ptp(times) / MOST_STEPS <= step:
        raise InputError(f"it makes over {MOST_STEPS:,} steps", "Lengthen it", place="time_step")
    return np.ceil(np.diff(times) / step - 1e-9).clip(min=1).astype(int)


def refine(run: Run, times: Floats, first_step: float) -> tuple[Trajectory, Check]:
    """Halve the step until the quantities settle.

    The shorter of the last two steps is kept: derivatives need more margin than values do.
    """
    counts, coarse, failures = substeps(times, first_step), None, 0
    for halvings in count():
        try:
            fine = run(counts * 2**halvings)
        except ComputationError:
            coarse, failures = None, failures + 1  # The step may just be too long.
            if failures > MOST_FAILURES:
                raise
            continue
        if coarse:
            check = _compare(coarse, fine, ACCURACY)
            if check.passed or halvings >= MOST_HALVINGS or 2 * fine.steps > MOST_STEPS:
                break
        coarse = fine
    return fine, check


def verify(run: Run, times: Floats, step: float) -> tuple[Trajectory, Check]:
    """Run with a given step, and compare with twice that step or, failing that, half of it."""
    counts = substeps(times, step)
    given = run(counts)
    if (counts > 1).all():
        with suppress(ComputationError):
            if (check := _compare(run(counts // 2), given, GIVEN_ACCURACY)).passed:
                return given, check
    return given, _compare(given, run(2 * counts), GIVEN_ACCURACY)


def _compare(coarse: Trajectory, fine: Trajectory, limit: float) -> Check:
    error = _difference(coarse, fine)
    long, short = (np.ptp(run.times) / run.steps for run in (coarse, fine))
    detail = (
        f"Steps of {long:.3g} and {short:.3g} years give forecasts that differ by {error:.2%} of "
        f"their change; the limit is {limit:.0%}."
    )
    return Check("Time step", error <= limit, detail)


def _difference(coarse: Trajectory, fine: Trajectory) -> float:
    """Where gains and losses cancel, a tenth of their total stands in for the net change."""
    shares = []
    for name in fine.quantities:
        values = fine.values[name]
        net, rounding = np.abs(values - values[0]).max(), 1e-9 * np.abs(values).max()
        change = max(net, fine.gross_change(name) / 10, rounding)
        shares.append(np.abs(values - coarse.values[name]).max() / change if change else 0)
    return max(shares)
