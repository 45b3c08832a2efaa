"""TEM's water balance, after Vörösmarty and others (1989). Depths are in mm."""

import math
from typing import NamedTuple

import jax.numpy as jnp

from sounding.typing import Array

LANGLEYS_A_DAY = 2.064  # cal cm-2 day-1 in one W m-2.
SNOW_BELOW = -1.0  # °C
HIGHLAND = 500.0  # Above this many metres, snow takes two months to melt.


class Soil(NamedTuple):
    """The root zone: `texture` is silt plus clay as a fraction, and `depth` is in metres."""

    texture: Array
    depth: Array

    @property
    def porosity(self) -> Array:
        """By volume, as are the field capacity and the wilting point."""
        return 0.28 * self.texture + 0.33

    @property
    def field_capacity(self) -> Array:
        return 0.2475 * self.texture + 0.16025

    @property
    def wilting_point(self) -> Array:
        return 0.2475 * self.texture + 0.03025

    @property
    def capacity(self) -> Array:
        """The most water that plants can draw on."""
        return 1000 * self.depth * (self.field_capacity - self.wilting_point)

    def moisture(self, available: Array) -> Array:
        """Water content by volume, when `available` mm lie above the wilting point."""
        return self.wilting_point + available / (1000 * self.depth)


def potential_evaporation(temperature: Array, shortwave: Array) -> Array:
    """Jensen and Haise's demand in mm a day, from air temperature in °C and sunlight in W m-2."""
    fahrenheit = 1.8 * temperature + 32
    return jnp.maximum(0, (0.014 * fahrenheit - 0.37) * 0.016742 * LANGLEYS_A_DAY * shortwave)


def snow_step(
    pack: Array, precipitation: Array, temperature: Array, most_melt: Array
) -> tuple[Array, Array, Array]:
    """The snowpack after a step of any length, and the step's rain and melt."""
    frozen = temperature < SNOW_BELOW
    rain = jnp.where(frozen, 0, precipitation)
    melt = jnp.where(frozen, 0, jnp.minimum(pack, most_melt))
    return jnp.where(frozen, pack + precipitation, pack - melt), rain, melt


def drying(wetness: Array) -> Array:
    """The share of demand that a soil meets, when it holds this share of its capacity."""
    return (1 - jnp.exp(-5 * wetness)) / (1 - math.exp(-5))


def evapotranspiration(
    available: Array, capacity: Array, inflow: Array, demand: Array, days: Array, ramp: float = 0
) -> Array:
    """A month's loss, when its `inflow` of rain and melt comes in showers of random depth.

    As published, it jumps to the demand when inflow reaches that. With a `ramp` it gets there
    gradually, as inflow exceeds demand by up to that share.
    """
    supply = jnp.maximum(inflow, 1e-6)  # A dry month is the limit of a nearly dry one.
    met, daily = drying(available / capacity), demand / days
    per_shower = days * (1 - jnp.exp(-0.005 * supply)) / supply
    kept = met + (1 - met) * jnp.exp(-daily * per_shower)
    kept -= jnp.exp(-(daily + capacity - available) * per_shower)
    gain = supply * kept - demand * met
    limited = jnp.clip(inflow - gain, 0, jnp.minimum(demand, inflow + available))
    ample = jnp.clip((inflow / demand - 1) / ramp, 0, 1) if ramp else inflow >= demand
    return limited + ample * (demand - limited)


def snow_store_yield(thawed_months: Array, elevation: Array) -> Array:
    """The share of drained meltwater that runs off in a month."""
    later = jnp.where((thawed_months == 2) & (elevation > HIGHLAND), 0.25, 0.5)
    return jnp.where(thawed_months < 2, 0.1 * thawed_months, later)
