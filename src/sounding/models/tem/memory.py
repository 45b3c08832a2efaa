"""What TEM carries from month to month and from year to year, besides its pools."""

from types import SimpleNamespace as Parameters

import jax.numpy as jnp

from sounding.ensemble.process import Named
from sounding.models.tem import carbon
from sounding.models.tem.month import Fluxes, Form, demand_of, unfrozen_share
from sounding.typing import Array

AGE_MONTHS = 4  # How long a canopy remembers its work.
_TALLIES = ("month", "most_et", "most_display", "et", "demand", "litterfall", "nitrogen_litter")
_NEW_YEAR = {f"year_{name}": 0.0 for name in _TALLIES}


def first_memory(p: Parameters, form: Form, climate: Named) -> Named:
    demand = demand_of(p, form, climate, climate["shortwave"])
    warmest = climate["temperature"][demand.argmax()]
    return _NEW_YEAR | {
        "display": p.unleaf12,
        "leaf_age": 0.3,
        "last_temperature": climate["temperature"][-1],
        "usual_shortwave": climate["shortwave"],
        "first_co2": climate["co2"][0],
        "peak_et": demand.max(),
        "peak_display": 1.0,
        "optimum": jnp.clip(p.toptmin if form.extended else warmest, p.toptmin, p.toptmax),
        "decay_rate": p.kdc,
        "whole_cn": p.c2nmin,
        "year_best_temperature": warmest,
    }


def remembered(
    p: Parameters, form: Form, state: Named, weather: Named, demand: Array, fluxes: Fluxes
) -> Named:
    """The memory after a month. A year is twelve months from the start of the forcing."""
    working = fluxes.display * unfrozen_share(p, form, state, weather)
    best = fluxes.display > state["year_most_display"]
    state = state | {
        "display": fluxes.display,
        "leaf_age": state["leaf_age"] + (working - state["leaf_age"]) / AGE_MONTHS,
        "last_temperature": weather["temperature"],
        "usual_shortwave": jnp.roll(state["usual_shortwave"], -1),
        "year_month": state["year_month"] + 1,
        "year_most_et": jnp.maximum(state["year_most_et"], fluxes.et),
        "year_most_display": jnp.maximum(state["year_most_display"], fluxes.display),
        "year_best_temperature": jnp.where(
            best, weather["temperature"], state["year_best_temperature"]
        ),
        "year_et": state["year_et"] + fluxes.et,
        "year_demand": state["year_demand"] + demand,
        "year_litterfall": state["year_litterfall"] + fluxes.litterfall,
        "year_nitrogen_litter": state["year_nitrogen_litter"] + fluxes.nitrogen_litter,
    }
    renewed = _renewed(p, form, state) | _NEW_YEAR
    year_ends = state["year_month"] == 12
    return state | {name: jnp.where(year_ends, new, state[name]) for name, new in renewed.items()}


def _renewed(p: Parameters, form: Form, year: Named) -> Named:
    wetness = year["year_et"] / year["year_demand"]
    renewed = {"whole_cn": jnp.maximum(p.c2nmin, p.c2nb + p.c2na * wetness)}
    if form.nitrogen_feedback:
        litter = year["year_litterfall"], year["year_nitrogen_litter"]
        renewed["decay_rate"] = carbon.decay_rate(p, *litter)
    if not form.extended:  # There, leaves answer to the climate, and not to last year's weather.
        renewed["peak_et"] = jnp.maximum(year["year_most_et"], 0.001)
        renewed["peak_display"] = year["year_most_display"]
        renewed["optimum"] = jnp.clip(year["year_best_temperature"], p.toptmin, p.toptmax)
    return renewed
