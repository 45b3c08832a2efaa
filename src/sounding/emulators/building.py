"""From runs to an emulator."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from sounding import progress
from sounding.emulators.canonical import canonical
from sounding.emulators.emulator import Emulator
from sounding.emulators.encoding import Encoding
from sounding.emulators.kriging import TRENDS, monomials, trend_powers
from sounding.emulators.response import Response
from sounding.emulators.settings import Settings
from sounding.ensemble.runs import Runs
from sounding.errors import InputError, suggest
from sounding.typing import Floats

MOST_RUNS = {"quick": 5000, "mcmc": 1000, "bayes-linear": 5000}
MOST_INPUTS = 100
_SPARE_RUNS = 4  # Beyond one for each term of the trend.


def emulate(runs: Runs, outputs: Sequence[str] | None = None, **choices: Any) -> Emulator:
    """Fit a Gaussian process to each output of the runs that succeeded.

    `choices` are the fields of `Settings`. What is not chosen is inferred from the runs.
    """
    known = [field.name for field in fields(Settings)]
    for key in choices.keys() - known:
        raise InputError(f"unknown setting '{key}'", suggest(key, known))
    settings = Settings(**choices)
    if not isinstance(runs, Runs):
        remedy = "Give what `run`, `evaluate` or `Runs.from_table` returns"
        raise InputError(f"cannot emulate a {type(runs).__name__}", remedy)
    runs = canonical(runs, len(runs))
    encoding, names = prepare(runs, outputs, settings)
    good = runs.select(runs.ok)
    points = encoding.points(good.inputs)
    responses = {}
    # Threads slow such small matrices down, and would make the result depend on their number.
    with progress.bar("emulate", len(names)) as advance, threadpool_limits(1, "blas"):
        for name in names:
            values = good.outputs[name].values.reshape(len(good), -1).astype(float)
            responses[name] = Response.of(points, values, encoding.categorical, settings)
            advance(note=name)
    return Emulator(runs, encoding, responses, settings)


def most_runs(runs: Runs, settings: Settings) -> Runs:
    """All the runs, or a random choice of as many as an emulator takes."""
    return canonical(runs, MOST_RUNS[settings.method])


def prepare(
    runs: Runs, outputs: Sequence[str] | None, settings: Settings
) -> tuple[Encoding, list[str]]:
    """The encoding and the outputs' names, or a refusal of runs that cannot be emulated."""
    good = runs.select(runs.ok)
    _require_runs(len(good), settings)
    names = chosen_outputs(runs, outputs)
    encoding = Encoding.of(runs)
    if len(encoding.axes) > MOST_INPUTS:
        problem = f"{len(encoding.axes)} inputs are more than the {MOST_INPUTS} an emulator takes"
        raise InputError(problem, "Screen them with `morris`, and fix those that do not matter")
    _require_trend(encoding.points(good.inputs), encoding, settings.trend)
    return encoding, names


def _require_runs(count: int, settings: Settings) -> None:
    least, most = 1 + _SPARE_RUNS, MOST_RUNS[settings.method]
    if not least <= count <= most:
        remedy = "Add more" if count < least else "Use fewer"
        problem = f"a {settings.method} fit takes {least} to {most:,} good runs, not {count:,}"
        raise InputError(problem, remedy)


def chosen_outputs(runs: Runs, outputs: Sequence[str] | None) -> list[str]:
    offered = [str(name) for name in runs.outputs.data_vars]
    names = [outputs] if isinstance(outputs, str) else list(outputs or offered)
    for name in (name for name in names if name not in offered):
        raise InputError(f"'{name}' is not an output", suggest(name, offered))
    return names


def _require_trend(points: Floats, encoding: Encoding, trend: str) -> None:
    terms = monomials(points, trend_powers(TRENDS[trend], encoding.categorical))
    if len(points) < terms.shape[1] + _SPARE_RUNS or np.linalg.matrix_rank(terms) < terms.shape[1]:
        problem = f"these runs cannot fix the {terms.shape[1]} terms of a {trend} trend"
        raise InputError(problem, 'Add runs, or use trend = "constant"')
