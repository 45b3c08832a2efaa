"""Leaf area index from reflectances, by weighting one prior ensemble against every pixel."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy.linalg import block_diag

from sounding import progress
from sounding.calibration.importance import STATISTICS, Weighting, explained
from sounding.errors import InputError
from sounding.models.canopy import stand
from sounding.models.canopy.angles import named_shares
from sounding.models.canopy.bands import spectra
from sounding.models.canopy.inputs import vegetation_prior, within_limits
from sounding.models.canopy.leaf_area import Flag, LeafArea
from sounding.models.canopy.model import reflectances
from sounding.problem.checks import Check
from sounding.problem.prior import Prior
from sounding.typing import Floats, Ints

# Errors are in proportion to reflectance plus this, so that dark bands are not trusted too far.
FLOOR = 0.1
STEEPEST = 75  # Degrees of zenith, beyond which atmospheric correction fails.
# Pixels share the runs at the nearest of these angles.
_ZENITH_STEP, _AZIMUTH_STEP = 5, 15
_AZIMUTHS = np.arange(0, 181, _AZIMUTH_STEP)
MOST_MEMBERS = 262_144
_TWINS = 1024


@dataclass(frozen=True)
class _Inversion:
    bands: list[str]
    members: dict[str, Floats]
    covariance: Floats

    def simulate(self, inputs: dict[str, Floats], sun: float, view: float) -> Floats:
        angles = stand.geometry(sun, view, _AZIMUTHS)
        found = reflectances(inputs, spectra(self.bands), angles, named_shares("spherical"))
        lai = inputs["lai"] if len(self.covariance) > len(self.bands) else None
        return _compared(found, lai)

    def weighting(self, simulated: Floats) -> Weighting:
        return Weighting(self.members["lai"], simulated, self.covariance)


def retrieve(
    scene: xr.Dataset,
    prior: Prior | None = None,
    *,
    error: float = 0.07,
    shared_error: float = 0.1,
    expected_factor: float = 1.6,
    members: int = 8192,
    seed: int = 0,
) -> LeafArea:
    """Each pixel's posterior of leaf area index, for a scene from `read_scene`.

    The errors are shares of (reflectance + 0.1), and stand for the sensor's and the model's
    together. `error` is independent between bands. `shared_error` brightens or darkens them all,
    as slopes, shadows and the hot spot do. Any leaf area that the scene has as `expected` counts as
    one more observation, good to `expected_factor` at one standard deviation.
    """
    prior = retrievable(vegetation_prior() if prior is None else prior)
    if not 1024 <= members <= MOST_MEMBERS:
        raise InputError(f"there are {members:,} members", f"Give 1,024 to {MOST_MEMBERS:,}")
    if not (error >= 0.005 and shared_error >= 0 and expected_factor >= 1.01):
        remedy = "The least `error` is 0.005, `shared_error` 0 and `expected_factor` 1.01"
        raise InputError("the errors are too small", remedy)
    bands = scene["band"].values.tolist()
    covariance = error**2 * np.eye(len(bands)) + shared_error**2
    expected = scene["expected"].values.ravel() if "expected" in scene else None
    if expected is not None:
        covariance = block_diag(covariance, np.log(expected_factor) ** 2)
    inversion = _Inversion(bands, dict(prior.design(members, "sobol", seed=seed)), covariance)
    observed, flag = scene["reflectance"].values.reshape(-1, len(bands)), screen(scene).ravel()
    found = {name: np.full(flag.size, np.nan, np.float32) for name in STATISTICS}
    checks: list[Check] = []
    with progress.bar("pixels", int((flag == Flag.RETRIEVED).sum())) as advance:
        for zeniths, by_azimuth in _alike(scene, np.flatnonzero(flag == Flag.RETRIEVED)):
            simulated = inversion.simulate(inversion.members, *zeniths)
            for azimuth, pixels in by_azimuth:
                weighting = inversion.weighting(simulated[azimuth])
                seen = _compared(observed[pixels], None if expected is None else expected[pixels])
                for name, values in weighting.posterior(seen).items():
                    found[name][pixels] = values
                advance(len(pixels))
                if not checks:
                    truths = prior.sample(_TWINS, seed + 1)
                    twins = inversion.simulate(truths, *zeniths)[azimuth]
                    checks.append(_twin_check(weighting, truths["lai"], twins, covariance, seed))
    flag[(flag == Flag.RETRIEVED) & ~explained(found["misfit"], len(covariance))] = Flag.UNEXPLAINED
    return LeafArea.of(scene, found, flag, float(inversion.members["lai"].std()), checks)


def retrievable(prior: Prior) -> Prior:
    if not within_limits(prior)["lai"].size:
        raise InputError(
            "the prior leaves no doubt about lai", "Give it a range, as in lai = [0, 8]"
        )
    return prior


def screen(scene: xr.Dataset) -> Ints:
    """Why each pixel cannot be used, or else `Flag.RETRIEVED`."""
    sun, view = scene["sun_zenith"].values, np.abs(scene["view_zenith"].values)
    whole = np.isfinite(scene["reflectance"].values).all(axis=-1)
    whole &= np.isfinite(sun + view + scene["relative_azimuth"].values)
    whole &= scene["expected"].values >= 0 if "expected" in scene else True
    steep = (sun < 0) | (np.maximum(sun, view) > STEEPEST)
    reasons = [Flag.MISSING, Flag.NOT_CLEAR_LAND, Flag.STEEP_ANGLE]
    return np.select([~whole, ~scene["clear"].values, steep], reasons).astype(np.int8)


def _compared(reflectance: Floats, lai: Floats | None) -> Floats:
    """What the errors are normal in: a column for each band, and perhaps one for leaf area."""
    logs = np.log(reflectance + FLOOR)
    return logs if lai is None else np.insert(logs, logs.shape[-1], np.log(lai + FLOOR), axis=-1)


def _alike(
    scene: xr.Dataset, pixels: Ints
) -> Iterator[tuple[tuple[float, float], Iterator[tuple[int, Ints]]]]:
    """The pixels in groups by their zeniths, and within those by the index of their azimuth."""
    sun, view, azimuth = (
        scene[name].values.ravel()[pixels]
        for name in ("sun_zenith", "view_zenith", "relative_azimuth")
    )
    turn = np.abs((azimuth + 180 * (view < 0) + 180) % 360 - 180)
    for sun_step, in_sun in _groups(sun / _ZENITH_STEP, np.arange(len(pixels))):
        for view_step, in_both in _groups(np.abs(view[in_sun]) / _ZENITH_STEP, in_sun):
            zeniths = (sun_step * _ZENITH_STEP, view_step * _ZENITH_STEP)
            yield zeniths, _groups(turn[in_both] / _AZIMUTH_STEP, pixels[in_both])


def _groups(values: Floats, items: Ints) -> Iterator[tuple[int, Ints]]:
    """The items at each whole number that the values round to."""
    nearest = np.rint(values).astype(np.int8)
    return ((int(number), items[nearest == number]) for number in np.unique(nearest))


def _twin_check(
    weighting: Weighting, truth: Floats, simulated: Floats, covariance: Floats, seed: int
) -> Check:
    draws = np.random.default_rng([seed, 2]).standard_normal(simulated.shape)
    found = weighting.posterior(simulated + draws @ np.linalg.cholesky(covariance).T)
    share = float(np.mean((found["p05"] <= truth) & (truth <= found["p95"])))
    detail = f"90 % intervals hold {share:.0%} of {len(truth):,} simulated truths; 85 % is needed."
    return Check("intervals cover simulated canopies", share >= 0.85, detail)
