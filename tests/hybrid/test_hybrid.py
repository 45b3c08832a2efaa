from dataclasses import dataclass, replace
from typing import ClassVar

import jax
import numpy as np
import pytest
import xarray as xr
from forecast_support import DAYS, RAIN, red_noise
from scipy.signal import lfilter

import sounding as sd
from sounding.hybrid import validation

PAST, FUTURE = ("2000-01-01", "2003-12-31"), ("2004-01-01", "2005-12-31")
QUICK = {"updates": 150}


@dataclass(frozen=True, eq=False, kw_only=True)
class Pond(sd.Process):
    outputs: tuple[str, ...] = ("level", "inflow")
    units: ClassVar = {"level": "mm", "inflow": "mm day-1"}
    defaults: ClassVar = {"kept": 0.9}

    def start(self, inputs, forcing):
        return {"level": 20.0}

    def step(self, inputs, state, weather):
        state = {"level": inputs["kept"] * state["level"] + weather["rain"]}
        return state, state | {"inflow": weather["rain"]}


POND = Pond(forcing=xr.Dataset({"rain": ("time", RAIN)}, {"time": DAYS}))
LEVEL = POND()["level"]


def pond(missed=0.5, kept=0.9, seed=0, **site):
    """A pond with a second, quick store that the model lacks, and with red noise."""
    rng = np.random.default_rng(seed)
    quick = missed * lfilter([1], [1, -0.6], RAIN - RAIN.mean())
    return sd.Site(POND, LEVEL + quick + 0.5 * red_noise(len(DAYS), kept, rng), **site)


def rmse(hybrid, site):
    return sd.compare_hybrid(hybrid, site, PAST, FUTURE).scores()["rmse"]


@pytest.fixture(scope="module")
def trained():
    return sd.train_hybrid(pond(), 7, PAST)


def test_it_learns_what_the_model_lacks(trained):
    errors = rmse(trained, pond())
    assert errors["hybrid"] < 0.5 * errors.drop("hybrid").min()
    assert errors["hybrid"] > 0.9 * 0.5 * np.sqrt(1 - 0.9**14)  # What no method could foresee.


@pytest.mark.parametrize("seed", range(3))
def test_with_nothing_to_learn_it_falls_back_on_the_baseline(seed):
    site = pond(missed=0, seed=seed)
    errors = rmse(sd.train_hybrid(site, 1, PAST, seed=seed, **QUICK), site)
    assert errors["hybrid"] == pytest.approx(errors["decaying_residual"], rel=0.01)


@pytest.mark.parametrize(("lead", "physics"), [(1, True), (7, True), (30, False), (None, True)])
def test_observations_later_than_the_lead_allows_change_no_prediction(lead, physics):
    site, first = pond(), 1700
    site = replace(site, observed=site.observed + np.random.default_rng(1).normal(0, 2, len(DAYS)))
    altered = site.observed.copy()
    altered[first:] += 50
    altered[first + 3 :: 5] = np.nan
    found = []
    for each in (site, replace(site, observed=altered)):  # Training is repeated too.
        hybrid = sd.train_hybrid(each, lead, PAST, physics=physics, updates=60)
        others = sd.compare_hybrid(hybrid, each, PAST, FUTURE).data.drop_vars("observed")
        found.append(hybrid.forecast(each, FUTURE)["level"].merge(others, compat="override"))
    assert hybrid.learned.trust > 0 and hybrid.learned.guide.kalman.gain < 1
    blind = {"time": slice(None, DAYS[first + lead - 1] if lead else None)}
    xr.testing.assert_equal(found[0].sel(blind), found[1].sel(blind))
    if lead:  # And the first step that may see the change does.
        before, after = (band["mean"].sel(time=DAYS[first + lead]) for band in found)
        assert abs(after - before) > 0.01


@pytest.mark.slow
def test_bands_hold_and_a_narrower_one_would_not():
    held = []
    for seed in range(6):
        site = pond(kept=0.5, seed=seed)
        band = sd.train_hybrid(site, 7, PAST, seed=seed, **QUICK).forecast(site, FUTURE)["level"]
        miss = abs(site.observed - band["mean"]) / (band["p95"] - band["mean"])
        held.append([float((miss <= factor).mean()) for factor in (1, 0.7)])
        np.testing.assert_allclose(band["variance"].sum("source"), band["sd"] ** 2)
    # The committee errs less than the blind members that the band is measured on.
    (whole, narrower), error = np.mean(held, axis=0), np.std(held, axis=0, ddof=1).max() / 6**0.5
    assert narrower < 0.9 - 3 * error < whole < 0.97


def test_a_free_run_allows_for_how_few_its_years_are(monkeypatch):
    def spread():
        hybrid = sd.train_hybrid(pond(0, kept=0.99), None, ("2000-01-01", "2000-12-31"), updates=30)
        return hybrid.learned.sites["site"].reach.sd

    widened = spread()
    monkeypatch.setattr(validation, "inexperience", lambda errors, days: 1)
    assert 1.5 < widened / spread() < 8**0.5


def test_a_long_gap_widens_the_band_to_that_of_the_model_alone():
    site = pond(missed=0)
    hybrid = sd.train_hybrid(site, 1, PAST, **QUICK)
    cut = replace(site, observed=site.observed.sel(time=slice(*PAST)))
    usual, blind = (hybrid.forecast(each, FUTURE)["level"]["sd"] for each in (site, cut))
    assert float(usual.mean()) == pytest.approx(0.5 * np.sqrt(1 - 0.9**2), rel=0.1)
    assert float(blind[60:].mean()) == pytest.approx(0.5, rel=0.2)


def test_a_loaded_hybrid_predicts_the_same_in_either_precision(trained, tmp_path):
    trained.save(tmp_path / "hybrid.nc")
    with jax.enable_x64(True):
        again = sd.Hybrid.load(tmp_path / "hybrid.nc").forecast(pond())["level"]
    xr.testing.assert_identical(again, trained.forecast(pond())["level"])
    trained.forecast(pond()).save(tmp_path / "other.nc")
    with pytest.raises(sd.InputError, match=r"other\.nc.*no hybrid"):
        sd.Hybrid.load(tmp_path / "other.nc")


@pytest.mark.slow
def test_one_network_serves_many_sites_and_a_new_one():
    def site(missed):
        return pond(missed, seed=int(10 + 10 * missed), name=str(missed), static={"silt": missed})

    sites = [site(missed) for missed in (-0.6, 0.6, -0.2, 0.2, 0.4, -0.4)]
    hybrid = sd.train_hybrid(sites, None, PAST, new_sites=True, updates=240)
    for each in (sites[0], sites[1], new := site(0.5)):
        errors = rmse(hybrid, each)
        assert errors["hybrid"] < 0.6 * errors["process_model"]
    scored = hybrid.forecast(new, FUTURE).score({"level": sd.Observed(new.observed)})
    assert scored.scores()["level"]["coverage90"] > 0.8
    with pytest.raises(sd.InputError, match="lacks the static feature 'silt'"):
        hybrid.forecast(replace(new, static={}))


def test_a_restart_carries_a_residual_as_the_model_would():
    residuals = np.random.default_rng(0).standard_normal(len(DAYS))
    record = pond(inputs={"kept": 0.8}).record
    change = record.restart(residuals, 5)
    variance = record.terms["level"].shift(fill_value=20).expanding().var(ddof=0)
    moved = (variance / (variance + 0.1 * variance.expanding().mean())).shift(5)
    np.testing.assert_allclose(change[6:], (moved * residuals * 0.8**5)[6:], atol=1e-9)
    assert not change[:5].any()


def test_time_may_be_numbers_and_observations_sparse():
    steps = {"time": np.arange(len(DAYS))}
    model = replace(POND, forcing=POND.forcing.assign_coords(steps))
    site = sd.Site(model, pond().observed.assign_coords(steps)[::5], limits=(0, 30))
    hybrid = sd.train_hybrid(site, 2, (0, 1460), **QUICK)
    band = hybrid.forecast(site, (1461, None))["level"]
    assert band["p05"].min() >= 0 and band["p95"].max() == 30
    free = replace(site, limits=(-np.inf, np.inf))
    errors = sd.compare_hybrid(hybrid, free, (0, 1460), (1461, None)).scores()["rmse"]
    assert errors.idxmin() == "hybrid"


def test_forcing_is_averaged_over_the_steps_of_the_outputs():
    @dataclass(frozen=True, eq=False, kw_only=True)
    class FourDaily(Pond):
        time = DAYS.values[::4]

        def finish(self, inputs, terms):
            return {name: series.reshape(-1, 4).mean(axis=1) for name, series in terms.items()}

    record = sd.Site(FourDaily(forcing=POND.forcing), LEVEL[::4]).record
    np.testing.assert_allclose(record.weather["rain"], record.terms["inflow"])
    assert record.restart is None


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda _: sd.Site(POND, LEVEL.rename("levl")), "Did you mean 'level'"),
        (lambda _: sd.Site(POND, LEVEL.drop_vars("time")), "no times"),
        (lambda _: sd.Site(POND, LEVEL.resample(time="12h").ffill()).record, "no step"),
        (lambda _: pond(static={"silt": np.nan}).record, "'silt' is not finite"),
        (lambda _: sd.train_hybrid(pond(), 0), "lead of 0"),
        (lambda _: sd.train_hybrid(pond(), 1.5), "whole number"),
        (lambda _: sd.train_hybrid(pond(), 1, ("2000-01-01", "2000-02-01")), "too few"),
        (lambda _: sd.train_hybrid(pond(), 1, ("1990-01-01", "1991-02-01")), "no step lies"),
        (lambda _: sd.train_hybrid([pond(), pond()]), "share a name"),
        (lambda _: sd.train_hybrid([pond(name=str(n)) for n in range(230)]), "too many"),
        (lambda _: sd.train_hybrid(pond(), new_sites=True), "at least 5"),
        (lambda _: sd.train_hybrid(pond(), widht=3), "Did you mean 'width'"),
        (lambda _: sd.train_hybrid(pond(), folds=1), "folds = 1"),
        (lambda _: sd.train_hybrid(sd.Site(POND, LEVEL)), "nothing to learn"),
        (lambda hybrid: hybrid.forecast(pond(name="other")), "new_sites=True"),
        (lambda hybrid: hybrid.forecast(pond(inputs={"kept": 0.5})), "inputs have changed"),
        (lambda hybrid: sd.compare_hybrid(hybrid, pond(), PAST, None), "overlap"),
    ],
)
def test_bad_input_is_refused_with_its_cause(trained, attempt, message):
    with pytest.raises(sd.InputError, match=message):
        attempt(trained)
