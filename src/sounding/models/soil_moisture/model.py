"""One bucket of soil under a canopy and a snowpack. Depths are in mm, and a step is a day.

It stands in for TEM's daily hydrology, which is not public, and shares TEM's monthly functions for
potential evaporation, drying and snow.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp

from sounding.ensemble.process import Named, Process
from sounding.models.tem.water import SNOW_BELOW, drying, potential_evaporation, snow_step
from sounding.problem.distributions import LogUniform, Uniform
from sounding.problem.prior import Prior

THROUGHFALL = 0.9  # The canopy catches the rest of the rain, and evaporates it.
MELT = 2.0  # mm a day for each degree of thaw.
_FLUXES = ("infiltration", "canopy_evapotranspiration", "soil_evaporation")


def default_prior() -> Prior:
    """Wide enough for sand and for clay. They are effective values, for the sensor's own layer."""
    return Prior(
        depth=LogUniform(30, 1000, unit="mm"),
        driest=Uniform(0, 0.4, unit="m3 m-3"),
        pore_space=Uniform(0.05, 0.6, unit="m3 m-3"),
        canopy_demand=Uniform(0, 1),
        soil_demand=Uniform(0, 1),
        drainage_rate=LogUniform(0.3, 100, unit="mm day-1"),
        drainage_power=Uniform(2, 12),
        initial_wetness=Uniform(0, 1),
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class WaterBalance(Process):
    """Forced by `temperature` (°C), `precipitation` (mm a day) and `shortwave` (W m-2).

    Moisture runs from `driest` to `driest + pore_space`, as the bucket's wetness does from 0 to 1.
    """

    outputs: tuple[str, ...] = ("soil_moisture", *_FLUXES)
    units: ClassVar[Mapping[str, str]] = {
        "soil_moisture": "m3 m-3",
        **dict.fromkeys((*_FLUXES, "interception", "runoff", "drainage"), "mm day-1"),
        **dict.fromkeys(("water", "snow"), "mm"),
    }

    @property
    def defaults(self) -> Mapping[str, float]:
        return {
            "depth": 300.0,
            "driest": 0.08,
            "pore_space": 0.35,
            "canopy_demand": 0.5,
            "soil_demand": 0.3,
            "drainage_rate": 20.0,
            "drainage_power": 7.0,
            "initial_wetness": 0.5,
        }

    def derived(self, inputs: Named) -> Named:
        return inputs | {"capacity": inputs["depth"] * inputs["pore_space"]}

    def start(self, inputs: Named, forcing: Named) -> Named:
        return {"water": inputs["initial_wetness"] * inputs["capacity"], "snow": jnp.zeros(())}

    def admissible(self, inputs: Named, state: Named) -> Named:
        water = jnp.clip(state["water"], 0, inputs["capacity"])
        return {"water": water, "snow": jnp.maximum(state["snow"], 0)}

    def step(self, inputs: Named, state: Named, weather: Named) -> tuple[Named, Named]:
        temperature, capacity = weather["temperature"], inputs["capacity"]
        thaw = MELT * (temperature - SNOW_BELOW)
        snow, rain, melt = snow_step(state["snow"], weather["precipitation"], temperature, thaw)
        infiltration = THROUGHFALL * rain + melt
        filled = jnp.minimum(state["water"] + infiltration, capacity)
        wetness = jnp.maximum(filled / capacity, 1e-12)  # A power of 0 has no derivative.
        demand = potential_evaporation(temperature, weather["shortwave"])
        losses = {
            "canopy_evapotranspiration": inputs["canopy_demand"] * demand * drying(wetness),
            "soil_evaporation": inputs["soil_demand"] * demand * wetness**2,
            "drainage": inputs["drainage_rate"] * wetness ** inputs["drainage_power"],
        }
        wanted = sum(losses.values())
        met = jnp.minimum(1, filled / jnp.maximum(wanted, 1e-9))  # No more leaves than is there.
        after = {"water": jnp.maximum(filled - met * wanted, 0), "snow": snow}
        return after, after | {name: met * loss for name, loss in losses.items()} | {
            "soil_moisture": inputs["driest"] + after["water"] / inputs["depth"],
            "infiltration": infiltration,
            "interception": (1 - THROUGHFALL) * rain,
            "runoff": state["water"] + infiltration - filled,
        }
