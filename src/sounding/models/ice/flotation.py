"""Where the ice rests on its bed."""

import jax.numpy as jnp

from sounding.fields.elements import Quadrature, Rows, dot
from sounding.fields.kernels import State
from sounding.typing import Array

# The least height (m) over which a point passes from floating to grounded.
TRANSITION = 1.0


def density_ratio(state: State) -> Array:
    return state["ice_density"] / state["water_density"]


def draught(thickness: Array, ratio: Array) -> Array:
    """How deep floating ice lies, where `ratio` is its density over the sea's."""
    return ratio * thickness


def flotation_thickness(bed: Array, ratio: Array) -> Array:
    """The thickness whose draught would just reach the bed. In NumPy or JAX, as `bed` is."""
    return (-bed).clip(min=0) / draught(1, ratio)


def height_above_flotation(state: State) -> Array:
    """On each cell; negative where the ice floats."""
    bed = sum(state["elements"].gather(state["bed"])) / 3
    return state["thickness"] - flotation_thickness(bed, density_ratio(state))


def to_corners(state: State, values: Rows) -> Rows:
    """Average values at the corners, by area, over all the cells that share each node."""
    corners, areas = state["distinct_corners"], state["elements"].areas
    total = jnp.zeros_like(state["bed"])
    for nodes, value in zip(corners, values, strict=True):
        total = total.at[nodes].add(areas * value)
    mean = total / state["patch_areas"]
    return [mean[nodes] for nodes in corners]


def tilt(corners: Rows) -> Rows:
    """Departures from the cell's mean."""
    mean = sum(corners) / 3
    return [corner - mean for corner in corners]


def grounding(state: State, rule: Quadrature) -> tuple[Rows, Rows]:
    """The height above flotation and the grounded share, at each quadrature point.

    A cell's height is given the tilt that its neighbours imply. The share passes smoothly from 0
    to 1 across the heights that the point stands for, so derivatives see the grounding line move.
    """
    height = height_above_flotation(state)
    offsets = tilt(to_corners(state, [height] * 3))
    width = jnp.sqrt(TRANSITION**2 + dot(offsets, offsets) / 12)
    heights = [height + offset for offset in rule.values(offsets)]
    marine = height < state["thickness"]
    return heights, [jnp.where(marine, _smooth_step(point / width), 1) for point in heights]


def _smooth_step(x: Array) -> Array:
    x = jnp.clip(x, -1, 1)
    return 1 / 2 + x * (3 - x**2) / 4
