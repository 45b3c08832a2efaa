"""TEM as a process: its inputs, its start, its step and its outputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from types import SimpleNamespace as Parameters
from typing import ClassVar

import jax
import jax.numpy as jnp

from sounding.ensemble.process import Named, Process
from sounding.errors import InputError, suggest
from sounding.io.flux_units import UNITS
from sounding.models.tem import memory, parameters, water
from sounding.models.tem.month import Fluxes, Form, integrate, month_of
from sounding.models.tem.nitrogen import Pools
from sounding.models.tem.priors import default_prior
from sounding.models.tem.weather import require_whole
from sounding.problem.prior import Prior
from sounding.typing import Array

MOST_SPIN_UP, MOST_SUBSTEPS = 5000, 1024
WATER_STORES = ("soil_water", "snow", "rain_store", "snow_store")
_OUTPUTS = {
    UNITS["gpp"]: "gpp reco nee nep npp ra rh potential_gpp litterfall",
    "g N m-2 day-1": "nitrogen_uptake nitrogen_litter mineralisation",
    UNITS["et"]: "et pet runoff",
    "g C m-2": " ".join(Pools._fields[:2]),
    "g N m-2": " ".join(Pools._fields[2:]),
    "mm": " ".join(WATER_STORES),
    "m3 m-3": "soil_moisture",
    "m2 m-2": "lai",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class TEM(Process):
    """The Terrestrial Ecosystem Model at one site. `forcing_of` makes its monthly `forcing`.

    `texture` is silt plus clay as a fraction, and `elevation` is in metres. Before the first month
    it runs `spin_up` mean years, made from the first `climate_years` of the forcing. With
    `extended` and `freeze_thaw` off, the equations are those published for TEM 4.
    """

    vegetation: str
    texture: float = 0.5
    elevation: float = 0.0
    outputs: tuple[str, ...] = ("gpp", "reco", "nee", "et")
    extended: bool = True
    freeze_thaw: bool = True
    nitrogen_feedback: bool = True
    spin_up: int = 1
    climate_years: int = 30
    substeps: int = 8
    units: ClassVar[Mapping[str, str]] = {
        name: unit for unit, names in _OUTPUTS.items() for name in names.split()
    }
    site_fields = ("vegetation", "texture", "elevation")
    one_kernel = True

    def __post_init__(self) -> None:
        require_whole(self.forcing)
        parameters.published(self.vegetation, self.texture)
        for name in self.outputs:
            if name not in self.units:
                raise InputError(f"TEM has no output '{name}'", suggest(name, self.units))
        limits = {"spin_up": (0, MOST_SPIN_UP), "substeps": (1, MOST_SUBSTEPS)}
        for name, (least, most) in (limits | {"climate_years": (1, 100)}).items():
            if not least <= getattr(self, name) <= most:
                raise InputError(f"`{name}` is out of range", f"Give {least} to {most}")

    @cached_property
    def defaults(self) -> Mapping[str, float]:
        values = parameters.published(self.vegetation, self.texture, self.elevation)
        values |= parameters.FREEZE_THAW if self.freeze_thaw else {}
        values |= parameters.EXTENDED if self.extended else {}
        return {name: float(value) for name, value in values.items()}

    def prior(self) -> Prior:
        """What a tower can inform, around the published values for this vegetation and soil."""
        return default_prior(self.vegetation, self.defaults, self.nitrogen_feedback)

    @property
    def form(self) -> Form:
        return Form(self.extended, self.freeze_thaw, self.nitrogen_feedback, self.substeps)

    def climate(self, forcing: Named) -> Named:
        """The mean year, at the first month's CO2."""
        months = 12 * min(self.climate_years, len(forcing["days"]) // 12)
        mean = {name: jnp.mean(v[:months].reshape(-1, 12), 0) for name, v in forcing.items()}
        return mean | {"co2": jnp.full(12, forcing["co2"][0])}

    def stored_state(self, inputs: Named, climate: Named) -> Named:
        """The state that spin-up starts from."""
        p = Parameters(**inputs)
        structural = p.vegetation_carbon_0 / p.vegetation_cn_0
        pools = Pools(
            p.vegetation_carbon_0,
            p.soil_carbon_0,
            structural,
            p.labile_share_0 * structural,
            p.soil_carbon_0 / p.soil_cn_0,
            p.available_nitrogen_0,
        )
        stores = dict.fromkeys(WATER_STORES, 0.0) | {"thawed_months": 3.0}
        stores["soil_water"] = water.Soil(p.texture, p.rootz).capacity
        state = pools._asdict() | stores | memory.first_memory(p, self.form, climate)
        return {name: jnp.asarray(value, float) for name, value in state.items()}

    def spun(self, inputs: Named, state: Named, climate: Named) -> tuple[Named, Named]:
        """A year of spin-up. Resetting the soil's C:N after it lets nitrogen find its level."""
        state, terms = jax.lax.scan(partial(self.step, inputs), state, climate)
        return state | {"soil_nitrogen": state["soil_carbon"] / inputs["cnsoil"]}, terms

    def start(self, inputs: Named, forcing: Named) -> Named:
        climate = self.climate(forcing)
        state = self.stored_state(inputs, climate)
        if not self.spin_up:
            return state
        year = jax.checkpoint(lambda state, _: (self.spun(inputs, state, climate)[0], None))
        return jax.lax.scan(year, state, length=self.spin_up)[0]

    def step(self, inputs: Named, state: Named, weather: Named) -> tuple[Named, Named]:
        p, days, temperature = Parameters(**inputs), weather["days"], weather["temperature"]
        thawed = jnp.where(temperature < water.SNOW_BELOW, 0, state["thawed_months"] + 1)
        most_melt = (
            jnp.where((thawed == 1) & (p.elevation > water.HIGHLAND), 0.5, 1) * state["snow"]
        )
        fallen = weather["precipitation"] * days
        snow, rain, melt = water.snow_step(state["snow"], fallen, temperature, most_melt)

        month = month_of(p, self.form, state, weather, rain + melt, snow)
        pools = Pools(*(state[name] for name in Pools._fields))
        pools, available, fluxes = integrate(p, self.form, month, pools, state["soil_water"])

        from_snow = fluxes.drainage * melt / jnp.maximum(rain + melt, 1e-9)
        rain_store = state["rain_store"] + fluxes.drainage - from_snow
        snow_store = state["snow_store"] + from_snow
        snow_runoff = water.snow_store_yield(thawed, p.elevation) * snow_store
        stores = pools._asdict() | {
            "soil_water": available,
            "snow": snow,
            "rain_store": rain_store / 2,
            "snow_store": snow_store - snow_runoff,
        }
        totals = _totals(fluxes) | {"pet": month.demand, "runoff": rain_store / 2 + snow_runoff}
        terms = {name: total / days for name, total in totals.items()} | stores
        terms["soil_moisture"] = water.Soil(p.texture, p.rootz).moisture(available)
        state = memory.remembered(p, self.form, state, weather, month.demand, fluxes)
        return state | stores | {"thawed_months": thawed}, terms | {"lai": fluxes.lai}

    def admissible(self, inputs: Named, state: Named) -> Named:
        capacity = water.Soil(inputs["texture"], inputs["rootz"]).capacity
        return state | {"soil_water": jnp.clip(state["soil_water"], 0, capacity)}


def _totals(fluxes: Fluxes) -> dict[str, Array]:
    ra, nep = fluxes.gpp - fluxes.npp, fluxes.npp - fluxes.rh
    return fluxes._asdict() | {"ra": ra, "reco": ra + fluxes.rh, "nep": nep, "nee": -nep}
