"""What drives the flow: the slope of the surface, and the imbalance at calving fronts.

The thickness is constant on each cell, so ρ g H ∇s is written as ∇F + W ∇b and the first part is
integrated by parts.
"""

from functools import partial

import jax.numpy as jnp
import numpy as np

from sounding.fields.elements import QUADRATURE, Rows, dot, rows
from sounding.fields.kernels import State
from sounding.models.ice.constants import GRAVITY, THIN_ICE
from sounding.models.ice.flotation import density_ratio, flotation_thickness, tilt
from sounding.models.ice.glacier import Glacier
from sounding.typing import Array


def gravity_load(state: State, thickness: Array, grounded: Array) -> list[Rows]:
    """∫ (F div φ − W ∇b·φ) + ∮ (σ − F) φ·n, for each component at each corner."""
    elements, rule = state["elements"], QUADRATURE[2]
    bed = elements.gather(state["bed"])
    corners = [thickness * (1 + grounded * relief) for relief in state["relief"]]
    columns = map(partial(_column, state), rule.values(corners), rule.values(bed))
    potentials, weights = zip(*columns, strict=True)
    potential, moments = rule.mean(potentials), rule.moments(weights)
    bed_x, bed_y = elements.gradient(bed)
    load = [
        elements.weak_form((potential, 0), [-weight * bed_x for weight in moments]),
        elements.weak_form((0, potential), [-weight * bed_y for weight in moments]),
    ]
    return _add_boundary(state, corners, load)


def relief(glacier: Glacier) -> Array:
    """How the thickness at each corner differs from the cell's, as a fraction.

    Over a rough bed, a thickness that is flat within each cell would copy the bed's bumps to the
    surface, with false stresses as large as the true ones. This tilt keeps the surface smooth.
    """
    mesh, thickness = glacier.mesh, glacier.thickness
    bumps = np.array(tilt(rows(glacier.bed[mesh.triangles])))
    nodal = mesh.to_nodes((thickness - (glacier.height_above_flotation > 0) * bumps).T)
    offsets = np.array(tilt(rows(nodal[mesh.triangles])))
    return offsets / np.maximum(np.maximum(thickness, THIN_ICE), -offsets.min(axis=0))


def _column(state: State, thickness: Array, bed: Array) -> tuple[Array, Array]:
    """F and W. They are the same function of max(H, H_f) for grounded and floating ice."""
    ratio, unit_weight = density_ratio(state), state["ice_density"] * GRAVITY
    column = jnp.maximum(thickness, flotation_thickness(bed, ratio))
    return unit_weight * ((1 - ratio) * thickness**2 + ratio * column**2) / 2, unit_weight * column


def front_stress(state: State, thickness: Array, bed: Array) -> Array:
    """σ: the ice's pressure less the sea's, integrated over depth."""
    draft = jnp.minimum(density_ratio(state) * thickness, jnp.maximum(-bed, 0))
    return GRAVITY * (state["ice_density"] * thickness**2 - state["water_density"] * draft**2) / 2


def _add_boundary(state: State, corners: Rows, load: list[Rows]) -> list[Rows]:
    """Integrate along each boundary edge."""
    edges = state["edges"]
    cells, basis, bed = edges["cells"], edges["basis"], state["elements"].gather(state["bed"])
    thickness, bed = (dot(basis, [row[cells] for row in field]) for field in (corners, bed))
    stress = (
        edges["front"] * front_stress(state, thickness, bed) - _column(state, thickness, bed)[0]
    )
    forces = [jnp.mean(phi * stress, axis=0) for phi in basis]
    return [
        [row.at[cells].add(force * normal) for row, force in zip(part, forces, strict=True)]
        for part, normal in zip(load, edges["normals"], strict=True)
    ]
