"""The two soil layers: their stores, and the balance of each."""

import jax.numpy as jnp

from sounding.ensemble.process import Named
from sounding.models.fuse import fluxes
from sounding.models.fuse.fluxes import Wetness
from sounding.models.fuse.structure import Structure
from sounding.models.fuse.topography import index_constants
from sounding.typing import Array

BRIM, _BRIM_WIDTH = 0.95, 0.01  # A store starts to spill around this share of its capacity.
FULLEST = 1.05  # Spilling is smooth, so a store with no outlet can rise to about this share.

# The upper stores are in series, from the top.
STORES = {
    "onestate_1": ("upper",),
    "tension1_1": ("upper_tension", "upper_free"),
    "tension2_1": ("upper_recharge", "upper_excess", "upper_free"),
    "tens2pll_2": ("lower_tension", "primary_tank", "secondary_tank"),
    "unlimfrc_2": ("lower",),
    "unlimpow_2": ("lower",),
    "fixedsiz_2": ("lower",),
}
UNBOUNDED = ("unlimfrc_2", "unlimpow_2")
_TENSION = ("upper_tension", "lower_tension")


def constants(structure: Structure, inputs: Named) -> Named:
    """The inputs, and what follows from them alone."""
    inputs = inputs | index_constants(inputs)
    capacity = _capacities(inputs)
    saturated = {
        "tens2pll_2": sum(_tank_flows(capacity, inputs)),
        "unlimfrc_2": inputs["depletion"] * capacity["lower"],
        # FUSE takes the capacity in metres here, which makes this baseflow very small.
        "unlimpow_2": inputs["baseflow_rate"]
        * (capacity["lower"] / 1000)
        * jnp.exp(-inputs["index_level"])
        / inputs["baseflow_exponent"],
        "fixedsiz_2": inputs["baseflow_rate"],
    }
    return inputs | {
        "capacity": capacity,
        "per_capacity": {name: 1 / size for name, size in capacity.items()},
        "saturated_baseflow": saturated[structure.lower],
    }


def _capacities(inputs: Named) -> Named:
    upper, lower, held = inputs["upper_capacity"], inputs["lower_capacity"], inputs["tension_share"]
    return {
        "upper": upper,
        "upper_tension": upper * held,
        "upper_recharge": upper * held * inputs["recharge_share"],
        "upper_excess": upper * held * (1 - inputs["recharge_share"]),
        "upper_free": upper * (1 - held),
        "lower": lower,
        "lower_tension": lower * held,
        "primary_tank": lower * (1 - held) * inputs["primary_share"],
        "secondary_tank": lower * (1 - held) * (1 - inputs["primary_share"]),
    }


def contents(stores: Named, inputs: Named) -> Named:
    """The water in each layer and in its parts, whichever of those are stores."""
    water, capacity = dict(stores), inputs["capacity"]
    if "upper_recharge" in stores:
        water["upper_tension"] = stores["upper_recharge"] + stores["upper_excess"]
    if "upper" in stores:
        water["upper_tension"] = jnp.minimum(stores["upper"], capacity["upper_tension"])
        water["upper_free"] = stores["upper"] - water["upper_tension"]
    else:
        water["upper"] = water["upper_tension"] + stores["upper_free"]
    if "lower" in stores:
        water["lower_tension"] = jnp.minimum(stores["lower"], capacity["lower_tension"])
    else:
        water["lower"] = sum(stores[name] for name in STORES["tens2pll_2"])
    return water


def balance(
    structure: Structure, inputs: Named, stores: Named, supply: Array, demand: Array
) -> tuple[Named, Named]:
    """Each store's rate of change, and the fluxes, under a supply of water and a demand for it."""
    water = contents(stores, inputs)
    full = {name: amount * inputs["per_capacity"][name] for name, amount in water.items()}
    wet = Wetness(full["upper"], full["upper_tension"], full["upper_free"], full["lower"])
    surface = supply * fluxes.SATURATED_AREA[structure.surface](wet, inputs)
    percolation = fluxes.PERCOLATION[structure.percolation](wet, inputs)
    interflow = fluxes.INTERFLOW[structure.interflow](wet, inputs)
    evaporation = {k: demand * met for k, met in _demand_met(structure, full, inputs).items()}

    rates, overflow = {}, supply - surface
    for name in STORES[structure.upper]:
        rates[name], overflow = _fill(overflow, full[name])
    rates[name] -= percolation + interflow
    lower, spilt, baseflow = _lower_layer(structure.lower, percolation, water, full, inputs)
    rates |= lower
    for name, loss in evaporation.items():
        rates[name if name in stores else name.removesuffix("_tension")] -= loss
    return rates, {
        "evaporation": sum(evaporation.values()),
        "surface_runoff": surface,
        "overflow": overflow + spilt,
        "interflow": interflow,
        "percolation": percolation,
        "baseflow": baseflow,
    }


def _fill(inflow: Array, full: Array) -> tuple[Array, Array]:
    """What a store keeps of its inflow, and what it passes on."""
    kept = inflow * (1 - jnp.tanh((full - BRIM) / (2 * _BRIM_WIDTH))) / 2
    return kept, inflow - kept


def _demand_met(structure: Structure, full: Named, inputs: Named) -> Named:
    """Roots reach the first two tension stores, but never an unbounded layer."""
    divided = structure.upper == "tension2_1"
    first, second = ("upper_recharge", "upper_excess") if divided else _TENSION
    shares = fluxes.EVAPORATION[structure.evaporation](full[first], full[second], inputs)
    reached = (first, second) if divided or structure.lower not in UNBOUNDED else (first,)
    return dict(zip(reached, shares, strict=False))


def _lower_layer(
    option: str, percolation: Array, water: Named, full: Named, inputs: Named
) -> tuple[Named, Array, Array]:
    """The stores' rates before evaporation, the overflow and the baseflow."""
    if option == "tens2pll_2":
        return _parallel_tanks(percolation, water, full, inputs)
    linear = option == "unlimfrc_2"
    level = full["lower"] if linear else fluxes.power(full["lower"], inputs["baseflow_exponent"])
    baseflow = inputs["saturated_baseflow"] * level
    kept, spilt = (percolation, 0.0) if option in UNBOUNDED else _fill(percolation, full["lower"])
    return {"lower": kept - baseflow}, spilt, baseflow


def _parallel_tanks(
    percolation: Array, water: Named, full: Named, inputs: Named
) -> tuple[Named, Array, Array]:
    held, _ = _fill((1 - inputs["tank_share"]) * percolation, full["lower_tension"])
    rates, overflow, drained = {"lower_tension": held}, 0.0, _tank_flows(water, inputs)
    for tank, outflow in zip(("primary_tank", "secondary_tank"), drained, strict=True):
        kept, spilt = _fill((percolation - held) / 2, full[tank])
        rates[tank], overflow = kept - outflow, overflow + spilt
    return rates, overflow, sum(drained)


def _tank_flows(water: Named, inputs: Named) -> tuple[Array, Array]:
    return (
        inputs["primary_depletion"] * water["primary_tank"],
        inputs["secondary_depletion"] * water["secondary_tank"],
    )
