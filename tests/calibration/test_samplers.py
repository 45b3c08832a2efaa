"""The samplers, against exact posteriors. Tolerances are four Monte Carlo errors."""

import time

import jax.numpy as jnp
import numpy as np
import pytest
import sampling_support as twins
import xarray as xr
from scipy import stats

import sounding as sd
from sounding.calibration import choice, members, population, target, tempering
from sounding.calibration.mixture import Mixture
from sounding.report.calibration import with_calibration
from sounding.report.page import Report

ERROR = 4 / np.sqrt(400)
PLANE = sd.Prior(a=sd.Normal(0, 1), b=sd.Normal(0, 1))
SUM, BANANA = sd.JaxFunction(lambda a, b: a + b), sd.JaxFunction(lambda a, b: b - a**2)


def seen(value, error=None):
    return sd.Observations(y=sd.Observed(value, error))


def assert_near(draws, mean, spread, error=ERROR):
    assert float(draws.mean()) == pytest.approx(mean, abs=error * spread)
    assert float(draws.std()) == pytest.approx(spread, rel=error)


@pytest.fixture(scope="module")
def seasons():
    truth = twins.SEASONS(level=5, swing=1, trend=0)["y"]
    data = truth + 0.3 * twins.red_noise(0.9, np.random.default_rng(0))
    observations = sd.Observations(y=sd.Observed(data.where(np.arange(1000) % 50 > 3), 0.03))
    return sd.calibrate(twins.SEASONS, twins.SEASONS_PRIOR, observations)


def test_a_linear_posterior_and_its_evidence_are_exact():
    rng, names = np.random.default_rng(0), [f"x{n}" for n in range(8)]
    matrix = rng.normal(size=(12, 8)) * np.geomspace(0.1, 3, 8)
    data = rng.normal(matrix @ rng.normal(size=8), 0.1)
    model = sd.JaxFunction(lambda **inputs: matrix @ jnp.stack([inputs[name] for name in names]))
    found = sd.calibrate(model, sd.Prior(**dict.fromkeys(names, sd.Normal(0, 1))), seen(data, 0.1))
    covariance = np.linalg.inv(matrix.T @ matrix / 0.01 + np.eye(8))
    means = covariance @ matrix.T @ data / 0.01
    for name, mean, variance in zip(names, means, covariance.diagonal(), strict=True):
        assert_near(found.draws[name], mean, np.sqrt(variance))
    exact = stats.multivariate_normal(cov=matrix @ matrix.T + 0.01 * np.eye(12)).logpdf(data)
    assert abs(found.evidence.log - exact) < 4 * found.evidence.error < 0.4
    assert found.converged and found.method == "smc" and "quick" in found.reason


@pytest.mark.parametrize("method", ["smc", "nuts", "resampling"])
def test_two_modes_get_their_shares(method):
    model = sd.JaxFunction(lambda a, b, c: jnp.stack([a**2, b - a, c]))
    prior = sd.Prior(a=sd.Normal(0.5, 1), b=sd.Normal(0, 2), c=sd.Normal(0, 1))
    found = sd.calibrate(model, prior, seen([1, 0, 0], 0.03), method)
    assert found.converged
    assert_near(found.draws["a"] > 0, share := 1 / (1 + np.exp(-1)), np.sqrt(share * (1 - share)))


@pytest.mark.parametrize("start", [None, Mixture.gaussian([0, -0.3], np.diag([0.2, 0.05]) ** 2)])
def test_a_thin_banana_is_followed_even_from_too_narrow_a_start(start):
    found = sd.calibrate(BANANA, PLANE, seen(-0.3, 0.005), start=start)
    a = np.linspace(0, 4, 2001)
    density = np.exp(-(a**2) / 2 - (a**2 - 0.3) ** 2 / 2)
    mean = np.average(a, weights=density)
    spread = np.sqrt(np.average((a - mean) ** 2, weights=density))
    assert_near(abs(found.draws["a"]), mean, spread)


def test_a_region_starts_and_bounds_the_chains():
    draws = {name: column[:500] for name, column in PLANE.sample(500).items()}
    draws["a"] = np.abs(draws["a"])
    found = sd.calibrate(SUM, PLANE, seen(0, 100), start=draws, allowed=lambda z: z[:, 0] > 0)
    assert_near(found.draws["a"], stats.halfnorm.mean(), stats.halfnorm.std())
    exact = stats.norm(0, 100).logpdf(0) - np.log(2)
    assert found.evidence.log == pytest.approx(exact, abs=4 * found.evidence.error)


def test_failed_runs_have_no_likelihood_and_are_counted():
    def model(a, b):
        if a < 0:
            raise ValueError("negative")
        return a if b > 0 else np.nan

    found = sd.calibrate(model, PLANE, seen(0, 100), "smc", effective=100)
    assert_near(found.draws["b"], stats.halfnorm.mean(), stats.halfnorm.std(), 2 * ERROR)
    assert found.draws["a"].min() > 0
    assert sum(found.reasons.values()) == found.failures > 700
    assert "ValueError: negative" in found.reasons
    with pytest.raises(sd.ComputationError, match="every run failed"):
        sd.calibrate(lambda a, b: np.nan, PLANE, seen(0, 1))


def test_discrete_fixed_and_correlated_inputs(tmp_path):
    def model(a, b, steps, soil, shift):
        return a + steps + (soil == "clay") + shift

    more = {"steps": sd.Integer(0, 2), "soil": sd.Categorical(["clay", "sand"]), "shift": 1.0}
    prior = PLANE.extended(**more).correlated({("a", "b"): 0.8})
    found = sd.calibrate(sd.Function(model, batch=256), prior, seen(4, 0.5))
    rest = 3 - np.arange(3)[:, None] - np.array([1, 0])
    chances = stats.norm(0, np.sqrt(1.25)).pdf(rest)
    chances /= chances.sum()
    means = found.summary()["mean"].to_series()
    assert means["soil=clay"] == pytest.approx(chances[:, 0].sum(), abs=ERROR / 2)
    assert means["steps"] == pytest.approx(chances.sum(axis=1) @ np.arange(3), abs=ERROR * 0.7)
    assert means["b"] == pytest.approx(0.8 * (chances * rest).sum() / 1.25, abs=ERROR)
    found.save(tmp_path / "p.nc")
    again = sd.SampledPosterior.load(tmp_path / "p.nc").sample(5)
    assert list(again["soil"]) == list(found.sample(5)["soil"]) and (again["shift"] == 1).all()
    assert len(found.plot().axes) == 4
    with pytest.raises(sd.InputError, match="continuous"):
        sd.calibrate(sd.Function(model, batch=256), prior, seen(4, 0.5), "nuts")


def test_an_emulators_variance_enters_the_likelihood():
    prior = sd.Prior(a=sd.Uniform(0, 1), b=sd.Uniform(0, 1))
    emulator = sd.emulate(sd.evaluate(lambda a, b: a + 0.2 * np.sin(9 * b), prior.design(10)))
    many = prior.design(2**14, "sobol")
    mean, doubt = (part["y"].values for part in emulator.predict(many))
    weights = stats.norm(mean, np.hypot(doubt, 0.003)).pdf(0.5)
    spread = np.sqrt(np.cov(mean, aweights=weights))
    assert spread > 0.01
    found = sd.calibrate(emulator, prior, seen(0.5, 0.003))
    predicted = emulator.predict(found.sample(2000)).mean["y"]
    assert_near(predicted, np.average(mean, weights=weights), spread, 1.5 * ERROR)


def test_the_default_allows_for_residuals_larger_and_more_correlated_than_stated(seasons):
    exact = 0.3 * np.sqrt(19 / 1000)
    assert float(seasons.draws["level"].std()) == pytest.approx(exact, rel=0.4)
    assert seasons.converged and seasons.misfit == pytest.approx(100, rel=0.4)


def test_a_small_smooth_misfit_does_not_flatten_the_posterior():
    x, names = np.linspace(-1, 1, 300), [f"c{n}" for n in range(10)]
    basis = np.polynomial.legendre.legvander(x, 9)
    model = sd.JaxFunction(lambda **inputs: basis @ jnp.stack([inputs[name] for name in names]))
    prior = sd.Prior(**dict.fromkeys(names, sd.Normal(0, 1)))
    errors = sd.Observed(basis.sum(axis=1) + 0.01 * np.sin(18 * x))
    found = sd.calibrate(model, prior, sd.Observations(y=errors), effective=100)
    assert found.weights["y"] < 0.2
    np.testing.assert_allclose(found.summary()["p50"], 1, atol=0.05)


def test_workers_do_not_change_the_result():
    problem = lambda a, b: a * b, PLANE, seen(0.5, 1)
    one, two = (sd.calibrate(*problem, "smc", effective=50, executor=n) for n in (None, 2))
    xr.testing.assert_identical(one.draws, two.draws)


def test_a_value_that_the_model_cannot_reach_fails_a_check(tmp_path):
    prior = sd.Prior(a=sd.Uniform(0, 1), b=sd.Uniform(0, 1))
    found = sd.calibrate(SUM, prior, seen(3, 0.1))
    with pytest.raises(sd.ComputationError, match="stated errors"):
        found.require_converged()
    found.save(tmp_path / "p.nc")
    assert "posterior" not in sd.load(tmp_path / "p.nc")
    assert not sd.SampledPosterior.load(tmp_path / "p.nc").converged


def test_too_few_runs_are_never_called_converged():
    assert not sd.calibrate(SUM, PLANE, seen(0, 1), effective=900, most_runs=4000).converged
    with pytest.raises(sd.ComputationError, match="most_runs"):
        sd.calibrate(SUM, PLANE, seen(0, 1e-6), most_runs=2000)


def test_results_open_in_arviz_and_load_again(seasons, tmp_path):
    arviz = pytest.importorskip("arviz")
    seasons.save(path := tmp_path / "posterior.nc")
    with xr.open_dataset(path, group="posterior") as draws:
        assert float(arviz.ess(draws["level"].values)) > 300
    assert set(arviz.from_netcdf(path).posterior.data_vars) == set(twins.SEASONS_PRIOR)
    again = sd.SampledPosterior.load(path)
    xr.testing.assert_equal(again.sample(9, 1), seasons.sample(9, 1))
    simulated = seasons.fits["y"]["simulated"]
    xr.testing.assert_equal(*(p.residuals["y"].draw(simulated) for p in (again, seasons)))
    assert (again.checks, again.evidence) == (seasons.checks, seasons.evidence)
    figures = again.plot(), again.plot_pairs(), again.plot_residuals()
    assert [len(figure.axes) for figure in figures] == [3, 3, 4]


def test_a_killed_run_resumes_to_the_same_result(tmp_path, monkeypatch):
    monkeypatch.setattr(tempering, "_DEAR", 0)  # So that shortcuts are taken up again too.
    problem, path = (BANANA, PLANE, seen(-0.3, 0.005)), tmp_path / "chains.nc"
    whole, save, stops = sd.calibrate(*problem, effective=100), population.Checkpoint.save, []

    def save_and_die(self, now):
        save(self, now)
        stops.append(now.lessons is not None)
        raise KeyboardInterrupt

    monkeypatch.setattr(population.Checkpoint, "save", save_and_die)
    monkeypatch.setattr(target, "_WORTH_A_THREAD", -1)
    resumed = None
    while resumed is None and len(stops) < 50:
        try:
            resumed = sd.calibrate(*problem, effective=100, checkpoint=path)
        except KeyboardInterrupt:
            continue
    xr.testing.assert_identical(resumed.draws, whole.draws)
    assert any(stops) and (resumed.runs, resumed.evidence) == (whole.runs, whole.evidence)
    monkeypatch.undo()
    edited = sd.calibrate(SUM, *problem[1:], effective=100, checkpoint=path)
    assert float((edited.draws["a"] + edited.draws["b"]).mean()) == pytest.approx(-0.3, abs=0.01)


def test_a_streamed_ensemble_is_weighed_exactly_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(members, "KEPT", 1500)
    chunks = (sd.evaluate(SUM, PLANE.sample(3000, seed)) for seed in range(4))
    found = sd.calibrate(SUM, PLANE, seen(1, 1), "resampling", ensemble=chunks)
    assert found.method == "resampling" and found.runs == 12_000
    assert_near(found.draws["a"] + found.draws["b"], 2 / 3, np.sqrt(2 / 3), ERROR / 2)
    exact = stats.norm(0, np.sqrt(3)).logpdf(1)
    assert found.evidence.log == pytest.approx(exact, abs=4 * found.evidence.error)


def test_a_table_is_resampled_or_else_emulated_and_must_come_from_the_prior():
    runs = sd.evaluate(SUM, PLANE.sample(1000))
    assert sd.calibrate(runs, PLANE, seen(1, 1), "resampling").method == "resampling"
    found = sd.calibrate(runs.select(slice(30)), PLANE, seen(1, 0.01), "resampling")
    assert "collapsed" in found.reason
    assert_near(found.draws["a"], 0.5, np.sqrt(0.5))
    with pytest.raises(sd.InputError, match="not spread"):
        sd.calibrate(runs.select(runs.outputs["y"].values > 0), PLANE, seen(1, 1), "resampling")


def test_what_the_simulator_offers_picks_the_method():
    simulators = [SUM, sd.evaluate(SUM, PLANE.sample(9)), lambda a, b: time.sleep(0.03) or a]
    assert [choice.kind_of(each, PLANE) for each in simulators] == ["fast", "table", "slow"]


def test_a_resumed_calibration_keeps_its_route_when_the_machine_is_busier(tmp_path, monkeypatch):
    options = {"effective": 50, "checkpoint": tmp_path / "sampler.nc"}
    plain = sd.Function(lambda a, b: a + b, batch=256)
    first = sd.calibrate(plain, PLANE, seen(1, 1), **options)

    def busy(*arguments):
        runs = sd.evaluate(*arguments)
        runs.records["seconds"][:] = 2 * choice.SLOW
        return runs

    monkeypatch.setattr(choice, "evaluate", busy)
    assert choice.kind_of(plain, PLANE) == "slow"
    again = sd.calibrate(plain, PLANE, seen(1, 1), **options)
    assert again.emulator is None
    xr.testing.assert_equal(again.draws, first.draws)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: sd.Observations(y=4.2), "Give Observed"),
        (lambda: sd.Observed(["n/a"]), "not a number"),
        (lambda: sd.Observed([1, 2], [1, 2, 3]), "does not fit 2 observations"),
        (lambda: sd.calibrate(SUM, seen(0, 1), PLANE), "the prior is a"),
        (lambda: sd.forecast(SUM, PLANE), "cannot forecast from a Prior"),
        (lambda: sd.forecast(SUM, None, seed=-1), "seed"),
        (lambda: sd.forecast(SUM, None, draws=100.5), "100.5 draws"),
    ],
)
def test_slips_in_python_name_their_remedy(mistake, message):
    with pytest.raises(sd.InputError, match=message):
        mistake()


def test_the_report_judges_narrowing_on_each_priors_own_scale(tmp_path):
    wide = sd.LogUniform(1e-3, 1e3)
    prior = sd.Prior(**{"rate": wide, "β": sd.Uniform(0, 1), "a/b": sd.Uniform(0, 1)})
    model = sd.Function(lambda **v: np.c_[np.log(v["rate"]), v["β"], v["a/b"]], batch=256)
    found = sd.calibrate(model, prior, seen([-3, 0.5, 1], [1, 0.01, 0.02]), effective=50)
    report = with_calibration(Report("", ""), {"": found}, {"": prior}, {}, {})
    assert "say most about β" in report.answer
    assert "outer twentieth of the prior of a/b." in report.evidence[0].text
    found.save(tmp_path / "posterior.nc")
    assert "β" in sd.load(tmp_path / "posterior.nc")["posterior"]
    assert list(sd.SampledPosterior.load(tmp_path / "posterior.nc").draws) == list(prior)


@pytest.mark.parametrize(
    ("observations", "options", "message"),
    [
        (seen(0, 1), {"method": "mcs"}, "unknown method"),
        (seen(0, 1), {"efective": 100}, "Did you mean 'effective'"),
        (seen(0, 1), {"effective": 3}, "Ask for 50"),
        (seen(0, 1), {"seed": -1}, "seed"),
        (seen(0, 1), {"start": {"a": np.ones(99)}}, "lack 'b'"),
        (seen(0, 0), {}, "is 0"),
        (seen(np.nan, 1), {}, "no observation"),
        (sd.Observations(), {}, "no observations"),
        (sd.Observations(z=sd.Observed(0, 1)), {}, "no output 'z'"),
    ],
)
def test_bad_problems_are_refused(observations, options, message):
    with pytest.raises(sd.InputError, match=message):
        sd.calibrate(SUM, PLANE, observations, **options)


@pytest.mark.slow
@pytest.mark.parametrize(("method", "trials"), [("smc", 120), ("resampling", 120), ("nuts", 48)])
def test_simulation_based_calibration(method, trials):
    assert twins.uniformity(twins.ranks(method, trials)) > 0.001


@pytest.mark.slow
def test_simulation_based_calibration_sees_understated_errors():
    assert twins.uniformity(twins.ranks("smc", 60, understated=2)) < 0.001


@pytest.mark.slow
def test_the_default_covers_with_correlated_residuals_and_the_independent_model_does_not():
    inside, band = twins.coverage(60, 0.9, sd.ErrorModel())
    assert inside.mean() == pytest.approx(0.9, abs=4 * 0.3 / np.sqrt(180))
    assert band == pytest.approx(0.9, abs=0.03)
    assert twins.coverage(15, 0.9, sd.ErrorModel(memory="independent"))[0].mean() < 0.6
