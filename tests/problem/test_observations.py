import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import sounding as sd

DAYS = pd.date_range("2001-01-01", periods=5)
FLOW = xr.DataArray(
    [[0.0, 10, 40, 30, 20], [1, 1, 1, 1, 2]], {"time": DAYS}, ("run", "time"), name="flow"
)


def dated(values):
    return pd.Series(list(values.values()), pd.DatetimeIndex(list(values)))


def test_observations_are_matched_by_coordinate_with_gaps():
    seen = dated({"2001-01-04": 33.0, "2001-01-03": np.nan, "2001-01-02": 8, "2005-01-01": 7})
    observed = sd.Observed(seen, "10% + 0.2")
    np.testing.assert_array_equal(observed.simulated(FLOW)[0], [30, 40, 10, np.nan])
    np.testing.assert_allclose(observed.standardised(FLOW)[0], [3 / 3.5, -2 / 1.0])


def test_values_between_outputs_need_asking_for():
    seen = dated({"2001-01-02 06:00": 1.0})
    with pytest.raises(sd.InputError, match="no value at time = 2001-01-02T06"):
        sd.Observed(seen).simulated(FLOW)
    assert sd.Observed(seen, interpolate=True).simulated(FLOW)[0] == 17.5


def test_a_grid_is_observed_at_points():
    x, y = np.float32([0.1, 0.2, 0.3]), np.array([9.0, 6.0])
    plane = xr.DataArray(100 * x + y[:, None], {"y": y, "x": x}, name="head")
    wells = xr.DataArray([0, 0], {"x": ("well", [0.3, 0.15]), "y": ("well", [6, 7])}, "well")
    np.testing.assert_allclose(
        sd.Observed(wells, interpolate=True).simulated(plane), [36, 22], rtol=1e-6
    )


def test_correlated_errors_give_the_multivariate_normal_distance():
    seen = dated({"2001-01-01": 1.0, "2001-01-02": 12, "2001-01-03": np.nan, "2001-01-05": 17})
    lags, sd_of = np.abs(np.subtract.outer([0, 1, 4], [0, 1, 4])), np.array([1, 2, 3])
    normal = stats.multivariate_normal(
        [0, 10, 20], np.outer(sd_of, sd_of) * np.exp(-lags / 3) + 0.25 * np.eye(3)
    )
    distance = 2 * (normal.logpdf(normal.mean) - normal.logpdf(seen.dropna()))
    matrix = np.exp(-np.abs(np.subtract.outer([0, 1, 2, 4], [0, 1, 2, 4])) / 3)
    for correlation in (3, matrix):
        observed = sd.Observed(seen, [1, 2, np.nan, 3], 0.5, correlation=correlation)
        assert sd.Observations(flow=observed).misfit(FLOW.to_dataset())[0] == pytest.approx(
            distance / 3
        )


def test_a_failed_run_has_no_misfit():
    outputs = xr.Dataset({"y": ("run", [4.0, np.nan])})
    np.testing.assert_array_equal(
        sd.Observations(y=sd.Observed(5, 0.5)).misfit(outputs), [4, np.nan]
    )


@pytest.mark.parametrize(
    ("observed", "message"),
    [
        (lambda: sd.Observed(4.2, 1), "varies along time"),
        (
            lambda: sd.Observed(pd.Series([1.0], [3]), 1),
            "has dates for time, but is observed at numbers",
        ),
        (lambda: sd.Observed(dated({"1990-01-01": 1}), 1), "no observation of 'flow' lies where"),
        (lambda: sd.Observed(dated({"2001-01-01": 0}), "5%"), "Add a floor"),
        (lambda: sd.Observed(1, "five"), "not a valid error"),
        (lambda: sd.Observed([1, 2], 1, correlation=-1), "does not fit"),
    ],
)
def test_observations_that_cannot_be_compared_are_refused(observed, message):
    with pytest.raises(sd.InputError, match=message):
        observed().standardised(FLOW)


@pytest.mark.parametrize(
    ("statistic", "window", "expected"),
    [
        ("mean", None, 20),
        ("max", ("2001-01-04", "2001-02-01"), 30),
        ("sum", ("2001-01-02", "2001-01-03"), 50),
        ("first", ("2001-01-02", "2001-01-03"), 10),
        ("last", None, 20),
        ("time-of-max", None, 2),
        ("time-of-max", ("2001-01-04", "2001-01-05"), 3),
        (lambda flow: (flow > 15).sum(), None, 3),
    ],
)
def test_summaries_skip_failed_runs(statistic, window, expected):
    outputs = FLOW.where(FLOW["run"] == 0).to_dataset(name="flow")
    np.testing.assert_array_equal(
        sd.Summary("flow", statistic, window)(outputs), [expected, np.nan]
    )


def test_an_empty_window_is_refused():
    with pytest.raises(sd.InputError, match="between 2001-01-01"):
        sd.Summary("flow", "mean", ("1990-01-01", "1990-02-01"))(FLOW.to_dataset())


def test_days_are_never_matched_with_bare_positions():
    bare = xr.DataArray([10.0, 20, 30], dims="step", name="flow")
    with pytest.raises(sd.InputError, match="no coordinate to match 'day'"):
        sd.Observed(pd.Series([10.0, 20], pd.Index([1, 2], name="day"))).simulated(bare)
    np.testing.assert_array_equal(sd.Observed(pd.Series([0.0, 0, 0])).simulated(bare), bare)


@pytest.mark.parametrize("hours", [[1, 1, 2], [1, np.nan, 2]])
def test_an_output_with_unclear_coordinates_cannot_be_observed(hours):
    flow = xr.DataArray([5.0, 6, 7], {"hour": hours}, name="flow")
    with pytest.raises(sd.InputError, match="has a repeated or missing hour"):
        sd.Observed(pd.Series([5.0], [1])).simulated(flow)


def test_errors_at_points_are_correlated_by_their_distance():
    places = {"x": ("well", [0, 300, 3]), "y": ("well", [0, 400, 4])}
    for coords in (places, places | {"well": ["a", "b", "c"]}):
        observed = sd.Observed(xr.DataArray([0, 0, 0], coords, "well"), 1, correlation=10)
        np.testing.assert_allclose(observed.covariance()[0], np.exp([0, -50, -0.5]))


def test_a_series_of_errors_is_matched_by_label():
    observed = sd.Observed(pd.Series([1.0, 2], [1, 2]), pd.Series([0.2, 0.1], [2, 1]))
    assert observed.error.values.tolist() == [0.1, 0.2]


def test_the_time_of_a_peak_is_never_a_masked_one():
    outputs = xr.Dataset({"h": (("run", "t", "x"), [[[np.nan, np.nan], [1, 2], [5, 1]]])})
    assert sd.Summary("h", "time-of-max")(outputs).item() == 2
