"""Further maps, sampled on the mesh."""

import ice_files as files
import numpy as np
import pytest
import xarray as xr

from sounding.errors import InputError
from sounding.models.ice.inputs import read_map
from sounding.models.ice.sampling import read_series

SECONDS = 365.25 * 86400


@pytest.fixture(scope="module")
def glacier(tmp_path_factory):
    return files.read(tmp_path_factory.mktemp("glacier"))[0]


def slope(s, t):
    return 0.5 + 1e-5 * s - 2e-5 * t


def saved(folder, units="m/yr", field=slope, **others):
    data, s, t = files.lattice(1000, margin=2000)
    files.add(data, {"smb": field(s, t), "other": 0 * s}, {"units": units})
    return files.save(data.assign(others), folder / "map.nc")


@pytest.mark.parametrize("at", ["node", "cell"])
@pytest.mark.parametrize(
    ("units", "quantity", "factor"),
    [("kg m-2 s-1", "rate", SECONDS / 917), ("Pa s^(1/3)", "hardness", SECONDS ** (-1 / 3))],
)
def test_a_map_is_interpolated_and_converted(tmp_path, glacier, at, units, quantity, factor):
    values = read_map(
        saved(tmp_path, units), glacier, quantity=quantity, at=at, names=["acab", "smb"]
    )
    points = glacier.mesh.points if at == "node" else glacier.mesh.centroids
    np.testing.assert_allclose(values, factor * slope(*files.local(points)))


def test_a_geotiff_needs_no_name_or_units(tmp_path, glacier):
    like, s, t = files.lattice(1000, margin=2000)
    values = read_map(
        files.save_geotiff(tmp_path / "smb.tif", [slope(s, t)], like), glacier, quantity="rate"
    )
    np.testing.assert_allclose(values, slope(*files.local(glacier.mesh.centroids)), 1e-6)


def test_a_map_of_the_shelf_alone_is_filled_from_the_nearest_value(tmp_path, glacier):
    path = saved(tmp_path, field=lambda s, t: np.where(s > files.GROUNDING_LINE, s, np.nan))
    s, _ = files.local(glacier.mesh.centroids)
    np.testing.assert_allclose(
        read_map(path, glacier, variable="smb", quantity="rate"), s.clip(min=20_500)
    )


def test_a_masks_gaps_are_outside_it(tmp_path, glacier):
    path = saved(tmp_path, "", lambda s, t: np.where(s < 5_000, 1, np.nan))
    s, _ = files.local(glacier.mesh.centroids)
    np.testing.assert_array_equal(
        read_map(path, glacier, variable="smb", quantity="mask"), s < 5_000
    )


@pytest.mark.parametrize(
    ("changes", "variable", "message"),
    [
        ({}, None, "several variables.*smb, other"),
        ({}, "smbb", "Did you mean 'smb'"),
        ({"units": "m"}, "smb", "unknown units for a rate"),
        ({"field": lambda s, t: np.where(s < 3_000, 1, np.nan)}, "smb", "covers only 1?.%"),
        ({"mapping": ((), 0, files.NORTH)}, "smb", "projection"),
        ({"smb": (("time", "y", "x"), np.ones((2, 24, 44)))}, "smb", "several layers along time"),
    ],
)
def test_bad_maps(tmp_path, glacier, changes, variable, message):
    with pytest.raises(InputError, match=f"map.nc.*{message}"):
        read_map(saved(tmp_path, **changes), glacier, variable=variable, quantity="rate")


@pytest.mark.parametrize(
    ("axis", "attrs"),
    [
        ([2000, 2001, 2002, 2003], {}),
        ([0, 360, 720, 1080], {"units": "days since 2000-01-01", "calendar": "360_day"}),
        ([0, 12, 24, 36], {"units": "months since 2000-01-01"}),
    ],
)
def test_a_series_of_maps_is_read_by_its_dates(tmp_path, glacier, axis, attrs):
    data, s, _ = files.lattice(1000, margin=2000)
    files.add(data, {"smb": 0 * s}, {"units": "m/yr"})
    rising = data["smb"] + xr.DataArray([1.0, 2, 3, 4], {"time": ("time", axis, attrs)})
    path = files.save(data.assign(smb=rising.assign_attrs(units="m/yr")), tmp_path / "map.nc")
    series = read_series(path, glacier, 2001, 2, quantity="rate", names=["smb"])
    assert {year: maps.mean() for year, maps in series.items()} == {-1: 1, 0: 2, 1: 3, 2: 4}
    with pytest.raises(InputError, match="2000 to 2003"):
        read_series(path, glacier, 2001, 40, quantity="rate", names=["smb"])
