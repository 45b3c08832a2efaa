import numpy as np
import pytest
from glaciers import jittered
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from sounding import InputError, MaternField, Mesh


@pytest.mark.parametrize("lumped", [True, False])
def test_the_covariance_is_matern(lumped):
    mesh = Mesh.rectangle((16, 16), (160, 160))
    distance = np.linalg.norm(mesh.points - 8, axis=1)
    covariance = MaternField(mesh, 0, sd=3, length=1, lumped=lumped).covariance(
        1.0 * (distance == 0)
    )
    near = (distance > 0) & (distance < 4)
    assert covariance.max() == pytest.approx(9, rel=0.01)
    np.testing.assert_allclose(
        covariance[near], 9 * distance[near] * special.k1(distance[near]), atol=0.09
    )


@pytest.mark.parametrize("lumped", [True, False])
def test_standard_normal_coordinates_give_that_covariance(lumped):
    field = MaternField(jittered((3, 2), (6, 4)), 5, sd=2, length=1, lumped=lumped)
    root = field.from_normal(np.eye(field.size)) - 5
    covariance = field.covariance(np.eye(35))
    np.testing.assert_allclose(root.T @ root, covariance, atol=1e-10)
    np.testing.assert_allclose(field.precision(covariance), np.eye(35), atol=1e-10)


@pytest.mark.parametrize("length", [0.5, 1, 2])
def test_the_variance_is_the_same_on_edges_and_in_corners(length):
    """With no flux across the boundary, the sd would be 1.4 times too large there, and 2 times."""
    mesh = Mesh.rectangle((8, 8), (80, 80))
    nodes = np.r_[np.arange(0, 41, 2), 81 * np.arange(0, 41, 2) + 40, 82 * np.arange(0, 41, 2)]
    units = 1.0 * (np.arange(81**2)[:, None] == nodes)
    variances = np.sum(units * MaternField(mesh, 0, 3, length).covariance(units), axis=0)
    np.testing.assert_allclose(np.sqrt(variances), 3, rtol=0.07)


@given(st.floats(0.1, 1000), st.floats(0.1, 1), st.integers(0, 100))
def test_a_positive_field_is_positive_and_maps_back(mean, spread, seed):
    field = MaternField(Mesh.rectangle((3, 2), (6, 4)), mean, spread * mean, 1, positive=True)
    normal = np.random.default_rng(seed).standard_normal((2, field.size))
    values = field.from_normal(normal)
    assert values.min() > 0
    np.testing.assert_allclose(field.to_normal(values), normal, atol=1e-6)


def test_a_mesh_whose_sides_do_not_match_cannot_be_periodic():
    mesh = Mesh.rectangle((3, 2), (3, 2))
    points = mesh.points.copy()
    points[4, 1] += 0.1
    with pytest.raises(InputError, match="opposite sides"):
        Mesh(points, mesh.triangles).periodic()
