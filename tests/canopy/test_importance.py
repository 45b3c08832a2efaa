import numpy as np
import pytest
from scipy import stats

from sounding.calibration.importance import FEWEST_EFFECTIVE, Weighting, explained

GAIN = np.array([[1.0, 0.5, -1.0], [0.3, 1.0, 0.8]])
COVARIANCE = 0.3 * np.eye(3) + 0.2


@pytest.fixture(scope="module")
def members():
    return stats.norm.ppf(stats.qmc.Sobol(2, seed=0).random(8192))


def cases(count, scale=1.0):
    rng = np.random.default_rng(1)
    truth = rng.standard_normal((count, 2))
    return truth, truth @ GAIN + scale * rng.multivariate_normal(np.zeros(3), COVARIANCE, count)


def test_a_linear_problem_has_its_exact_posterior(members):
    _, observed = cases(200)
    found = Weighting(members[:, 0], members @ GAIN, COVARIANCE).posterior(observed)
    gain = np.linalg.solve(GAIN.T @ GAIN + COVARIANCE, GAIN.T)
    mean, sd = observed @ gain[:, 0], np.sqrt(1 - (GAIN @ gain)[0, 0])
    exact = {
        "mean": mean,
        "sd": sd,
        "p50": mean,
        "p05": mean - 1.645 * sd,
        "p95": mean + 1.645 * sd,
    }
    inner = np.abs(mean) < 1.2  # The outermost blocks are too wide to resolve a tail within them.
    for name, expected in exact.items():
        errors = np.abs(found[name] - expected) / (sd / np.sqrt(found["effective_size"]))
        assert errors[inner].max() < 3, name


@pytest.mark.parametrize(("scale", "holds"), [(1.0, True), (2.0, False)])
def test_intervals_cover_only_if_the_errors_are_as_stated(members, scale, holds):
    truth, observed = cases(2000, scale)
    found = Weighting(members[:, 0], members @ GAIN, COVARIANCE).posterior(observed)
    covered = np.mean((found["p05"] <= truth[:, 0]) & (truth[:, 0] <= found["p95"]))
    assert (abs(covered - 0.9) < 3 * np.sqrt(0.09 / 2000)) == holds


def test_errors_widen_until_enough_members_count(members):
    truth, observed = cases(100, 0.003)
    found = Weighting(members[:, 0], members @ GAIN, 1e-5 * COVARIANCE).posterior(observed)
    assert (found["effective_size"] >= FEWEST_EFFECTIVE).all()
    assert (found["widening"] > 1).all()
    assert np.mean(np.abs(found["mean"] - truth[:, 0]) < 2 * found["sd"]) > 0.9


def test_cases_that_no_member_comes_near_are_unexplained(members):
    _, observed = cases(300)
    weighting = Weighting(members[:, 0], members @ GAIN, COVARIANCE)
    assert explained(weighting.posterior(observed)["misfit"], 3).mean() > 0.99
    impossible = observed + 10 * np.cross(*GAIN)
    assert not explained(weighting.posterior(impossible)["misfit"], 3).any()
