"""Correlated errors, the evidence and the L-curve: against dense algebra, and in twins."""

from functools import partial

import numpy as np
import pytest
from aquifer import aquifer
from glaciers import at_points, covers, draw, jittered, synthetic
from scipy import linalg, special, stats

import sounding as sd
from sounding.fields import evidence, optimum
from sounding.fields.blocks import chosen, held_out
from sounding.fields.hessian import Linearisation
from sounding.fields.influence import Influence
from sounding.fields.laplace import Laplace
from sounding.fields.matern import MaternField
from sounding.prediction.adjoint_maps import survey_maps

WHITE, SMOOTH, LENGTH = 2e-4, 6e-4, 0.08
PLANTED = {"sd": 0.3, "length": 0.15}


def twin(model, seed, count):
    """The stated error is half of the true one, and says nothing of its correlation."""
    rng, mesh = np.random.default_rng([2, seed]), model.mesh
    truth = draw(sd.Prior(log_transmissivity=MaternField(mesh, 0, **PLANTED)), seed)
    points, values = synthetic(model, truth, WHITE, rng, count)
    values += mesh.interpolation(points) @ MaternField(mesh, 0, SMOOTH, LENGTH).draws(1, rng)[:, 0]
    return truth, at_points(points, values, np.hypot(WHITE, SMOOTH) / 2, "head")


def guess(model):
    field = MaternField(model.mesh, 0, 0.5, 0.25, infer=["sd", "length"])
    return sd.Prior(log_transmissivity=field)


@pytest.fixture(scope="module")
def small():
    model = aquifer(jittered((1.0, 1.0), (7, 7)))
    return sd.calibrate(model, guess(model), twin(model, 0, 150)[1], errors="correlated")


def dense(posterior, problem=None):
    """J, Q⁻¹ and R."""
    problem, units = problem or posterior.problem, np.eye(len(posterior.fit.latent))
    noise = problem.noise.covariance(np.eye(problem.data.count))
    return (
        posterior.gaussian.here.to_data(units),
        problem.each(MaternField.covariance, units),
        noise,
    )


def test_the_posterior_equals_dense_kriging(small):
    (slopes, prior, noise), units = dense(small), np.eye(64)
    exact = linalg.inv(slopes.T @ linalg.solve(noise, slopes) + linalg.inv(prior))
    np.testing.assert_allclose(small.gaussian.variances(units), np.diag(exact), rtol=1e-7)
    np.testing.assert_allclose(small.fit.weighted, linalg.solve(noise, small.fit.residuals))
    draws = small.gaussian.deviations(2000, np.random.default_rng(0))
    np.testing.assert_allclose(draws.var(axis=1), np.diag(exact), rtol=4.3 * np.sqrt(2 / 2000))


def test_the_slope_is_that_of_the_dense_evidence(small, monkeypatch):
    monkeypatch.setattr(evidence, "PROBES", 2000)
    problem, fit = small.problem.rescaled({k: 1.5 * v for k, v in small.scales.items()}), small.fit
    here = Linearisation(problem, problem.judge(fit.latent, fit.state))
    data = here.to_data(fit.latent - problem.mean) - fit.residuals

    def covariance(name, step):
        moved = problem.rescaled({name: problem.scales[name] * np.exp(step)})
        slopes, prior, noise = dense(small, moved)
        return slopes @ prior @ slopes.T + noise

    found, _ = evidence.slope_and_information(Laplace(here))
    for name, slope in zip(problem.scales, found, strict=True):
        up, down = covariance(name, 1e-4), covariance(name, -1e-4)
        high, low = (stats.multivariate_normal.logpdf(data, cov=cov) for cov in (up, down))
        relative = linalg.solve(up, up - down) / 2e-4
        probing = np.sqrt(np.trace(relative @ relative) / 2 / evidence.PROBES)
        assert slope == pytest.approx((high - low) / 2e-4, abs=4 * probing)


def test_the_survey_maps_equal_dense_updates(small):
    (slopes, prior, noise), here = dense(small), small.gaussian.here
    covariance = linalg.inv(slopes.T @ linalg.solve(noise, slopes) + linalg.inv(prior))
    gradient, sd_of = np.linspace(0, 1, 64), small.problem.data.main.sd
    cotangent = {"log_transmissivity": gradient, "head": np.zeros(64)}
    influence = Influence.of(small.gaussian, small.fit.state, [cotangent], {})
    error = small.summary()["whole_error"].values
    maps = survey_maps(small, influence, "1")
    gain = linalg.solve(noise, slopes @ covariance @ gradient) / sd_of
    np.testing.assert_allclose(maps["observation_response"], gain, atol=1e-4 * abs(gain).max())
    heads = small.problem.equation.space.basis @ here.tangent(np.eye(64))
    after = [
        gradient @ linalg.solve(linalg.inv(covariance) + np.outer(row, row), gradient)
        for row in heads / error[:, None]
    ]
    removed = gradient @ covariance @ gradient - after
    # The solution's own variance comes from 200 draws.
    np.testing.assert_allclose(maps["measurement_worth"], removed, rtol=0.3, atol=1e-9)
    parts = influence.calibration(small.gaussian)
    assert parts["head errors"][0] == pytest.approx((gain * sd_of) @ noise @ (gain * sd_of), 1e-3)


def test_the_l_curves_curvature_is_that_of_its_points(small, monkeypatch):
    monkeypatch.setattr(optimum, "Search", partial(optimum.Search, goal=1e-3))
    table = sd.l_curve(small, [0.095, 0.1, 0.105]).table
    first, middle, last = np.log(table["misfit"].values) + 1j * np.log(table["size"].values)
    through_three = 2 * np.sin(np.angle((first - middle) / (middle - last))) / abs(last - first)
    # The formula has the Gauss-Newton Hessian.
    assert table["curvature"][1] == pytest.approx(through_three, rel=0.15)


def test_the_l_curve_has_a_corner_near_the_evidences_choice(small):
    curve = sd.l_curve(small, 3.0 ** np.arange(-4, 4), lambda found: {"fit": found.misfit})
    assert curve.bracketed and 1 / 30 < curve.corner < 10
    assert (curve.table["misfit"].diff("factor") < 0).all() and "fit" in curve.table


@pytest.fixture(scope="module")
def fine():
    return aquifer(jittered((1.0, 1.0), (22, 22)))


def errors_of(model, twins, errors):
    """Standardised errors of the mean head, and the logarithm of each scale."""
    found, scales, areas = [], [], model.mesh.patch_areas / 3
    for seed in range(twins):
        truth, observations = twin(model, seed, 1500)
        posterior = sd.calibrate(model, guess(model), observations, errors=errors)
        assert posterior.converged
        cotangent = {"head": areas, "log_transmissivity": 0 * areas}
        gradient = posterior.gaussian.here.sensitivity(cotangent)[:, None]
        miss = areas @ (model(**truth)["head"].values - posterior.fit.state["head"])
        found.append(miss / np.sqrt(posterior.gaussian.variances(gradient)[0]))
        scales.append(list(posterior.scales.values()))
    return np.array(found), np.log(scales)


@pytest.mark.parametrize("twins", [10, pytest.param(60, marks=pytest.mark.slow)])
def test_the_evidence_recovers_planted_scales_and_the_band_covers(fine, twins):
    errors, scales = errors_of(fine, twins, "correlated")
    planted = np.log([2, SMOOTH / WHITE, LENGTH, *PLANTED.values()])
    # The search for the scales stops at steps of 10 %.
    allowed = 0.1 + 3.5 * scales.std(axis=0, ddof=1) / np.sqrt(twins)
    print(
        np.exp(scales.mean(axis=0)), scales.std(axis=0), errors.std(), np.mean(abs(errors) < 1.96)
    )
    assert (abs(scales.mean(axis=0) - planted) < allowed).all()
    assert covers(errors)


def test_independent_errors_fail_there(fine):
    errors, _ = errors_of(fine, 12, "independent")
    print(errors.std(), np.mean(abs(errors) < 1.96))
    assert not covers(errors)


def test_bands_cover_held_out_blocks(fine):
    squares = []
    for seed in range(4):
        observed = twin(fine, seed, 1500)[1]["head"]
        hidden = held_out(observed, 0.25, 0.125, seed)
        shown = sd.Observations(head=chosen(observed, ~hidden))
        posterior = sd.calibrate(fine, guess(fine), shown, errors="correlated")
        band = posterior.predict(chosen(observed, hidden))
        squares.append(np.mean(((band["observed"] - band["mean"]) / band["sd"]) ** 2))
        assert band["sd"].mean() < SMOOTH
    # There is at least one independent error in each of the 64 blocks.
    assert np.mean(squares) == pytest.approx(1, abs=3 * np.sqrt(2 / 64))


def test_a_stated_correlation_is_used(small):
    given = small.problem.observations["head"]
    observed = sd.Observed(given.values, given.error, correlation=0.2)
    model = small.problem.pde
    found = sd.calibrate(model, guess(model), sd.Observations(head=observed), errors="correlated")
    length = found.problem.noise.fields[0].length
    assert "head.length" not in found.scales
    assert 0.2 / length * special.k1(0.2 / length) == pytest.approx(1 / np.e, 1e-3)
