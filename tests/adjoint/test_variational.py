import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from scipy import special, stats

import sounding as sd

RNG = np.random.default_rng(0)
MATRIX = RNG.normal(size=(8, 3)) * [30, 1, 0.05]
DATA = MATRIX @ [0.5, -1, 1] + 0.2 * RNG.normal(size=8)
NORMAL = sd.Prior(**dict.fromkeys("abc", sd.Normal(0, 1)))


class Linear(sd.Linearisable):
    """With a hand-written adjoint, which JAX cannot see into."""

    def __call__(self, a, b, c):
        return xr.Dataset({"y": ("row", MATRIX @ [a, b, c])})

    def jvp(self, inputs, change):
        return {"y": MATRIX @ [change.get(name, 0) for name in "abc"]}

    def vjp(self, inputs, weights):
        return dict(zip("abc", weights["y"] @ MATRIX, strict=True))


def assimilated(model, prior, values, error, **options):
    observations = sd.Observations(y=sd.Observed(values, error))
    return sd.calibrate(model, prior, observations, method="variational", **options)


@pytest.mark.parametrize(
    "model", [Linear(), sd.JaxFunction(lambda a, b, c: MATRIX @ jnp.array([a, b, c]))]
)
def test_a_linear_problem_has_the_exact_posterior(model, tmp_path):
    found = assimilated(model, NORMAL, DATA, 0.2, starts=2, effective=100)
    covariance = np.linalg.inv(np.eye(3) + MATRIX.T @ MATRIX / 0.04)
    spread, laplace = np.sqrt(covariance.diagonal()), found.laplace
    assert np.abs((laplace["mode"] - covariance @ MATRIX.T @ DATA / 0.04) / spread).max() < 1e-3
    assert np.abs((laplace["covariance"] - covariance) / np.outer(spread, spread)).max() < 1e-4
    np.testing.assert_allclose(laplace["uncertainty_reduction"], 1 - spread, atol=0.1)
    assert laplace["rank"].values.tolist() == [1, 2, 3]
    assert found.converged and not laplace.refined
    exact = stats.multivariate_normal(cov=MATRIX @ MATRIX.T + 0.04 * np.eye(8)).logpdf(DATA)
    assert abs(found.evidence.log - exact) < 4 * found.evidence.error
    found.save(tmp_path / "posterior.nc")
    xr.testing.assert_equal(sd.SampledPosterior.load(tmp_path / "posterior.nc").laplace, laplace)


def test_the_mode_keeps_within_bounds_that_the_data_push_against():
    prior = sd.Prior(a=sd.Uniform(0, 1))
    found = assimilated(sd.JaxFunction(lambda a: a), prior, 1.1, 0.1)
    exact = stats.truncnorm(-11, -1, 1.1, 0.1)
    assert 0.9 < found.laplace["mode"].item() < 1
    assert abs(found.draws["a"].mean() - exact.mean()) < 4 * exact.std() / 20


def test_several_starts_find_both_modes_and_weigh_them():
    prior = sd.Prior(a=sd.Normal(0.2, 1))
    found = assimilated(sd.JaxFunction(lambda a: a**2), prior, 1.0, 0.02)
    assert found.laplace.modes == 2
    assert abs((found.draws["a"] > 0).mean() - special.expit(0.4)) < 4 * 0.5 / 20


def test_a_curved_ridge_is_refined_by_sampling():
    prior = sd.Prior(a=sd.Normal(0, 1), b=sd.Normal(0, 1))
    found = assimilated(sd.JaxFunction(lambda a, b: b - a**2), prior, -0.3, 0.005, starts=2)
    a = np.linspace(-4, 4, 2001)
    density = special.softmax(-(a**2 + (a**2 - 0.3) ** 2) / 2)
    assert found.converged and found.laplace.refined
    assert abs(np.abs(found.draws["a"]).mean() - density @ np.abs(a)) < 4 * 0.4 / 20


def test_a_model_without_derivatives_is_refused():
    with pytest.raises(sd.InputError, match="needs derivatives"):
        assimilated(lambda a, b, c: a + b + c, NORMAL, 1.0, 0.1)
