import meshio
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from sounding.errors import InputError
from sounding.fields.mesh import Mesh
from sounding.fields.mesh_files import read_mesh
from sounding.fields.meshing import pieces, renumber, triangulate, with_count
from sounding.fields.outlines import trace
from sounding.fields.polishing import angles
from sounding.io.grids import Grid

SQUARE = shapely.box(0, 0, 100, 100)


def uniform(area, length):
    return triangulate(area, lambda points: np.full(len(points), length), length)


def as_polygon(mesh):
    return shapely.coverage_union_all(shapely.polygons(mesh.points[mesh.triangles]))


@given(st.integers(0, 10**6), st.floats(0.8, 3), st.floats(0.4, 1.5), st.floats(1, 5))
def test_any_mask_gives_a_sound_mesh(seed, smoothness, finest, contrast):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(30, 30)), smoothness)
    area = trace(Grid(np.arange(30.0) - 3000, np.arange(30.0), noise > np.quantile(noise, 0.25)))
    mesh = triangulate(area, lambda points: np.full(len(points), finest * contrast), finest)
    assert np.degrees(angles(mesh.points[mesh.triangles])).min() >= 15
    assert np.bincount(mesh.boundary_edges[:, 0]).max() == 1
    assert np.unique(mesh.triangles).size == len(mesh.points)
    assert as_polygon(mesh).is_valid
    assert as_polygon(mesh).symmetric_difference(area).area < 0.3 * finest * area.length


def test_tracing_removes_the_staircase():
    axis = np.arange(-30.0, 31)
    disc = trace(Grid(axis, axis, np.hypot(*np.meshgrid(axis, axis)) < 25))
    assert disc.area == pytest.approx(np.pi * 25**2, rel=0.02)
    assert disc.length == pytest.approx(2 * np.pi * 25, rel=0.02)  # A staircase is 27 % longer.


def test_edges_follow_the_size_field():
    def size(points):
        return 1 + points[:, 0] / 20

    mesh = triangulate(SQUARE, size, 1)
    ratio = np.linalg.norm(mesh.normals, axis=2).mean(axis=1) / size(mesh.centroids)
    assert np.median(ratio) == pytest.approx(1, abs=0.05)
    assert np.quantile(ratio, [0.01, 0.99]) == pytest.approx(1, abs=0.4)  # MMG's own band.
    assert mesh.areas.sum() == pytest.approx(SQUARE.area)


def test_holes_are_kept_unless_they_are_too_small():
    area = SQUARE - shapely.Point(30, 30).buffer(10) - shapely.Point(70, 70).buffer(2)
    assert (uniform(area, 4).locate(np.array([[30, 30], [70, 70]])) >= 0).tolist() == [False, True]


def test_squares_that_touch_at_a_corner_share_no_node():
    mesh = uniform(SQUARE | shapely.box(100, 100, 200, 200), 10)
    labels = pieces(mesh)
    assert not np.intersect1d(mesh.triangles[labels == 0], mesh.triangles[labels > 0]).size
    assert mesh.areas.sum() == pytest.approx(2 * SQUARE.area, rel=0.01)


@pytest.mark.parametrize("cells", [300, 1000, 7000])
def test_a_count_is_met_and_barely_exceeded(cells):
    mesh = with_count(lambda length: uniform(shapely.Point(0, 0).buffer(50), length), cells, 5)
    assert cells <= len(mesh.triangles) <= 1.05 * cells


def test_renumbering_brings_neighbours_together():
    mesh = uniform(SQUARE, 2)
    ordered = renumber(mesh)
    assert np.ptp(ordered.triangles, axis=1).max() < 3 * np.sqrt(len(mesh.points))
    np.testing.assert_allclose(np.sort(ordered.areas), np.sort(mesh.areas))


@pytest.mark.parametrize("name", ["mesh.msh", "mesh.vtu", "mesh.nc"])
def test_mesh_files(tmp_path, name):
    mesh, path = Mesh.rectangle((3, 2), (3, 2)), tmp_path / name
    if path.suffix == ".nc":
        ugrid = mesh.to_dataset()
        ugrid["cell_nodes"] = (ugrid.cell_nodes + 1).T.assign_attrs(start_index=1)
        ugrid.to_netcdf(path)
    else:
        points = np.pad(mesh.points, [(1, 0), (0, 1)])  # With heights, and an unused first node.
        cells = [("line", mesh.boundary_edges + 1), ("triangle", mesh.triangles + 1)]
        meshio.write_points_cells(
            path, points, cells, file_format={".msh": "gmsh22"}.get(path.suffix)
        )
    np.testing.assert_array_equal(read_mesh(path).points, mesh.points)
    np.testing.assert_array_equal(read_mesh(path).triangles, mesh.triangles)


def test_bad_mesh_files(tmp_path):
    (tmp_path / "text.msh").write_text("not a mesh")
    with pytest.raises(InputError, match=r"text.msh: it cannot be read"):
        read_mesh(tmp_path / "text.msh")
    corners = np.array([[0.0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])
    meshio.write_points_cells(tmp_path / "quads.vtu", corners, [("quad", [[0, 1, 2, 3]])])
    with pytest.raises(InputError, match=r"quads.vtu: .*triangles"):
        read_mesh(tmp_path / "quads.vtu")
