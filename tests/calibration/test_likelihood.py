"""Error models and the target, against SciPy and dense algebra."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from sampling_support import red_noise
from scipy import integrate, stats

import sounding as sd
from sounding.calibration.likelihood import Likelihood, Patterns, Simulated
from sounding.calibration.normal_map import NormalMap
from sounding.calibration.target import Target
from sounding.problem.alignment import Stencil, align
from sounding.problem.memory import memory
from sounding.problem.residuals import Residuals

T = np.array([0.0, 1, 2, 4, 5, 8])
MEAN, Y = 2 + np.sin(T), np.array([2.2, 2.5, np.nan, 1.5, 0.9, 3.4])
SEEN = np.isfinite(Y)
R, LAGS = (Y - MEAN)[SEEN], np.abs(T[SEEN, None] - T[SEEN])


def log_likelihood(error=0.3, discrepancy=0, correlation=None, own=None, emulator=(), **model):
    """The observations come in reverse order, with a gap."""
    values = xr.DataArray(Y, {"t": T})[::-1]
    observed = sd.Observed(
        values, error, discrepancy, correlation=correlation, model=sd.ErrorModel(**model)
    )
    part = Likelihood(observed, xr.DataArray(MEAN, {"t": T}, name="y"), *emulator[:1])
    own = {f"y_error_{key}": np.array([value]) for key, value in (own or {}).items()}
    assert own.keys() == part.unknowns.keys()
    return part(Simulated(MEAN[None], *emulator[1:]), own)[0]


def gaussian(covariance):
    return stats.multivariate_normal(cov=covariance).logpdf(R)


def power_law(scale, beta=0.5):
    power = 2 / (1 + beta)
    return stats.gennorm(power, scale=scale / stats.gennorm(power).std()).logpdf(R).sum()


def test_laws_match_scipy():
    assert log_likelihood(0.3, 0.4) == pytest.approx(gaussian(0.25 * np.eye(5)))
    student = stats.t(5, scale=0.3 / stats.t(5).std()).logpdf(R).sum()
    assert log_likelihood(law="student", shape=5) == pytest.approx(student)
    inferred = log_likelihood(None, own={"scale": 0.3, "shape": 0.5}, law="exponential-power")
    assert inferred == pytest.approx(power_law(0.3))


def test_an_integrated_scale_matches_quadrature():
    exact = integrate.quad(lambda log: np.exp(power_law(np.exp(log))), -8, 8)[0]
    found = log_likelihood(None, law="exponential-power", shape=0.5, scale="integrated")
    assert found == pytest.approx(np.log(exact), abs=1e-5)


def test_correlations_match_dense_algebra():
    decay = np.exp(-LAGS / 3)
    assert log_likelihood(correlation=3) == pytest.approx(gaussian(0.09 * decay))
    assert log_likelihood(0.3, 0.2, 3) == pytest.approx(gaussian(0.09 * decay + 0.04 * np.eye(5)))
    sd_ = 0.3 * (1 + 2 * MEAN[SEEN] / np.nanmean(Y))
    both = log_likelihood(own={"time": 3, "growth": 2}, memory="ar1", growth="inferred")
    assert both == pytest.approx(gaussian(np.outer(sd_, sd_) * decay))


def test_a_logarithm_gives_the_lognormal_density():
    found = log_likelihood(None, own={"scale": 0.2}, transform=0, offset=0)
    assert found == pytest.approx(stats.lognorm(0.2, scale=MEAN[SEEN]).logpdf(Y[SEEN]).sum())


def test_an_emulators_patterns_add_their_covariance():
    shapes, doubt = np.array([np.ones(6), np.cos(T)]), np.array([[0.5, 0.2]])
    loadings = doubt.T * shapes[:, SEEN]
    exact = gaussian(0.09 * np.exp(-LAGS / 3) + 0.01 * np.eye(5) + loadings.T @ loadings)
    emulator = Patterns(shapes, np.full(6, 0.1)), doubt
    assert log_likelihood(correlation=3, emulator=emulator) == pytest.approx(exact)


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"law": "gausian"}, "Did you mean 'gaussian'"),
        ({"shape": 3}, "no shape"),
        ({"law": "student", "shape": 2}, "degrees of freedom"),
        ({"law": "student", "scale": "integrated"}, "integrated out"),
        ({"scale": sd.Normal(0, 1)}, "scale cannot be"),
        ({"memory": 0.5}, "memory cannot be"),
        ({"growth": -1}, "growth"),
        ({"transform": "log"}, "logarithm"),
        ({"transform": 0, "offset": -1}, "cannot be transformed"),
    ],
)
def test_impossible_error_models_are_refused(choice, message):
    with pytest.raises(sd.InputError, match=message):
        log_likelihood(**choice)


@given(st.integers(0, 10**6))
def test_a_stencil_is_the_alignment(seed):
    rng = np.random.default_rng(seed)
    axes = {"x": rng.permutation(4) * 1.0, "y": rng.permutation(3) * 1.0}
    output = xr.DataArray(rng.normal(size=(4, 3)), axes, name="h")
    places = {name: ("point", rng.uniform(-0.3, 2.5, 7)) for name in axes}
    points = xr.DataArray(np.zeros(7), places, "point")
    found = Stencil.of(output, points, True)(output.values.ravel())
    np.testing.assert_allclose(found, align(output, points, True), atol=1e-12)


def test_the_tabulated_prior_is_the_prior():
    laws = [sd.Uniform(-1, 3), sd.LogUniform(1e-3, 10), sd.LogNormal(2, 3), stats.gamma(0.7)]
    laws += [stats.cauchy(), sd.Truncated(sd.Normal(0, 1), 0.5), 3.0]
    prior = sd.Prior(**dict(zip("abcdefg", laws, strict=True))).correlated({("a", "c"): 0.8})
    normal = 1.5 * np.random.default_rng(0).normal(size=(500, 6))
    found = NormalMap(prior)(normal)
    for name, exact in prior.from_normal(normal).items():
        np.testing.assert_allclose(found[name], exact, rtol=1e-5, atol=1e-7)


class ByHand(sd.Linearisable):
    def __call__(self, a, b):
        return xr.Dataset({"y": ("t", a * np.exp(b * T))})

    def vjp(self, inputs, weights):
        curve = weights["y"] * np.exp(inputs["b"] * T)
        return {"a": curve.sum(), "b": inputs["a"] * curve @ T}

    jvp = None


@pytest.mark.parametrize("model", [ByHand(), sd.JaxFunction(lambda a, b: a * jnp.exp(b * T))])
def test_gradients_match_differences(model):
    prior = sd.Prior(a=sd.LogNormal(2, 2), b=sd.Uniform(-0.2, 0.2)).correlated({("a", "b"): 0.5})
    errors = sd.ErrorModel("student", transform=0.5, memory="ar1")
    target = Target(model, prior, sd.Observations(y=sd.Observed(Y, model=errors)))
    point, weights, steps = np.linspace(-0.5, 0.7, 5), np.array([0.6]), 1e-5 * np.eye(5)

    def density(rows):
        return target.log_likelihoods(rows) @ weights - (rows**2).sum(axis=1) / 2

    value, gradient = target.value_and_gradient(point, weights)
    assert value == pytest.approx(density(point[None])[0])
    exact = (density(point + steps) - density(point - steps)) / 2e-5
    np.testing.assert_allclose(gradient, exact, rtol=1e-5)


def test_memory_is_that_of_red_noise_with_gaps():
    rng = np.random.default_rng(0)
    series = red_noise(0.9, rng, 200_000)
    assert memory(series) == pytest.approx(1.9 / 0.1, rel=0.15)
    series[rng.random(len(series)) < 0.5] = np.nan
    assert memory(series) == pytest.approx(1 + 0.5 * 1.8 / 0.1, rel=0.15)
    assert memory(rng.normal(size=5000)) == 1


def test_new_observations_have_the_residuals_spread_and_memory():
    rng, days = np.random.default_rng(0), pd.date_range("1990", periods=20_000)
    flow = xr.DataArray(np.exp(1.2 * red_noise(0.8, rng, len(days))), {"time": days})
    old, new = (flow * np.exp(0.3 * red_noise(0.9, rng, len(days))) for _ in range(2))
    fitted = Residuals.fit(sd.Observed(old, model=sd.ErrorModel(transform=0.5)), flow)
    drawn = Residuals.from_dataset(fitted.to_dataset()).draw(flow.expand_dims(draw=100), seed=1)
    low, high = np.quantile(drawn, [0.05, 0.95], axis=0)
    inside = (low < new.values) & (new.values < high)
    assert drawn.min() >= 0
    assert inside.mean() == pytest.approx(0.89, abs=0.03)  # 100 draws narrow a band a little.
    assert inside[flow > np.quantile(flow, 0.9)].mean() == pytest.approx(0.89, abs=0.06)
    assert fitted.correlation(np.array([1, 10])) == pytest.approx([0.9, 0.9**10], abs=0.06)
