"""Kernels, kriging and sampling, against dense algebra and finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special

from sounding.emulators import cross_validation, hamiltonian, hyperprior
from sounding.emulators.kernels import FORMS
from sounding.emulators.kriging import monomials, pivoted_root, trend_powers
from sounding.emulators.process import Process
from sounding.emulators.search import Candidate, Search
from sounding.emulators.settings import Settings
from sounding.emulators.shapes import SHAPES, Matern

LABELS = np.array([False, False, True])


def candidate(form="product", shape="matern52", degree=1, seed=0, runs=25):
    rng = np.random.default_rng(seed)
    points = np.column_stack([rng.random((runs, 2)), rng.integers(3, size=runs)])
    theta = hyperprior.start(FORMS[form], LABELS, Settings())
    theta = theta + rng.normal(0, 0.2, len(theta))
    values = np.sin(4 * points[:, 0]) + points[:, 1] * points[:, 2] + rng.normal(0, 0.05, runs)
    kernel = FORMS[form](SHAPES[shape], LABELS, theta)
    found = hyperprior.with_prior(
        Process(kernel, points, values, trend_powers(degree, LABELS)), Settings()
    )
    return found.at(found.position)


@pytest.mark.parametrize("derivatives", [1, 2])
def test_matern_shapes_match_the_bessel_form(derivatives):
    order, distance = derivatives + 0.5, np.linspace(0.01, 3, 20)
    r = 2 * np.sqrt(order) * distance
    exact = 2 ** (1 - order) / special.gamma(order) * r**order * special.kv(order, r)
    np.testing.assert_allclose(Matern(derivatives)(distance**2), exact, rtol=1e-12)


@given(st.sampled_from([*FORMS]), st.sampled_from([*SHAPES]), st.integers(0, 2), st.integers(0, 99))
def test_the_gradient_matches_finite_differences(form, shape, degree, seed):
    here = candidate(form, shape, degree, seed)
    steps = 1e-6 * np.eye(len(here.position))
    slopes = [here.at(here.position + h).cost - here.at(here.position - h).cost for h in steps]
    np.testing.assert_allclose(here.derivatives[0], np.array(slopes) / 2e-6, rtol=1e-4, atol=1e-4)


@given(st.sampled_from([*FORMS]), st.integers(0, 2), st.integers(0, 99))
def test_predictions_match_the_bordered_system(form, degree, seed):
    process = candidate(form, degree=degree, seed=seed).process
    new = candidate(seed=seed + 1, runs=7).process.points
    trend = monomials(process.points, process.powers)
    noisy = process.correlation + process.nugget * np.eye(len(trend))
    system = np.block([[noisy, trend], [trend.T, np.zeros([trend.shape[1]] * 2)]])
    links = np.hstack([process.kernel(new, process.points), monomials(new, process.powers)])
    solved = np.linalg.solve(system, links.T)
    covariance = process.variance * (process.kernel(new, new) - links @ solved)
    mean, variance = process.predict(new)
    np.testing.assert_allclose(mean, process.values @ solved[: len(trend)], atol=1e-9)
    np.testing.assert_allclose(process.covariance(new), covariance, atol=1e-9)
    np.testing.assert_allclose(variance, covariance.diagonal() + process.noise, atol=1e-9)


@given(st.integers(0, 99))
def test_a_root_survives_rounding_that_makes_a_covariance_indefinite(seed):
    rng = np.random.default_rng(seed)
    factor, rounding = rng.normal(size=(200, 5)), rng.normal(0, 1e-9, (200, 200))
    np.fill_diagonal(rounding, 1e-11)
    root, _ = pivoted_root(factor @ factor.T + rounding + rounding.T)
    np.testing.assert_allclose(root @ root.T, factor @ factor.T, atol=1e-6)


def test_leaving_out_matches_conditioning_on_the_rest():
    process = candidate().process
    errors, variances = cross_validation.left_out(process)
    for run in range(5):
        rest = process.on(np.arange(len(errors)) != run)
        mean, variance = rest.predict(process.points[[run]])
        assert errors[run] == pytest.approx(process.values[run] - mean[0])
        assert variances[run] / process.variance == pytest.approx(variance[0] / rest.variance)


def polished(start):
    def cost(position):
        here = start.at(position)
        return (here.cost, here.derivatives[0]) if np.isfinite(here.cost) else (1e9, position)

    return start.at(optimize.minimize(cost, start.position, jac=True, tol=1e-4).x)


def test_the_refit_correction_brings_errors_nearer_to_true_refits():
    mode = polished(candidate(runs=40))
    process, exact = mode.process, []
    for run in range(40):
        rest = polished(replace(mode, process=process.on(np.arange(40) != run)))
        exact.append(process.values[run] - rest.process.mean(process.points[[run]])[0])
    held, corrected = (
        cross_validation.left_out(process)[0],
        cross_validation.left_out_refitted(mode)[0],
    )
    assert np.linalg.norm(corrected - exact) < np.linalg.norm(held - exact)


def test_the_chain_matches_quadrature():
    start = candidate()
    only_one_length = np.where(np.arange(len(start.spread)) == 1, start.spread, 0)
    mode = (
        Search(Candidate(start.process, start.process.kernel.theta, only_one_length))
        .advance(20)
        .best
    )
    grid = np.linspace(-4, 4, 400)
    density = special.softmax([-mode.at(np.array([x])).cost for x in grid])
    mean = density @ grid
    sd = np.sqrt(density @ (grid - mean) ** 2)
    samples = [hamiltonian.sample(mode, np.random.default_rng(seed))[0] for seed in range(10)]
    draws = np.array([replace(mode, process=p).position[0] for kept in samples for p in kept])
    assert abs(draws.mean() - mean) < 4 * sd / np.sqrt(len(draws))
    assert abs(draws.std() / sd - 1) < 4 / np.sqrt(2 * len(draws))


def test_r_hat_tells_chains_apart():
    chains = np.random.default_rng(0).standard_normal((2, 200, 3))
    assert hamiltonian.r_hat(chains) < hamiltonian.R_HAT_LIMIT
    chains[0, :, 1] += 2
    assert hamiltonian.r_hat(chains) > hamiltonian.R_HAT_LIMIT
