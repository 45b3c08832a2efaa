"""FEniCS_ice's ISMIP-C case, set up as it is there, from its stored mesh and observations."""

import jax.numpy as jnp
import numpy as np
from glaciers import at_points

import sounding as sd
from sounding.models.ice import Climate, Glacier, IceSheet

GAMMA, DELTA = 707.1067, 7.071067e-6


def squared_thickness(state):
    return jnp.sum(state["area"] * state["thickness"] ** 2)


def ismip_c(stored, periodic_thickness=False):
    mesh = sd.Mesh(stored["xy"], stored["triangles"]).periodic()
    model = IceSheet(
        Glacier(mesh, stored["bed"], stored["thickness"]),
        "linear",
        Climate(smb=0),
        drag=stored["alpha_init"],
        stiffness=stored["beta_map"],
        degree=4,
        midpoint=False,
        periodic_thickness=periodic_thickness,
    )
    model.quantities = {"Q": sd.Quantity(squared_thickness, "m4")}
    spread, length = 1 / np.sqrt(4 * np.pi * GAMMA * DELTA), np.sqrt(GAMMA / DELTA)
    prior = sd.Prior(drag=sd.MaternField(mesh, 0, spread, length, lumped=False))
    return model, prior, at_points(stored["obs_xy"], stored["obs_uv"], stored["obs_std"])


def whole_recipe(file):
    """The work that the peer's time is quoted for."""
    stored = np.load(file)
    model, prior, observations = ismip_c(stored)
    options = {"hessian": "full", "eigenpairs": 100, "start": {"drag": stored["alpha_init"]}}
    posterior = sd.calibrate(model, prior, observations, errors="independent", **options)
    return sd.forecast(model, posterior, years=30, every=7.5, time_step=0.25)
