"""Each source's part of the budget, against calibrating and running the disturbed model."""

from copy import copy

import jax
import numpy as np
import pytest
import xarray as xr
from glaciers import at_points, marine_stream, synthetic

import sounding as sd
from sounding.fields.hessian import Linearisation
from sounding.fields.influence import Draw
from sounding.models import ice
from sounding.prediction.adjoint import influences
from sounding.prediction.adjoint_linearity import compared
from sounding.prediction.adjoint_samples import Sampler
from sounding.problem.forecast import gaussian_band

TIMES, COUNTS = np.array([0.0, 2.0]), np.array([4])
SOURCES = ["inflow", "bed and thickness", "melt", "surface mass balance"]


@pytest.fixture(scope="module")
def model():
    return ice.IceSheet(marine_stream(), climate=ice.Climate(smb={0: 0.2, 2: 1.0}), drag=100)


def first_thinning(model):
    run = model.evolve(1e-5, 1e-5)
    return (run.start["thickness"] - run.end["thickness"]) / 1e-5, run.start


@pytest.fixture(scope="module")
def posterior(model):
    """The data fit the prior's mean exactly, so the Gauss-Newton Hessian is the whole of it."""
    velocity = at_points(*synthetic(model, {}, 0, np.random.default_rng(0)), 5)["velocity"]
    matrix, offset = model.diagnostics["thinning"].affine(model.state)
    rates = matrix @ model()["velocity"].values.ravel() + offset
    thinning = at_points(model.mesh.centroids, rates, 2, "thinning")["thinning"]
    prior = sd.Prior(**{k: model.field(k, sd=20, length=6e3) for k in ("drag", "stiffness")})
    observations = sd.Observations(velocity=velocity, thinning=thinning)
    found = sd.calibrate(model, prior, observations, errors="correlated")
    assert found.fit.squares < 1e-3
    return found


def test_the_thinning_that_is_fitted_is_the_models_own(model):
    rates, start = first_thinning(model)
    matrix, offset = model.diagnostics["thinning"].affine(start)
    np.testing.assert_allclose(matrix @ start["velocity"].ravel() + offset, rates, atol=1e-2)


def test_a_mass_balance_that_varies_in_time_is_integrated():
    slab = ice.Glacier(marine_stream().mesh, bed=100, thickness=500)
    climate = ice.Climate(smb={1: 0.0, 3: 2.0, 4: 0.0})
    run = ice.IceSheet(slab, climate=climate, drag=100).evolve(5, 0.5)
    np.testing.assert_allclose(run.end["thickness"], 500 + 3)


@pytest.mark.parametrize("source", ["fields", "data", *SOURCES])
def test_the_response_is_that_of_calibrating_again(model, posterior, source):
    problem, optimum, small = posterior.problem, posterior.optimum, 1e-4
    sources = ice.Errors(bed=20).sources(model, problem)
    whole = Draw.of(problem, 1, sources, [0])
    draw = Draw(
        whole.fields * (source == "fields"),
        whole.data * (source == "data"),
        {name: values * (source == name) for name, values in whole.sources.items()},
    )

    def sea_level(step):
        other = copy(model)
        for name, each in sources.items():
            other.state = each.disturb(other.state, step * draw.sources[name])
        moved = problem.disturbed(other, step * draw.fields, step * draw.data)
        latent = optimum.latent
        for _ in range(3):
            fit = moved.fit(latent, optimum.solution, tolerance=1e-13)
            gradient = Linearisation(moved, fit).gradient
            latent = latent - posterior.gaussian.solve(gradient[:, None], 1e-8)[:, 0]
        return other.trajectory(fit.state, TIMES, COUNTS, tolerance=1e-13).values["sea_level"][-1]

    run = model.trajectory(posterior.fit.state, TIMES, COUNTS, tolerance=1e-13)
    influence = dict(influences(model, posterior, run, sources))["sea_level"]
    expected = (sea_level(small) - sea_level(-small)) / (2 * small)
    assert abs(expected) > 1e-7
    assert influence.response(posterior.gaussian, draw)[-1] == pytest.approx(expected, rel=0.01)


def test_the_budget_sums_to_the_variance_of_the_responses(model, posterior):
    sources = ice.Errors().sources(model, posterior.problem)
    band = sd.forecast(model, posterior, years=2, every=2, time_step=0.5, errors=ice.Errors())
    band = band["sea_level"].isel(time=-1)
    run = model.trajectory(posterior.fit.state, TIMES, COUNTS)
    influence = dict(influences(model, posterior, run, sources))["sea_level"]
    draws = (Draw.of(posterior.problem, 1, sources, [seed]) for seed in range(1000))
    responses = [influence.response(posterior.gaussian, draw)[-1] for draw in draws]
    assert np.std(responses) == pytest.approx(band["sd"], rel=3.3 / np.sqrt(2000))
    fitted = ["drag", "stiffness", "velocity errors", "thinning errors"]
    assert band["source"].values.tolist() == [*fitted, *SOURCES]


@pytest.mark.parametrize(("bend", "kind"), [(0.02, "linear"), (0.5, "sampled")])
def test_samples_replace_the_band_only_if_it_is_wrong(bend, kind):
    mean = xr.DataArray([0.0, 0.0], {"time": [0, 1]}, attrs={"units": "m"})
    linear = np.random.default_rng(0).standard_normal((2000, 1)) * [0, 1]
    band = compared(gaussian_band(mean, {"a": [0, 1.0]}), linear, linear + bend * linear**2)
    assert band.attrs["band"] == kind
    exact = (0, 1) if kind == "linear" else (bend, np.sqrt(1 + 2 * bend**2))
    np.testing.assert_allclose((band["mean"][-1], band["sd"][-1]), exact, atol=0.1)
    np.testing.assert_allclose(band["variance"].sum("source"), band["sd"] ** 2)


@pytest.mark.slow
def test_samples_are_the_same_on_workers_and_are_kept(model, posterior, tmp_path):
    def forecast(**where):
        options = {"years": 2, "every": 2, "time_step": 0.5, "errors": ice.Errors(bed=5)}
        return sd.forecast(model, posterior, samples=8, **options, **where)["sea_level"]

    here, away = forecast(), forecast(executor=2, store=tmp_path)
    np.testing.assert_array_equal(here["samples"], away["samples"])
    nowhere = sd.Processes(1)
    nowhere._start = None
    np.testing.assert_array_equal(
        forecast(executor=nowhere, store=tmp_path)["samples"], away["samples"]
    )


@pytest.mark.slow
def test_samples_of_small_errors_equal_their_linear_predictions(model, posterior, monkeypatch):
    """At their full size, this case's samples are biased by over half a standard deviation."""
    whole, share = Sampler.draw, 0.05

    def shrunk(sampler, number):
        return jax.tree.map(lambda errors: share * errors, whole(sampler, number))

    monkeypatch.setattr(Sampler, "draw", shrunk)
    options = {"years": 2, "every": 2, "time_step": 0.5, "errors": ice.Errors(bed=5)}
    last = sd.forecast(model, posterior, samples=8, **options)["sea_level"].isel(time=-1)
    misses = last["samples"] - last["linear_samples"]
    assert np.sqrt(np.mean(misses**2)) < 0.2 * share * last["linear_sd"]
