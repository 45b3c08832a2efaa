"""Mismatched features, which leave single wild velocities in a product."""

import numpy as np
from scipy.spatial import KDTree

from sounding.typing import Bools, Floats

NEIGHBOURS = 8
# Over longer distances (m) a lone fast point may be a narrow glacier.
REACH = 3000.0
# A wild velocity is this many times further from its neighbours than they are from each other.
WILD = 15.0
_LEAST_SCATTER = 3.0  # m/yr
_BLOCK = 200_000


def wild(points: Floats, values: Floats, errors: Floats | None) -> Bools:
    """Compare each velocity with the median of its neighbours', where all of them are close."""
    tree, found = KDTree(points), np.zeros(len(points), bool)
    noise = np.full(len(points), _LEAST_SCATTER)
    if errors is not None:
        noise = np.fmax(noise, errors.max(axis=1))
    for block in np.array_split(np.arange(len(points)), len(points) // _BLOCK + 1):
        _, near = tree.query(points[block], range(2, NEIGHBOURS + 2), distance_upper_bound=REACH)
        crowded = near[:, -1] < len(points)
        own, around = block[crowded], values[near[crowded]]
        centre = np.median(around, axis=1)
        scatter = np.percentile(np.linalg.norm(around - centre[:, None], axis=2), 75, axis=1)
        found[own] = np.linalg.norm(values[own] - centre, axis=1) > WILD * (scatter + noise[own])
    return found
