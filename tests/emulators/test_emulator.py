"""Emulators as a user meets them."""

import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from emulation_support import CIRCLE, CUBE, TIMES, ishigami, runs_of, smooth

import sounding as sd

MIXED = sd.Prior(
    rate=sd.LogNormal(1, 3),
    layers=sd.Integer(1, 5),
    soil=sd.Categorical(["clay", "sand", "loam"]),
    g=9.8,
)


def mixed(rate, layers, soil, g):
    return np.log(rate) + 0.3 * layers + (soil == "sand") * 2


def pulse(a, b, c):
    return (1 + c[:, None]) * np.exp(-(((TIMES - a[:, None]) / (0.3 + 0.2 * b[:, None])) ** 2))


def held_out(function, prior, count, seed=0, **choices):
    emulator = sd.emulate(runs_of(function, prior, count, seed), **choices)
    return emulator.validate(runs_of(function, prior, 300, seed + 100)).scores().loc["y"]


@pytest.fixture(scope="module")
def emulator():
    return sd.emulate(runs_of(smooth, CUBE, 40))


def test_the_default_is_accurate_and_honest_on_ishigami():
    scores = [held_out(ishigami, CIRCLE, 100, seed) for seed in range(5)]
    assert np.median([s.error for s in scores]) < 0.05
    assert 0.9 <= np.median([s.coverage for s in scores]) <= 0.99


def test_noise_is_learnt_and_not_interpolated():
    rng = np.random.default_rng(0)
    runs = runs_of(lambda **x: smooth(**x) + rng.normal(0, 0.1, 200), CUBE, 200)
    new = CUBE.design(200, seed=1)
    mean, spread = sd.emulate(runs).predict(new)
    assert np.std(mean.y.values - smooth(**new)) < 0.05
    assert spread.y.median() == pytest.approx(0.1, rel=0.25)


def test_a_threshold_is_found():
    def melt(a, b, c):
        return np.maximum(a - 0.37, 0) * (1 + b) + 0.2 * c

    kernel = sd.emulate(runs_of(melt, CUBE, 80)).responses["y"].fits[0].processes[0].kernel
    angle, knot = kernel.rows[0, 2:4]  # At 45°, one side of the knot is flat.
    assert angle == pytest.approx(np.pi / 4, abs=0.05) and knot == pytest.approx(0.37, abs=0.02)
    assert held_out(melt, CUBE, 80).error < held_out(melt, CUBE, 80, warp=False).error


def test_a_series_is_emulated_with_its_coordinates_and_covers():
    emulator = sd.emulate(runs_of(pulse, CUBE, 80))
    scores = emulator.validate(runs_of(pulse, CUBE, 300, 1)).scores().loc["y"]
    assert scores.error < 0.02 and scores.coverage > 0.9
    np.testing.assert_array_equal(emulator(a=0.5, b=0.5, c=0.5).time, TIMES)


def test_what_the_patterns_leave_out_is_counted(monkeypatch):
    monkeypatch.setattr("sounding.emulators.response.MOST_PATTERNS", 2)
    scores = held_out(pulse, CUBE, 80)
    assert scores.error > 0.1 and 0.9 < scores.coverage < 0.99


def test_a_masked_grid_and_a_constant_keep_their_values():
    runs = runs_of(smooth, CUBE, 20)
    grid = runs.outputs.y * xr.DataArray([[1, np.nan], [0, 2]], dims=("north", "east"))
    emulator = sd.emulate(
        replace(runs, outputs=xr.Dataset({"map": grid, "flat": 0 * runs.outputs.y + 0.1}))
    )
    mean, spread = emulator.predict(runs.inputs)
    np.testing.assert_allclose(mean["map"], grid, atol=1e-2)
    assert (mean["flat"] == 0.1).all() and not spread["flat"].any()
    assert all(check.passed for check in emulator.checks)


def test_labels_whole_numbers_and_skewed_inputs():
    assert held_out(mixed, MIXED, 50).error < 0.01


@pytest.mark.parametrize(
    "choices",
    [
        {"kernel": "power-exponential", "power": 1.95},
        {"kernel": "matern32", "form": "radial", "trend": "linear"},
        {"kernel": "exponential", "trend": "quadratic", "nugget": 0},
        {"method": "mcmc"},
    ],
    ids=str,
)
def test_each_choice_fits_and_survives_saving(choices, tmp_path):
    emulator, new = sd.emulate(runs_of(smooth, CUBE, 40), **choices), runs_of(smooth, CUBE, 100, 1)
    assert emulator.validate(new).scores().error["y"] < 0.1
    assert all(check.passed for check in emulator.checks)
    emulator.save(tmp_path / "e.nc")
    loaded = sd.Emulator.load(tmp_path / "e.nc")
    assert loaded.settings == emulator.settings
    for ours, theirs in zip(emulator.predict(new.inputs), loaded.predict(new.inputs), strict=True):
        xr.testing.assert_identical(ours, theirs)


def test_a_new_process_predicts_the_same(tmp_path):
    emulator = sd.emulate(runs_of(mixed, MIXED, 30))
    emulator.save(tmp_path / "e.nc")
    code = "import sounding as sd; emulator = sd.Emulator.load('e.nc')\n"
    code += "print(emulator(rate=2, layers=3, soil='sand').y.item())"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)
    assert float(printed) == emulator(rate=2, layers=3, soil="sand").y.item()


def test_neither_the_order_of_runs_nor_copies_of_them_matter(emulator):
    runs = emulator.runs.select(np.random.default_rng(0).permutation(60) % 40)
    assert sd.emulate(runs)(a=0.1, b=0.2, c=0.3).y == emulator(a=0.1, b=0.2, c=0.3).y


def test_a_million_points_take_little_memory(emulator):
    inputs = CUBE.sample(1_000_000)
    tracemalloc.start()
    mean, _ = emulator.predict(inputs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # Their correlations with the runs alone would take 320 MB.
    assert np.std(mean.y.values - smooth(**inputs)) < 0.01


def test_derivatives_match_the_simulator(emulator):
    at, exact = {"a": 0.3, "b": 0.6, "c": 0.4}, {"a": 3 * np.cos(0.9), "b": 0.4, "c": 0.6}
    gradient = emulator.vjp(at, {"y": 1.0})
    assert gradient == pytest.approx(exact, abs=0.01)
    assert emulator.jvp(at, {"a": 2.0})["y"] == pytest.approx(2 * gradient["a"])
    with pytest.raises(sd.InputError, match="Did you mean 'y'"):
        emulator.vjp(at, {"Y": 1.0})


def test_validation_fails_on_another_simulator(emulator):
    other = emulator.validate(runs_of(lambda **x: smooth(**x) + 0.1, CUBE, 30, 1))
    assert not other.checks[0].passed and other.scores().mahalanobis["y"] > 100
    assert len(other.plot().axes) == 3


def test_the_mahalanobis_distance_matches_a_dense_solve():
    emulator = sd.emulate(runs_of(ishigami, CIRCLE, 40))
    new = runs_of(ishigami, CIRCLE, 15, 1)
    errors = (new.outputs - emulator.predict(new.inputs).mean).y.values
    exact = errors @ np.linalg.solve(emulator.covariance(new.inputs, "y"), errors) / 15
    assert emulator.validate(new).scores().mahalanobis["y"] == pytest.approx(exact)


def test_proposals_fill_a_gap_but_not_where_runs_fail():
    runs = runs_of(ishigami, CIRCLE, 120)
    gap = runs.inputs.b.values > 1
    assert (sd.emulate(runs.select(~gap)).propose(6)["b"] > 1).sum() >= 5
    failing = sd.emulate(runs_of(lambda **x: np.where(gap, np.nan, ishigami(**x)), CIRCLE, 120))
    assert "the nearest run failed" not in failing.doubts(failing.propose(6))
    assert failing.doubts({"a": [0], "b": [2.8], "c": [0]})[0] != "ok"


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda e: sd.emulate(e.runs, kernel="matern5"), "Did you mean 'matern52'"),
        (lambda e: sd.emulate(e.runs, nuget=0), "Did you mean 'nugget'"),
        (lambda e: sd.emulate(e.runs, power=1.5), "power-exponential"),
        (lambda e: sd.emulate(e.runs, ["z"]), "'z' is not an output"),
        (lambda e: sd.emulate(e.runs.select(slice(3))), "5 to 5,000 good runs, not 3"),
        (lambda e: sd.emulate(runs_of(smooth, CUBE, 5001)), "not 5,001"),
        (lambda e: sd.emulate(e.runs.select(slice(9)), trend="quadratic"), "10 terms"),
        (lambda e: e.predict({"a": [0], "b": [0]}), "'c' is missing"),
        (lambda e: e.predict({"a": [0], "b": [0], "c": ["high"]}), "'c' is not a number"),
        (lambda e: e(a=0, b=0, c=np.nan), "'c' has a gap"),
        (lambda e: e.propose(0), "cannot choose 0"),
    ],
)
def test_bad_input_is_refused(emulator, act, message):
    with pytest.raises(sd.InputError, match=message):
        act(emulator)


@pytest.mark.slow
def test_thousands_of_runs():
    runs = sd.evaluate(sd.Function(ishigami, batch=4096), CIRCLE.design(2000, "random"))
    scores = sd.emulate(runs).validate(runs_of(ishigami, CIRCLE, 300)).scores().loc["y"]
    assert scores.error < 1e-3 and scores.coverage > 0.9
