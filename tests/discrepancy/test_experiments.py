from dataclasses import dataclass

import discrepancy_twins as twins
import numpy as np
import pytest
import xarray as xr
from discrepancy_twins import SOURCES, model, planted_covariance

import sounding as sd
from sounding.discrepancy.effect import Effect
from sounding.discrepancy.stack import shrunk_covariance


@dataclass(frozen=True, eq=False, kw_only=True)
class Tank(sd.Process):
    """dS/dt = rain - rate S, by Euler's method."""

    substeps: int = 1
    outputs: tuple[str, ...] = ("store",)
    units = {"store": "mm"}  # noqa: RUF012
    defaults = {"rate": 0.2}  # noqa: RUF012

    def start(self, inputs, forcing):
        return {"store": 3.0}

    def step(self, inputs, state, weather):
        store = state["store"]
        for _ in range(self.substeps):
            store += (weather["precipitation"] - inputs["rate"] * store) / self.substeps
        return {"store": store}, {"store": store}


DAYS = np.arange(60)
TANK = Tank(forcing=xr.Dataset({"precipitation": ("time", np.ones(60))}, {"time": DAYS}))


def exact(substeps):
    return 5 - 2 * (1 - 0.2 / substeps) ** (substeps * (DAYS + 1))


def test_each_source_of_a_process_has_its_exact_effect():
    found = sd.internal_discrepancy(TANK, {"rate": [0.2]}, repeats=400, screen=False)
    assert list(found.changes) == ["rain", "drift", "initial", "state", "time_step"]
    np.testing.assert_allclose(found.bias("time_step")["store"], exact(4) - exact(1), atol=1e-12)
    assert not found.covariance("time_step").any()
    chance = 4 / 800**0.5
    initial = 3 * np.expm1(0.3**2) ** 0.5 * 0.8 ** (DAYS[:20] + 1)
    np.testing.assert_allclose(found.sd("initial")["store"][:20], initial, rtol=chance)
    # In the steady state the store is 1 / rate, and forgets each shock at that rate.
    assert found.sd("drift")["store"][-1] == pytest.approx(5 * 0.05, rel=chance)
    assert found.sd("state")["store"][-1] == pytest.approx(0.05 * 0.8 / 0.6, rel=chance)


def test_screening_spends_runs_by_effect_and_results_are_stored(tmp_path):
    host = sd.perturbable(TANK, windows=sd.Windows(10, [(30, None)]))
    sources = {
        "rain": sd.RainNoise("precipitation"),
        "gauge": sd.ForcingNoise("precipitation", 0.035),
        "initial": sd.InitialNoise(),
    }
    found = sd.internal_discrepancy(host, {"rate": [0.2, 0.25, 0.3, 0.35]}, sources)
    assert found.screening["verdict"].values.tolist() == ["large", "small", "negligible"]
    assert {k: v.shape[1] for k, v in found.changes.items()} == {"rain": 16, "gauge": 4}
    found.save(tmp_path / "found.nc")
    again = sd.Discrepancy.load(tmp_path / "found.nc")
    np.testing.assert_array_equal(again.covariance(), found.covariance())
    assert again.summary() == found.summary()
    assert len(again.plot().axes) == len(again.plot_perturbed().axes) == 4


def test_the_estimate_matches_the_planted_covariance():
    repeats, planted = 1500, planted_covariance(0.8, 0.5)
    inputs = {"kept": [0.8], "share": [0.5]}
    found = sd.internal_discrepancy(model(), inputs, SOURCES, repeats=repeats)
    means, sd_ = found.stack.names == "flow_mean", np.sqrt(planted.diagonal())
    errors = (found.covariance()[np.ix_(means, means)] - planted) / np.outer(sd_, sd_)
    assert np.abs(errors).max() < 4.5 * (3 / repeats) ** 0.5  # Log-normal squares vary by about 3.
    assert np.abs(found.bias()["flow_mean"] / sd_).max() < 4 / repeats**0.5
    assert np.diagonal(planted / np.outer(sd_, sd_), 1).max() > 0.5  # A diagonal one would fail.


def test_workers_and_the_order_of_inputs_change_nothing(tmp_path):
    inputs, options = {"kept": [0.7, 0.8], "share": [0.5, 0.6]}, {"repeats": 4}
    here = sd.internal_discrepancy(model(), inputs, SOURCES, **options)
    backwards = {name: column[::-1] for name, column in inputs.items()}
    there = sd.internal_discrepancy(
        model(), backwards, SOURCES, store=tmp_path, executor=2, **options
    )
    np.testing.assert_array_equal(here.changes["rain"], there.changes["rain"][::-1])


def test_a_function_takes_drift_initial_values_and_a_step_as_inputs():
    def line(slope, start, rain, dt=1.0):
        return {"y": start + slope * rain + dt}

    host = sd.perturbable(line, {"rain": np.ones(3)})
    sources = {
        "both": [sd.Drift(["slope"], 0.1), sd.InitialNoise(["start"], 0.1)],
        "step": sd.TimeStep({"dt": 0.25}),
    }
    found = sd.internal_discrepancy(host, {"slope": [3.0], "start": [4.0]}, sources, repeats=300)
    np.testing.assert_allclose(found.sd("both")["y"], 0.5, rtol=4 / 600**0.5)
    np.testing.assert_allclose(found.bias("step")["y"], -0.75)
    with pytest.raises(sd.InputError, match="only a Process"):
        sd.internal_discrepancy(host, {"slope": [3.0]}, {"state": sd.StateNoise()})


def test_failed_runs_are_left_out_and_fail_the_check():
    def fragile(k, rain):
        return k * rain.sum() if rain[0] < 1.05 else np.nan

    host, sources = sd.perturbable(fragile, {"rain": np.ones(2)}), {"rain": sd.RainNoise("rain")}
    found = sd.internal_discrepancy(host, {"k": [1.0]}, sources, repeats=40)
    assert np.isfinite(found.covariance()).all()
    assert not found.checks[0].passed


def test_a_bias_and_a_spread_are_emulated_only_where_they_vary():
    x, rng = np.linspace(0, 1, 16), np.random.default_rng(0)
    noise, at = rng.standard_normal((16, 100, 3)), np.array([0.1, 0.5, 0.9])
    changes = noise * np.column_stack([1 + 0 * x, np.exp(2 * x), 1 + 0 * x])[:, None]
    changes[..., 0] += 3 * x[:, None] ** 2
    effect = Effect({"x": x}, changes)
    bias, spread = effect.at({"x": at})
    assert effect.emulated.tolist() == [True, True, False]
    np.testing.assert_allclose(bias[:, 0], 3 * at**2, atol=0.2)
    np.testing.assert_allclose(spread, np.column_stack([at**0, np.exp(2 * at), at**0]), rtol=0.14)


def test_shrinking_removes_chance_correlations_and_keeps_variances():
    errors = np.random.default_rng(0).standard_normal((20, 100))
    shrunk, plain = shrunk_covariance(errors), errors.T @ errors / 20
    np.testing.assert_allclose(shrunk.diagonal(), plain.diagonal())
    assert np.linalg.eigvalsh(shrunk).min() > 0.2
    assert np.abs(np.triu(shrunk, 1)).max() < 0.1 * np.abs(np.triu(plain, 1)).max()


def test_an_input_whose_name_holds_a_unit_is_saved(tmp_path):
    model = sd.perturbable(lambda rain, **x: {"y": x["k (m/s)"] * rain.sum()}, twins.FORCING)
    found = sd.internal_discrepancy(model, {"k (m/s)": [1, 2]}, twins.SOURCES, executor=1)
    found.save(tmp_path / "found.nc")
    loaded = type(found).load(tmp_path / "found.nc")
    assert list(loaded.plain.inputs) == ["k (m/s)"]
    np.testing.assert_allclose(loaded.covariance("rain"), found.covariance("rain"))
