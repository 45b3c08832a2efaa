"""What indices must not be computed from, and what their reader must be told."""

from collections.abc import Mapping

import xarray as xr

from sounding.emulators.emulator import Emulator
from sounding.emulators.hamiltonian import R_HAT_LIMIT
from sounding.emulators.response import Response
from sounding.ensemble.diagnosis import failing_region
from sounding.ensemble.runs import Runs
from sounding.errors import InputError
from sounding.problem.prior import Prior
from sounding.sensitivity.replicates import uncertain_inputs

_POOR, _MUCH_GUESSING, _MUCH_NOISE, _KURTOSIS = 0.5, 0.02, 0.05, 12
_MOST_NAMES = 5


def require_independent(prior: Prior) -> None:
    for pair in (pair for pair, value in prior.correlations.items() if value):
        problem = f"{' and '.join(pair)} are correlated, and this method assumes that they are not"
        raise InputError(problem, "Use `shapley`")


def matching_prior(emulator: Emulator, prior: Prior | None) -> Prior:
    """The prior given, or else that of the runs, if it varies the inputs that the runs do."""
    prior = emulator.prior() if prior is None else prior
    names = uncertain_inputs(prior)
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
    doubts = emulator.doubts(prior.design(1024, "sobol"))
    outside = sum("outside" in doubt for doubt in doubts) / len(doubts)
    if outside > _MUCH_GUESSING:
        caveats.append(f"{100 * outside:.0f} % of the prior lies outside the range of the runs.")
    errors = emulator.validate().scores()["error"]
    if poor := list(errors.index[errors > _POOR]):
        caveats.append(
            f"The emulator misses over a quarter of the variance of {_listed(poor)}. "
            "The simulator is noisy, or it needs more runs."
        )
    if wild := [name for name, response in emulator.responses.items() if _heavy_tailed(response)]:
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


def _heavy_tailed(response: Response) -> bool:
    return any((fit.processes[0].values ** 4).mean() > _KURTOSIS for fit in response.fits[:1])


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more:,} more" if more > 0 else "")
