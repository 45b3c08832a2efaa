"""One month of TEM: what its weather fixes, and how the pools then move."""

from functools import partial
from types import SimpleNamespace as Parameters
from typing import NamedTuple

import jax
import jax.numpy as jnp

from sounding.ensemble.process import Named
from sounding.models.tem import carbon, nitrogen, water
from sounding.models.tem.nitrogen import Pools
from sounding.typing import Array

MEAN_MONTH = 365.25 / 12
THAW_WIDTH = 2.0  # °C. With it, days scatter about their month's mean by some 3.5 °C.
RAMP = 0.3
CO2_DILUTION = 0.000519  # The rise in plants' C:N for each ppm.


class Form(NamedTuple):
    """Which equations apply."""

    extended: bool
    freeze_thaw: bool
    nitrogen_feedback: bool
    substeps: int


class Month(NamedTuple):
    """All that stays the same from a month's first substep to its last."""

    days: Array
    co2: Array
    inflow: Array
    demand: Array
    leaf_cue: Array  # Turns the share of demand that is met into the cue for leaves.
    last_display: Array
    peak_display: Array
    photosynthesis: Array  # With a full canopy, and without limits of water or CO2.
    activity: Array
    decay: Array  # Of soil carbon, at the best moisture.
    new_cn: Array
    whole_cn: Array


class Fluxes(NamedTuple):
    potential_gpp: Array
    gpp: Array
    npp: Array
    rh: Array
    litterfall: Array
    nitrogen_litter: Array
    nitrogen_uptake: Array
    mineralisation: Array
    et: Array
    drainage: Array
    display: Array
    lai: Array


def demand_of(p: Parameters, form: Form, weather: Named, shortwave: Array) -> Array:
    daily = water.potential_evaporation(weather["temperature"], shortwave)
    scale = p.evaporation_scale if form.extended else 1
    return jnp.maximum(0.001, scale * daily * weather["days"])


def unfrozen_share(p: Parameters, form: Form, state: Named, weather: Named) -> Array:
    if not form.freeze_thaw:
        return 1.0
    return 1 / (1 + jnp.exp((p.thaw_temperature - _ground(p, state, weather)) / THAW_WIDTH))


def _ground(p: Parameters, state: Named, weather: Named) -> Array:
    """A stand-in for soil temperature: the air's, part of a month ago."""
    return (1 - p.soil_lag) * weather["temperature"] + p.soil_lag * state["last_temperature"]


def month_of(
    p: Parameters, form: Form, state: Named, weather: Named, inflow: Array, snow: Array
) -> Month:
    temperature, sun = weather["temperature"], weather["shortwave"]
    demand = cue = demand_of(p, form, weather, sun)
    length, capacity = 1.0, p.cmax * unfrozen_share(p, form, state, weather)
    if form.extended:
        usual_sun = state["usual_shortwave"][0]
        cue = demand_of(p, form, weather, usual_sun)  # Leaves do not fall in a cloudy month.
        sun += p.diffuse * (usual_sun - sun)
        length = weather["days"] / MEAN_MONTH
        capacity *= length * jnp.exp(-p.ageing * state["leaf_age"])
    if form.freeze_thaw:  # Snow and ice hold the soil near freezing.
        soil_temperature = jnp.maximum(_ground(p, state, weather), 0)
    else:
        soil_temperature = jnp.where(snow > 0, 0, temperature)
    warmth = carbon.warmth(p, temperature, state["optimum"])
    dilution = 1 + CO2_DILUTION * (weather["co2"] - state["first_co2"])
    return Month(
        days=weather["days"],
        co2=weather["co2"],
        inflow=inflow,
        demand=demand,
        leaf_cue=cue / state["peak_et"],
        last_display=state["display"],
        peak_display=state["peak_display"],
        photosynthesis=capacity * carbon.light(p, sun) * warmth,
        activity=length * carbon.plant_activity(p, temperature),
        decay=length * state["decay_rate"] * jnp.exp(jnp.log(p.rhq10) * soil_temperature / 10),
        new_cn=dilution * p.cneven,
        whole_cn=dilution * state["whole_cn"],
    )


def rates(
    p: Parameters, form: Form, month: Month, pools: Pools, available: Array
) -> tuple[Pools, Array, Fluxes]:
    """How fast the pools and the soil's available water change, and the fluxes that do it."""
    soil, ramp = water.Soil(p.texture, p.rootz), RAMP * form.extended
    et = water.evapotranspiration(
        available, soil.capacity, month.inflow, month.demand, month.days, ramp
    )
    wetting = jnp.minimum(month.inflow - et, soil.capacity - available)
    met, moisture = et / month.demand, soil.moisture(available)

    display = carbon.leafing(p, met * month.leaf_cue, month.last_display)
    canopy = carbon.canopy(p, pools.vegetation_carbon)
    leaves = canopy * jnp.clip(display / month.peak_display, p.minleaf, 1)
    potential = month.photosynthesis * leaves * carbon.carbon_dioxide(p, month.co2, met)
    rh = month.decay * pools.soil_carbon * carbon.bell(moisture, 0, p.moistopt, 1)
    if form.extended:
        potential *= 1 - p.drought_gpp * (1 - met)
        rh *= 1 - p.drought_decay * (1 - met)
    spare = potential - carbon.maintenance(p, pools.vegetation_carbon) * month.activity
    npp = spare - carbon.GROWTH_COST * jnp.maximum(spare, 0)

    dissolved = pools.available_nitrogen * moisture**2 / (1000 * p.rootz)
    freed = nitrogen.mineralisation(p, pools, dissolved, rh)
    uptake = nitrogen.potential_uptake(p, pools, dissolved, canopy * month.activity, freed)
    if form.nitrogen_feedback:
        growth = nitrogen.coupled_growth(p, pools, npp, uptake, month.new_cn, month.whole_cn)
    else:
        growth = nitrogen.free_growth(p, pools, npp, uptake, month.new_cn)
    litterfall, taken = p.cfall * pools.vegetation_carbon, growth.to_structure + growth.to_store

    change = Pools(
        vegetation_carbon=growth.npp - litterfall,
        soil_carbon=litterfall - rh,
        structural_nitrogen=growth.to_structure + growth.mobilised - growth.litter,
        labile_nitrogen=growth.to_store - growth.mobilised,
        soil_nitrogen=growth.litter - freed,
        available_nitrogen=p.nitrogen_input + freed - taken,
    )
    fluxes = Fluxes(
        potential_gpp=potential,
        gpp=potential - (npp - growth.npp) / (1 - carbon.GROWTH_COST),
        npp=growth.npp,
        rh=rh,
        litterfall=litterfall,
        nitrogen_litter=growth.litter,
        nitrogen_uptake=taken,
        mineralisation=freed,
        et=et,
        drainage=month.inflow - et - wetting,
        display=display,
        lai=p.sla * p.leafmxc * leaves,
    )
    return change, wetting, fluxes


def integrate(
    p: Parameters, form: Form, month: Month, pools: Pools, available: Array
) -> tuple[Pools, Array, Fluxes]:
    """The pools and water at the month's end, and its fluxes, by Euler's method."""

    # Working a substep out again costs the adjoint less than storing all its terms would.
    @partial(jax.checkpoint, prevent_cse=False)
    def substep(now: tuple[Pools, Array, Fluxes], _: None) -> tuple[Array, None]:
        change = rates(p, form, month, *now[:2])
        return jax.tree.map(lambda value, rate: value + rate / form.substeps, now, change), None

    nothing = Fluxes(*[0.0] * len(Fluxes._fields))
    return jax.lax.scan(substep, (pools, available, nothing), length=form.substeps)[0]
