import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from sounding.io import rasters
from sounding.io.grids import Box, Grid
from sounding.io.maps import open_raster

X, Y = 100.0 * np.arange(40), 50.0 * np.arange(30)


def plane(x, y):
    return 1 + 2 * x + 3 * y


@pytest.fixture(scope="module")
def orientations(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rasters")
    data = xr.Dataset({"height": (("y", "x"), plane(*np.meshgrid(X, Y)))}, {"x": X, "y": Y})
    backwards = slice(None, None, -1)
    forms = [data, data.isel(y=backwards), data.isel(x=backwards).transpose().expand_dims("time")]
    for index, form in enumerate(forms):
        form.to_netcdf(folder / f"{index}.nc")
    return sorted(folder.iterdir())


@given(st.integers(0, 2), st.floats(0, 3000), st.floats(0, 1000), st.integers(4, 100))
def test_a_window_has_the_right_values_however_it_is_stored(orientations, form, x, y, cells):
    box = Box(x, x + 500, y, y + 300)
    with pytest.MonkeyPatch.context() as patch, open_raster(orientations[form]) as raster:
        patch.setattr(rasters, "_CELLS_IN_A_STRIP", 50)
        whole, thinned = raster.read("height", box), raster.thinned(box, cells).read("height", box)
    for grid in (whole, thinned):
        np.testing.assert_allclose(grid.values, plane(*np.meshgrid(grid.x, grid.y)))
    corners = np.array([[box.xmin, box.ymin], [box.xmax, box.ymax]])
    np.testing.assert_allclose(whole.linear(corners), plane(*corners.T))
    assert whole.values.size <= 13 * 12


def test_no_data_codes_are_gaps_even_when_undeclared(tmp_path):
    stored = np.array([[32767, -32767], [-9999, 300]], "int16")
    xr.Dataset({"v": (("y", "x"), stored)}, {"x": X[:2], "y": Y[:2]}).to_netcdf(tmp_path / "v.nc")
    with open_raster(tmp_path / "v.nc") as raster:
        squared = raster.read("v", raster.box).values ** 2
    np.testing.assert_array_equal(squared, [[np.nan, np.nan], [np.nan, 90_000]])


def test_masks_are_never_blended():
    mask = Grid(X[:2], Y[:2], np.array([[0, 2], [0, 2]]))
    points = np.array([[49.0, 0], [51, 0], [151, 0]])
    np.testing.assert_array_equal(mask.nearest(points, outside=-1), [0, 2, -1])
