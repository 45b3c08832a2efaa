"""The generic machinery against dense algebra, on a PDE that has nothing to do with ice."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from aquifer import aquifer
from glaciers import at_points, draw, jittered, synthetic
from scipy import linalg, stats

import sounding as sd
from sounding.calibration.laplace import LaplacePosterior
from sounding.io.results import load_groups

MESH, NOISE = jittered((1.0, 1.0), (7, 7)), 2e-3
NODES = len(MESH.points)
EDGE = np.isin(np.arange(NODES), MESH.boundary_edges)


def dense_head(field):
    """The same equation by dense JAX, so that `jax.hessian` can differentiate the solve."""
    cells, inner = MESH.triangles, np.flatnonzero(~EDGE)
    weights = jnp.exp(field[cells].mean(axis=1)) * MESH.areas
    local = jnp.einsum("cix,cjx,c->cij", MESH.gradients, MESH.gradients, weights)
    matrix = jnp.zeros((NODES, NODES)).at[cells[:, :, None], cells[:, None]].add(local)
    head = jnp.linalg.solve(matrix[np.ix_(inner, inner)], MESH.patch_areas[inner] / 3)
    return jnp.zeros(NODES).at[inner].set(head)


@pytest.fixture(scope="module")
def twin():
    model, prior = aquifer(MESH), sd.Prior(log_transmissivity=sd.MaternField(MESH, 0, 0.5, 0.2))
    return model, prior, *synthetic(model, draw(prior, 0), NOISE, np.random.default_rng(0), 200)


@pytest.fixture(scope="module", params=["gauss-newton", "full"])
def solved(request, twin):
    """A posterior, with its misfit Hessian and prior precision as dense matrices."""
    model, prior, points, values = twin
    observations = at_points(points, values, NOISE, "head")
    options = {"errors": "independent", "hessian": request.param, "eigenpairs": 8}
    posterior = sd.calibrate(model, prior, observations, **options)
    operator, mode = MESH.interpolation(points).toarray(), posterior.fit.latent

    def residuals(field):
        return (operator @ dense_head(field) - values) / NOISE

    with jax.enable_x64(True):
        slopes = np.asarray(jax.jit(jax.jacobian(residuals))(mode))
        full = np.asarray(jax.jit(jax.hessian(lambda m: jnp.sum(residuals(m) ** 2) / 2))(mode))
    assert posterior.optimum.scale == 1
    misfit = full if request.param == "full" else slopes.T @ slopes
    return posterior, misfit, prior["log_transmissivity"].precision(np.eye(NODES))


def test_variances_and_eigenpairs_equal_the_dense_ones(solved):
    posterior, misfit, precision = solved
    gradients = np.random.default_rng(1).standard_normal((NODES, 30))
    exact = np.diag(gradients.T @ np.linalg.solve(misfit + precision, gradients))
    np.testing.assert_allclose(posterior.gaussian.variances(gradients), exact, rtol=1e-8)
    leading = linalg.eigvalsh(misfit, precision)[::-1][:8]
    np.testing.assert_allclose(posterior.eigenpairs[0], leading, rtol=1e-7)


def test_draws_have_exactly_the_dense_covariance(solved):
    """Unit vectors in place of random numbers give the covariance with no sampling error."""
    posterior, misfit, precision = solved
    units = np.eye(NODES + posterior.problem.data.count)

    class Units:
        parts = iter(np.split(units, [NODES]))

        def standard_normal(self, shape):
            return next(self.parts)

    root, exact = posterior.gaussian.deviations(len(units), Units()), linalg.inv(misfit + precision)
    np.testing.assert_allclose(root @ root.T, exact, atol=1e-4 * exact.max())


def test_the_map_of_standard_deviation_is_within_its_sampling_error(solved):
    posterior, misfit, precision = solved
    exact = np.diag(linalg.inv(misfit + precision))
    ratios = posterior.summary()["log_transmissivity_sd"].values ** 2 / exact
    low, high = np.array(stats.chi2.interval(1 - 1e-3 / NODES, 200)) / 200
    assert low < ratios.min() and ratios.max() < high


def test_a_saved_posterior_is_taken_up_again(solved, twin, tmp_path):
    posterior, (model, prior, *data) = solved[0], twin
    posterior.save(tmp_path / "posterior.nc", draws=3)
    saved = load_groups(tmp_path / "posterior.nc")
    again = LaplacePosterior.restore(saved, model, prior, at_points(*data, NOISE, "head"))
    draws = saved["posterior"]["log_transmissivity"]
    assert draws.dims == ("chain", "draw", "node")
    # Draws are solved for to 1e-4 of their spread, which is at most the prior's 0.5.
    np.testing.assert_allclose(again.sample(3)["log_transmissivity"], draws[0], atol=0.5e-4)


@pytest.mark.parametrize("stated", [None, NOISE / 30])
@pytest.mark.parametrize("errors", ["independent", "correlated"])
def test_missing_or_tiny_errors_are_replaced_by_the_true_scatter(twin, stated, errors):
    model, prior, points, values = twin
    posterior = sd.calibrate(model, prior, at_points(points, values, stated, "head"), errors=errors)
    assert posterior.converged
    noise, inferred = posterior.problem.noise, posterior.problem.data.main.sd
    inferred = inferred * (posterior.widening if errors == "independent" else noise.variance**0.5)
    np.testing.assert_allclose(inferred, NOISE, rtol=3.3 / np.sqrt(2 * len(values)))


def test_gaps_and_points_off_the_mesh_are_left_out(twin):
    model, prior, points, values = twin
    more = np.vstack([points, [[0.5, 0.5], [3.0, 3.0]]]), np.append(values, [np.nan, 7.0])
    clean, dirty = (
        sd.calibrate(model, prior, at_points(*data, NOISE, "head"))
        for data in ((points, values), more)
    )
    np.testing.assert_array_equal(clean.fit.latent, dirty.fit.latent)


def test_an_unfinished_search_is_marked_and_gives_no_draws(twin):
    model, prior, *data = twin
    posterior = sd.calibrate(model, prior, at_points(*data, NOISE, "head"), iterations=0)
    assert not posterior.converged
    assert "posterior" not in posterior.to_groups()
    with pytest.raises(sd.ComputationError, match="Newton decrement"):
        posterior.sample(1)


def test_jax_is_left_in_single_precision():
    aquifer(MESH)()
    assert jnp.ones(1).dtype == "float32"
