"""Every layout of velocities gives back the field that was written to it."""

from functools import partial

import ice_files as files
import numpy as np
import pytest
from pyproj import Proj

from sounding.models.ice import velocities
from sounding.models.ice.inputs import read_glacier

MAGNITUDE = 5 / np.sqrt(2)


def positions(observed):
    return files.local(np.column_stack([observed.values.x, observed.values.y]))


def assert_is_the_true_field(observed, tolerance=1e-3):
    s, t = positions(observed)
    np.testing.assert_allclose(observed.values, files.velocity(s, t), atol=tolerance)
    assert (s < files.FRONT).all() and (t < files.WALL).all()


@pytest.mark.parametrize(
    ("layout", "year", "spacing", "errors", "rounding"),
    [
        (files.its_live_original, None, 240, (3, 4), 0),
        (files.its_live_nsidc, None, 240, (3, 4), 0.5),
        (files.its_live_v2, None, 120, (3, 4), 0),
        (files.measures, None, 450, (3, 4), 0),
        (files.measures_first_release, None, 450, MAGNITUDE, 0),
        (files.measures_by_year, 2012, 450, MAGNITUDE, 0),
        (partial(files.measures_by_year, rows_follow_axis=False), 2012, 450, MAGNITUDE, 0),
        (files.measures_series, 2012, 450, (3, 4), 0),
        (lambda: files.measures().sortby("y").transpose("x", "y"), None, 450, (3, 4), 0),
    ],
)
def test_gridded_layouts(tmp_path, layout, year, spacing, errors, rounding):
    glacier, observed = files.read(tmp_path, velocities=layout(), year=year)
    assert_is_the_true_field(observed, rounding + 1e-3)
    np.testing.assert_allclose(observed.error, np.broadcast_to(errors, observed.error.shape), 1e-6)
    patch = np.pi * 1_500**2
    seen = glacier.mesh.areas.sum() - patch
    assert observed.values.sizes["point"] * spacing**2 == pytest.approx(seen, rel=0.02)
    assert observed.values.dropped_no_velocity * spacing**2 == pytest.approx(patch, rel=0.3)
    # A node in the patch takes a value from up to 1.5 km and a cell away.
    truth = files.velocity(*files.local(glacier.mesh.points))
    np.testing.assert_allclose(glacier.velocity, truth, atol=0.02 * (1_500 + spacing))


@pytest.mark.parametrize(
    ("layout", "choice", "errors", "source"),
    [
        (files.measures, "STD", (6, 8), "STDX and STDY"),
        (files.measures, ("STDX", "ERRY"), (6, 4), "STDX and ERRY"),
        (files.measures, 7, (7, 7), "a constant 7 m/yr"),
        (files.its_live_original, "v_err", (9 / np.sqrt(2),) * 2, "v_err / √2"),
        (files.its_live_nsidc, "err * sqrt(count)", (15, 20), "vx_err and vy_err × √count"),
    ],
)
def test_the_error_can_be_chosen_and_is_recorded(tmp_path, layout, choice, errors, source):
    _, observed = files.read(tmp_path, velocities=layout(), error=choice)
    np.testing.assert_allclose(observed.error, np.broadcast_to(errors, observed.error.shape), 1e-6)
    assert observed.values.error_source == source
    assert_is_the_true_field(observed, 0.501)


def test_a_product_without_errors_has_none(tmp_path):
    _, observed = files.read(tmp_path, velocities=files.measures()[["VX", "VY"]])
    assert observed.error is None
    assert_is_the_true_field(observed)


def test_errors_rounded_to_zero_keep_their_points(tmp_path):
    data = files.its_live_v2()
    data.vx_error.values[data.vx_error.values == 3] = 0
    _, observed = files.read(tmp_path, velocities=data)
    assert observed.values.dropped_no_error == 0
    assert (observed.error.sel(component="x") == 0.5).all()
    assert "stored 0" in observed.values.error_source


def test_tiny_errors_are_kept_and_invalid_ones_are_counted(tmp_path):
    data = files.measures()
    data.ERRX[30, 10:13] = [1e-6, 0, -1]
    _, observed = files.read(tmp_path, velocities=data)
    assert observed.error.min() == pytest.approx(1e-6)
    assert observed.values.dropped_no_error == 2


def test_units_are_converted(tmp_path):
    data = files.measures()
    for name in ("VX", "VY", "ERRX", "ERRY"):
        data[name] = (data[name] / 365.25).assign_attrs(units="m/day")
    data["x"] = (data.x / 1000).assign_attrs(units="km")
    _, observed = files.read(tmp_path, velocities=data)
    assert_is_the_true_field(observed)
    np.testing.assert_allclose(observed.error[0], [3, 4], 1e-6)


def test_an_epoch_is_picked_from_a_time_axis(tmp_path):
    series = files.measures_series().drop_vars(["YEAR1", "YEAR2"]).rename_dims(z="time")
    series["time"] = ("time", [100, 4500], {"units": "days since 2000-01-01"})
    assert_is_the_true_field(files.read(tmp_path, velocities=series, year=2012)[1])


def test_a_very_fine_grid_is_thinned_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(velocities, "MOST_VELOCITIES", 10_000)
    _, observed = files.read(tmp_path, velocities=files.its_live_v2())
    assert_is_the_true_field(observed)
    assert np.diff(np.unique(observed.values.x)) == pytest.approx(360)
    assert "one row and column in 3" in observed.values.product


@pytest.mark.parametrize("separate", [False, True])
def test_geotiff(tmp_path, separate):
    like, vx, vy, constant = files.surveyed(450, np.nan)
    bands = [vx, vy, constant(3), constant(4)]
    groups = [[band] for band in bands] if separate else [bands]
    paths = [files.save_geotiff(tmp_path / f"{i}.tif", g, like) for i, g in enumerate(groups)]
    _, observed = files.read(tmp_path, velocities=paths if separate else paths[0])
    assert_is_the_true_field(observed)
    assert (observed.error == [3, 4]).all()


@pytest.mark.parametrize("form", ["netcdf", "csv", "degrees"])
def test_points(tmp_path, form):
    data = files.scattered()
    table, path = data.to_dataframe(), tmp_path / "points.csv"
    if form == "degrees":
        table["Lon"], table["Lat"] = Proj(3031)(table.pop("x"), table.pop("y"), inverse=True)
        table["VX (m/day)"] = table.pop("vx") / 365.25
    table.to_csv(path, index=False)
    geometry = files.bedmachine().drop_vars("mapping")
    glacier, observed = files.read(tmp_path, geometry, data if form == "netcdf" else path)
    assert_is_the_true_field(observed)
    on_ice = (files.mask(*files.local(np.column_stack([data.x, data.y]))) >= 2).sum()
    assert observed.values.sizes["point"] + observed.values.dropped_outside_mesh == pytest.approx(
        on_ice, abs=5
    )
    assert glacier.mesh.areas.sum() == pytest.approx(32e3 * 18e3 - np.pi * 2e3**2, rel=0.02)
    misses = glacier.velocity - files.velocity(*files.local(glacier.mesh.points))
    assert np.median(np.abs(misses)) < 1e-3


def test_real_annual_maps(data):
    folder = data / "data/ice"
    paths = folder / "amundsen_geometry.nc", folder / "amundsen_velocity_annual.nc"
    mosaic = folder / "amundsen_velocity.nc"
    _, observations = read_glacier(*paths, year=2012, mesh_velocity=mosaic, elements=3000)
    assert 3_000 < observations["velocity"].values.sizes["point"] <= 3_443
