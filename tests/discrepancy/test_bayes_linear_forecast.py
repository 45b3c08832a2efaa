import json

import discrepancy_twins as twins
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import sounding as sd

TIME = np.arange(40.0)
BASIS = np.column_stack([np.ones(40), np.sin(TIME / 3)])
PRIOR = sd.Prior(a=sd.Normal(0, 1), b=sd.Normal(0, 2))
APART = np.abs(TIME[:, None] - TIME)


def line(a, b):
    return {"y": xr.DataArray(np.column_stack([a, b]) @ BASIS.T, {"time": TIME}, ("run", "time"))}


LINE = sd.Function(line, batch=512)


def observed(values, error=0.1):
    return {"y": sd.Observed(xr.DataArray(values, {"time": TIME[: len(values)]}), error)}


def test_it_equals_gaussian_conditioning_and_its_budget_adds_up():
    rng, inputs = np.random.default_rng(0), PRIOR.sample(300)
    draws, external = np.column_stack([*inputs.values()]), 0.25 * np.exp(-APART / 8)
    past = (BASIS @ [1, -1] + rng.multivariate_normal(0 * TIME, external))[:30]
    stated = sd.External(0.5, correlation=8)
    band = sd.bayes_linear_forecast(LINE, inputs, observed(past), None, stated, period=(30, 39))[
        "y"
    ]

    mean, total = BASIS @ draws.mean(axis=0), BASIS @ np.cov(draws.T) @ BASIS.T + external
    gain = np.linalg.solve(total[:30, :30] + 0.01 * np.eye(30), total[:30, 30:]).T
    np.testing.assert_allclose(band["mean"], mean[30:] + gain @ (past - mean[:30]), atol=1e-9)
    variance = (total[30:, 30:] - gain @ total[:30, 30:]).diagonal() + 0.01
    np.testing.assert_allclose(band["variance"].sum("source"), variance)
    np.testing.assert_allclose(
        band["variance"].sel(source="observation"), 0.01 * (1 + (gain**2).sum(1))
    )
    assert band["sd"][0] < 0.6 * band["sd"][-1]  # The last misfit is still remembered.


def test_past_misfit_corrects_the_future_through_internal_discrepancy():
    """All the rain is wrong by one factor, which only the covariance across time can tell."""
    host, inputs = twins.model(), {"kept": np.full(20, 0.8), "share": np.full(20, 0.5)}
    lasting = {"rain": sd.ForcingNoise("rain", 0.2, 1e9)}
    found = sd.internal_discrepancy(
        host, {k: v[:1] for k, v in inputs.items()}, lasting, repeats=500
    )
    real = 1.3 * found.plain.outputs["flow_mean"][0]
    past = {"flow_mean": sd.Observed(real[:16], "1%")}
    forecast = sd.bayes_linear_forecast(
        host, inputs, past, found, sd.External(0), period=(160, None)
    )
    np.testing.assert_allclose(forecast["flow_mean"]["mean"], real[16:], rtol=0.01)
    np.testing.assert_allclose(forecast["flow_mean"]["model_mean"], real[16:] / 1.3)


def test_an_emulator_adds_its_own_share():
    host, (_, past, future) = twins.model(), twins.world(0)
    emulator = sd.emulate(sd.evaluate(host, twins.PRIOR.design(15)), method="bayes-linear")
    found = sd.internal_discrepancy(host, twins.PRIOR.design(4), twins.SOURCES, repeats=30)
    both = [
        sd.bayes_linear_forecast(one, twins.PRIOR, past, found, sd.External(0), draws=200)
        for one in (emulator, host)
    ]
    assert list(both[0].shares()) == ["inputs", "emulator", "rain", "external", "observation"]
    assert both[0].shares()["emulator"] > 0
    emulated, direct = (
        forecast["flow_mean"].sel(time=future["flow_mean"].time) for forecast in both
    )
    assert (abs(emulated["mean"] - direct["mean"]) < 0.2 * direct["sd"]).all()


def test_external_discrepancy_is_estimated():
    runs, rng, sizes = sd.evaluate(LINE, PRIOR.sample(100)), np.random.default_rng(0), []
    for _ in range(8):
        past = BASIS @ [1, -1] + rng.multivariate_normal(0 * TIME, 0.25 * np.exp(-APART / 1.5))
        forecast = sd.bayes_linear_forecast(runs, None, observed(past))
        size = json.loads(forecast.final_state.attrs["external"])["sizes"]["y"]
        sizes.append(size["floor"] + size["share"] * np.hypot(*(BASIS * [1, 2]).T).mean())
    # Each series is worth about 20 independent values.
    assert np.mean(sizes) == pytest.approx(0.5, rel=3 / (2 * 20 * 8) ** 0.5)
    denied = sd.bayes_linear_forecast(runs, None, observed(past), None, sd.External(0))
    assert not any(check.passed for check in denied.checks)


def test_external_discrepancy_is_not_invented_to_take_the_shape_of_the_data():
    host, (_, past, _) = twins.model(), twins.world(0)
    loose = {"rain": sd.ForcingNoise("rain", 0.8, 2)}  # It could absorb any misfit.
    found = sd.internal_discrepancy(host, twins.PRIOR.design(4), loose, repeats=30)
    forecast = sd.bayes_linear_forecast(host, twins.PRIOR, past, found, draws=200)
    sizes = json.loads(forecast.final_state.attrs["external"])["sizes"]
    assert max(size["share"] for size in sizes.values()) < 0.1
    assert "the band is cautious" in forecast.caveats[0]


@pytest.mark.parametrize(
    ("observations", "external", "message"),
    [
        (observed(np.ones(3)), None, "cannot show the external"),
        (observed(np.ones(9), None), None, "has no error"),
        (observed(np.ones(9)), sd.External({"z": 1}), "no output 'z'"),
        ({"y": sd.Observed(xr.DataArray([1], {"time": [99]}), 1)}, None, "not simulated"),
    ],
)
def test_mistakes_are_named(observations, external, message):
    with pytest.raises(sd.InputError, match=message):
        sd.bayes_linear_forecast(LINE, PRIOR, observations, None, external, draws=30)


def holds(found):
    """Whether the truth survives and the forecast covers, within three Monte Carlo errors."""
    count, errors = len(found), np.array([twin.errors for twin in found])
    survives = sum(twin.survived for twin in found) >= stats.binom.ppf(0.003, count, 0.95)
    covered = (np.abs(errors) < 1.645).mean(axis=1)
    return survives, abs(covered.mean() - 0.9) < 3 * covered.std(ddof=1) / count**0.5


@pytest.mark.slow
@pytest.mark.parametrize("external", [0, 0.2])
def test_in_twin_experiments_the_truth_survives_and_the_forecast_covers(external):
    found = [twins.twin(seed, external=external) for seed in range(25)]
    assert holds(found) == (True, True)
    assert np.median([twin.volume for twin in found]) < 0.5
    # The tolerances decide the volume. Emulators as good as a fifth of them add a quarter at most.
    volumes = np.sum([(twin.volume, twin.exact_volume) for twin in found], axis=0)
    assert volumes[0] == pytest.approx(volumes[1], rel=0.25)


@pytest.mark.slow
def test_without_discrepancy_the_twins_fail():
    assert holds([twins.twin(seed, discrepancy=False) for seed in range(10)]) == (False, False)
