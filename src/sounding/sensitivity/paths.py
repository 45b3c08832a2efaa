"""The processes whose sample paths stand for the simulator when indices are drawn."""

from dataclasses import replace

import numpy as np

from sounding.emulators.fitting import Fit
from sounding.emulators.hyperprior import with_prior
from sounding.emulators.search import scattered
from sounding.emulators.settings import Settings
from sounding.typing import Floats

# Hyperparameters are sampled with few runs, approximated with more, and held with many.
_FEW_RUNS, _MANY_RUNS = 100, 600
_LEADING = 2  # Those of later patterns are always held.
_SCATTERED = 8


def path_fits(fits: tuple[Fit, ...], settings: Settings, rng: np.random.Generator) -> list[Fit]:
    return [
        _widened_for_extremes(_integrable(fit, settings, pattern < _LEADING, rng))
        for pattern, fit in enumerate(fits)
    ]


def _integrable(fit: Fit, settings: Settings, leading: bool, rng: np.random.Generator) -> Fit:
    """Refit a kernel that does not factorise, and bring in doubt about the hyperparameters."""
    process, runs = fit.processes[0], len(fit.errors)
    sampled = leading and runs <= _FEW_RUNS and settings.method == "quick"
    if sampled or not process.kernel.separable:
        method = "mcmc" if sampled else settings.method
        form = settings.form if process.kernel.separable else "product"
        settings = replace(settings, method=method, form=form)
        fit = Fit.of(process.points, process.values, process.kernel.categorical, settings)
    if settings.method == "quick" and leading and runs <= _MANY_RUNS:
        mode = with_prior(fit.processes[0], settings)
        return replace(fit, processes=tuple(scattered(mode, _SCATTERED, rng)))
    return fit


def path_scales(fit: Fit, count: int, rng: np.random.Generator) -> Floats:
    """Factors on the paths' spread, which is itself in doubt when a few errors dominate.

    That makes the paths Student's t, with Satterthwaite's degrees of freedom.
    """
    moves = (fit.processes[0].values * fit.errors) ** 2 + 1e-100
    freedom = 2 * moves.sum() ** 2 / (moves @ moves)
    return np.sqrt(freedom / rng.chisquare(freedom, count))


def _widened_for_extremes(fit: Fit) -> Fit:
    """An error moves a variance in proportion to the output there, so weight the errors so."""
    weights = fit.processes[0].values ** 2
    factor = max(float(weights @ fit.errors**2 / (weights @ fit.variances)), 1.0)
    widened = (replace(p, inflation=p.inflation * factor) for p in fit.processes)
    return replace(fit, processes=tuple(widened))
