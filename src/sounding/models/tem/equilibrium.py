"""Spin-up until the ecosystem neither gains nor loses, by TEM's own tolerances."""

from typing import Any

import jax
import jax.numpy as jnp
import xarray as xr

from sounding.ensemble.process import Named
from sounding.errors import ComputationError, InputError, suggest
from sounding.models.tem.model import TEM
from sounding.precision import compiled
from sounding.typing import Array

LEAST_YEARS, MOST_YEARS = 10, 3000


def equilibrium(model: TEM, /, **inputs: float) -> xr.Dataset:
    """Every output in the twelve months of the first balanced year. `attrs["years"]` led to it."""
    for name in inputs.keys() - model.defaults.keys():
        raise InputError(f"the model has no input '{name}'", suggest(name, model.defaults))
    forcing = {str(name): series.values for name, series in model.forcing.items()}
    years, terms, days, balanced = _settle(model, {**model.defaults, **inputs}, forcing)
    if not balanced:
        raise ComputationError(f"the ecosystem is still changing after {years} years of spin-up.")
    series = {name: ("month", terms[name], {"units": unit}) for name, unit in model.units.items()}
    months = model.forcing["time"].dt.month.values[:12]
    return xr.Dataset(series, {"month": months, "days": ("month", days)}, {"years": int(years)})


def _imbalance(terms: Named, climate: Named) -> Array:
    """The worst of the year's three budgets, in units of its tolerance."""

    def spread(*series: Array) -> Array:
        return jnp.ptp(jnp.stack(series) @ climate["days"])

    carbon = spread(terms["npp"], terms["litterfall"], terms["rh"])
    nitrogen = spread(terms["nitrogen_uptake"], terms["nitrogen_litter"], terms["mineralisation"])
    water = spread(climate["precipitation"], terms["et"] + terms["runoff"])
    return jnp.array([carbon / 1, nitrogen / 0.02, water / 0.01]).max()


def _spin(model: TEM, inputs: Named, forcing: Named) -> tuple[Array, Named, Array, Array]:
    climate = model.climate(forcing)

    def unsettled(now: Any) -> Array:
        years, _, terms = now
        return (years < LEAST_YEARS) | (years < MOST_YEARS) & (_imbalance(terms, climate) > 1)

    def year(now: Any) -> Any:
        state, terms = model.spun(inputs, now[1], climate)
        return now[0] + 1, state, {name: terms[name] for name in model.units}

    first = 0, model.stored_state(inputs, climate), dict.fromkeys(model.units, jnp.zeros(12))
    years, _, terms = jax.lax.while_loop(unsettled, year, first)
    return years, terms, climate["days"], _imbalance(terms, climate) <= 1


_settle = compiled(_spin, static=1)
