"""What is forecast."""

import jax.numpy as jnp

from sounding.fields.kernels import State
from sounding.models.ice.flotation import height_above_flotation
from sounding.typing import Array


def volume_above_flotation(state: State) -> Array:
    """In m³, with areas measured on the ground."""
    return jnp.sum(state["area"] * jnp.maximum(height_above_flotation(state), 0))
