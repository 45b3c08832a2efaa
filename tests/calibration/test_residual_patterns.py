"""The default error model, on records as they really come: gappy, shuffled, short and uneven."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sampling_support import red_noise

import sounding as sd
from sounding.calibration.fit import residual_model
from sounding.calibration.likelihood import Likelihood
from sounding.problem.memory import memory
from sounding.problem.residuals import Residuals

DAYS = pd.date_range("1990-01-01", periods=14_000, name="time")


def span_of(values, output):
    """How many of these residuals the likelihood counts as one."""
    part = Likelihood(sd.Observed(values), output.rename("y"))
    return 1 / part.weight(part.values)


def test_weekly_values_on_a_daily_axis_keep_their_memory():
    series = xr.DataArray(red_noise(0.98, np.random.default_rng(0), len(DAYS)), [DAYS])
    weekly, kept = series.where(np.arange(len(DAYS)) % 7 == 0), 0.98**7
    assert span_of(weekly, series) == pytest.approx((1 + kept) / (1 - kept), rel=0.4)
    assert span_of(weekly, series) == pytest.approx(span_of(weekly.dropna("time"), series))
    fitted = Residuals.fit(sd.Observed(weekly), 0 * series)
    assert fitted.correlation(np.array([7, 28])) == pytest.approx([kept, kept**4], abs=0.1)


def test_random_gaps_do_not_shorten_the_correlation_time():
    rng = np.random.default_rng(0)
    series = xr.DataArray(red_noise(0.9, rng, len(DAYS)), [DAYS])
    fitted = Residuals.fit(sd.Observed(series.where(rng.random(len(DAYS)) < 0.4)), 0 * series)
    assert fitted.correlation(np.array([3, 10])) == pytest.approx([0.9**3, 0.9**10], abs=0.08)


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_long_table_of_sites_has_the_memory_of_its_grid(shuffled):
    rng = np.random.default_rng(0)
    noise = [red_noise(0.9, rng, 3000) for _ in "abc"]
    grid = xr.DataArray(np.transpose(noise), {"time": DAYS[:3000], "site": list("abc")})
    table = grid.stack(observation=["time", "site"]).reset_index("observation")
    table = table[rng.permutation(table.size)] if shuffled else table
    assert span_of(table, grid) == pytest.approx(span_of(grid, grid))
    assert span_of(table, grid) == pytest.approx(19, rel=0.3)
    fitted = Residuals.fit(sd.Observed(table), 0 * table)
    assert fitted.correlation(np.array([1, 10])) == pytest.approx([0.9, 0.9**10], abs=0.08)


@pytest.mark.parametrize("coords", [("time", "site"), ("time",)])
def test_a_long_table_or_replicates_can_be_calibrated_and_forecast(coords):
    rng, axes = np.random.default_rng(0), {"time": DAYS[:30], "site": ["a", "b"]}
    grid = xr.DataArray(np.ones((30, 2)), axes)
    table = grid.stack(observation=list(axes)).reset_index("observation") + rng.normal(size=60)
    if "site" not in coords:
        grid, table = (
            grid[:, 0].drop_vars("site"),
            xr.DataArray(table.values, [DAYS[:30].repeat(2)]),
        )
    runs = sd.evaluate(
        lambda a: {"y": a * grid}, (prior := sd.Prior(a=sd.Uniform(0, 2))).design(12)
    )
    emulator = sd.emulate(runs)
    posterior = sd.calibrate(emulator, prior, sd.Observations(y=sd.Observed(table)), effective=50)
    posterior.plot_residuals()
    band = sd.forecast(emulator, posterior, draws=50)["y"]
    assert band["sd"].values == pytest.approx(float(table.std()), rel=0.2)


def test_scattered_points_in_any_order_are_seen_to_be_correlated():
    rng, axis = np.random.default_rng(0), np.arange(400.0)
    smooth = xr.DataArray(np.outer(np.sin(axis / 30), np.cos(axis / 40)), {"x": axis, "y": axis})
    where = {name: xr.DataArray(rng.integers(400, size=300), dims="observation") for name in "xy"}
    points = smooth.isel(where)
    assert span_of(points, smooth) > 4
    assert span_of(points.copy(data=rng.normal(size=300)), smooth) == 1


def test_a_slow_drift_under_much_noise_is_found_and_noise_alone_is_not():
    rng, share = np.random.default_rng(0), 0.03
    drifting = [
        memory(share**0.5 * red_noise(0.99, rng, 5000) + (1 - share) ** 0.5 * rng.normal(size=5000))
        for _ in range(40)
    ]
    assert np.median(drifting) == pytest.approx(1 + 2 * share * 99, rel=0.3)
    assert np.mean([memory(rng.normal(size=500)) > 1 for _ in range(500)]) < 0.03


def test_a_short_series_that_the_model_misses_smoothly_counts_for_less():
    years = xr.DataArray(np.zeros(25), {"year": np.arange(25)})
    misses = years + np.sin(np.arange(25) / 3)
    assert span_of(misses, years) > 4
    stated = Likelihood(sd.Observed(misses, 1.0), years.rename("y"))
    assert stated.weight(stated.values) == 1


def _new_observations(observed, truth, at):
    part = Likelihood(observed, truth.rename("y"))
    values = {key: np.full(50, np.std(part.values - truth.values)) for key in part.unknowns}
    model = residual_model(part, np.tile(truth.values, (50, 1)), values, 1.0)
    return model.draw(xr.DataArray(np.tile(at, (4000, 1)), dims=("run", "point"))).values


@pytest.mark.parametrize("count", [24, 60])
def test_a_short_record_of_relative_errors_gives_a_band_that_grows(count):
    rng, truth = np.random.default_rng(0), xr.DataArray(np.geomspace(1, 20, count))
    held = []
    for _ in range(60):
        seen = sd.Observed(truth * rng.normal(1, 0.1, count))
        low, high = np.quantile(_new_observations(seen, truth, [40.0]), [0.05, 0.95])
        held.append(np.mean((low < (new := rng.normal(40, 4, 500))) & (new < high)))
    assert np.mean(held) > 0.75  # Errors of one size hold 0.3, this far beyond the record.


def test_relative_errors_that_are_not_stated_widen_the_posterior_to_its_true_scatter():
    rng, shape = np.random.default_rng(0), np.geomspace(1, 30, 2000)
    model = sd.Function(lambda factor: np.outer(factor, shape), batch=256)
    seen = sd.Observations(y=sd.Observed(shape * rng.normal(1, 0.15, len(shape))))
    posterior = sd.calibrate(model, sd.Prior(factor=sd.Uniform(0.5, 2)), seen, "smc")
    scatter = 0.15 * np.sqrt(np.sum(shape**4)) / np.sum(shape**2)  # Of the least-squares factor.
    assert posterior.draws["factor"].std() == pytest.approx(scatter, rel=0.2)  # Or else half of it.


def test_dry_days_do_not_narrow_the_band_of_wet_ones():
    rng = np.random.default_rng(0)
    wet = rng.random(4000) < 0.25
    simulated = xr.DataArray(
        np.where(wet, rng.lognormal(size=4000), 1e-9 * rng.lognormal(0, 3, 4000))
    )
    flow = simulated * wet * rng.lognormal(0, 0.4, 4000)
    fitted = Residuals.fit(sd.Observed(flow, model=sd.ErrorModel(transform=0.5)), simulated)
    low, high = np.quantile(fitted.draw(simulated.expand_dims(run=200)), [0.25, 0.75], axis=0)
    assert ((low <= flow) & (flow <= high))[simulated > 1].mean() == pytest.approx(0.5, abs=0.1)


def test_a_column_of_errors_is_not_taken_for_a_function_of_the_level():
    rng, truth = np.random.default_rng(0), xr.DataArray(np.linspace(1, 3, 400))
    errors = np.where(rng.random(400) < 0.3, 1.0, 0.1)
    seen = sd.Observed(truth + errors * rng.normal(size=400), errors)
    spreads = _new_observations(seen, truth, truth.values[::10]).std(axis=0)
    assert spreads == pytest.approx(np.sqrt(np.mean(errors**2)), rel=0.4)
