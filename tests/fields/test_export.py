import meshio
import numpy as np
import pytest
import xarray as xr
from glaciers import jittered
from pyproj import CRS

import sounding as sd
from sounding.io.maps import open_raster

WHOLE = jittered((40e3, 30e3), (8, 6))
MESH = sd.Mesh(WHOLE.points + np.array([-1.5e6, -4e5]), WHOLE.triangles[10:])


def plane(x, y):
    return (x + 1.5e6 - 2 * (y + 4e5)) / 1e3


@pytest.fixture(scope="module")
def fields():
    height = plane(*MESH.points.T)
    variables = {
        "height": ("node", height, {"units": "m"}),
        "flow": (("node", "component"), np.column_stack([height, -height])),
        "number": ("cell", np.arange(len(MESH.areas), dtype=float)),
    }
    return MESH.attach(xr.Dataset(variables, attrs={"crs": "EPSG:3031"}))


@pytest.mark.parametrize("name", ["fields.nc", "fields.tif"])
def test_a_grid_is_placed_and_read_back(fields, tmp_path, name):
    if name.endswith("tif"):
        pytest.importorskip("rasterio")
    sd.export(fields, tmp_path / name, spacing=700)
    with open_raster(tmp_path / name) as raster:
        assert raster.crs.equals(CRS("EPSG:3031")) and raster.variables["height"]["units"] == "m"
        grids = {key: raster.read(key, raster.box) for key in ("height", "flow_y", "number")}
    x, y = np.meshgrid(grids["height"].x, grids["height"].y)
    cells = MESH.locate(np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)
    exact = {"height": plane(x, y), "flow_y": -plane(x, y), "number": cells}
    for key, grid in grids.items():
        np.testing.assert_allclose(grid.values, np.where(cells < 0, np.nan, exact[key]), atol=1e-4)


def test_vtk_keeps_the_mesh(fields, tmp_path):
    sd.export(fields, tmp_path / "fields.vtu")
    found = meshio.read(tmp_path / "fields.vtu")
    np.testing.assert_allclose(found.point_data["height"], plane(*found.points.T[:2]))
    np.testing.assert_array_equal(found.cells_dict["triangle"], MESH.triangles)
    np.testing.assert_array_equal(found.cell_data["number"][0], fields["number"])


@pytest.mark.parametrize(("name", "spacing"), [("a.png", None), ("a.nc", 0.5), ("a.nc", 1e6)])
def test_a_bad_request_leaves_no_file(fields, tmp_path, name, spacing):
    with pytest.raises(sd.InputError):
        sd.export(fields, tmp_path / name, spacing)
    assert not list(tmp_path.iterdir())
