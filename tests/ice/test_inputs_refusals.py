"""Bad input gives one message, with the file, the fault and a remedy."""

import ice_files as files
import numpy as np
import pytest
from ice_files import bedmachine, measures

from sounding.errors import InputError
from sounding.fields.mesh import Mesh
from sounding.models.ice.inputs import read_glacier


def with_units(data, name, units):
    return data.assign({name: data[name].assign_attrs(units=units)})


def projected(attrs):
    return measures().assign(coord_system=((), 0, attrs))


def square(corner, side=10e3):
    mesh = Mesh.rectangle((side, side), (4, 4))
    return Mesh(mesh.points + corner, mesh.triangles)


@pytest.mark.parametrize(
    ("geometry", "message"),
    [
        (
            lambda d: d.rename(thickness="thick"),
            "no variable holds the thickness.*bed, thick, surface",
        ),
        (lambda d: d.drop_vars("mask"), "no variable holds the mask"),
        (lambda d: with_units(d, "bed", "fathoms"), "variable bed: 'fathoms' are unknown units"),
        (lambda d: d.assign(mask=0 * d.mask), "no ice"),
        (lambda d: d.rename(x="lon", y="lat"), "no x axis.*degrees"),
        (lambda d: d.isel(x=[0, 2, 1]), "x: it neither rises nor falls"),
        (lambda d: d.assign(domain=0 * d.mask), "variable domain: it marks no cell"),
        (lambda d: d.assign_attrs({"ice_density (kg m-3)": 0.917}), "densities"),
        (lambda d: d.assign(mapping=((), 0, {"spatial_epsg": 1})), "projection cannot be read"),
    ],
)
def test_bad_geometry(tmp_path, geometry, message):
    with pytest.raises(InputError, match=f"geometry.nc.*{message}"):
        files.read(tmp_path, geometry(bedmachine()))


@pytest.mark.parametrize(
    ("velocities", "options", "message"),
    [
        (lambda: files.its_live_original().drop_vars("vy"), {}, "velocity along y.*vx, vx_err"),
        (lambda: measures().drop_vars("ERRY"), {}, "no variable holds an error"),
        (lambda: with_units(measures(), "VX", "knots"), {}, "variable VX: 'knots'.*m/yr"),
        (lambda: with_units(measures(), "VY", ""), {}, "variable VY: it has no units"),
        (lambda: measures().assign_coords(x=lambda d: d.x + 1e6), {}, "not overlap.*geometry.nc"),
        (lambda: projected(files.NORTH), {}, "projection .*EPSG:3413.* differs"),
        (lambda: projected(files.SOUTH | {"standard_parallel": -70.0}), {}, "-70.* differs"),
        (lambda: measures().where(False), {}, "no velocity on the ice"),
        (lambda: measures().assign(ERRX=lambda d: 0 * d.ERRX), {}, "only 0 of .* valid error"),
        (measures, {"error": "sigma"}, "no variable holds the error 'sigma'.*STDX"),
        (measures, {"year": 2012}, "single undated map"),
        (files.measures_series, {}, "several years.*1996, 2012"),
        (files.measures_by_year, {"year": 2013}, "no map for 2013.*1996"),
        (
            lambda: files.scattered().isel(point=[0, 1]),
            {"region": files.box(0, 4e4, 0, 2e4)},
            "span an area",
        ),
    ],
)
def test_bad_velocities(tmp_path, velocities, options, message):
    with pytest.raises(InputError, match=f"velocity.nc.*{message}"):
        files.read(tmp_path, velocities=velocities(), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"region": (0, 1e5, 0, 1e5)}, "does not overlap the region"),
        ({"region": (1, 0, 0, 1)}, r"region: .*\[xmin, xmax, ymin, ymax\]"),
        ({"region": [[0, 0], [1, 1], [1, 0], [0, 1]]}, "region: .*Self-intersection"),
        ({"region": files.box(34e3, 39e3, 6e3, 12e3)}, "region: .*icebergs"),
        ({"region": "absent.geojson"}, "absent.geojson: there is no such file"),
        ({"elements": 10**9}, "elements: .*5,000,000"),
        ({"resolution": 0.001}, "resolution: .*more than 5,000,000"),
        ({"resolution": 0.001, "elements": 1000}, "resolution: .*not 1,000"),
        ({"resolution": 1e5}, "narrower than its triangles"),
        ({"resolution": np.nan}, "resolution: "),
        ({"error": -1}, "error: .*positive"),
        ({"mesh": square(0)}, "does not overlap the mesh"),
        ({"mesh": square(files.CORNER - 5e3)}, "only part of the mesh"),
        ({"mesh": square(files.on_map([29e3, 0]))}, "mesh: only .* lies on ice"),
        ({"mesh": square(files.CORNER), "elements": 100}, "elements: .*own `mesh`"),
    ],
)
def test_bad_options(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        files.read(tmp_path, **options)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("v.nc", "<html>Please log in</html>", "not a readable NetCDF"),
        ("v.tif", "<html>Please log in</html>", "not a readable GeoTIFF"),
        ("v.csv", "east,north,vx,vy\n1,2,3,4\n", "x coordinate.*east, north"),
        ("v.csv", "x,y,vx,vy\n1,2,3,4\n1,two,3,4\n", "line 3, column 'y': 'two'"),
    ],
)
def test_bad_files(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_glacier(files.save(bedmachine(), tmp_path / "geometry.nc"), tmp_path / name)


def test_a_series_cannot_guide_the_mesh(tmp_path):
    guide = files.save(files.measures_series(), tmp_path / "guide.nc")
    with pytest.raises(InputError, match=r"guide.nc: .*several years.*mesh_velocity"):
        files.read(tmp_path, mesh_velocity=guide)
