"""How leaves lean, and what that means for the light that they catch and scatter."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sounding.models.canopy.transport import Streams
from sounding.typing import Array, Floats

_POINTS, _WIDTHS = np.polynomial.legendre.leggauss(96)
INCLINATIONS = (_POINTS + 1) * np.pi / 4
_AZIMUTHS = (np.arange(360) + 0.5) * np.pi / 180

# De Wit's densities of the angle between a leaf and the horizontal, up to a constant.
LEAF_ANGLES: dict[str, Callable[[Floats], Floats]] = {
    "planophile": lambda angle: 1 + np.cos(2 * angle),
    "erectophile": lambda angle: 1 - np.cos(2 * angle),
    "plagiophile": lambda angle: 1 - np.cos(4 * angle),
    "extremophile": lambda angle: 1 + np.cos(4 * angle),
    "uniform": np.ones_like,
    "spherical": np.sin,
    "horizontal": lambda angle: 1.0 * (angle == angle.min()),
}


def named_shares(name: str) -> Floats:
    """The share of leaf area at each inclination, as (1, inclination)."""
    return _shares(LEAF_ANGLES[name](INCLINATIONS)[None])


def ellipsoidal_shares(mean_angle: Array) -> Array:
    """Campbell's leaves, which lie as on a spheroid, for mean inclinations in degrees."""
    flatnesses = np.geomspace(50, 0.02, 400)
    means = np.degrees(_spheroid(flatnesses) @ INCLINATIONS)
    return _spheroid(mean_angle.__array_namespace__().interp(mean_angle, means, flatnesses))


def _spheroid(flatness: Array) -> Array:
    sine, cosine = np.sin(INCLINATIONS), np.cos(INCLINATIONS)
    return _shares(sine / (cosine**2 + flatness[:, None] ** 2 * sine**2) ** 2)


def _shares(density: Array) -> Array:
    area = density * _WIDTHS
    return area / area.sum(axis=1, keepdims=True)


class Projections(NamedTuple):
    """What leaves of each inclination, on the last axis, do to the streams.

    `caught` is G, the shadow of a unit of leaf area. `same_side` and `other_side` are the products
    of the shadows for two directions that see the same side of a leaf, and different sides.
    """

    caught: Array
    same_side: Array
    other_side: Array


def projections(rays: Streams) -> Projections:
    """Averaged over azimuth, for two streams in the same hemisphere."""
    upper, lower = _shadow(rays.cosines), _shadow(-rays.cosines)
    # The quadrature misses a little of each leaf's light. Restoring it conserves energy exactly.
    whole = 2 * (rays.weights * rays.carries) @ (upper + lower)
    scale = np.where(rays.carries[:, None] > 0, 1 / whole, 1)[:, None]
    return Projections(
        upper + lower,
        scale * (upper[:, None] * upper + lower[:, None] * lower),
        scale * (upper[:, None] * lower + lower[:, None] * upper),
    )


def azimuthal_excess(sun: float, view: float, azimuths: Floats) -> tuple[Floats, Floats]:
    """How far the two products for the sun and the sensor exceed their means over azimuth.

    `sun` and `view` are cosines, and `azimuths` are radians. Each result is (azimuth, inclination).
    """
    lit, seen = _facing(sun, _AZIMUTHS), _facing(view, _AZIMUTHS - azimuths[:, None, None])
    (lit_up, lit_down), (seen_up, seen_down) = (
        [side - side.mean(axis=-1, keepdims=True) for side in (f.clip(0), (-f).clip(0))]
        for f in (lit, seen)
    )
    same, other = lit_up * seen_up + lit_down * seen_down, lit_up * seen_down + lit_down * seen_up
    return same.mean(axis=-1), other.mean(axis=-1)


def _facing(cosine: float, azimuths: Floats) -> Floats:
    """The cosine between a ray and the normals of leaves, as (..., inclination, azimuth)."""
    tilt = INCLINATIONS[:, None]
    return cosine * np.cos(tilt) + np.sqrt(1 - cosine**2) * np.sin(tilt) * np.cos(azimuths)


def _shadow(cosines: Floats) -> Floats:
    """The mean over azimuth of the positive part of that cosine, as (ray, inclination)."""
    along = np.outer(cosines, np.cos(INCLINATIONS))
    across = np.outer(np.sqrt(1 - cosines**2), np.sin(INCLINATIONS))
    edge = np.arctan2(np.sqrt((across**2 - along**2).clip(0)), -along)
    return (along * edge + across * np.sin(edge)) / np.pi
