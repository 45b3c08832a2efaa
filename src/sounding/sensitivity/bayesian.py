"""The posterior of Sobol indices and main effects, given an emulator."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr
from scipy import special

from sounding.emulators.emulator import Emulator
from sounding.emulators.fitting import Fit
from sounding.emulators.hyperprior import with_prior
from sounding.emulators.response import Response
from sounding.emulators.search import scattered
from sounding.emulators.settings import Settings
from sounding.problem.prior import Prior
from sounding.sensitivity.effects import effect_draws
from sounding.sensitivity.expansion import Expansion, Rule
from sounding.sensitivity.indices import LEVELS, by_element, from_variances, summarised
from sounding.sensitivity.quadrature import rule
from sounding.typing import Floats

_DRAWS, _SCATTERED = 1200, 8
# Hyperparameters are sampled with few runs, approximated with more, and held with many.
_FEW_RUNS, _MANY_RUNS = 100, 600
_LEADING = 2  # Those of later patterns are always held.
_MOST_ELEMENTS = 20_000
_SHARES = (np.arange(50) + 0.5) / 50


def posterior(emulator: Emulator, name: str, prior: Prior, rng: np.random.Generator) -> xr.Dataset:
    """Of one output. A series or a grid has indices as a whole, and for each element."""
    response, draws = emulator.responses[name], _DRAWS
    axes = emulator.encoding.axes
    rules = [(axis(values), w) for n, axis in axes.items() for values, w in [rule(prior[n])]]
    fits = [
        _integrable(fit, emulator.settings, k < _LEADING, rng)
        for k, fit in enumerate(response.fits)
    ]
    sizes = (response.patterns**2).sum(axis=1)
    whole, between = _variances(fits, sizes, rules, draws, rng)
    # What the patterns leave out could belong to any input, or to none.
    stray = rng.random(whole.shape) * _stray_shares(len(axes), whole.shape[1])
    data = summarised(from_variances(whole + stray * np.nansum(response.truncation), [*axes]))
    if response.centre.size == 1:
        grids = np.array(
            [a(prior[n].from_normal(special.ndtri(_SHARES)[:, None])) for n, a in axes.items()]
        )
        each = -(-draws // len(fits[0].processes))
        effects = np.vstack([effect_draws(p, rules, grids, each, rng) for p in fits[0].processes])
        bands = np.quantile(effects * response.patterns[0, 0], LEVELS, axis=0)
        attrs = emulator.runs.outputs[name].attrs
        data["effect"] = (("quantile", "input", "share"), bands, attrs)
        data = data.assign_coords(share=_SHARES)
    elif response.centre.size <= _MOST_ELEMENTS:
        each_element = _elementwise(response, between, stray)
        data = data.merge(by_element(each_element, emulator.runs.outputs[name]))
    noise = sizes @ [np.mean([p.noise / p.inflation for p in fit.processes]) for fit in fits]
    r_hat = np.nanmax([1, *(fit.r_hat for fit in fits)])
    return data.assign_attrs(noise_share=noise / (noise + whole[:, 0].mean()), r_hat=r_hat)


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


def _variances(
    fits: Sequence[Fit], sizes: Floats, rules: Sequence[Rule], draws: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Draws of each group's variance; and of the patterns' covariance, in all but the pairs."""
    processes = [process for fit in fits for process in fit.processes]
    shares = np.array(
        [s / len(f.processes) for s, f in zip(sizes, fits, strict=True) for _ in f.processes]
    )
    expansion = Expansion.suited_to(processes, shares, rules)
    coefficients = np.empty((draws, len(fits), len(expansion.terms)), np.float32)
    beyond = np.empty((draws, len(fits), len(expansion.members)))
    for k, fit in enumerate(fits):
        for process, rows in zip(
            fit.processes, np.array_split(np.arange(draws), len(fit.processes)), strict=True
        ):
            coefficients[rows, k], beyond[rows, k] = expansion.draws(process, len(rows), rng)
    beyond *= rng.lognormal(-0.125, 0.5, (draws, len(fits), 1))  # Only its mean is known.
    squares = np.einsum("k,dkt,dkt->dt", sizes, coefficients, coefficients)
    whole = squares @ expansion.members.T + np.einsum("k,dkg->dg", sizes, beyond)
    between = []
    for group, members in enumerate(expansion.members[: 1 + 2 * len(rules)]):
        part = coefficients[:, :, members]
        between.append(part @ part.mT + beyond[:, :, group, None] * np.eye(len(fits)))
    return whole, np.stack(between, axis=1)


def _stray_shares(inputs: int, groups: int) -> Floats:
    return np.concatenate([[1], np.full(inputs, 1 / inputs), np.ones(inputs), np.zeros(groups)])[
        :groups
    ]


def _elementwise(response: Response, between: Floats, stray: Floats) -> Floats:
    """Quantiles of each element's first-order and total indices."""
    draws, groups = between.shape[:2]
    parts = []
    for start in range(0, response.centre.size, 100):
        patterns, dropped = (
            response.patterns[:, start : start + 100],
            response.truncation[start : start + 100],
        )
        products = np.einsum("ke,le->kle", patterns, patterns).reshape(-1, len(dropped))
        variances = (between.reshape(draws * groups, -1) @ products).reshape(draws, groups, -1)
        variances += stray[:, :groups, None] * dropped
        with np.errstate(invalid="ignore"):
            parts.append(
                np.quantile((variances[:, 1:] / variances[:, :1]).clip(0, 1), LEVELS, axis=0)
            )
    return np.concatenate(parts, axis=2)
