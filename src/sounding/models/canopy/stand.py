"""A turbid canopy of bi-Lambertian leaves over Lambertian soil."""

from typing import NamedTuple

import numpy as np

from sounding.models.canopy.angles import Projections, azimuthal_excess, projections
from sounding.models.canopy.transport import Streams, layer, streams, total
from sounding.typing import Array

NODES = 5
_DOUBLINGS = 3


class Geometry(NamedTuple):
    """All that depends only on where the sun and the sensor are."""

    rays: Streams
    projections: Projections
    excess: tuple[Array, Array] | None


class Stand(NamedTuple):
    """Arrays with axes (band, run). `shares` of leaf angles are (run, inclination)."""

    leaf_reflectance: Array
    leaf_transmittance: Array
    soil_reflectance: Array
    lai: Array
    shares: Array


def geometry(sun_zenith: float, view_zenith: float | None = None, azimuths: Array = 0) -> Geometry:
    """Angles are in degrees. At azimuth 0 the sun is behind the sensor."""
    sun = float(np.cos(np.radians(sun_zenith)))
    if view_zenith is None:
        return Geometry(rays := streams(NODES, sun), projections(rays), None)
    view = float(np.cos(np.radians(view_zenith)))
    excess = azimuthal_excess(sun, view, np.radians(np.atleast_1d(azimuths)))
    return Geometry(rays := streams(NODES, sun, view), projections(rays), excess)


def reflectance(stand: Stand, angles: Geometry) -> Array:
    """As (azimuth, band, run): the reflectance factor towards the sensor, or hemispherical."""
    upward, _ = fluxes(stand, angles)
    if angles.excess is None:
        return total(angles.rays, upward)[None]
    return upward[-1] + _first_bounce_excess(stand, angles, *angles.excess)


def fluxes(stand: Stand, angles: Geometry) -> tuple[Array, Array]:
    """For a unit beam: the flux that leaves the top in each stream, and that on the soil."""
    r, t, soil, lai, shares = stand
    caught, same, other = (_mean(each, shares) for each in angles.projections)
    forward, backward = t * same + r * other, r * same + t * other
    reflected, transmitted = layer(angles.rays, caught, forward, backward, lai, _DOUBLINGS)
    returned = total(angles.rays, reflected[:, 1])
    on_soil = total(angles.rays, transmitted[:, 0]) / (1 - soil * returned)
    return reflected[:, 0] + soil * on_soil * transmitted[:, 1], on_soil


def _first_bounce_excess(stand: Stand, angles: Geometry, same: Array, other: Array) -> Array:
    """Light scattered once depends on azimuth. Light scattered again is taken not to."""
    r, t, _, lai, shares = stand
    sun, view = angles.rays.cosines[-2:]
    lit, seen = _mean(angles.projections.caught[-2:], shares)
    attenuation = lit / sun + seen / view
    exposed = (1 - np.e ** (-attenuation * lai)) / attenuation
    return (r * _mean(same, shares) + t * _mean(other, shares)) * exposed / (sun * view)


def _mean(by_inclination: Array, shares: Array) -> Array:
    """Over each run's leaves, with an axis for the bands."""
    return (by_inclination @ shares.T)[..., None, :]
