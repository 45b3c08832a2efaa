"""The nitrogen cycle, and its hold on growth. Pools are in g m-2 and fluxes in g m-2 a month."""

from types import SimpleNamespace as Parameters
from typing import NamedTuple

import jax.numpy as jnp

from sounding.typing import Array

DECAY = 0.47532  # TEM's polynomial in the share of litter that becomes soil organic matter, 0.2.


class Pools(NamedTuple):
    vegetation_carbon: Array
    soil_carbon: Array
    structural_nitrogen: Array
    labile_nitrogen: Array
    soil_nitrogen: Array
    available_nitrogen: Array


class Growth(NamedTuple):
    npp: Array
    litter: Array  # This and the rest are nitrogen.
    to_structure: Array  # Taken up from the soil, as is `to_store`.
    to_store: Array
    mobilised: Array  # From the labile store to structure, less what is resorbed.


def mineralisation(p: Parameters, pools: Pools, dissolved: Array, respired: Array) -> Array:
    """What decay frees, less what microbes take. It pulls the soil's C:N towards `cnsoil`."""
    richness = pools.soil_nitrogen / pools.soil_carbon
    net = (richness - p.nup * DECAY * dissolved / (p.kn2 + dissolved)) * respired
    pull = p.cnsoil * richness
    return jnp.maximum(jnp.where(net >= 0, net * pull, net / pull), -pools.available_nitrogen)


def potential_uptake(
    p: Parameters, pools: Pools, dissolved: Array, vigour: Array, mineralised: Array
) -> Array:
    most = pools.available_nitrogen + mineralised + p.nitrogen_input
    return jnp.minimum(p.nmax * vigour * dissolved / (p.kn1 + dissolved), most)


def coupled_growth(
    p: Parameters, pools: Pools, potential: Array, uptake: Array, new: Array, whole: Array
) -> Growth:
    """Growth is cut to the nitrogen at hand, or else uptake is cut to the growth.

    `new` is the C:N ratio of new growth, and `whole` the one that the whole plant aims at.
    """
    structural, labile = pools.structural_nitrogen, pools.labile_nitrogen
    fullness = whole * structural / pools.vegetation_carbon
    shed = p.cfall * pools.vegetation_carbon / new
    litter = jnp.minimum(p.nfall * structural, shed)
    resorbed = fullness * (shed - litter)

    at_hand = jnp.maximum(uptake + labile, 1e-6)
    need = jnp.minimum(potential / new, at_hand)
    hunger = need / at_hand
    taken = jnp.maximum(0, uptake * hunger * (2 - hunger))
    mobilised = jnp.minimum(labile, jnp.where(need < 0, need * fullness, need)) - resorbed
    to_structure = jnp.clip(need - labile, 0, taken)
    room = p.labncon * (structural + to_structure + mobilised - litter) - (labile - mobilised)
    to_store = jnp.clip(room, 0, taken - to_structure)
    return Growth(need * new, litter, to_structure, to_store, mobilised)


def free_growth(p: Parameters, pools: Pools, potential: Array, uptake: Array, new: Array) -> Growth:
    """Growth without nitrogen's feedback."""
    litter = jnp.minimum(
        p.nfall * pools.structural_nitrogen, p.cfall * pools.vegetation_carbon / new
    )
    return Growth(potential, litter, uptake, 0.0, 0.0)
