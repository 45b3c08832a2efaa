"""Forecasts from draws, against exact answers and in twin experiments."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from forecast_support import red_noise, twin

import sounding as sd
from sounding.prediction import stacking
from sounding.prediction.member import Member
from sounding.prediction.seasonal import Seasonal

MONTHS = pd.date_range("1990-01-01", "2019-12-01", freq="MS", name="time")
DAYS = pd.date_range("2000-01-01", "2011-12-31", name="time")


@dataclass
class Gaussian(sd.Posterior):
    """Of one input, `a`."""

    mean: float = 1.0
    sd: float = 1e-6
    checks = ()

    def sample(self, draws, seed=0):
        return xr.Dataset(
            {"a": ("draw", np.random.default_rng(seed).normal(self.mean, self.sd, draws))}
        )

    def summary(self):
        return xr.Dataset()


def scaled(shape, times):
    def model(a):
        return {"y": xr.DataArray(np.outer(a, shape), {"time": times}, ("run", "time"))}

    return sd.Function(model, batch=512)


def test_a_linear_model_has_its_exact_band_and_budget():
    model = sd.Function(lambda a: {"y": 2 * a, "z": 3 * a}, batch=1024)
    prior, seen = sd.Prior(a=sd.Normal(0, 1)), sd.Observations(y=sd.Observed(1.0, 0.6, 0.8))
    posterior = sd.calibrate(model, prior, seen, effective=2000)
    forecast = sd.forecast(model, posterior, observations=seen, draws=4000)
    y, z, error = forecast["y"], forecast["z"], 4 / np.sqrt(2000)  # a is N(0.4, 0.2).
    assert y["mean"] == pytest.approx(0.8, abs=error)
    assert y["variance"].to_series().to_dict() == pytest.approx(
        {"parameters": 0.8, "discrepancy": 0.64, "residual": 0.36}, rel=1.5 * error
    )
    assert y["p95"] == pytest.approx(0.8 + 1.645 * np.sqrt(1.8), abs=2 * error)
    assert (z["sd"], z["prior_sd"]) == pytest.approx((3 * np.sqrt(0.2), 3), rel=error)
    assert forecast.summary()["z"]["mean"] == [z["mean"]] and "observes z" in forecast.caveats[0]


def test_bands_hold_at_high_flows_and_the_mean_is_not_the_median():
    rng = np.random.default_rng(0)
    shape = np.exp(red_noise(len(DAYS), 0.8, rng))
    flow = pd.Series(shape * np.exp(0.5 * red_noise(len(DAYS), 0.5, rng)), DAYS)

    def forecast(**errors):
        past = {"y": sd.Observed(flow[:"2005"], **errors)}
        found = sd.forecast(
            scaled(shape, DAYS), Gaussian(), period=("2006", "2011"), observations=past, draws=200
        )
        return found.score({"y": sd.Observed(flow)})

    found = forecast(model=sd.ErrorModel(transform=0))
    scores, effective = found.scores()["y"], 2191 / 3 / 2  # Both periods add to the error.
    assert scores["coverage90"] == pytest.approx(0.9, abs=3 * 0.3 / effective**0.5)
    assert scores["coverage90_high"] == pytest.approx(0.9, abs=3 * 0.3 / (effective / 10) ** 0.5)
    ratio = (found["y"]["mean"] / found["y"]["model_mean"]).mean()
    assert ratio == pytest.approx(np.exp(0.125), rel=3 * 0.5 / (2 * effective) ** 0.5)
    uniform = forecast(error=(flow - shape).std(), model=sd.ErrorModel(scale="known"))
    assert uniform.scores()["y"]["coverage90_high"] < 0.7


def test_annual_sums_follow_the_residuals_correlation():
    noise = pd.Series(red_noise(len(DAYS), 0.9, np.random.default_rng(0)), DAYS)
    model = sd.ErrorModel(scale="known")
    past = {"y": sd.Observed(noise[:"2001"], 1, correlation=-1 / np.log(0.9), model=model)}
    options = {"period": ("2010", "2011"), "observations": past, "draws": 100}
    found = sd.forecast(scaled(0 * noise, DAYS), Gaussian(), sums="year", **options)
    exact = np.sqrt((0.9 ** np.abs(np.subtract.outer(*[np.arange(365)] * 2))).sum())
    np.testing.assert_allclose(found["y_per_year"]["sd"], exact, rtol=4 / np.sqrt(2 * 4000))
    scored = found.score({"y": sd.Observed(noise.mask(DAYS == "2010-05-05"))})
    assert scored.validation["y_per_year"]["observed"] == pytest.approx([noise["2011"].sum()])


def test_sums_widen_when_whole_years_err_together():
    rng = np.random.default_rng(0)
    values = pd.Series(np.repeat(rng.standard_normal(30), 12) + rng.standard_normal(360), MONTHS)
    unaware = sd.Observed(values[:"2014"], np.sqrt(2), model=sd.ErrorModel(scale="known"))
    options = {"period": ("2015", "2019"), "observations": {"y": unaware}, "sums": "year"}
    found = sd.forecast(scaled(0 * values, MONTHS), Gaussian(), draws=100, **options)
    # Independent months would give √24.
    np.testing.assert_allclose(found["y_per_year"]["sd"], np.sqrt(156), rtol=3 / np.sqrt(2 * 25))


def test_a_seasonal_discrepancy_is_learned_with_its_trust_and_spread():
    rng, season = np.random.default_rng(0), np.cos(2 * np.pi * MONTHS.month.values / 12)
    weather, width = 2 * rng.standard_normal(360), np.where(season < 0, 1, 0.2)
    values = pd.Series(0.5 * weather + 3 * season + width * rng.standard_normal(360), MONTHS)
    options = {"period": ("2010", "2019"), "observations": {"y": sd.Observed(values[:"2009"])}}
    model = scaled(weather, MONTHS)
    found = sd.forecast(model, Gaussian(), discrepancy="seasonal", draws=100, **options)
    band, scores = found["y"], found.score({"y": sd.Observed(values)}).scores()["y"]
    np.testing.assert_allclose(band["model_mean"], weather[240:], atol=1e-4)
    assert (band["mean"] - (0.5 * weather + 3 * season)[240:]).std() < 3 * 0.7 * (13 / 240) ** 0.5
    assert scores["rmse"] < scores["model_rmse"] / 2
    assert scores["coverage90"] == pytest.approx(0.9, abs=3 * 0.3 / 120**0.5)
    assert band["sd"][5] > 2.5 * band["sd"][11] and found.shares()["discrepancy"] > 0


def test_a_model_with_no_discrepancy_is_left_nearly_alone():
    times, costs = MONTHS.values[:60], []
    for rng in np.random.default_rng(0).spawn(40):
        truth = 3 * rng.standard_normal((1, 60))
        fit = Seasonal.fit(times, truth[0] + rng.standard_normal(60), truth)
        costs.append(np.mean((fit.corrected(times, truth) - truth) ** 2))
    assert np.mean(costs) < 0.06  # Monthly means of five years would cost 0.2.


def test_failed_runs_are_counted_and_too_many_fail_the_check():
    def forecast(limit):
        model = sd.Function(lambda a: np.where(a < limit, a, np.nan), batch=512)
        return sd.forecast(model, Gaussian(0, 1))

    draws, few = Gaussian(0, 1).sample(512)["a"].values, forecast(2)
    assert few["y"]["mean"] == pytest.approx(draws[draws < 2].mean())
    assert few.checks[0].passed and f"{(draws >= 2).sum()} of 512 failed" in few.checks[0].detail
    assert not forecast(1).checks[0].passed
    with pytest.raises(sd.ComputationError, match="every run"):
        forecast(-9)


def test_an_emulators_variance_is_a_source():
    design = sd.Prior(a=sd.Uniform(0, 2)).design(8)
    emulator = sd.emulate(sd.evaluate(lambda a: np.sin(6 * a), design))
    band, exact = sd.forecast(emulator, Gaussian())["y"], emulator.predict({"a": [1.0]}).sd["y"]
    assert band["variance"].sel(source="emulator") == pytest.approx(exact.item() ** 2, rel=0.05)


def test_a_mixture_follows_the_law_of_total_variance():
    models = dict.fromkeys("pq", sd.Function(lambda a: a, batch=2000))
    posteriors, weights = {"p": Gaussian(0, 1), "q": Gaussian(10, 1)}, {"p": 3, "q": 1}
    band = sd.forecast(models, posteriors, weights=weights, draws=2000)["y"]
    np.testing.assert_allclose(band["variance"], [1, 100 * 0.75 * 0.25], rtol=0.13)
    assert band["p95"] == pytest.approx(10.84, abs=0.15)


@pytest.fixture(scope="module")
def rivals():
    """The true structure, one with the wrong shape, and the true one with eight idle inputs."""
    rng, times = np.random.default_rng(0), MONTHS[:120]
    shape, idle = rng.standard_normal(120), rng.standard_normal((8, 120))
    values = pd.Series(2 * shape + rng.standard_normal(120), times)
    seen = sd.Observations(y=sd.Observed(values, 1, model=sd.ErrorModel(memory="independent")))

    def loose(a, **more):
        y = np.outer(a, shape) + np.column_stack([more[k] for k in sorted(more)]) @ idle
        return {"y": xr.DataArray(y, {"time": times}, ("run", "time"))}

    models = {"true": scaled(shape, times), "wrong": scaled(shape + 0.5 * idle[0], times)}
    models["loose"] = sd.Function(loose, batch=512)
    priors = dict.fromkeys(models, sd.Prior(a=sd.Normal(0, 10)))
    priors["loose"] = sd.Prior(a=sd.Normal(0, 10), **{f"b{k}": sd.Normal(0, 1) for k in range(8)})
    posteriors = {k: sd.calibrate(models[k], priors[k], seen) for k in models}
    return models, posteriors, seen, shape


def test_forgetting_a_block_matches_a_fit_without_it(rivals):
    models, posteriors, seen, shape = rivals
    member = Member.run(models["true"], posteriors["true"], seen, 2000, 0, None)
    blocks, values = stacking._blocks(seen), seen["y"].values.values
    a, weights = posteriors["true"].sample(2000)["a"].values, stacking._importance(member, blocks)
    kept = blocks["y"] != np.arange(stacking.BLOCKS)[:, None]
    exact = kept @ (shape * values) / (kept @ shape**2 + 0.01)
    shifts = exact - shape @ values / (shape @ shape + 0.01)
    np.testing.assert_allclose(weights @ a - a.mean(), shifts, atol=0.25 * np.abs(shifts).max())


def test_weights_go_to_what_predicts_and_not_to_what_fits(rivals):
    models, posteriors, seen, _ = rivals
    assert posteriors["loose"].misfit < posteriors["true"].misfit < posteriors["wrong"].misfit
    forecast = sd.forecast(models, posteriors, observations=seen)
    assert forecast.weights["true"] > 0.5 and sum(forecast.weights.values()) == pytest.approx(1)
    assert list(forecast.shares()) == ["parameters", "structure", "residual"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"perod": (1, 2)}, "Did you mean 'period'"),
        ({"period": ("2015", "2025")}, "not within the simulated times"),
        ({"period": (1, 2)}, "Give it in dates"),
        ({"outputs": ["z"]}, "no output 'z'"),
        ({"sums": "yearly"}, "Did you mean 'year'"),
        ({"draws": 3}, "cannot take 3 draws"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(sd.InputError, match=message):
        sd.forecast(scaled(np.ones(360), MONTHS), Gaussian(), **options)


@pytest.mark.slow
def test_calibrated_forecasts_cover_in_twin_experiments():
    held = pd.DataFrame([twin(seed, sd.ErrorModel(transform=0.2)) for seed in range(100, 130)])
    for key in ("days", "highest tenth"):
        assert held[key].mean() == pytest.approx(0.9, abs=3 * held[key].sem())
    assert held["annual sums"].mean() > 0.9 - 3 * 0.3 / np.sqrt(60)
    naive = [twin(seed, sd.ErrorModel(memory="independent")) for seed in range(100, 105)]
    assert pd.DataFrame(naive)["highest tenth"].mean() < 0.75


def test_a_period_cuts_a_grid_along_time_and_leaves_a_spectrum_alone():
    def model(a):
        grid = np.multiply.outer(a, np.tile([1, 2, np.nan], (24, 1)))
        coords = {"time": MONTHS[:24], "level": [10, 20, 30]}
        return {
            "grid": xr.DataArray(grid, coords, ("run", "time", "level")),
            "light": xr.DataArray(np.outer(a, [3, 4]), {"nm": [650, 850]}, ("run", "nm")),
        }

    found = sd.forecast(sd.Function(model, batch=64), Gaussian(), period=["1991"] * 2, draws=64)
    summary = found.summary()
    assert summary["light"]["time"] == [650, 850] and len(summary["grid"]["time"]) == 12
    assert summary["grid"]["p95"][0] == [pytest.approx(1, 1e-4), pytest.approx(2, 1e-4), None]
    assert found.plot("grid").axes and found.plot_budget("grid").axes
