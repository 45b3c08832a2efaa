"""What is believed about drag and stiffness before the velocities are fitted."""

import numpy as np

from sounding.models.ice.constants import GRAVITY
from sounding.models.ice.glacier import Glacier
from sounding.models.ice.momentum import LEAST_PRESSURE, LEAST_SPEED
from sounding.models.ice.sliding import SlidingLaw
from sounding.precision import compiled
from sounding.typing import Array, Floats

# β, the square root of the hardness of ice near −15 °C, in Pa^(1/2) year^(1/6).
STIFFNESS = 740.0

# Each field's standard deviation over its mean, and its length over the mean thickness.
SPREAD = {"drag": 0.75, "stiffness": 0.135}
REACH = {"drag": 1.5, "stiffness": 2.5}
# The evidence may widen a standard deviation this many times. Unchecked, it would have the
# stiffness stand in for errors of the geometry, with values that no ice has.
WIDEST = 2.0
# In metres: the least by default, and the least that is not a slip of units.
USUAL_LENGTH, SHORTEST_LENGTH = 1000.0, 20.0


def default_scales(glacier: Glacier, name: str, mean: Floats) -> tuple[float, float]:
    """A field's `sd` and `length`. Ice transmits stress over a few times its thickness."""
    thickness = np.average(glacier.thickness, weights=glacier.mesh.areas)
    length = max(REACH[name] * thickness, USUAL_LENGTH)
    return _round(SPREAD[name] * np.median(mean)), _round(length)


def typical_drag(glacier: Glacier, sliding: SlidingLaw) -> float:
    """The uniform drag whose mean stress, at the observed speeds, is the mean driving stress."""
    mesh, grounded = glacier.mesh, glacier.height_above_flotation > 0
    unit_weight = glacier.ice_density * GRAVITY
    surface = mesh.to_nodes(glacier.surface)[mesh.triangles]
    slope = np.linalg.norm(np.einsum("ci,cix->cx", surface, mesh.gradients), axis=1)
    speed = np.linalg.norm(mesh.to_cells(glacier.velocity), axis=1) + LEAST_SPEED
    pressure = np.maximum(unit_weight * glacier.height_above_flotation, LEAST_PRESSURE)
    # With no grounded ice the value matters only if some grounds later, so assume 20 kPa.
    driving = unit_weight * glacier.thickness * slope if grounded.any() else 2e4
    weights, pressure = (mesh.areas * grounded, pressure) if grounded.any() else (mesh.areas, 1e6)
    law = compiled(sliding)

    def mismatch(drag: float) -> float:
        return abs(np.average(law(drag, speed, pressure) - driving, weights=weights))

    # A search, because a law may saturate and never reach the driving stress.
    return _round(min(np.geomspace(1e-4, 1e4, 161), key=mismatch))


def _round(value: Array) -> float:
    return float(f"{value:.2g}")
