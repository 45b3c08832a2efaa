"""The flux laws among which a structure chooses. Stores are in mm and fluxes in mm a day."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp

from sounding.ensemble.process import Named
from sounding.models.fuse.topography import share_above
from sounding.typing import Array


class Wetness(NamedTuple):
    """How full each part of the soil is, as a share of its capacity."""

    upper: Array
    tension: Array  # Of the upper layer, like `free`.
    free: Array
    lower: Array


def power(share: Array, exponent: Array, straight: float = 1e-6) -> Array:
    """share ** exponent, but straight near 0, so that it has a slope wherever a solver looks."""
    return share * jnp.exp((exponent - 1) * jnp.log(jnp.maximum(share, straight)))


def _variable_capacity(wet: Wetness, inputs: Named) -> Array:
    # With a small exponent the curve is all but a jump at saturation, which no solver could follow.
    return 1 - power(jnp.maximum(1 - wet.upper, 0), inputs["area_exponent"], straight=1e-3)


def _tension_area(wet: Wetness, inputs: Named) -> Array:
    return inputs["largest_area"] * jnp.minimum(wet.tension, 1)


def _topographic_area(wet: Wetness, inputs: Named) -> Array:
    depth = -inputs["baseflow_exponent"] * jnp.log(jnp.maximum(wet.lower, 0) + 1e-8)
    return share_above(inputs["index_level"] + depth, inputs)


def _from_free_water(wet: Wetness, inputs: Named) -> Array:
    return inputs["percolation_rate"] * power(wet.free, inputs["percolation_exponent"])


def _from_all_water(wet: Wetness, inputs: Named) -> Array:
    return inputs["percolation_rate"] * power(wet.upper, inputs["percolation_exponent"])


def _by_demand(wet: Wetness, inputs: Named) -> Array:
    dryness = power(jnp.maximum(1 - wet.lower, 0), inputs["demand_exponent"])
    return inputs["saturated_baseflow"] * (1 + inputs["demand_multiplier"] * dryness) * wet.free


SATURATED_AREA: dict[str, Callable[[Wetness, Named], Array]] = {
    "arno_x_vic": _variable_capacity,
    "prms_varnt": _tension_area,
    "tmdl_param": _topographic_area,
}
PERCOLATION: dict[str, Callable[[Wetness, Named], Array]] = {
    "perc_f2sat": _from_free_water,
    "perc_w2sat": _from_all_water,
    "perc_lower": _by_demand,
}
INTERFLOW: dict[str, Callable[[Wetness, Named], Array]] = {
    "intflwnone": lambda wet, inputs: 0.0,
    "intflwsome": lambda wet, inputs: inputs["interflow_rate"] * wet.free,
}
# The shares of the demand that two tension stores meet, given how full each is.
EVAPORATION: dict[str, Callable[[Array, Array, Named], tuple[Array, Array]]] = {
    "sequential": lambda first, second, inputs: (first, (1 - first) * second),
    "rootweight": lambda first, second, inputs: (
        inputs["upper_roots"] * first,
        (1 - inputs["upper_roots"]) * second,
    ),
}
