"""The leaf and the canopy, chained into a simulator."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from sounding.ensemble.jax_function import JaxFunction
from sounding.errors import InputError, suggest
from sounding.models.canopy import stand
from sounding.models.canopy.angles import LEAF_ANGLES, ellipsoidal_shares, named_shares
from sounding.models.canopy.bands import Spectra, band_names, spectra
from sounding.models.canopy.inputs import require_valid
from sounding.models.canopy.leaf import leaf_optics
from sounding.precision import compiled
from sounding.typing import Array, Floats

# Runs go in groups small enough for the processor's cache, and a fixed number of groups at a time
# so that one compilation serves any number of runs.
_GROUP, _GROUPS = 16, 16
_BATCH = _GROUP * _GROUPS


class Canopy(JaxFunction):
    """Reflectance of a leaf canopy over soil, with an output for each band.

    It is hemispherical, unless `view_zenith` asks for the reflectance factor in one direction.
    Angles are in degrees, and at a `relative_azimuth` of 0 the sun is behind the sensor. The input
    `leaf_angle`, if given, replaces `leaf_angles` by an ellipsoidal distribution of that mean.
    """

    def __init__(
        self,
        bands: str | Sequence[str] = "published",
        *,
        leaf_angles: str = "planophile",
        sun_zenith: float = 0.0,
        view_zenith: float | None = None,
        relative_azimuth: float = 0.0,
    ) -> None:
        if leaf_angles not in LEAF_ANGLES:
            problem = f"unknown leaf angles '{leaf_angles}'"
            raise InputError(problem, suggest(leaf_angles, LEAF_ANGLES))
        for name, zenith in (("sun_zenith", sun_zenith), ("view_zenith", view_zenith or 0)):
            if not 0 <= zenith < 90:
                raise InputError(f"{name} is {zenith:g}", "Give degrees from 0 to below 90")
        names = self.bands = band_names(bands)
        angles = stand.geometry(sun_zenith, view_zenith, relative_azimuth)
        setting = self._setting = (spectra(names), angles, named_shares(leaf_angles))

        def canopy(**inputs: Array) -> dict[str, Array]:
            run = {name: jnp.atleast_1d(value) for name, value in inputs.items()}
            return dict(zip(names, _reflectance(run, *setting).ravel(), strict=True))

        super().__init__(canopy, batch=_BATCH)

    def reflectance(self, **inputs: Any) -> Floats:
        """Many runs at once. The inputs broadcast, and the bands are a new last axis."""
        return reflectances(inputs, *self._setting)[0]

    def describe_bands(self) -> str:
        centres = zip(self.bands, spectra(self.bands).wavelength, strict=True)
        return ", ".join(f"{name} ({centre:.0f} nm)" for name, centre in centres)

    def _call_batch(self, columns: dict[str, Array]) -> Any:
        return dict(zip(self.bands, self.reflectance(**columns).T, strict=True))


def reflectances(
    inputs: Mapping[str, Any], bands: Spectra, angles: stand.Geometry, shares: Floats
) -> Floats:
    """As (azimuth, ..., band), for inputs of any shapes that broadcast."""
    require_valid(inputs)
    columns = np.array(np.broadcast_arrays(*inputs.values()), dtype=float)
    shape, flat = columns.shape[1:], columns.reshape(len(inputs), -1)
    padded = np.pad(flat, [(0, 0), (0, -flat.shape[1] % _BATCH)], mode="edge")
    batches = padded.reshape(len(inputs), -1, _GROUPS, _GROUP).swapaxes(0, 1)
    parts = [_batch(dict(zip(inputs, b, strict=True)), bands, angles, shares) for b in batches]
    joined = np.concatenate(parts, axis=1)[:, : flat.shape[1]]
    return joined.reshape(len(joined), *shape, -1)


@compiled
def _batch(groups: Mapping[str, Array], *setting: Any) -> Array:
    found = jax.lax.map(lambda runs: _reflectance(runs, *setting), groups)
    return found.transpose(1, 0, 3, 2).reshape(found.shape[1], -1, found.shape[2])


def _reflectance(
    inputs: Mapping[str, Array], bands: Spectra, angles: stand.Geometry, shares: Array
) -> Array:
    """As (azimuth, band, run), since arithmetic is fastest along the longest axis."""
    bands = jax.tree.map(lambda values: values[:, None], bands)
    r, t = leaf_optics(bands.leaf, inputs)
    wetness = inputs.get("soil_wetness", 0)
    soil = inputs["soil"] * (bands.dry_soil + wetness * (bands.wet_soil - bands.dry_soil))
    if "leaf_angle" in inputs:
        shares = ellipsoidal_shares(inputs["leaf_angle"])
    effective_lai = inputs["lai"] * inputs.get("clumping", 1)
    cases = stand.Stand(r, t, soil, effective_lai[None], shares)
    return _under_haze(stand.reflectance(cases, angles), inputs.get("haze", 0))


def _under_haze(surface: Array, haze: Array) -> Array:
    """What atmospheric correction leaves: a grey veil that reflects `haze` and absorbs nothing."""
    return haze + (1 - haze) ** 2 * surface / (1 - haze * surface)
