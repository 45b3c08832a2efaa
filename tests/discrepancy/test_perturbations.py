import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import sounding as sd
from sounding.discrepancy.perturbations import Scene
from sounding.discrepancy.windows import usual_length
from sounding.io.outputs import as_dataset, as_outputs

DRAWS = 3000


def scene(days, rain=None):
    forcing = {"rain": np.ones(len(days)) if rain is None else rain}
    return Scene(days, forcing, {"k": 0.9}, {"k": (0.5, 0.95)}, ("store",))


def draws(perturbation, where, name, count=DRAWS):
    rng = np.random.default_rng(0)
    return np.array([perturbation.draw(where, rng)[name] for _ in range(count)])


def test_multipliers_have_the_stated_size_and_correlation_on_uneven_steps():
    days = np.array([0, 0.1, 0.5, 3, 3.2, 10])
    factors = draws(sd.ForcingNoise("rain", 0.4, 2), scene(days), "rain")
    exact = 0.16 * np.exp(-np.abs(days[:, None] - days) / 2)
    np.testing.assert_allclose(np.cov(np.log(factors).T), exact, atol=4 * 0.16 * (2 / DRAWS) ** 0.5)
    np.testing.assert_allclose(factors.mean(axis=0), 1, atol=4 * 0.42 / DRAWS**0.5)
    shifts = draws(sd.ForcingNoise("rain", 2, additive=True), scene(days), "rain") - 1
    assert shifts.std() == pytest.approx(2, rel=4 / (2 * DRAWS) ** 0.5)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 100), min_size=2, max_size=30), st.floats(0, 3))
def test_timing_moves_rain_and_creates_none(rain, timing):
    rain = np.array(rain)
    only_timing = sd.RainNoise("rain", gauge=0, areal=0, timing=timing)
    [moved] = draws(only_timing, scene(np.arange(len(rain)) / 24, rain), "rain", 1)
    assert moved.min() >= 0
    assert moved.sum() == pytest.approx(rain.sum(), abs=1e-9)


def test_rain_combines_its_errors_and_keeps_gaps():
    noise = sd.RainNoise("rain", gauge=0.3, areal=0.4, timing=0, areal_correlation=1e6)
    logs = np.log(draws(noise, scene(np.arange(2.0)), "rain"))
    np.testing.assert_allclose(np.cov(logs.T), [[0.25, 0.16], [0.16, 0.25]], atol=0.026)
    gappy = draws(sd.RainNoise("rain"), scene(np.arange(3.0), np.array([1, np.nan, 2])), "rain", 9)
    assert (np.isnan(gappy) == [False, True, False]).all()
    with pytest.raises(sd.InputError, match="negative rain"):
        draws(sd.RainNoise("rain"), scene(np.arange(2.0), np.array([1, -99.0])), "rain", 1)


@pytest.mark.parametrize(("step", "correlation"), [(1, 0), (1 / 8, 0), (1 / 8, 0.5)])
def test_state_noise_adds_up_alike_whatever_the_step(step, correlation):
    days = np.arange(0, 100, step)
    jolts = draws(sd.StateNoise(size=0.02, correlation=correlation), scene(days), "store", 800)
    assert np.log(jolts).sum(axis=1).std() == pytest.approx(0.2, rel=4 / 1600**0.5)


def test_drift_is_slow_and_stays_in_range():
    paths = draws(sd.Drift(), scene(np.arange(365.0)), "k", 50)
    assert paths.max() == 0.95
    assert np.abs(np.diff(paths)).max() < 0.03 < paths.std()


def test_mistakes_are_named():
    with pytest.raises(sd.InputError, match="size cannot be -1"):
        sd.Drift(size=-1)
    with pytest.raises(sd.InputError, match="Did you mean 'rain'"):
        draws(sd.ForcingNoise("rian"), scene(np.arange(3.0)), "rian", 1)


def hourly(hours):
    time = np.datetime64("2001-01-01T00") + np.arange(hours).astype("m8[h]")
    return xr.DataArray(np.random.default_rng(0).random(hours), {"time": time.astype("M8[ns]")})


def test_windows_are_whole_and_never_straddle_a_period():
    flow = hourly(24 * 12)
    windows = sd.Windows(2, [("2001-01-02", "2001-01-06"), ("2001-01-07", None)])
    found = as_dataset(windows.reduce(as_outputs({"flow": flow})))
    assert found["time"].dt.day.values.tolist() == [2, 4, 7, 9, 11]
    for start, mean, peak in zip(*(found[k].values for k in ("time", *found)), strict=True):
        part = flow.sel(time=slice(start, start + np.timedelta64(47, "h")))
        assert (mean, peak) == pytest.approx((float(part.mean()), float(part.max())))
    with pytest.raises(sd.InputError, match="no window"):
        sd.Windows(20).spans(flow["time"].values)


def test_a_window_with_a_gap_is_not_observed_and_errors_average_out():
    flow = hourly(72)
    seen = sd.Observed(flow.where(np.arange(72) != 30)[5:], 0.12)
    found = sd.Windows(1).observed({"flow": seen}, xr.Dataset({"flow": flow}))
    assert found["flow_mean"].values.notnull().values.tolist() == [False, False, True]
    assert found["flow_max"].values[2] == flow[48:].max()
    assert found["flow_mean"].error[2] == pytest.approx(0.12 / 24**0.5)
    assert found["flow_max"].error[2] == pytest.approx(0.12)


def test_the_usual_window_keeps_the_values_few():
    years = np.arange("1980", "2015", dtype="M8[D]").astype("M8[ns]")
    series = [hourly(100), hourly(20_000), xr.DataArray(np.zeros(len(years)), {"time": years})]
    assert [usual_length(xr.Dataset({"y": one})) for one in series] == [None, 7, 91]
