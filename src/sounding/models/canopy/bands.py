"""The sensors' bands, with the optics of leaves and soil in each.

Leaf coefficients are fitted by `fitting.fit_band` to the 64 LOPEX93 samples that have pigment
values (Hosgood et al., Joint Research Centre), starting from the absorption spectra of PROSPECT-PRO
(Féret et al. 2021). The soils are PROSAIL's dry and wet spectra. All are averaged over the
responses of MODIS on Terra (NASA) and of Sentinel-2A (ESA), with B08 taken as flat over 780–886 nm.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sounding.errors import InputError, suggest
from sounding.models.canopy.leaf import Coefficients
from sounding.typing import Array

# Centre (nm), dry soil, wet soil, and then the fields of `Coefficients`.
_TABLE = {
    "modis1": (646, 0.307, 0.0357, 0.0501, 0.00674, 5.36, 0, 0.449, 1.33, 0.255, 0),
    "modis2": (857, 0.41, 0.0711, 0, 0.0809, 12.8, 0, 0.0332, 1.94, 0.254, 0.0226),
    "modis3": (466, 0.224, 0.025, 0.0424, 0.00026, 9.35, 0, 1.68, 1.22, 0.318, 0.00722),
    "modis4": (554, 0.261, 0.0285, 0.0158, 0.00125, 6.23, 0, 0.607, 1.38, 0.32, 0.00562),
    "modis5": (1241, 0.492, 0.146, 0, 2.3, 12.1, 0, 0.0302, 1.82, 0.25, 0.0217),
    "modis6": (1628, 0.509, 0.161, 0, 13.4, 22.8, 22.9, 0.0378, 1.61, 0.211, 0.0159),
    "modis7": (2114, 0.505, 0.105, 0, 49.4, 71.2, 26, 0.136, 1.25, 0.143, 0),
    "modis13": (666, 0.319, 0.0384, 0.0766, 0.00812, 5.37, 0, 0.304, 1.52, 0.176, 0),
    "modis15": (747, 0.361, 0.0517, 0.00054, 0.0503, 13.4, 0, 0.0493, 1.94, 0.253, 0.0244),
    "modis16": (866, 0.413, 0.0726, 0, 0.0856, 12.8, 0, 0.0328, 1.94, 0.254, 0.0226),
    "B02": (493, 0.232, 0.0252, 0.0285, 0.00047, 6.58, 0, 1.49, 1.21, 0.322, 0.00433),
    "B03": (560, 0.264, 0.0286, 0.0172, 0.00136, 6.04, 0, 0.617, 1.37, 0.321, 0.00414),
    "B04": (665, 0.317, 0.0383, 0.0715, 0.00783, 5.36, 0, 0.324, 1.48, 0.185, 0),
    "B05": (704, 0.338, 0.043, 0.0156, 0.0129, 5.68, 0, 0.29, 1.51, 0.291, 0.00215),
    "B06": (740, 0.359, 0.0506, 0.00083, 0.0468, 14.2, 0, 0.0607, 1.91, 0.253, 0.0249),
    "B07": (783, 0.379, 0.0574, 1e-05, 0.0491, 13.7, 0, 0.04, 1.96, 0.253, 0.0227),
    "B08": (833, 0.4, 0.0668, 0, 0.0652, 13.1, 0, 0.0355, 1.95, 0.254, 0.0226),
    "B8A": (865, 0.413, 0.0723, 0, 0.0847, 12.8, 0, 0.0329, 1.94, 0.254, 0.0226),
    "B11": (1614, 0.509, 0.158, 0, 14.6, 24.1, 22.6, 0.0407, 1.6, 0.207, 0.0152),
    "B12": (2202, 0.493, 0.113, 0, 37.8, 63.2, 75.7, 0.102, 1.27, 0.159, 0.00213),
}

BAND_SETS = {
    # The published sensitivity study's eight, in its order.
    "published": tuple(f"modis{number}" for number in (3, 4, 5, 6, 7, 13, 15, 16)),
    "modis": tuple(f"modis{number}" for number in range(1, 8)),
    "sentinel-2": tuple(name for name in _TABLE if name.startswith("B")),
}


class Spectra(NamedTuple):
    """Arrays with a value for each of some bands."""

    wavelength: Array
    dry_soil: Array
    wet_soil: Array
    leaf: Coefficients


def band_names(bands: str | Sequence[str]) -> tuple[str, ...]:
    """From the name of a set of bands, or a list of them."""
    if isinstance(bands, str):
        if bands not in BAND_SETS:
            raise InputError(f"unknown set of bands '{bands}'", suggest(bands, BAND_SETS))
        return BAND_SETS[bands]
    for name in bands:
        if name not in _TABLE:
            raise InputError(f"unknown band '{name}'", suggest(name, _TABLE))
    if not bands or len(set(bands)) < len(bands):
        raise InputError("the bands are missing or repeated", "Name each band once")
    return tuple(bands)


def spectra(bands: Sequence[str]) -> Spectra:
    wavelength, dry, wet, *leaf = np.array([_TABLE[name] for name in bands]).T
    return Spectra(wavelength, dry, wet, Coefficients(*leaf))
