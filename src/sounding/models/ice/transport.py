"""Conservation of mass, ∂H/∂t + div(H u) = a − m, by upwind finite volumes."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp

from sounding.fields.elements import QUADRATURE, Rows
from sounding.fields.kernels import Local, Physics, State
from sounding.models.ice.constants import THIN_ICE
from sounding.models.ice.flotation import density_ratio, grounding
from sounding.typing import Array


def outflow(state: State) -> Rows:
    """The share of a cell's area that leaves by each side in a year."""
    u, v = (midpoints(state["elements"].gather(part)) for part in state["velocity"].T)
    return [x * u[side] + y * v[side] for side, (x, y) in enumerate(state["conduits"])]


def midpoints(corners: Rows) -> Rows:
    """Values at the middle of each side."""
    return [(corners[side - 1] + corners[side - 2]) / 2 for side in range(3)]


def shelf_melt(state: State) -> Array:
    """Melt that rises with draft, to `deep_melt` below `melt_depth`.

    It starts once half of a cell floats, so that it does not eat into grounded ice.
    """
    draft, depth = density_ratio(state) * state["thickness"], state["melt_depth"]
    profile = jnp.where(depth > 0, (1 + jnp.tanh(4 * draft / jnp.maximum(depth, 1) - 2)) / 2, 1)
    grounded = QUADRATURE[2].mean(grounding(state, QUADRATURE[2])[1])
    return state["deep_melt"] * profile * jnp.maximum(1 - 2 * grounded, 0)


def mass_balance(state: State) -> Array:
    return state["smb"] - shelf_melt(state)


def available(balance: Array, thickness: Array) -> Array:
    """The balance, with ablation fading as the ice runs out, which keeps the thickness positive."""
    return jnp.where((balance < 0) & (thickness < THIN_ICE), thickness / THIN_ICE, 1) * balance


def beyond(state: State, thicknesses: Rows) -> Rows:
    """The thickness across each side, which at a boundary is that of any ice flowing in."""
    sides = zip(state["neighbours"], state["inflow_thickness"], thicknesses, strict=True)
    return [jnp.where(neighbour < 0, inflow, thickness) for neighbour, inflow, thickness in sides]


@dataclass(frozen=True)
class Transport(Physics):
    """A backward Euler step. Its stencil is the cell and its three neighbours."""

    unknown = "thickness"
    convex = False

    def prepare(self, state: State) -> dict[str, Any]:
        needed = ("thickness", "time_step", "neighbours", "inflow_thickness")
        known = {name: state[name] for name in needed}
        return known | {"outflow": outflow(state), "balance": mass_balance(state)}

    def residual(self, local: Local, known: Any) -> Rows:
        thickness, *neighbours = local["thickness"]
        sides = zip(known["outflow"], beyond(known, neighbours), strict=True)
        export = sum(flow * jnp.where(flow > 0, thickness, other) for flow, other in sides)
        rate = available(known["balance"], thickness) - export
        return [thickness - known["thickness"] - known["time_step"] * rate]
