"""Fitting a band's leaf coefficients to measured leaves."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.optimize import least_squares

from sounding.models.canopy.leaf import Coefficients, leaf_optics
from sounding.typing import Floats

_SCATTER = 0.03  # Of real leaves about any such model.
# Beliefs, as means and sds, that hold what a band's data leave free. First come the logarithms of
# three gains, then the residual absorption, the scattering, its growth and the surface.
_MEAN = np.array([0.7, 0.7, 0.7, 0.0, 1.5, 0.25, 0.02])
_SD = np.array([0.7, 0.7, 0.7, 0.5, 1.0, 0.25, 0.02])
_LOWEST = np.array([-np.inf, -np.inf, -np.inf, 0, 0.3, 0, 0])


def fit_band(
    leaves: Mapping[str, Floats],
    reflectance: Floats,
    transmittance: Floats,
    specific_absorption: Sequence[float],
) -> Coefficients:
    """The most probable coefficients, given the five leaf inputs and the optics of some leaves.

    `specific_absorption` is PROSPECT-PRO's for chlorophyll, water, carbon-based constituents and
    protein. Light takes shorter paths in a slab than in PROSPECT's plates, so each needs a gain.
    The two kinds of dry matter share one, since leaves cannot tell them apart.
    """

    def coefficients(unknowns: Floats) -> Coefficients:
        gains = np.exp(unknowns[[0, 1, 2, 2]])
        return Coefficients(*(gains * specific_absorption), *unknowns[3:])

    def residuals(unknowns: Floats) -> Floats:
        r, t = leaf_optics(coefficients(unknowns), leaves)
        misses = np.concatenate([r - reflectance, t - transmittance])
        return np.concatenate([misses / _SCATTER, (unknowns - _MEAN) / _SD])

    start = np.maximum(_MEAN, _LOWEST + 0.01)
    return coefficients(least_squares(residuals, start, bounds=(_LOWEST, np.inf), x_scale=_SD).x)
