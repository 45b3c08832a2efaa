"""Draws as labelled values, and their summary."""

import numpy as np
import pandas as pd
import xarray as xr

from sounding.calibration.diagnostics import Diagnosis
from sounding.errors import InputError
from sounding.problem.distributions import Categorical, Distribution
from sounding.problem.prior import Prior
from sounding.typing import Floats

_FURTHEST = 40  # A draw that rounds to its bound would score infinity.
_COLUMNS = ("mean", "sd", "p05", "p50", "p95", "prior_sd", "r_hat", "effective_size")


def labelled(prior: Prior, normal: Floats) -> xr.Dataset:
    """From (chain, draw, coordinate), in ArviZ's layout."""
    chains, length = normal.shape[:2]
    data = xr.Dataset(coords={"chain": np.arange(chains), "draw": np.arange(length)})
    for name, values in prior.from_normal(normal.reshape(chains * length, -1)).items():
        dims = ("chain", "draw", *(f"{name}_axis{axis}" for axis in range(values.ndim - 1)))
        unit = getattr(prior[name], "unit", "")
        shaped = values.reshape(chains, length, *values.shape[1:])
        data[name] = (dims, shaped, {"units": unit} if unit else {})
    return data


def require_storable(prior: Prior) -> None:
    for name in prior.keys() & {"chain", "draw"}:
        raise InputError(f"an input is named '{name}'", "Rename it, since draws are labelled so")


def tabulated(
    prior: Prior, draws: xr.Dataset, prior_draws: xr.Dataset, diagnosis: Diagnosis | None
) -> xr.Dataset:
    """The mean of a choice, such as `soil=clay`, is its probability."""
    rows, units, start = {}, [], 0
    for name, unknown in prior.items():
        own, start = slice(start, start + unknown.size), start + unknown.size
        if not unknown.size:
            continue
        mixing = (np.nan, np.nan)
        if diagnosis is not None:
            mixing = diagnosis.r_hat[own].max(), diagnosis.effective[own].min()
        after, before = (_columns(name, unknown, data[name]) for data in (draws, prior_draws))
        for key, values in after.items():
            quantiles = np.quantile(values, [0.05, 0.5, 0.95])
            rows[key] = (values.mean(), values.std(), *quantiles, before[key].std(), *mixing)
            units.append(getattr(unknown, "unit", ""))
    columns = zip(_COLUMNS, np.array(list(rows.values())).T, strict=True)
    coords = {"parameter": list(rows), "unit": ("parameter", units)}
    return xr.Dataset({key: ("parameter", column) for key, column in columns}, coords)


def normal_scores(prior: Prior, draws: xr.Dataset) -> pd.DataFrame:
    """Draws of each continuous unknown, on the scale where its prior is a standard normal.

    Their spread is the share of the prior's that is left, whether that is linear or logarithmic.
    """
    laws = {n: u for n, u in prior.items() if isinstance(u, Distribution) and not u.discrete}
    scores = {n: np.ravel(u.to_normal(draws[n].values.ravel())) for n, u in laws.items() if u.size}
    return pd.DataFrame(scores).clip(-_FURTHEST, _FURTHEST)


def _columns(name: str, unknown: object, draws: xr.DataArray) -> dict[str, Floats]:
    values = draws.values.reshape(draws.sizes["chain"] * draws.sizes["draw"], -1)
    if isinstance(unknown, Categorical):
        return {f"{name}={choice}": 1.0 * (values[:, 0] == choice) for choice in unknown.choices}
    if draws.ndim == 2:
        return {name: values[:, 0]}
    return {f"{name}[{place}]": column for place, column in enumerate(values.T)}
