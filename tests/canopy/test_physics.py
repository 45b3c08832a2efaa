import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lopex import Lopex

import sounding as sd
from sounding.models.canopy import Canopy, published_prior, stand
from sounding.models.canopy.angles import (
    INCLINATIONS,
    LEAF_ANGLES,
    ellipsoidal_shares,
    named_shares,
)
from sounding.models.canopy.bands import BAND_SETS, spectra
from sounding.models.canopy.leaf import leaf_optics, slab, solve_slab
from sounding.models.canopy.transport import total

LEAF = {"chlorophyll": 40.0, "water_fraction": 0.6, "thickness": 0.02}
INPUTS = LEAF | {"lignin": 0.002, "protein": 0.001, "lai": 2.0, "soil": 0.8}
ALL_BANDS = sorted({band for bands in BAND_SETS.values() for band in bands})
fractions, zeniths = st.floats(0, 1), st.floats(0, 80)


def stand_of(r, t, soil, lai, leaf_angles):
    cases = (np.atleast_2d(value).astype(float) for value in (r, t, soil, lai))
    return stand.Stand(*cases, named_shares(leaf_angles))


def reference(data, name):
    return sd.read_table(data / "reference" / "leaf-canopy-values" / f"{name}.csv")


def test_slab_matches_its_benchmark(data):
    table = reference(data, "isotropic_slab")
    cases = table["albedo"].to_numpy(), table["optical_thickness"].to_numpy()
    np.testing.assert_allclose(slab(*cases), table[["r_normal", "t_normal"]].T, atol=1e-4, rtol=0)
    diffuse = np.array(solve_slab(*cases))[:, 1]
    np.testing.assert_allclose(diffuse, table[["r_diffuse", "t_diffuse"]].T, atol=1e-4, rtol=0)


def test_canopy_matches_its_benchmark(data):
    table = reference(data, "bilambertian_canopy")
    for (name, zenith), rows in table.groupby(["leaf_angles", "sun_zenith_deg"]):
        cases = stand_of(*rows[["leaf_r", "leaf_t", "soil_r", "lai"]].to_numpy().T, name)
        angles = stand.geometry(zenith)
        found = stand.reflectance(cases, angles)[0, 0], stand.fluxes(cases, angles)[1][0]
        expected = rows[["reflectance", "down_flux_at_soil"]].T
        np.testing.assert_allclose(found, expected, atol=1e-4, rtol=0)


@given(fractions, st.floats(0.1, 50))
def test_the_interpolated_slab_is_the_solved_one(albedo, depth):
    case = np.array([albedo]), np.array([depth])
    np.testing.assert_allclose(slab(*case), np.array(solve_slab(*case))[:, 0], atol=1e-4, rtol=0)


@given(st.floats(0.1, 50))
def test_a_slab_that_does_not_scatter_obeys_beers_law(depth):
    np.testing.assert_allclose(
        slab(np.zeros(1), np.array([depth])), [[0], [np.exp(-depth)]], atol=1e-5
    )


@given(st.floats(0, 0.49), st.floats(0, 0.49), fractions, st.floats(0, 15), zeniths)
def test_horizontal_leaves_match_the_closed_form(r, t, soil, lai, zenith):
    k = np.sqrt((1 - t) ** 2 - r**2)
    h = np.tanh(k * lai)
    exact = (k * soil + (r - (1 - t) * soil) * h) / (k + (1 - t - r * soil) * h)
    found = stand.reflectance(stand_of(r, t, soil, lai, "horizontal"), stand.geometry(zenith))
    assert found.item() == pytest.approx(exact, abs=1e-4)


@given(fractions, st.floats(0, 15), zeniths, st.sampled_from(list(LEAF_ANGLES)))
def test_white_leaves_on_white_soil_return_all_light(r, lai, zenith, name):
    found = stand.reflectance(stand_of(r, 1 - r, 1, lai, name), stand.geometry(zenith))
    assert found.item() == pytest.approx(1, abs=1e-9)


@given(zeniths, zeniths, st.floats(0, 180))
def test_sun_and_sensor_can_change_places(one, other, azimuth):
    case = stand_of(0.45, 0.4, 0.2, 2.5, "plagiophile")
    there = stand.reflectance(case, stand.geometry(one, other, azimuth))
    back = stand.reflectance(case, stand.geometry(other, one, azimuth))
    assert there.item() == pytest.approx(back.item(), abs=1e-4)


@pytest.mark.parametrize("name", ["planophile", "erectophile", "spherical"])
def test_directional_reflectance_integrates_to_the_hemispherical(name):
    case = stand_of([0.05, 0.47], [0.02, 0.45], [0.15, 0.3], [1, 3], name)
    points, weights = np.polynomial.legendre.leggauss(12)
    cosines, azimuths = (points + 1) / 2, (np.arange(12) + 0.5) * 15
    rings = [
        stand.reflectance(case, stand.geometry(40, view, azimuths)).mean(axis=0)[0]
        for view in np.degrees(np.arccos(cosines))
    ]
    expected = stand.reflectance(case, stand.geometry(40))[0, 0]
    np.testing.assert_allclose((weights * cosines) @ rings, expected, atol=1e-4, rtol=0)


def unit_vectors(rng, count):
    vectors = rng.standard_normal((count, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def photons_towards(sensor, sun, r, t, lai, count=40_000):
    """Each photon's share of the reflectance factor of spherical leaves on black soil. z is up."""
    rng, seen = np.random.default_rng(0), np.zeros(count)
    ray, depth, which, weight = np.tile(-sun, (count, 1)), np.zeros(count), np.arange(count), 1.0
    while which.size:
        depth = depth - ray[:, 2] * rng.exponential(2, which.size)
        ray, depth, which = (each[(depth > 0) & (depth < lai)] for each in (ray, depth, which))
        lit = unit_vectors(rng, which.size) - ray  # A cosine law about the way that it came.
        lit /= np.linalg.norm(lit, axis=1, keepdims=True)
        facing, escape = lit @ sensor, np.exp(-depth / 2 / sensor[2]) / sensor[2]
        seen[which] += weight * np.where(facing > 0, r, -t) * facing * escape
        ray = unit_vectors(rng, which.size) + lit * rng.choice(
            [1, -1], (which.size, 1), p=np.array([r, t]) / (r + t)
        )
        ray, weight = ray / np.linalg.norm(ray, axis=1, keepdims=True), weight * (r + t)
    return seen


@pytest.mark.parametrize(("r", "t"), [(0.08, 0.02), (0.47, 0.45)])
@pytest.mark.parametrize("azimuth", [0, 90, 180])
def test_directional_reflectance_matches_traced_photons(r, t, azimuth):
    sun, view, turn = np.radians([40, 30, azimuth])
    sensor = np.array([np.sin(view) * np.cos(turn), np.sin(view) * np.sin(turn), np.cos(view)])
    seen = photons_towards(sensor, np.array([np.sin(sun), 0, np.cos(sun)]), r, t, 3)
    found = stand.reflectance(stand_of(r, t, 0, 3, "spherical"), stand.geometry(40, 30, azimuth))
    # Light that is scattered twice keeps a little of its azimuth, which the model neglects.
    allowed = 3 * seen.std() / np.sqrt(seen.size) + 0.01 * seen.mean()
    assert found.item() == pytest.approx(seen.mean(), abs=allowed)


def test_ellipsoidal_leaves_have_the_mean_angle_asked_for():
    means = np.linspace(15, 80, 14)
    np.testing.assert_allclose(
        np.degrees(ellipsoidal_shares(means) @ INCLINATIONS), means, atol=0.01
    )


def test_coefficients_are_those_that_lopex_gives(data):
    lopex = Lopex(data)
    for band in ALL_BANDS:
        stored = np.ravel(spectra([band]).leaf)
        np.testing.assert_allclose(stored, lopex.fit(band), rtol=0.01, atol=1e-4, err_msg=band)


def test_leaves_of_species_left_out_are_predicted(data):
    reflectance, transmittance = Lopex(data).held_out_rmse(BAND_SETS["published"])
    assert reflectance <= 0.031
    assert transmittance <= 0.043


@pytest.fixture(scope="module")
def canopy():
    return Canopy()


def test_the_simulator_chains_leaf_and_stand(canopy):
    design, bands = published_prior().design(300, "random"), spectra(canopy.bands)
    runs = {name: values[:, None] for name, values in design.items()}
    r, t = leaf_optics(bands.leaf, runs)
    cases = stand_of(r.T, t.T, (runs["soil"] * bands.dry_soil).T, runs["lai"].T, "planophile")
    angles = stand.geometry(0)
    expected = total(angles.rays, stand.fluxes(cases, angles)[0])
    np.testing.assert_allclose(sd.evaluate(canopy, design).outputs.to_array(), expected, atol=1e-10)


def test_no_leaves_leave_the_soil(canopy):
    found = canopy.reflectance(**INPUTS | {"lai": 0, "soil": [[0.5], [1]]})
    np.testing.assert_allclose(found[:, 0], np.outer([0.5, 1], spectra(canopy.bands).dry_soil))


@pytest.mark.slow
def test_derivatives_match_differences(canopy):
    gradient = canopy.vjp(INPUTS, {"modis4": 1.0, "modis6": 1.0})
    for name, value in INPUTS.items():
        low, high = canopy.reflectance(**INPUTS | {name: value * np.array([0.9999, 1.0001])})
        slope = (high - low)[[1, 3]].sum() / (2e-4 * value)
        assert gradient[name] == pytest.approx(slope, rel=1e-5)


@pytest.mark.parametrize(
    ("change", "words"),
    [({"lai": -1}, "lai reaches -1"), ({"soil": np.nan}, "soil"), ({"LAI": 1}, "mean 'lai'")],
)
def test_impossible_inputs_are_refused(canopy, change, words):
    with pytest.raises(sd.InputError, match=words):
        canopy.reflectance(**INPUTS | change)
