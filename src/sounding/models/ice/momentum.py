"""The shallow-shelf momentum balance: div(H T) − τ_b u/|u| = ρ g H ∇s."""

import operator
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from sounding.fields.elements import QUADRATURE, Rows, dot
from sounding.fields.kernels import Local, Physics, State
from sounding.models.ice.constants import GLEN_EXPONENT, GRAVITY, THIN_ICE
from sounding.models.ice.flotation import density_ratio, grounding
from sounding.models.ice.gravity import gravity_load
from sounding.models.ice.sliding import SlidingLaw
from sounding.models.ice.transport import export_per_velocity
from sounding.typing import Array

# The power laws are singular at rest and at flotation, so each has a floor.
LEAST_STRAIN_RATE = 1e-5  # 1/year
LEAST_SPEED = 1e-2  # m/year
LEAST_PRESSURE = 1e3  # Pa
# Nothing would hold floating ice with no hardness. This is 1/500 of the usual, in Pa year^(1/3).
LEAST_HARDNESS = 1e3


@dataclass(frozen=True)
class Momentum(Physics):
    """The hardness is `stiffness`², and the sliding law takes `drag`."""

    sliding: SlidingLaw
    degree: int = 2

    unknown = "velocity"
    inputs = ("drag", "stiffness")
    small = 1.0

    def prepare(self, state: State) -> dict[str, Any]:
        rule, thickness = QUADRATURE[self.degree], jnp.maximum(state["thickness"], THIN_ICE)
        heights, grounded = grounding(state, rule)
        unit_weight = state["ice_density"] * GRAVITY
        return {
            "elements": state["elements"],
            "thickness": thickness,
            "grounded": grounded,
            "pressure": [jnp.maximum(unit_weight * height, LEAST_PRESSURE) for height in heights],
            "load": gravity_load(state, thickness, rule.mean(grounded)),
        }

    def residual(self, local: Local, known: Any) -> list[Rows]:
        rule, elements = QUADRATURE[self.degree], known["elements"]
        membrane, friction = self._membrane_stress(local, known), self._basal_stress(local, known)
        resistance = [elements.weak_form(membrane[i], rule.moments(friction[i])) for i in (0, 1)]
        return jax.tree.map(operator.sub, resistance, known["load"])

    def _membrane_stress(self, local: Local, known: Any) -> list[tuple[Array, Array]]:
        """H T, with Glen's viscosity ν = (B/2) ε^(1/n − 1)."""
        rule, n = QUADRATURE[2], GLEN_EXPONENT
        (u_x, u_y), (v_x, v_y) = map(known["elements"].gradient, local["velocity"])
        strain_squared = u_x**2 + v_y**2 + u_x * v_y + (u_y + v_x) ** 2 / 4 + LEAST_STRAIN_RATE**2
        hardness = rule.mean(stiffness**2 for stiffness in rule.values(local["stiffness"]))
        hardness = jnp.sqrt(jnp.sqrt(hardness**4 + LEAST_HARDNESS**4))
        viscosity = known["thickness"] * hardness / 2 * strain_squared ** ((1 - n) / (2 * n))
        shear = viscosity * (u_y + v_x)
        return [(viscosity * (4 * u_x + 2 * v_y), shear), (shear, viscosity * (4 * v_y + 2 * u_x))]

    def _basal_stress(self, local: Local, known: Any) -> list[Rows]:
        """τ_b u/|u| at each quadrature point, on its grounded share."""

        def at(u: Array, v: Array, drag: Array, pressure: Array, grounded: Array) -> Rows:
            speed = jnp.sqrt(u**2 + v**2 + LEAST_SPEED**2)
            friction = grounded * self.sliding(drag, speed, pressure) / speed
            return friction * u, friction * v

        fields = map(QUADRATURE[self.degree].values, [*local["velocity"], local["drag"]])
        return list(zip(*map(at, *fields, known["pressure"], known["grounded"]), strict=True))


@dataclass(frozen=True)
class MidwayMomentum(Momentum):
    """The balance halfway through a step, at the thickness that the last velocity predicts.

    A further stress stands for the bumps that the change in velocity will raise, without which
    steps must be a few weeks long or less. It is of second order in the step, vanishes in a steady
    state and keeps the Jacobian symmetric.
    """

    def prepare(self, state: State) -> dict[str, Any]:
        state = {**state, "thickness": state["midway_thickness"]}
        known, elements = super().prepare(state), state["elements"]
        # Floating ice raises its surface by only a part of what it gains.
        floating = 1 - QUADRATURE[self.degree].mean(known["grounded"])
        weight = state["ice_density"] * GRAVITY * (1 - density_ratio(state) * floating)
        export = export_per_velocity(state)
        return known | {
            "export": export,
            "last_export": sum(map(dot, export, map(elements.gather, state["velocity"].T))),
            "restoring": state["time_step"] * weight * elements.areas,
        }

    def residual(self, local: Local, known: Any) -> list[Rows]:
        change = sum(map(dot, known["export"], local["velocity"])) - known["last_export"]
        suction, forces = known["restoring"] * change, super().residual(local, known)
        return jax.tree.map(lambda force, export: force + suction * export, forces, known["export"])
