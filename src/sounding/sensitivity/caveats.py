"""What indices must not be computed from, and what their reader must be told."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from sounding.emulators.emulator import Emulator
from sounding.emulators.hamiltonian import R_HAT_LIMIT
from sounding.emulators.response import Response
from sounding.ensemble.diagnosis import failing_region
from sounding.ensemble.runs import Runs
from sounding.errors import InputError
from sounding.problem.prior import Prior
from sounding.sensitivity.replicates import uncertain_inputs
from sounding.typing import Floats

_POOR, _MUCH_GUESSING, _MUCH_NOISE, _KURTOSIS = 0.5, 0.02, 0.05, 12
_MOST_NAMES = 5
_IN_STEP, _BY_CHANCE = 0.7, 4.5  # A correlation, and standard errors of Fisher's transform of it.


def require_independent(prior: Prior) -> None:
    for pair in (pair for pair, value in prior.correlations.items() if value):
        problem = f"{' and '.join(pair)} are correlated, and this method assumes that they are not"
        raise InputError(problem, "Use `shapley`")


def matching_prior(emulator: Emulator, prior: Prior | None) -> Prior:
    """The prior given, or else that of the runs, if it varies the inputs that the runs do."""
    prior = emulator.prior() if prior is None else prior
    names = uncertain_inputs(prior)
    for name in (name for name in names if name in emulator.encoding.fixed):
        value = emulator.encoding.fixed[name]
        problem = f"'{name}' is {value} in every run, so its effect is unknown"
        raise InputError(problem, f"Fix the parameter at {value}, or add runs in which it varies")
    emulator.points(prior.sample(100))
    for name in emulator.encoding.axes.keys() - names:
        raise InputError(f"'{name}' varies among the runs, but is fixed", "Give it a distribution")
    return prior


def failures(runs: Runs) -> list[str]:
    if runs.ok.all():
        return []
    conditions, _ = failing_region(runs)
    where = f", mostly where {' and '.join(conditions)}" if conditions else ""
    return [f"{(~runs.ok).sum():,} of {len(runs):,} runs failed{where}."]


def of_emulator(emulator: Emulator, prior: Prior) -> list[str]:
    caveats = [
        f"{text} The output there is not known: the indices count the emulator's guess at it."
        for text in failures(emulator.runs)
    ]
    design = prior.design(1024, "sobol")
    doubts, points = emulator.doubts(design), emulator.points(design)
    outside = sum("outside" in doubt for doubt in doubts) / len(doubts)
    if outside > _MUCH_GUESSING:
        caveats.append(f"{100 * outside:.0f} % of the prior lies outside the range of the runs.")
    if pairs := _confounded(emulator, points):
        caveats.append(
            f"The runs vary {_listed(pairs)} more closely than the prior does, so their effects "
            "are hard to tell apart. Add runs that part them, or give the prior that correlation."
        )
    errors = emulator.validate().scores()["error"]
    if poor := list(errors.index[errors > _POOR]):
        caveats.append(
            f"The emulator misses over a quarter of the variance of {_listed(poor)}. "
            "The simulator is noisy, or it needs more runs."
        )
    if wild := [name for name, r in emulator.responses.items() if _heavy_tailed(r, points)]:
        caveats.append(
            f"A few extreme runs hold most of the variance of {_listed(wild)}, so the intervals "
            "may be too narrow. A logarithm is safer to analyse."
        )
    if flat := [name for name, response in emulator.responses.items() if not response.fits]:
        caveats.append(f"There are no indices for what does not vary: {_listed(flat)}.")
    return caveats


def of_posteriors(outputs: Mapping[str, xr.Dataset]) -> list[str]:
    caveats = []
    if noisy := [name for name, data in outputs.items() if data.noise_share > _MUCH_NOISE]:
        most = max(data.noise_share for data in outputs.values())
        caveats.append(
            f"Up to {100 * most:.0f} % of the variance of {_listed(noisy)} is noise, or detail too "
            "fine for these runs. The indices are shares of the rest."
        )
    if unsettled := [name for name, data in outputs.items() if data.r_hat >= R_HAT_LIMIT]:
        caveats.append(f"The chains for {_listed(unsettled)} disagree, so add runs to be sure.")
    return caveats


def _confounded(emulator: Emulator, points: Floats) -> list[str]:
    """Pairs of inputs that are in step among the runs, and not among the prior's `points`."""
    good = emulator.points(emulator.runs.select(emulator.runs.ok).inputs)
    with np.errstate(invalid="ignore", divide="ignore"):
        seen, meant = (np.atleast_2d(np.corrcoef(rows.T)) for rows in (good, points))
        gap = np.abs(np.arctanh(seen) - np.arctanh(meant)) * np.sqrt(len(good) - 3)
    close = (np.abs(seen) > np.maximum(np.abs(meant), _IN_STEP)) & (gap > _BY_CHANCE)
    names = list(emulator.encoding.axes)
    return [f"{names[a]} with {names[b]}" for a, b in np.argwhere(np.triu(close, 1))]


def _heavy_tailed(response: Response, points: Floats) -> bool:
    """Among the runs; or over the prior's `points`, because few runs can miss the tail."""
    return any(
        np.mean((values - values.mean()) ** 4) > _KURTOSIS * values.var() ** 2
        for fit in response.fits[:1]
        for values in (fit.processes[0].values, fit.processes[0].mean(points))
    )


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more:,} more" if more > 0 else "")
