"""A seasonal discrepancy outside the years, and the responses, that it was learned from."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from sounding.prediction.drift import Drift
from sounding.prediction.predictive import Predictive
from sounding.problem.forecast import Forecast, gaussian_band
from sounding.problem.observations import Observed
from sounding.report.forecast import with_forecast
from sounding.report.page import Report

MONTHS = pd.date_range("2000-01-01", periods=12 * 18, freq="MS", name="time")
SEASON, PAST = 3 * np.cos(2 * np.pi * MONTHS.month.values / 12), 12 * 12


def predictive(simulated, observed):
    runs = xr.DataArray(np.tile(simulated, (300, 1)), {"time": MONTHS}, ("run", "time"))
    past = Observed(pd.Series(observed, MONTHS)[:PAST])
    return Predictive(past, runs[:, :PAST], None)._with_seasons(-np.inf, 0.6), runs[:, PAST:]


def holds(own, runs, observed, rng):
    """The share of the future's annual means that are in their 90 % bands."""
    draws = sum(own.parts(runs, None, np.arange(len(runs)), rng).values())
    low, high = np.quantile(draws.reshape(len(runs), -1, 12).mean(axis=2), [0.05, 0.95], axis=0)
    means = observed[PAST:].reshape(-1, 12).mean(axis=1)
    return np.mean((low <= means) & (means <= high))


@pytest.mark.parametrize("step", [0, 0.3])
def test_bands_hold_whether_or_not_the_error_drifts(step):
    shares = []
    for rng in np.random.default_rng(0).spawn(30):
        weather, walk = rng.standard_normal((2, len(MONTHS)))
        noise = rng.standard_normal(len(MONTHS)) + step * walk.cumsum() / 12**0.5
        observed = SEASON + 0.5 * weather + noise
        own, runs = predictive(weather, observed)
        still = replace(own, seasonal=replace(own.seasonal, scales=np.zeros(12)))
        shares.append([holds(each, runs, observed, rng) for each in (own, still)])
    (held, control), error = np.mean(shares, axis=0), np.std(shares, axis=0)[0] / 30**0.5
    assert 0.9 - 3 * error < held < 0.99
    assert (control < 0.75) == bool(step)


def test_the_level_is_that_of_a_kalman_filter_and_wanders_both_ways():
    rng, years = np.random.default_rng(0), np.delete(np.arange(400.0), range(100, 150))
    errors = (0.1 * rng.standard_normal(400).cumsum())[years.astype(int)]
    errors += 0.2 * rng.standard_normal(len(years))
    draws = Drift.fit(years, errors).draw(np.array([424, -25, 200, 399.001]), 4000, rng)
    gain = (0.25**2 / 4 + 0.25) ** 0.5 - 0.25 / 2
    filtered = pd.Series(errors).ewm(alpha=gain).mean().iloc[-1] - errors.mean()
    assert draws[:, 3].mean() == pytest.approx(filtered, abs=0.04)
    doubt = gain * 0.2**2
    expected = np.sqrt([doubt + 0.25, doubt + 0.25, 0, doubt])
    np.testing.assert_allclose(draws.std(axis=0), expected, rtol=0.25)


def test_a_response_beyond_the_past_is_inside_the_band():
    """The model is right, so keeping 60 % of its answer to a new climate is wrong."""
    rng = np.random.default_rng(0)
    simulated = SEASON + rng.standard_normal(len(MONTHS)) + 12 * (np.arange(len(MONTHS)) >= PAST)
    observed = simulated + 0.3 * rng.standard_normal(len(MONTHS))
    own, runs = predictive(simulated, observed)
    anything = np.tile([-np.inf, np.inf], (12, 1))
    control = replace(own, seasonal=replace(own.seasonal, tried=anything))
    assert holds(own, runs, observed, rng) > 0.8 and holds(control, runs, observed, rng) == 0


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ([5], None),
        ([0, 0, 0, 5], None),
        ([5, 5], "none of the 2"),
        ([0, 5, 5, 5], "only 1 of the 4"),
    ],
)
def test_one_miss_does_not_condemn_a_band(values, words):
    like = xr.DataArray(
        np.zeros(len(values)), {"time": MONTHS[: len(values)]}, attrs={"units": "1"}
    )
    forecast = Forecast({"y": gaussian_band(like, {"residual": np.ones(len(values))})})
    report = with_forecast(Report("", ""), forecast.score({"y": Observed(like + values)}))
    said = " ".join([report.answer, *report.caveats])
    assert "under 1 %" not in said and ("too narrow" in said) == bool(words)
    assert not words or words in said
