from dataclasses import replace

import numpy as np
import pytest
from fuse_support import weather
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import sounding as sd
from sounding.ensemble.process import Disturbance
from sounding.models.fuse import PARENTS, Bands, Fuse, structures
from sounding.models.fuse.routing import routed
from sounding.models.fuse.snow import summer
from sounding.models.fuse.structure import structure_of
from sounding.models.fuse.topography import index_constants, share_above
from sounding.precision import compiled

STORES = ("snow_water", "upper_water", "lower_water", "channel_water")
BANDS = Bands((-400, 100, 900), (3, 5, 1))


def test_structures_are_numbered_as_fuse_numbers_them():
    assert len(set(structures())) == 1248
    assert [parent.number for parent in PARENTS.values()] == [60, 230, 342, 426]
    assert structure_of("ARNO/VIC") == structure_of(230)
    changed = structure_of({"parent": "prms", "surface": "arno_x_vic"})
    assert structure_of(changed.name) == changed != PARENTS["prms"]


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ("sacremento", "Did you mean 'sacramento'"),
        (1249, "up to 1248"),
        ({"parent": "prms", "lower": "tens2pll_2"}, "cannot lie over"),
        ({"parent": "prms", "percolation": "perc_w2sat"}, "needs the upper layer"),
        ({"parent": "prms", "surfase": "arno_x_vic"}, "Did you mean 'surface'"),
        ({"upper": "onestate_1"}, "no option for lower"),
    ],
)
def test_a_wrong_structure_is_explained(wrong, message):
    with pytest.raises(sd.InputError, match=message):
        structure_of(wrong)


@pytest.mark.parametrize(
    ("structure", "step"),
    [("sacramento", "D"), ({"parent": "prms", "surface": "arno_x_vic"}, "D"), ("topmodel", "h")],
)
def test_water_is_conserved_across_the_prior(structure, step):
    forcing, outputs = weather(step=step), ("flow", "evaporation", *STORES)
    model = Fuse(forcing=forcing, structure=structure, snow=True, bands=BANDS, outputs=outputs)
    # Whole degrees put some days exactly on the threshold between rain and snow.
    inputs = model.prior(snow_temperature=1, sleet_range=0, lower_capacity=300).sample(64)
    runs = model.batch(inputs)
    rain = inputs["rain_multiplier"] * float(forcing["precipitation"].sum())
    stored = sum(runs[name][:, -1] for name in STORES) - (inputs["upper_capacity"] + 300) / 4
    left = rain - runs["flow"].sum(axis=1) - runs["evaporation"].sum(axis=1) - stored
    assert np.abs(left / rain).max() < 1e-12
    assert min(series.min() for series in runs.values()) > -1e-6


def test_the_adjoint_passes_a_taylor_test():
    model = Fuse(forcing=weather(200), structure="arno_vic", bands=BANDS)
    inputs = {name: float(value[0]) for name, value in model.prior().sample(1, seed=3).items()}
    rng = np.random.default_rng(0)
    weights, change = rng.random(200), {k: v * rng.standard_normal() for k, v in inputs.items()}
    gradient = model.vjp(inputs, {"flow": weights})
    slope = sum(gradient[name] * change[name] for name in inputs)

    def total(step):
        return (
            model(**{k: v + step * change[k] for k, v in inputs.items()})["flow"].values @ weights
        )

    coarse, fine = (abs(total(step) - total(0) - step * slope) for step in (1e-5, 1e-6))
    assert np.log10(coarse / fine) == pytest.approx(2, abs=0.1)
    assert all(gradient[name] != 0 for name in inputs)


def test_disturbances_keep_the_state_admissible():
    model = Fuse(forcing=weather(200), structure="arno_vic", outputs=("flow", "upper_water"))
    run, calm = compiled(model.trace), np.ones(200)

    def disturbed(jolts, capacities):
        return run({}, Disturbance(jolts={"upper": jolts}, drift={"upper_capacity": capacities}))

    np.testing.assert_allclose(disturbed(calm, 100 * calm)["flow"], model()["flow"], atol=1e-9)
    wild = disturbed(3 * calm, np.linspace(150, 50, 200))
    assert np.isfinite(wild["flow"]).all()
    assert (wild["upper_water"] < 1.06 * np.linspace(150, 50, 200)).all()


_routed = compiled(lambda runoff, delay: routed(runoff, delay, 1.0))
_share = compiled(lambda index, inputs: share_above(index, inputs | index_constants(inputs)))


@given(st.floats(0.01, 20))
def test_routing_is_the_gamma_distribution(delay):
    expected = np.diff(stats.gamma(2.5, scale=delay / 2.5).cdf(np.arange(101)))
    np.testing.assert_allclose(_routed(np.eye(100)[0], delay), expected, atol=1e-12)


@given(st.floats(5, 10), st.floats(2, 5))
def test_the_saturated_area_is_the_gamma_distribution(mean, shape):
    index = np.linspace(0, 60, 50)
    share = _share(index, {"index_mean": mean, "index_shape": shape, "baseflow_exponent": 2.0})
    np.testing.assert_allclose(
        share, stats.gamma(shape, 3, (mean - 3) / shape).sf(index), atol=1e-8
    )


def test_snow_and_its_season_follow_the_forcing():
    forcing = weather(730)
    assert Fuse(forcing=forcing).snow
    assert not Fuse(forcing=forcing.assign(temperature=forcing["temperature"] + 15)).snow
    assert not Fuse(forcing=forcing.drop_vars("temperature")).snow
    assert replace(Fuse(forcing=forcing), forcing=forcing.isel(time=slice(150, 250))).snow
    southern = forcing.assign(temperature=10 - forcing["temperature"])
    assert summer(forcing).sel(time="2000-06-21") > 0.99
    assert summer(southern).sel(time="2000-12-21") > 0.99


def test_priors_hold_only_what_the_structure_feels():
    model = Fuse(forcing=weather(), structure="prms", snow=False)
    assert not {"lower_capacity", "melt_factor", "baseflow_rate"} & set(model.prior())
    assert model.prior(MAXWATR_1=80)["upper_capacity"].value == 80
    with pytest.raises(sd.InputError, match="Did you mean 'delay'"):
        model.prior(dealy=1)
    with pytest.raises(sd.InputError, match="tension_share cannot be"):
        model.prior(tension_share=sd.Uniform(0.5, 2))
    with pytest.raises(sd.InputError, match="upper_capacity cannot be"):
        model(upper_capacity=-1)
