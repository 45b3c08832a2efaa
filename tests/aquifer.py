"""A PDE that has nothing to do with ice, for testing the generic machinery."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

import sounding as sd


@dataclass(frozen=True)
class Darcy(sd.Physics):
    """−div(eᵐ ∇h) = 1"""

    unknown, inputs = "head", ("log_transmissivity",)

    def residual(self, local, known):
        elements = known["elements"]
        transmissivity = jnp.exp(sum(local["log_transmissivity"]) / 3)
        flux = [transmissivity * slope for slope in elements.gradient(local["head"])]
        return elements.weak_form(flux, [-1 / 3] * 3)


def aquifer(mesh):
    nodes = np.arange(len(mesh.points))
    space = sd.Space.nodal(mesh, fixed=np.isin(nodes, mesh.boundary_edges))
    state = {"head": 0.0 * nodes, "log_transmissivity": 0.0 * nodes}
    return sd.PDE(mesh, state, sd.Equation(Darcy(), space))
