"""The region, the mesh, its boundaries and the geometry on it."""

import json

import ice_files as files
import numpy as np
import pytest
import xarray as xr
from pyproj import Proj

from sounding.fields.mesh import Mesh
from sounding.fields.meshing import pieces
from sounding.models.ice.glacier import Boundary

ICE_AREA = files.FRONT * files.WALL - np.pi * files.NUNATAK_RADIUS**2
TRIANGLE = files.CORNER + np.array([[13e3, 2e3], [29e3, 2e3], [13e3, 16e3]])


@pytest.fixture(scope="module")
def glacier(tmp_path_factory):
    return files.read(tmp_path_factory.mktemp("glacier"), elements=4000)[0]


def edge_positions(glacier):
    return files.local(glacier.mesh.points[glacier.mesh.boundary_edges].mean(axis=1))


def sizes(glacier):
    return np.linalg.norm(glacier.mesh.normals, axis=2).mean(axis=1)


def above_flotation(glacier):
    """At each corner of each cell."""
    ratio = glacier.ice_density / glacier.water_density
    return glacier.thickness[:, None] + glacier.bed[glacier.mesh.triangles] / ratio


def assert_boundaries_are_right(glacier):
    s, t = edge_positions(glacier)
    rock = (t > files.WALL - 100) | (np.hypot(s - 9e3, t - 9e3) < 2.5e3)
    expected = np.select([rock, s > files.FRONT - 100], [Boundary.LAND, Boundary.FRONT], 0)
    clear_of_corners = np.hypot(np.minimum(s, files.FRONT - s), np.minimum(t, files.WALL - t)) > 800
    assert (glacier.boundary == expected)[clear_of_corners].all()


def test_the_mesh_covers_the_ice_but_not_the_iceberg_or_the_nunatak(glacier):
    assert glacier.mesh.areas.sum() == pytest.approx(ICE_AREA, rel=0.003)
    assert (glacier.mesh.locate(files.on_map([files.ICEBERG, files.NUNATAK])) < 0).all()
    assert 4000 <= len(glacier.mesh.triangles) <= 4200


def test_boundaries_are_classified_by_what_lies_beyond(glacier):
    assert set(glacier.boundary) == {Boundary.FIXED, Boundary.FRONT, Boundary.LAND}
    assert_boundaries_are_right(glacier)


def test_thickness_has_no_ramp_at_the_edge_of_the_ice(glacier):
    truth = files.thickness(*files.local(glacier.mesh.centroids))
    np.testing.assert_allclose(glacier.thickness, truth, atol=0.015 * 500)


def test_map_scale_is_the_projections(glacier):
    latitude = Proj(3031)(*glacier.mesh.centroids.T, inverse=True)[1]
    on_a_sphere = (1 + np.sin(np.radians(71))) / (1 - np.sin(np.radians(latitude)))
    np.testing.assert_allclose(glacier.map_scale, on_a_sphere, rtol=1e-4)


def test_a_rough_bed_leaves_the_surface_smooth(tmp_path):
    data = files.bedmachine()
    bumps = np.random.default_rng(0).uniform(0, 200, data.bed.shape) * (data.mask.values == 2)
    data.bed.values += bumps
    data.thickness.values -= bumps
    glacier, _ = files.read(tmp_path, data)
    s, t = files.local(glacier.mesh.centroids)
    inland = (s < 18e3) & (s > 3e3) & (np.hypot(s - 9e3, t - 9e3) > 4.5e3)
    surface = glacier.thickness + glacier.bed[glacier.mesh.triangles].mean(axis=1)
    truth = files.bed(s, t) + files.thickness(s, t)
    np.testing.assert_allclose(surface[inland], truth[inland], atol=1e-3)


@pytest.mark.parametrize("shift", [-60, 100])
def test_the_mask_decides_what_floats(tmp_path, shift):
    data = files.bedmachine()
    data.bed.values += shift
    glacier, _ = files.read(tmp_path, data.drop_vars("surface"), elements=3000)
    s = files.local(glacier.mesh.points)[0][glacier.mesh.triangles]
    assert (above_flotation(glacier)[s.min(axis=1) > files.GROUNDING_LINE + 250] < 0).all()
    assert (
        above_flotation(glacier).mean(axis=1)[s.max(axis=1) < files.GROUNDING_LINE - 1] > 0
    ).all()


def test_ice_stays_positive_where_it_is_thin_or_missing(tmp_path):
    data = files.bedmachine()
    data.thickness[20:36, 26:38] = 0
    data.thickness[10:14, 44:50] = np.nan
    assert files.read(tmp_path, data, elements=3000)[0].thickness.min() == pytest.approx(1)


@pytest.mark.parametrize(
    ("meaning", "is_ice"),
    [("lake_vostok", True), ("periphery_glaciers", True), ("non_greenland_land", False)],
)
def test_mask_code_four_follows_its_meaning(tmp_path, meaning, is_ice):
    data = files.bedmachine()
    data.mask[10:20, 26:36] = 4
    data.mask.attrs["flag_meanings"] = files.MEANINGS.replace("lake_vostok", meaning)
    glacier, _ = files.read(tmp_path, data)
    assert (glacier.mesh.locate(files.on_map([[15.5e3, 12.5e3]]))[0] >= 0) == is_ice


def test_a_domain_that_stops_a_cell_short_of_the_sea_still_has_a_front(tmp_path):
    data = files.bedmachine()
    s = data.x - files.CORNER[0]
    data["domain"] = ((s > 14e3) & (s < files.FRONT - 500) & (data.mask > 1)).astype("int8")
    glacier, _ = files.read(tmp_path, data)
    s, t = edge_positions(glacier)
    middle = (t > 1e3) & (t < 17e3)
    assert (
        glacier.boundary[middle] == np.where(s > 20e3, Boundary.FRONT, Boundary.FIXED)[middle]
    ).all()
    assert glacier.mesh.areas.sum() == pytest.approx(17.5e3 * 18e3, rel=0.005)


def test_a_floe_held_by_too_thin_a_neck_is_dropped(tmp_path):
    data = files.bedmachine()
    data.mask[21, 64:70], data.thickness[21, 64:70] = 3, 300
    glacier, _ = files.read(tmp_path, data, resolution=1200)
    assert pieces(glacier.mesh).max() == 0
    assert glacier.mesh.locate(files.on_map([files.ICEBERG]))[0] < 0


def test_without_a_region_the_mesh_stops_where_velocities_do(tmp_path):
    data = files.measures()
    s = data.x - files.CORNER[0]
    glacier, _ = files.read(
        tmp_path, velocities=data[["VX", "VY"]].where((s > 17e3) & (s < 31e3), 0)
    )
    s, t = edge_positions(glacier)
    assert (s.min(), s.max()) == pytest.approx((17e3, files.FRONT), abs=500)
    assert (glacier.boundary[(s > 31e3) & (abs(t - 9e3) < 8e3)] == Boundary.FRONT).all()


def as_geojson(folder, vertices):
    ring = np.vstack([vertices, vertices[:1]]).tolist()
    feature = {
        "type": "Feature",
        "properties": {},
        "geometry": {"type": "Polygon", "coordinates": [ring]},
    }
    path = folder / "basin.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": [feature]}))
    return path


def as_mask(folder, vertices):
    data, s, t = files.lattice(200)
    inside = (
        Mesh(vertices - files.CORNER, [[0, 1, 2]]).locate(np.column_stack([s.flat, t.flat])) >= 0
    )
    files.add(
        data,
        {"thwaites": np.where(inside.reshape(s.shape), 1, np.nan)},
        {},
        dtype="uint8",
        _FillValue=0,
    )
    return files.save(data, folder / "basin.nc")


def in_degrees(folder, vertices):
    return as_geojson(folder, np.column_stack(Proj(3031)(*vertices.T, inverse=True)))


@pytest.mark.parametrize(
    "form", [lambda _, vertices: vertices.tolist(), as_geojson, in_degrees, as_mask]
)
def test_polygons_and_masks(tmp_path, form):
    glacier, observed = files.read(tmp_path, region=form(tmp_path, TRIANGLE))
    assert glacier.mesh.areas.sum() == pytest.approx(16e3 * 14e3 / 2, rel=0.03)
    centre = np.average(glacier.mesh.centroids, axis=0, weights=glacier.mesh.areas)
    np.testing.assert_allclose(centre, TRIANGLE.mean(axis=0), atol=200, rtol=0)
    assert (glacier.boundary == Boundary.FIXED).all()
    assert (glacier.mesh.locate(np.column_stack([observed.values.x, observed.values.y])) >= 0).all()


def test_a_box_keeps_its_corners(tmp_path):
    glacier, _ = files.read(tmp_path, region=files.box(13_100, 27_100, 3_050, 15_050))
    assert glacier.mesh.areas.sum() == pytest.approx(14e3 * 12e3, rel=1e-9)


def test_a_cut_is_fixed_right_up_to_the_front(tmp_path):
    glacier, _ = files.read(tmp_path, region=files.box(26e3, 34e3, 3e3, 7e3))
    s, t = edge_positions(glacier)
    on_cut = np.isclose(abs(t - 5e3), 2e3) | np.isclose(s, 26e3)
    assert (glacier.boundary == np.where(on_cut, Boundary.FIXED, Boundary.FRONT)).all()


def test_the_mesh_is_finest_at_the_margins_and_where_the_guide_shears(tmp_path):
    guide, _, t = files.lattice(450)
    files.add(guide, {"vx": 900 + 800 * np.tanh((t - 4e3) / 600), "vy": 0 * t}, files.SPEED)
    glacier, _ = files.read(
        tmp_path, resolution=400, mesh_velocity=files.save(guide, tmp_path / "guide.nc")
    )
    s, t = files.local(glacier.mesh.centroids)
    for margin in (abs(s - files.GROUNDING_LINE) < 150, s > files.FRONT - 150):
        assert np.median(sizes(glacier)[margin]) == pytest.approx(400, rel=0.2)
    calm, sheared = (
        np.median(sizes(glacier)[at & (s < 15e3)]) for at in (t > 13e3, abs(t - 4e3) < 150)
    )
    assert calm > 3 * sheared


def test_a_count_and_a_resolution_together(tmp_path):
    glacier, _ = files.read(tmp_path, elements=7000, resolution=120)
    at_front = files.local(glacier.mesh.centroids)[0] > files.FRONT - 100
    assert 7000 <= len(glacier.mesh.triangles) <= 7350
    assert np.median(sizes(glacier)[at_front]) == pytest.approx(120, rel=0.2)


def test_the_same_files_give_the_same_glacier(tmp_path, glacier):
    xr.testing.assert_identical(
        files.read(tmp_path, elements=4000)[0].to_dataset(), glacier.to_dataset()
    )


def test_the_users_mesh_is_kept_and_classified(tmp_path, glacier):
    again, _ = files.read(
        tmp_path, mesh=files.save(glacier.mesh.to_dataset(), tmp_path / "mesh.nc")
    )
    np.testing.assert_array_equal(again.mesh.triangles, glacier.mesh.triangles)
    np.testing.assert_allclose(again.thickness, glacier.thickness)
    assert_boundaries_are_right(again)
