"""Scenes and retrievals, through the Python API and the command."""

import json

import numpy as np
import pandas as pd
import pytest
import rasterio
from typer.testing import CliRunner

import sounding as sd
from sounding.cli import app
from sounding.models.canopy import Canopy, Flag, read_scene, retrieve, vegetation_prior
from sounding.models.canopy.bands import BAND_SETS

MODIS = [f"sur_refl_b0{number}" for number in range(1, 8)]
CORNER = rasterio.Affine(20, 0, 500_000, 0, -20, 5_200_000)
CLEAR_LAND = 0b1000


def spectra(count, bands="modis", **angles):
    """Truths, and their reflectances with the default errors."""
    rng, truth = np.random.default_rng(3), vegetation_prior().sample(count, 5)
    exact = Canopy(bands, **angles).reflectance(**truth)
    errors = 0.07 * rng.standard_normal(exact.shape) + 0.1 * rng.standard_normal((count, 1))
    return truth["lai"], (exact + 0.1) * np.exp(errors) - 0.1


def write_tiff(path, layers, named=True):
    stack = np.array(list(layers.values())).astype("int16")
    count, height, width = stack.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, "EPSG:32632", CORNER, "int16"
    ) as f:
        f.write(stack)
        if named:
            f.descriptions = list(layers)
    return path


def study(folder, retrieve, more=""):
    path = folder / "study.toml"
    path.write_text(f'[model]\nkind = "canopy"\n[retrieve]\n{retrieve}\n{more}')
    return path


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)))


@pytest.fixture(scope="module")
def plots(tmp_path_factory):
    """Seen from either side of the sun, in turn."""
    parts = []
    for azimuth in (10, -170):
        angles = {"sun_zenith": 41, "view_zenith": 44, "relative_azimuth": azimuth}
        lai, seen = spectra(500, **angles)
        parts.append(pd.DataFrame(seen, columns=BAND_SETS["modis"]).assign(lai=lai, **angles))
    table = pd.concat(parts).sort_index()
    table["guess"] = table["lai"] * 1.2 ** np.random.default_rng(4).standard_normal(len(table))
    path = tmp_path_factory.mktemp("plots") / "plots.csv"
    table.to_csv(path, index=False)
    return path


def test_intervals_cover_twins_and_not_a_wrong_geometry(plots):
    right = retrieve(read_scene(plots, measured="lai"), members=4096)
    assert right.sound
    assert right.scores()["coverage90"] == pytest.approx(0.9, abs=3 * np.sqrt(0.09 / 500))
    assert right.scores()["rmse"] < 0.75 * right.data.attrs["prior_sd"]
    wrong = retrieve(read_scene(plots, measured="lai", sun_zenith=75, view_zenith=75), members=1024)
    assert wrong.scores()["coverage90"] < 0.85


def test_what_is_expected_narrows_the_answer(plots):
    plain = retrieve(read_scene(plots, measured="lai"), members=1024)
    scene = read_scene(plots, measured="lai", expected="guess")
    informed = retrieve(scene, expected_factor=1.2, members=1024)
    assert informed.scores()["rmse"] < 0.6 * plain.scores()["rmse"]
    assert informed.scores()["coverage90"] > 0.85


def test_a_map_is_flagged_and_lies_where_its_image_does(tmp_path):
    _, seen = spectra(48, sun_zenith=30, view_zenith=10)
    bands = (1e4 * seen).T.reshape(7, 6, 8).round()
    sun, state = np.full((6, 8), 3000), np.full((6, 8), CLEAR_LAND)
    bands[2, 0, 0], sun[0, 1], bands[:, 0, 2] = -28672, 8200, [5000, 100, 100, 4000, 100, 6000, 100]
    state[1, :5] = [CLEAR_LAND + bit for bit in (1, 1 << 2, 1 << 4, 1 << 10, 1 << 12)]
    angles = {"sur_refl_szen": sun, "sur_refl_vzen": 0 * sun + 1000, "sur_refl_raz": 0 * sun}
    layers = dict(zip(MODIS, bands, strict=True)) | angles | {"sur_refl_state_500m": state}
    write_tiff(tmp_path / "tile.tif", layers)
    path = study(tmp_path, 'reflectance = "tile.tif"\nmembers = 1024')
    assert "41 of 48" in command("check", path).output
    assert command("run", path).exit_code == 0
    expected = np.zeros((6, 8))
    expected[0, :3] = Flag.MISSING, Flag.STEEP_ANGLE, Flag.UNEXPLAINED
    expected[1, :5] = Flag.NOT_CLEAR_LAND
    with rasterio.open(tmp_path / "study-results" / "lai.tif") as file:
        assert file.transform.almost_equals(CORNER)
        assert file.crs.to_epsg() == 32632
        found = dict(zip(file.descriptions, file.read(), strict=True))
    np.testing.assert_array_equal(found["flag"], expected)
    np.testing.assert_array_equal(np.isnan(found["lai_mean"]), expected > 0)


def test_sentinel_2_comes_as_a_file_for_each_band_and_needs_its_offset(tmp_path):
    numbers = {"B04": [[1400, 0], [1500, 1600]], "B8A": [[5000, 0], [4000, 3000]]}
    files = [
        write_tiff(tmp_path / f"T32TMT_20220511_{name}_20m.tif", {name: values}, named=False)
        for name, values in (numbers | {"SCL": [[4, 0], [9, 5]]}).items()
    ]
    with pytest.raises(sd.InputError, match=r"offset = -0\.1"):
        read_scene(files, sun_zenith=30)
    with pytest.raises(sd.InputError, match="no sun zenith"):
        read_scene(files, scale=1e-4)
    scene = read_scene(files, sun_zenith=30, scale=1e-4, offset=-0.1).sortby("y", ascending=False)
    red = scene["reflectance"].sel(band="B04")
    np.testing.assert_allclose(red, [[0.04, np.nan], [0.05, 0.06]], atol=1e-6)
    np.testing.assert_array_equal(scene["clear"], [[True, False], [False, True]])


def test_columns_can_be_named_and_azimuths_given_apart(tmp_path):
    path = tmp_path / "plots.csv"
    path.write_text(
        "red,nir,SZA,VZA,saa,vaa,bad\n0.04,0.4,30,8,150,100,0\n0.05,0.3,31,7,150,280,1\n"
    )
    scene = read_scene(path, bands={"modis1": "red", "modis2": "nir"}, mask="bad")
    np.testing.assert_array_equal(scene["relative_azimuth"], [-50, 130])
    np.testing.assert_array_equal(scene["clear"], [True, False])


def test_spectra_that_are_no_canopys_fail_the_study(tmp_path, plots):
    table = pd.read_csv(plots).head(40).query("lai > 1")
    table.rename(columns={"modis2": "modis3", "modis3": "modis2"}).to_csv(tmp_path / "plots.csv")
    done = command("run", study(tmp_path, 'reflectance = "plots.csv"\nmembers = 1024'))
    assert done.exit_code == 1
    summary = json.loads((tmp_path / "study-results" / "summary.json").read_text())
    assert summary["retrieval"]["converged"] is False
    assert "lai" not in summary["retrieval"]


@pytest.mark.parametrize(
    ("table", "more", "words"),
    [
        ("red,nir,sza\n0.1,0.3,30", "", "Say which they are"),
        ("B04,B8A\n0.1,0.3", "", "Set `sun_zenith`"),
        ("B04,B8A,sza,vza\n0.1,0.3,30,8", "", "Set `relative_azimuth`"),
        ("B04,B8A,sza\n0.1,0.3,30\n0.1,high,30", "", "line 3, column 'B8A'"),
        ("B04,B8A,sza,SCL\n0.1,0.3,30,9", "", "not clear land"),
        ("B04,B8A,sza\n0.1,0.3,30", 'measured = "lai"', "nothing named 'lai'"),
        ("B04,B8A,sza\n0.1,0.3,30", "[parameters]\nlai = [0, 30]", "lai reaches 30"),
        ("B04,B8A,sza\n0.1,0.3,30", "[parameters]\nlai = 3", "no doubt about lai"),
        ("B04,B8A,sza\n0.1,0.3,30", "[parameters]\nchlorophyl = 3", "mean 'chlorophyll'"),
    ],
)
def test_bad_input_is_explained(tmp_path, table, more, words):
    (tmp_path / "plots.csv").write_text(table)
    done = command("run", study(tmp_path, 'reflectance = "plots.csv"', more))
    assert done.exit_code == 2
    assert words in done.output
    assert "study.toml" in done.output


def test_a_damaged_tile_is_refused(tmp_path):
    (tmp_path / "tile.hdf").write_text("<html>Please log in</html>")
    with pytest.raises(sd.InputError, match="not a readable HDF4"):
        read_scene(tmp_path / "tile.hdf")


def test_the_modis_tile_reads_alike_in_both_formats(data):
    folder = data / "data" / "vegetation"
    hdf, tiff = (read_scene(next(folder.glob(f"MOD09A1*.{kind}"))) for kind in ("hdf", "tif"))
    for name in ("x", "y", "reflectance", "sun_zenith", "view_zenith", "relative_azimuth"):
        np.testing.assert_allclose(hdf[name], tiff[name], rtol=1e-6)
    assert hdf["clear"].sum() == tiff["clear"].sum() == 4249  # As the data's notes count them.


@pytest.mark.slow
def test_the_modis_tile_gives_a_map_that_follows_greenness(data):
    scene = read_scene(next((data / "data" / "vegetation").glob("MOD09A1*.hdf")))
    found = retrieve(scene)
    red, infrared = (
        scene["reflectance"].sel(band=band, drop=True) for band in ("modis1", "modis2")
    )
    table = found.data.assign(ndvi=(infrared - red) / (infrared + red)).to_dataframe()
    assert found.sound
    # With no field LAI, all that is known is that sparse ground has far less than green ground.
    sparse, green = (table.query(q)["lai_mean"].median() for q in ("ndvi < 0.5", "ndvi > 0.85"))
    assert sparse < green / 2
