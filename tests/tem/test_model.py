from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tem_support import EQUILIBRIA, balance, forest

import sounding as sd
from sounding.ensemble.process import Disturbance
from sounding.models.tem import TEM, carbon, equilibrium, forcing_of, observations_of
from sounding.models.tem.model import WATER_STORES
from sounding.models.tem.nitrogen import Pools
from sounding.models.tem.parameters import VEGETATION
from sounding.study.examples.tem import weather

PUBLISHED = {"extended": False, "freeze_thaw": False}


@cache
def runner(**form):
    """Every output, for any inputs and weather, from one compilation."""
    model = replace(forest(4), outputs=tuple(TEM.units), spin_up=0, **form)
    run = model.compiled(lambda x, forcing: model.trace(x, Disturbance(forcing=forcing)))
    usual = {name: series.values for name, series in model.forcing.items()}
    return model, lambda inputs, **changed: run({**model.defaults, **inputs}, usual | changed)


@pytest.mark.parametrize("form", [{}, PUBLISHED, {"nitrogen_feedback": False}])
@given(
    vegetation=st.sampled_from(VEGETATION),
    texture=st.floats(0, 1),
    warming=st.floats(-25, 18),
    rain=st.sampled_from([0, 0.2, 1, 4]),
    seed=st.integers(0, 999),
)
def test_carbon_nitrogen_and_water_are_conserved(form, vegetation, texture, warming, rain, seed):
    model, run = runner(**form)
    site = replace(model, vegetation=vegetation, texture=texture, elevation=seed)
    drawn = {name: values[0] for name, values in site.prior().sample(1, seed).items()}
    fallen, days = rain * model.forcing["precipitation"].values, model.forcing["days"].values
    out = run(
        {**site.defaults, **drawn, "nitrogen_input": 0.05},
        temperature=model.forcing["temperature"].values + warming,
        precipitation=fallen,
    )
    budgets = {
        Pools._fields[:2]: (out["gpp"] - out["reco"]) * days,
        Pools._fields[2:]: np.full(48, 0.05),
        WATER_STORES: (fallen - out["et"] - out["runoff"]) * days,
    }
    for stores, gain in budgets.items():
        total = sum(out[name] for name in stores)
        np.testing.assert_allclose(np.diff(total), gain[1:], atol=1e-9, rtol=0, equal_nan=False)
        assert min(out[name].min() for name in stores) > -1e-9
    assert out["gpp"].min() > -1e-9 and (out["et"] <= out["pet"] + 1e-12).all()


@pytest.mark.parametrize(
    "site", ["US-Var", *(pytest.param(s, marks=pytest.mark.slow) for s in list(EQUILIBRIA)[:3])]
)
def test_equilibria_match_a_separate_implementation(data, site):
    assert balance(data, site) == pytest.approx(EQUILIBRIA[site], rel=0.02)


def test_nitrogen_limits_growth_only_with_its_feedback():
    (_, coupled), (_, free) = runner(), runner(nitrogen_feedback=False)
    poor, rich = ({"nmax": nmax} for nmax in (10.0, 300.0))
    assert coupled(poor)["gpp"].sum() < 0.7 * coupled(rich)["gpp"].sum()
    np.testing.assert_allclose(free(poor)["gpp"], free(poor)["potential_gpp"])


def test_frozen_ground_delays_the_spring():
    _, run = runner()
    temperature = np.tile([-8.0, -8, -4, 8, 14, 20, 20, 20, 14, 8, 2, -4], 4)
    early, late = (
        run({"soil_lag": lag}, temperature=temperature)["potential_gpp"] for lag in (0.0, 1.0)
    )
    # April's ground is as warm as March's air, or as its own. July's is thawed either way.
    assert late[3] / early[3] == pytest.approx((1 + np.exp(-4)) / (1 + np.exp(2)), rel=0.01)
    assert late[6] == pytest.approx(early[6], rel=0.01)


def test_high_ground_keeps_half_its_snow_for_a_second_month():
    _, run = runner()
    temperature = np.tile([-5.0] * 3 + [5.0] * 9, 4)
    low, high = (run({"elevation": z}, temperature=temperature)["snow"] for z in (100.0, 900.0))
    assert (low[3], high[3], high[4]) == (0, high[2] / 2, 0) and high[2] > 50


def test_the_temperature_response_has_its_published_shape():
    p = SimpleNamespace(tmin=0.0, toptmax=30.0, tmax=34.0)
    found = carbon.warmth(p, np.array([-3.0, 0, 10, 17, 25, 30, 32, 34, 40]), 17.0)
    expected = [0, 0, 240 / (240 + 49), 1, 1, 1, 64 / (64 + 4), 0, 0]
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.slow
def test_substeps_converge_at_first_order():
    model = replace(forest(2), outputs=("gpp",), vegetation="grassland")
    *coarse, fine = (replace(model, substeps=n)()["gpp"].values for n in (8, 16, 512))
    errors = [np.abs(gpp - fine).sum() for gpp in coarse]
    assert 1.7 < errors[0] / errors[1] < 2.4


@pytest.mark.parametrize("form", [{}, pytest.param(PUBLISHED, marks=pytest.mark.slow)])
def test_the_adjoint_passes_the_dot_product_and_taylor_tests(form):
    model = replace(forest(2), **form)
    inputs = {name: values[0] for name, values in model.prior().sample(1, 1).items()}
    checks = sd.check_gradient(model, inputs)
    assert len(checks) >= 2 and all(check.passed for check in checks), checks


def test_a_run_cut_short_after_its_climate_years_is_the_same():
    model = replace(forest(4), climate_years=2)
    short = replace(model, forcing=model.forcing.isel(time=slice(30)))
    np.testing.assert_allclose(short()["nee"], model()["nee"][:30], atol=1e-12)


def test_an_output_that_ignores_every_input_still_runs():
    model = replace(forest(1), outputs=("pet",), spin_up=0)
    assert model(cmax=900)["pet"].equals(model(cmax=1500)["pet"])


def test_a_gap_in_the_weather_is_refused_unless_filling_is_asked_for():
    tower = weather(3)
    tower["shortwave"][[0, 17]] = np.nan
    with pytest.raises(sd.InputError, match=r"2002-06: shortwave is missing in 1 .*climatology"):
        forcing_of(tower)
    filled = forcing_of(tower, gaps="climatology")
    assert filled.attrs["filled"] == 1 and filled.sizes["time"] == 35
    assert filled["shortwave"].sel(time="2002-06").item() == tower["shortwave"][[5, 29]].mean()


def test_the_three_carbon_fluxes_count_as_two():
    tower = weather(1).assign(dict.fromkeys(("gpp", "reco", "nee", "et"), ("time", np.ones(12))))
    assert list(observations_of(tower)) == ["nee", "gpp", "et"]
    assert list(observations_of(tower.drop_vars(["gpp", "et"]))) == ["nee", "reco"]
    with pytest.raises(sd.InputError, match="not three measurements"):
        observations_of(tower, ["gpp", "reco", "nee"])


@pytest.mark.slow
def test_an_ecosystem_that_never_settles_is_refused():
    with pytest.raises(sd.ComputationError, match="still changing after 3000 years"):
        equilibrium(replace(forest(1), nitrogen_feedback=False), kdc=1e-6)
