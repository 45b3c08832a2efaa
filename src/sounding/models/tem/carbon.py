"""Photosynthesis, leaves and respiration. Pools are in g m-2 and fluxes in g m-2 a month."""

from types import SimpleNamespace as Parameters

import jax.numpy as jnp

from sounding.models.tem.water import LANGLEYS_A_DAY
from sounding.typing import Array

GROWTH_COST = 0.2  # The share of carbon left after maintenance that growth respires.


def bell(x: Array, low: Array, best: Array, high: Array) -> Array:
    """1 at `best`, falling to 0 at `low` and `high` and staying there."""
    inside = jnp.maximum((x - low) * (high - x), 0)
    return inside / (inside + (x - best) ** 2 + 1e-30)


def warmth(p: Parameters, temperature: Array, optimum: Array) -> Array:
    """The response of photosynthesis, which is flat from `optimum` to `toptmax`."""
    return bell(temperature, p.tmin, jnp.clip(temperature, optimum, p.toptmax), p.tmax)


def light(p: Parameters, shortwave: Array) -> Array:
    active = 0.5 * LANGLEYS_A_DAY * shortwave
    return active / (p.ki + active)


def carbon_dioxide(p: Parameters, co2: Array, demand_met: Array) -> Array:
    """The response to CO2 inside the leaf, whose stomata close as evaporation falls short."""
    nearly_shut = demand_met * (2.9 - 10 * demand_met)
    internal = co2 * jnp.where(demand_met > 0.1, 0.1 + 0.9 * demand_met, nearly_shut)
    return internal / (p.kc + internal)


def canopy(p: Parameters, vegetation_carbon: Array) -> Array:
    """The foliage that this much vegetation can carry, as a share of a mature stand's."""
    return 1 / (1 + p.kleafc * jnp.exp(p.cov * vegetation_carbon))


def leafing(p: Parameters, relative_evaporation: Array, last_month: Array) -> Array:
    """Leaf display, before it is scaled by last year's peak."""
    return jnp.clip(
        p.aleaf * relative_evaporation + p.bleaf * last_month + p.cleaf, 0.5 * p.minleaf, 1
    )


def plant_activity(p: Parameters, temperature: Array) -> Array:
    """The factor by which warmth speeds respiration and uptake. Its Q10 is a cubic."""
    q10 = p.raq10a0 + temperature * (
        p.raq10a1 + temperature * (p.raq10a2 + temperature * p.raq10a3)
    )
    return jnp.exp(jnp.log(jnp.maximum(q10, 0.1)) * temperature / 10)


def maintenance(p: Parameters, vegetation_carbon: Array) -> Array:
    """Maintenance respiration at 0 °C."""
    return jnp.exp(p.kra * vegetation_carbon + p.krb) * vegetation_carbon


def decay_rate(p: Parameters, litter_carbon: Array, litter_nitrogen: Array) -> Array:
    """Soil carbon decays more slowly after a year of litter that is poor in nitrogen."""
    return p.kdc * jnp.exp(-0.784 * jnp.log(litter_carbon / litter_nitrogen / p.lcclnc))
