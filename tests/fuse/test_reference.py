"""Against the output of the authors' Fortran model."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from fuse_support import reference, reference_inputs, river

from sounding.models.fuse import PARENTS, Fuse, Structure, fluxes
from sounding.models.fuse.parameters import DEFAULTS
from sounding.precision import compiled

TERMS = ("flow", "precipitation", "evaporation", "upper_water", "lower_water", "channel_water")
LAWS = {
    "qsurf": fluxes.SATURATED_AREA,
    "qperc": fluxes.PERCOLATION,
    "esoil": fluxes.EVAPORATION,
    "qintf": fluxes.INTERFLOW,
}


@pytest.fixture(scope="module")
def big_creek(data):
    return river(data, "big_creek").forcing


@pytest.mark.parametrize("parent", PARENTS)
def test_parents_match_every_day(data, big_creek, parent):
    expected = reference(data, "parents_daily")
    model = Fuse(forcing=big_creek.isel(time=slice(len(expected))), structure=parent)
    for name in ("default", "small"):
        flow = model(**reference_inputs(data, name, model))["flow"]
        column = expected[f"{parent.replace('_', '')}_{name}_implicit"]
        # The Fortran model clamps PRMS's overfull store, and so solves another equation.
        np.testing.assert_allclose(flow, column, rtol=0, atol=0.25 if parent == "prms" else 1e-4)


def test_hourly_steps_match(data):
    expected = reference(data, "parents_hourly")["arnovic_implicit"]
    forcing = river(data, "hupsel").forcing.isel(time=slice(len(expected)))
    model = Fuse(forcing=forcing, structure="arno_vic")
    flow = model(**reference_inputs(data, "small", model))["flow"]
    np.testing.assert_allclose(flow, expected, rtol=0, atol=1e-5)
    assert flow.attrs["units"] == "mm h-1"


def test_snow_matches_once_the_fortran_s_gains_and_losses_are_put_back(data):
    expected, michigan = reference(data, "parents_snow"), river(data, "michigan")
    forcing, bands = michigan.forcing.isel(time=slice(len(expected))), michigan.bands
    model = Fuse(forcing=forcing, bands=bands, structure="arno_vic", outputs=("supply",))
    rise = np.array(bands.heights) / 1000
    gained = bands.shares @ np.where(rise > 0, 1 + 0.5 * rise, 1 / (1 - 0.5 * rise))
    supply = model(rain_multiplier=gained)["supply"] * sum(bands.areas)
    np.testing.assert_allclose(supply, expected["rain_plus_melt"], rtol=1e-6, atol=1e-6)


def test_substeps_converge_at_first_order(data, big_creek):
    expected = reference(data, "parents_daily")["arnovic_small_converged"][:200]
    model = Fuse(forcing=big_creek.isel(time=slice(200)), structure="arno_vic")
    inputs = reference_inputs(data, "small", model)
    flows = [replace(model, substeps=count)(**inputs)["flow"].values for count in (8, 32)]
    coarse, fine = (np.abs(flow - expected).mean() for flow in flows)
    assert np.log(coarse / fine) / np.log(4) == pytest.approx(1, abs=0.1)


def switched(column, laws):
    """A law that an input picks, so that one compilation serves every option of a decision."""

    def law(*arguments):
        results = [option(*arguments) for option in laws]
        return jax.tree.map(lambda *each: jax.numpy.stack(each)[arguments[-1][column]], *results)

    return law


@pytest.mark.slow
def test_all_312_structures_match_and_conserve_water(data, big_creek, monkeypatch):
    table, inputs = reference(data, "all_structures"), reference_inputs(data, "small")
    codes = table[list(LAWS)].apply(lambda column: column.map(list(LAWS[column.name]).index))
    for column, laws in LAWS.items():
        monkeypatch.setitem(laws, next(iter(laws)), switched(column, list(laws.values())))
    forcing, checked = big_creek.sel(time=slice("1982-10-01", "1983-03-31")), 0
    for layers, rows in table.groupby(["arch1", "arch2"]):
        structure = Structure(*layers, *(next(iter(laws)) for laws in LAWS.values()))
        model = Fuse(forcing=forcing, structure=structure, outputs=TERMS)
        picks = {column: codes.loc[rows.index, column].to_numpy() for column in LAWS}
        runs = compiled(jax.vmap(lambda pick, model=model: model.trace(inputs | pick)))(picks)
        total = runs["flow"].sum(axis=1)
        allowed = np.where(rows["peak_fill_uncapped"] > 1, 0.006, 0.001)
        assert (np.abs(total / rows["q_sum_implicit"] - 1) < allowed).all()
        np.testing.assert_allclose(total, rows["q_sum_implicit_uncapped"], rtol=1e-4)
        first = DEFAULTS["initial_fill"] * (inputs["upper_capacity"] + inputs["lower_capacity"])
        last = sum(runs[name][:, -1] for name in TERMS[3:])
        rain = float(forcing["precipitation"].sum())
        left = rain - runs["evaporation"].sum(axis=1) - total - (last - first)
        assert np.abs(left).max() < 1e-9 * rain
        checked += len(rows)
    assert checked == 312
