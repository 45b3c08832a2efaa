"""Twin experiments: truths drawn from the prior fall in the forecast's interval at its rate."""

import numpy as np
import pytest
from glaciers import at_points, covers, draw, marine_stream, synthetic

import sounding as sd
from sounding.models.ice import IceSheet

TWINS, NOISE, YEARS, STEP = 100, 5.0, 5, 0.5


@pytest.fixture(scope="module")
def model():
    return IceSheet(marine_stream(), drag=100)


def standardised_errors(model, twins, errors, smooth=0.0):
    """`smooth` is the sd of a correlated error. Only the total is stated."""
    prior = sd.Prior(
        drag=model.field("drag", sd=15, length=6e3),
        stiffness=model.field("stiffness", sd=40, length=6e3),
    )
    found = []
    for seed in range(twins):
        rng, truth = np.random.default_rng([1, seed]), draw(prior, seed)
        points, values = synthetic(model, truth, NOISE, rng, 400 if smooth else 150)
        if smooth:
            field = sd.MaternField(model.mesh, 0, smooth, 5e3)
            values += model.mesh.interpolation(points) @ field.draws(2, rng)
        observations = at_points(points, values, np.hypot(NOISE, smooth))
        posterior = sd.calibrate(model, prior, observations, errors=errors, eigenpairs=1)
        forecast = sd.forecast(model, posterior, years=YEARS, every=YEARS, time_step=STEP)
        band = forecast["volume_above_flotation"].isel(time=-1)
        actual = model.evolve(YEARS, STEP, **truth).values["volume_above_flotation"][-1]
        assert band["sd"] < band["prior_sd"] / 3
        found.append(float((actual - band["mean"]) / band["sd"]))
    return np.array(found)


def test_the_95_percent_interval_covers(model):
    assert covers(standardised_errors(model, TWINS, "independent"))


@pytest.mark.slow
def test_it_covers_under_correlated_errors_whose_scales_are_not_given(model):
    assert covers(standardised_errors(model, 60, "correlated", smooth=2 * NOISE))


@pytest.mark.slow
def test_taking_those_as_independent_is_caught(model):
    assert not covers(standardised_errors(model, 20, "independent", smooth=2 * NOISE))
