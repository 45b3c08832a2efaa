"""The posterior of Sobol indices and main effects, given an emulator."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from scipy import special

from sounding.emulators.emulator import Emulator
from sounding.emulators.fitting import Fit
from sounding.emulators.response import Response
from sounding.problem.prior import Prior
from sounding.sensitivity.effects import effect_draws
from sounding.sensitivity.expansion import Expansion, Rule
from sounding.sensitivity.indices import LEVELS, by_element, from_variances, summarised
from sounding.sensitivity.paths import path_fits, path_scales
from sounding.sensitivity.quadrature import rule
from sounding.typing import Floats

_DRAWS, _MOST_ELEMENTS = 1200, 20_000
_SHARES = (np.arange(50) + 0.5) / 50


def posterior(emulator: Emulator, name: str, prior: Prior, rng: np.random.Generator) -> xr.Dataset:
    """Of one output. A series or a grid has indices as a whole, and for each element."""
    response, output = emulator.responses[name], emulator.runs.outputs[name]
    axes = emulator.encoding.axes
    rules = [(axes[key](values), weights) for key in axes for values, weights in [rule(prior[key])]]
    fits = path_fits(response.fits, emulator.settings, rng)
    sizes = (response.patterns**2).sum(axis=1)
    draws = min(_DRAWS, 10 * _DRAWS // len(fits))  # Every pattern's coefficients are held at once.
    whole, between = _variances(fits, sizes, rules, draws, rng)
    # What the patterns leave out could belong to any input, or to none.
    stray = rng.random(whole.shape) * _stray_shares(len(axes), whole.shape[1])
    data = summarised(from_variances(whole + stray * np.nansum(response.truncation), [*axes]))
    if response.centre.size == 1:
        scores = special.ndtri(_SHARES)[:, None]
        grids = np.array([axes[key](prior[key].from_normal(scores)) for key in axes])
        effects = _effects(fits[0], rules, grids, rng) * response.patterns[0, 0]
        bands = (("quantile", "input", "share"), np.quantile(effects, LEVELS, axis=0), output.attrs)
        data = data.assign(effect=bands).assign_coords(share=_SHARES)
    elif response.centre.size <= _MOST_ELEMENTS:
        data = data.merge(by_element(_elementwise(response, between, stray), output))
    noise = sizes @ [np.mean([p.noise / p.inflation for p in fit.processes]) for fit in fits]
    r_hat = np.nanmax([1, *(fit.r_hat for fit in fits)])
    return data.assign_attrs(noise_share=noise / (noise + whole[:, 0].mean()), r_hat=r_hat)


def _effects(fit: Fit, rules: Sequence[Rule], grids: Floats, rng: np.random.Generator) -> Floats:
    each = _DRAWS // len(fit.processes)
    return np.vstack([effect_draws(process, rules, grids, each, rng) for process in fit.processes])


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
            scales = path_scales(fit, len(rows), rng)
            coefficients[rows, k], beyond[rows, k] = expansion.draws(process, scales, rng)
    beyond *= rng.lognormal(-0.125, 0.5, (draws, len(fits), 1))  # Only its mean is known.
    squares = np.einsum("k,dkt,dkt->dt", sizes, coefficients, coefficients)
    whole = squares @ expansion.members.T + np.einsum("k,dkg->dg", sizes, beyond)
    between = []
    for group, members in enumerate(expansion.members[: 1 + 2 * len(rules)]):
        part = coefficients[:, :, members]
        between.append(part @ part.mT + beyond[:, :, group, None] * np.eye(len(fits)))
    return whole, np.stack(between, axis=1)


def _stray_shares(inputs: int, groups: int) -> Floats:
    """The most of it that each group is given: the whole, first-order, total, and pairs."""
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
