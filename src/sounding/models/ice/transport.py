"""Conservation of mass, ∂H/∂t + div(H u) = a − m, by upwind finite volumes."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp

from sounding.fields.elements import QUADRATURE, Rows, dot
from sounding.fields.kernels import Local, Physics, State
from sounding.models.ice.climate import MeltLaw, forcing
from sounding.models.ice.constants import THIN_ICE
from sounding.models.ice.flotation import density_ratio, grounding, height_above_flotation
from sounding.typing import Array


def outflow(state: State, velocity: Rows | None = None) -> Rows:
    """The share of a cell's area that leaves by each side in a year."""
    u, v = map(midpoints, velocity or map(state["elements"].gather, state["velocity"].T))
    return [x * u[side] + y * v[side] for side, (x, y) in enumerate(state["conduits"])]


def midpoints(corners: Rows) -> Rows:
    """Values at the middle of each side."""
    return [(corners[side - 1] + corners[side - 2]) / 2 for side in range(3)]


def shelf_melt(state: State, law: MeltLaw | None = None) -> Array:
    """Melt that rises with draft, to `deep_melt` below `melt_depth`, or that follows a `law`.

    It starts once half of a cell floats, so that it does not eat into grounded ice.
    """
    ratio, depth = density_ratio(state), forcing(state, "melt_depth")
    draft = ratio * state["thickness"]
    if law:
        rate = law(draft, jnp.maximum(-ratio * height_above_flotation(state), 0))
    else:
        rising = (1 + jnp.tanh(4 * draft / jnp.maximum(depth, 1) - 2)) / 2
        rate = forcing(state, "deep_melt") * jnp.where(depth > 0, rising, 1)
    grounded = QUADRATURE[2].mean(grounding(state, QUADRATURE[2])[1])
    return state["melt_factor"] * rate * jnp.maximum(1 - 2 * grounded, 0)


def mass_balance(state: State, law: MeltLaw | None = None) -> Array:
    return state["smb_factor"] * forcing(state, "smb") - shelf_melt(state, law)


def available(balance: Array, thickness: Array) -> Array:
    """The balance, with ablation fading as the ice runs out, which keeps the thickness positive."""
    return jnp.where((balance < 0) & (thickness < THIN_ICE), thickness / THIN_ICE, 1) * balance


def beyond(state: State, thicknesses: Rows) -> Rows:
    """The thickness across each side, which at a boundary is that of any ice flowing in."""
    sides = zip(state["neighbours"], state["inflow_thickness"], thicknesses, strict=True)
    return [jnp.where(neighbour < 0, inflow, thickness) for neighbour, inflow, thickness in sides]


def export_per_velocity(state: State) -> list[Rows]:
    """The derivatives of a centred div(H u), for each component of velocity at each corner."""
    own = state["thickness"]
    sides = [(own + jnp.where(across < 0, own, own[across])) / 2 for across in state["neighbours"]]
    components = zip(*state["conduits"], strict=True)
    return [midpoints([*map(jnp.multiply, conduits, sides)]) for conduits in components]


@dataclass(frozen=True)
class Transport(Physics):
    """A backward Euler step from `thickness` to `unknown`, over a `share` of the time step.

    Melt is that of the thickness `melting`. The stencil is the cell and its three neighbours.
    """

    unknown: str = "thickness"
    share: float = 1.0
    melting: str = "thickness"
    melt: MeltLaw | None = None

    convex = False

    def prepare(self, state: State) -> dict[str, Any]:
        return {name: state[name] for name in ("thickness", "neighbours", "inflow_thickness")} | {
            "time_step": self.share * state["time_step"],
            "outflow": outflow(state),
            "balance": mass_balance({**state, "thickness": state[self.melting]}, self.melt),
        }

    def residual(self, local: Local, known: Any) -> Rows:
        thickness, *neighbours = local[self.unknown]
        sides = zip(known["outflow"], beyond(known, neighbours), strict=True)
        export = sum(flow * jnp.where(flow > 0, thickness, other) for flow, other in sides)
        rate = available(known["balance"], thickness) - export
        return [thickness - known["thickness"] - known["time_step"] * rate]


@dataclass(frozen=True)
class Thinning(Physics):
    """The rate at which each cell starts to thin. The state's velocity says what is upwind."""

    melt: MeltLaw | None = None

    unknown = "velocity"

    def prepare(self, state: State) -> dict[str, Any]:
        own = state["thickness"]
        others = beyond(state, [own[across] for across in state["neighbours"]])
        sides = zip(outflow(state), others, strict=True)
        return {
            "conduits": state["conduits"],
            "upwind": [jnp.where(flow > 0, own, other) for flow, other in sides],
            "balance": mass_balance(state, self.melt),
        }

    def residual(self, local: Local, known: Any) -> Rows:
        return [dot(outflow(known, local["velocity"]), known["upwind"]) - known["balance"]]
