"""Twin experiments: truths drawn from the prior fall in the forecast's interval at its rate."""

import numpy as np
import pytest
from glaciers import at_points, draw, marine_stream, synthetic
from scipy import stats

import sounding as sd
from sounding.models.ice import IceSheet

TWINS, NOISE, YEARS, STEP = 100, 5.0, 5, 0.5
# The chance that sound code fails one comparison.
RISK = 1e-3


@pytest.fixture(scope="module")
def model():
    return IceSheet(marine_stream(), drag=100)


def standardised_errors(model, twins, shared_error=0.0):
    prior = sd.Prior(
        drag=model.field("drag", sd=15, length=6e3),
        stiffness=model.field("stiffness", sd=40, length=6e3),
    )
    errors = []
    for seed in range(twins):
        rng, truth = np.random.default_rng([1, seed]), draw(prior, seed)
        points, values = synthetic(model, truth, NOISE, rng)
        values[:, 0] += shared_error * rng.standard_normal()
        posterior = sd.calibrate(model, prior, at_points(points, values, NOISE), eigenpairs=1)
        forecast = sd.forecast(model, posterior, years=YEARS, every=YEARS, time_step=STEP)
        band = forecast["volume_above_flotation"].isel(time=-1)
        actual = model.evolve(YEARS, STEP, **truth).values["volume_above_flotation"][-1]
        assert band["sd"] < band["prior_sd"] / 3
        errors.append(float((actual - band["mean"]) / band["sd"]))
    return np.array(errors)


def covers(errors):
    inside = stats.binomtest(int(np.sum(np.abs(errors) < 1.96)), len(errors), 0.95)
    low, high = stats.chi2.interval(1 - RISK, len(errors))
    return inside.pvalue > RISK and low < errors @ errors < high


def test_the_95_percent_interval_covers(model):
    assert covers(standardised_errors(model, TWINS))


def test_an_error_that_the_likelihood_omits_is_caught(model):
    assert not covers(standardised_errors(model, 25, shared_error=10 * NOISE))
