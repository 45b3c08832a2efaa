"""A leaf: a slab that absorbs and scatters isotropically, under a slightly reflecting surface."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from sounding.models.canopy.transport import layer, streams, total
from sounding.typing import Array, Floats

TYPICAL_THICKNESS = 0.02  # cm

# The slab has only two arguments, so it is solved once, finely, and then interpolated.
_TERMS, _NODES, _DOUBLINGS = 28, 12, 8
_LOG_DEPTHS = np.log([0.1, 50])


class Coefficients(NamedTuple):
    """A leaf's optics in one band, or in an array of them.

    The first four absorb, in cm² per µg of chlorophyll, per cm of water, and in cm² per g.
    `residual` is the absorption depth of all else. The scattering depth is `scattering` at the
    typical thickness, and grows as thickness to the power `growth`.
    """

    chlorophyll: Array
    water: Array
    lignin: Array
    protein: Array
    residual: Array
    scattering: Array
    growth: Array
    surface: Array


def leaf_optics(k: Coefficients, leaf: Mapping[str, Array]) -> tuple[Array, Array]:
    """Hemispherical reflectance and transmittance at normal incidence."""
    absorption = (
        k.chlorophyll * leaf["chlorophyll"]
        + k.water * leaf["water_fraction"] * leaf["thickness"]
        + k.lignin * leaf["lignin"]
        + k.protein * leaf["protein"]
        + k.residual
    )
    scattering = k.scattering * (leaf["thickness"] / TYPICAL_THICKNESS) ** k.growth
    depth = absorption + scattering
    r, t = slab(scattering / depth, depth)
    return k.surface + (1 - k.surface) * r, (1 - k.surface) * t


def slab(albedo: Array, depth: Array) -> tuple[Array, Array]:
    """The same for a bare slab, of optical depth from 0.1. Beyond 50 it counts as 50."""
    xp = depth.__array_namespace__()
    loss = 2 * xp.sqrt(1 - albedo) - 1  # Reflectance is smooth in this, though not in the albedo.
    size = (2 * xp.log(depth) - _LOG_DEPTHS.sum()) / np.diff(_LOG_DEPTHS).item()
    by_loss, by_size = (xp.stack(_polynomials(x), axis=-1) for x in (loss, xp.minimum(size, 1)))
    r, t = (((by_loss @ terms) * by_size).sum(axis=-1) for terms in _series())
    return r, xp.maximum(t, 0)


def solve_slab(albedo: Floats, depth: Floats) -> tuple[Floats, Floats]:
    """Reflectance and transmittance (source, case), for a normal beam and for diffuse light."""
    rays, scattering = streams(_NODES), albedo / 4
    reflected, transmitted = layer(rays, 1.0, scattering, scattering, depth, _DOUBLINGS)
    return total(rays, reflected), total(rays, transmitted)


@cache
def _series() -> list[Floats]:
    nodes = chebyshev.chebpts1(_TERMS)
    loss, size = (axis.ravel() for axis in np.meshgrid(nodes, nodes, indexing="ij"))
    depth = np.exp(np.interp(size, [-1, 1], _LOG_DEPTHS))
    to_terms = np.linalg.inv(chebyshev.chebvander(nodes, _TERMS - 1))
    solved = solve_slab(1 - ((loss + 1) / 2) ** 2, depth)
    return [to_terms @ flux[0].reshape(_TERMS, _TERMS) @ to_terms.T for flux in solved]


def _polynomials(x: Array) -> list[Array]:
    values = [x**0, x]
    while len(values) < _TERMS:
        values.append(2 * x * values[-1] - values[-2])
    return values
