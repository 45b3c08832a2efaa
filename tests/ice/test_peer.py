"""Against the numbers of FEniCS_ice (commit 3e1e8c6) on its own test cases."""

import numpy as np
import pytest
from ismip_c import ismip_c

import sounding as sd
from sounding.models.ice import Boundary, Glacier, IceSheet


@pytest.fixture(scope="module")
def stored(data):
    return np.load(data / "reference/ice/ismipc_30x30.npz")


def at_stored_drag(stored, hessian, **options):
    """The peer stopped short of the minimum, so our check of convergence is set aside."""
    problem = ismip_c(stored, **options)
    start = {"drag": stored["alpha_map"]}
    options = {"errors": "independent", "hessian": hessian, "eigenpairs": 100, "iterations": 0}
    posterior = sd.calibrate(*problem, start=start, **options)
    posterior.checks = []
    schedule = {"years": 30, "every": 7.5, "time_step": 0.25, "tolerance": 1e-10}
    return posterior, sd.forecast(problem[0], posterior, **schedule)["Q"].isel(time=slice(1, None))


def assert_close(found, expected, tolerance=1e-6):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def test_ismip_c_with_the_same_discretisation(stored):
    posterior, band = at_stored_drag(stored, "full")
    nodes = posterior.problem.nodal.index
    assert posterior.fit.cost() == pytest.approx(stored["J_map"], rel=1e-6)
    assert_close(posterior.fit.state["velocity"], stored["u_map"])
    assert_close(posterior.gaussian.here.gradient[nodes], stored["dJ_map"])
    areas = posterior.problem.fields["drag"].node_areas[nodes]
    assert_close(band["drag_sensitivity"][-1] * areas, stored["dQ"][-1])
    np.testing.assert_allclose(posterior.eigenpairs[0], stored["eigenvalues"], rtol=1e-6)
    series = {
        "prior_sd": (band["prior_sd"], stored["sigma_prior"]),
        "100 modes": (band["low_rank_sd"][-1], stored["sigma_post"]),
        "exact": (band["sd"], stored["check_sigma_post_all_modes"]),
        "mean": (band["mean"] - 1.6e15, stored["Q"][::30] - 1.6e15),
    }
    for name, (found, expected) in series.items():
        np.testing.assert_allclose(found, expected[1:], rtol=1e-6, err_msg=name)


def test_ismip_c_with_periodic_thickness(stored):
    posterior, band = at_stored_drag(stored, "gauss-newton", periodic_thickness=True)
    found = band["mean"][-1] - 1.6e15, band["prior_sd"][-1], band["sd"][-1]
    np.testing.assert_allclose(found, [1.3655e10, 4.1001e9, 5.9237e7], rtol=1e-4)
    expected = stored["check_eigenvalues_gauss_newton"][:100]
    np.testing.assert_allclose(posterior.eigenpairs[0], expected, rtol=1e-6)


def test_ismip_c_reaches_the_true_minimum(stored):
    posterior = sd.calibrate(
        *ismip_c(stored), start={"drag": stored["alpha_init"]}, errors="independent"
    )
    assert posterior.converged
    assert posterior.fit.cost() == pytest.approx(9982.587916, abs=0.5**2 / 2)


def test_a_grounded_stream_with_budd_sliding_and_a_front(data):
    """The grounding line is treated differently, so this agrees only to discretisation error."""
    stored = np.load(data / "reference/ice/ice_stream.npz")
    mesh = sd.Mesh(stored["xy"], stored["triangles"])
    at_sea = (mesh.points[mesh.boundary_edges, 0] > 19_999).all(axis=1)
    boundary = np.where(at_sea, Boundary.FRONT, Boundary.FIXED)
    glacier = Glacier(mesh, stored["bed"], stored["thickness"], 0, boundary, water_density=1030)
    found = IceSheet(glacier, "budd")(drag=stored["alpha_map"], stiffness=stored["beta_map"])
    assert_close(found["velocity"], stored["u_map"], tolerance=0.01)
