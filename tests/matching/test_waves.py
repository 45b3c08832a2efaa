"""Running waves: stopping, resuming, repairing, noise, and the step on to a posterior."""

from dataclasses import replace

import matching_support as known
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import sounding as sd
from sounding.calibration.matching import diagnosis
from sounding.calibration.matching.driver import WAITING, in_waves

PRIOR = known.cube(2)
TARGETS = {"a": sd.Target(1.2, 0.02), "b": sd.Target(0.3, 0.02)}


def bowl(x0, x1):
    return {"a": np.exp(x0 * x1) + 0.1 * np.sin(7 * x0), "b": x1 - x0**2}


@pytest.fixture(scope="module")
def region():
    return known.matched(bowl, PRIOR, TARGETS)


def test_the_rule_that_stopped_it_is_stated(region):
    assert "errors are small" in region.reason and region.history()["matching"].iloc[-1] >= 36
    short = known.matched(bowl, PRIOR, TARGETS, runs=20, budget=25)
    assert "budget" in short.reason and len(short.runs) == 20
    rng = np.random.default_rng(0)
    noise = known.matched(
        lambda x0, x1: {"a": rng.normal(size=20)}, PRIOR, {"a": TARGETS["a"]}, runs=20
    )
    assert "no longer falls" in noise.reason and noise.volume > 0.9


def test_a_saved_region_is_the_same_region(region, tmp_path):
    region.save(tmp_path / "region.nc")
    loaded, points = sd.Region.load(tmp_path / "region.nc", PRIOR), PRIOR.sample(2000)
    assert loaded.implausibility(points) == pytest.approx(region.implausibility(points), rel=1e-6)
    assert loaded.sample(50).equals(region.sample(50)) and loaded.reason == region.reason
    assert loaded.advanced(known.quick(bowl)(loaded.propose(12))).converged
    with pytest.raises(sd.InputError, match="another prior"):
        sd.Region.load(tmp_path / "region.nc", known.cube(3))


def test_screening_agrees_with_the_implausibility(region):
    points = PRIOR.sample(20_000)
    assert (region.contains(points) == (region.implausibility(points) <= 3)).all()
    assert not region.contains({"x0": [-1.0], "x1": [0.5]}).any()


def test_an_interrupted_match_resumes_with_the_same_runs(region, tmp_path, monkeypatch):
    def interrupted(design):
        if made:
            raise KeyboardInterrupt
        made.append(design)
        return known.quick(bowl)(design)

    made, start = [], sd.Region.of(PRIOR, TARGETS)
    with pytest.raises(KeyboardInterrupt):
        in_waves(start, interrupted, tmp_path)
    resumed = in_waves(start, known.quick(bowl), tmp_path)
    xr.testing.assert_allclose(resumed.runs.inputs, region.runs.inputs)
    monkeypatch.delattr(sd.Region, "advanced")
    assert in_waves(start, known.quick(bowl), tmp_path).volume == resumed.volume


def test_a_table_is_split_into_the_waves_that_it_holds(region):
    first = sd.history_match(region.runs.select(np.arange(40)), PRIOR, TARGETS)
    whole = sd.calibrate(region.runs, PRIOR, TARGETS, method="history-matching")
    assert first.reason == WAITING and len(first.waves) == 1
    assert "errors are small" in whole.reason
    assert whole.volume == pytest.approx(region.volume, rel=0.25)


def test_a_table_is_matched_and_then_sampled_by_default(region):
    seen = sd.Observations(a=sd.Observed(1.2, 0.02), b=sd.Observed(0.3, 0.02))
    posterior = sd.calibrate(region.runs, PRIOR, seen, effective=100)
    assert posterior.converged and len(posterior.emulator.runs) < len(region.runs)
    assert region.contains(posterior.sample(400)).mean() > 0.95


def test_a_large_table_keeps_all_its_runs():
    table = known.quick(bowl)(PRIOR.sample(900))
    found = sd.history_match(table, PRIOR, {"b": TARGETS["b"]})
    assert len(found.runs) == 900
    assert found.matching.sum() == (np.abs(table.outputs["b"] - 0.3) <= 0.06).sum()


def test_later_runs_repair_an_overconfident_emulator():
    wave = known.matched(bowl, PRIOR, TARGETS, runs=12, waves=1).waves[0]
    later = known.quick(bowl)(PRIOR.sample(200))
    steep = replace(later, outputs=later.outputs.assign(b=later.outputs["b"] / 3))

    def wrongly_cut(wave):
        """The repair spares 2 % of runs, and errors of 3 / 4 of the target's deviation."""
        predicted, found = diagnosis.actual(wave, steep)
        return np.mean(((wave.each(found) < 2.25) & (wave.each(predicted) > 3))[:, column])

    column = wave.targets.names.index("b")
    assert diagnosis.tested(wave, later) is wave
    assert wrongly_cut(wave) > 0.05 and wrongly_cut(diagnosis.tested(wave, steep)) <= 0.02


def test_a_stochastic_simulator_keeps_what_its_scatter_allows():
    def noisy(x0, x1, seed):
        draws = np.array([np.random.default_rng(one).normal() for one in seed])
        return {"y": x0 + 0.005 * 8**x1 * draws}

    settings = {"replicates": 8, "seed_input": "seed", "waves": 2}
    region = known.matched(noisy, PRIOR, {"y": sd.Target(0.5, 0.001)}, **settings)
    points = PRIOR.sample(40_000)
    exact = np.abs(points["x0"] - 0.5) / np.hypot(0.001, 0.005 * 8 ** points["x1"])
    kept = region.contains(points)
    assert kept[exact < 2.5].mean() > 0.99 and kept[exact > 5].mean() < 0.01
    assert region.posterior(effective=100).sample(500)["x0"].mean() == pytest.approx(0.5, abs=0.01)


def test_matches_are_kept_where_runs_fail_and_beside_a_jump():
    def model(x0, x1):
        return {"y": x1 + (x0 > 0.6), "flat": 0 * x0 + 2}

    def runs_at(design):
        runs = known.quick(model)(design)
        status = np.where(design["x0"] < 0.1, "it crashed", "ok").astype(object)
        outputs = runs.outputs.where(xr.DataArray(status == "ok", dims="run"))
        return sd.Runs.of(design, outputs, {"status": status})

    targets = {"y": sd.Target(0.7, 0.02), "flat": sd.Target(2, 0.1)}
    for emulator in ("bayes-linear", "gaussian-process"):
        region = in_waves(sd.Region.of(PRIOR, targets, emulator=emulator), runs_at)
        points = PRIOR.sample(20_000)
        matches, clear = np.abs(model(**points)["y"] - 0.7) < 0.06, points["x0"] < 0.55
        assert region.contains(points)[matches].mean() > 0.97
        assert region.contains(points)[matches & clear].mean() > 0.99
        assert region.volume < 0.3 and region.history()["failed"].sum() > 0


def decay(x0, x1):
    days = np.arange(60.0)
    values = (1 + 4 * x0[:, None]) * np.exp(-days * (0.01 + 0.1 * x1[:, None]))
    return {"y": xr.DataArray(values, {"day": days}, ("run", "day"))}


@pytest.mark.slow
def test_the_truth_survives_twin_experiments_unless_its_errors_are_understated():
    def survives(seed, error):
        truth = PRIOR.sample(1, 100 + seed)
        seen = decay(**truth)["y"][0] + np.random.default_rng(seed).normal(0, 0.1, 60)
        settings = {"most_targets": 6, "waves": 2, "runs": 25, "seed": seed}
        region = known.matched(decay, PRIOR, {"y": sd.Observed(seen, error)}, **settings)
        excess.append(region.volume - 2 * known.exact_volume(region, everywhere))
        return region.contains(truth).item()

    everywhere, excess = known.quick(decay)(PRIOR.sample(3000)), []
    least = stats.binom.ppf(0.005, 30, 0.95)
    assert sum(survives(seed, 0.1) for seed in range(30)) >= least
    assert sum(survives(seed, None) for seed in range(30)) >= least
    assert sum(survives(seed, 0.03) for seed in range(10)) < 5
    # It must not survive because little is cut. Emulators as good as 0.6 of the error widen each
    # of two directions by √2, and 3,000 runs cannot show a volume much under 0.002.
    assert max(excess) < 0.002


@pytest.mark.parametrize("apart", [0.0, 0.3])
def test_the_posterior_is_the_exact_one_even_if_the_data_conflict(apart):
    def model(x0, x1):
        return {"a": np.exp(x0) * x1, "b": x1 + x0**2, "c": x1 - x0}

    values = {"a": 0.8, "b": 0.75 + apart, "c": 0.0}
    seen = sd.Observations(**{name: sd.Observed(value, 0.02) for name, value in values.items()})
    region = known.matched(model, PRIOR, seen, reconcile=True)
    assert (region.targets.widened > 1) == bool(apart)
    draws = region.posterior(seen).sample(4000)
    x0, x1 = np.meshgrid(*[np.linspace(0.3, 0.8, 300)] * 2)
    logs = -sum((y - values[name]) ** 2 for name, y in model(x0, x1).items()) / 2 / 0.02**2
    for name, x in {"x0": x0, "x1": x1}.items():
        mean = np.average(x, weights=np.exp(logs - logs.max()))
        spread = np.average((x - mean) ** 2, weights=np.exp(logs - logs.max())) ** 0.5
        assert draws[name].mean() == pytest.approx(mean, abs=4 * spread / 400**0.5)
        assert draws[name].std() == pytest.approx(spread, rel=4 / 800**0.5)


def test_the_optical_depth_is_the_share_of_hidden_inputs():
    from sounding.calibration.matching.lattice import Lattice

    def model(x0, x1, x2):
        return {"a": x0, "b": x2 - 0.3 * x1}

    targets = {"a": sd.Target.between(0.2, 0.8), "b": sd.Target.between(0.3, 0.5)}
    region = known.matched(model, known.cube(3), targets, waves=1)
    lattice = Lattice(region)
    depth, least = lattice.pair("x0", "x1")
    middles = np.convolve(lattice.edges("x0"), [0.5, 0.5], "valid")
    assert depth[np.abs(middles - 0.5) < 0.25].mean() == pytest.approx(0.2, rel=0.1)
    assert np.median(least, axis=1) == pytest.approx(np.abs(middles - 0.5) / 0.1, abs=0.35)
    assert len(region.plot_slice("b", "x1", "x2").axes) == 6


@pytest.mark.parametrize(
    ("settings", "targets", "words"),
    [
        ({"cutof": 3}, TARGETS, "Did you mean 'cutoff'"),
        ({"runs": 3}, TARGETS, "runs cannot be 3"),
        ({"replicates": 4}, TARGETS, "seed_input"),
        ({"nth": 3}, TARGETS, "only 2 targets"),
        ({}, {"a": sd.Target(0, "5%")}, "error of 0"),
        ({}, {"a": sd.Observed(1.0)}, "cannot be inferred"),
    ],
)
def test_bad_settings_are_refused_before_any_run(settings, targets, words):
    with pytest.raises(sd.InputError, match=words):
        sd.history_match(None, PRIOR, targets, **settings)
