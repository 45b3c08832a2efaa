"""Joint sites, regional totals and streamed indices, on a model with exact answers."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import sounding as sd
from sounding.prediction.regional import _error_variance

TIME = pd.date_range("2001", periods=48, freq="MS")
DAYS = TIME.days_in_month.to_numpy()


@dataclass(frozen=True, eq=False, kw_only=True)
class Lawn(sd.Process):
    height: float = 0.0
    power: int = 1
    outputs: tuple[str, ...] = ("growth",)
    units: ClassVar = {"growth": "g m-2 day-1"}
    site_fields = ("height",)

    @property
    def defaults(self):
        return {"slope": 1.0, "base": 0.0, "height": self.height}

    def start(self, inputs, forcing):
        return {}

    def step(self, inputs, state, weather):
        growth = inputs["slope"] * weather["sun"] ** self.power + inputs["base"] + inputs["height"]
        return state, {"growth": growth}


def lawn(seed, **settings):
    sun = np.random.default_rng(seed).uniform(0, 2, len(TIME))
    return Lawn(forcing=xr.Dataset({"sun": ("time", sun)}, {"time": TIME}), **settings)


PRIOR = sd.Prior(slope=sd.Normal(0, 1), base=sd.Normal(0, 1))
LAWNS = {"a": lawn(1), "b": lawn(2, height=0.5)}


@pytest.fixture(scope="module")
def joint():
    """The posterior, and the exact mean and covariance of slope, base_a and base_b."""
    sites, rng = sd.Sites.of(LAWNS), np.random.default_rng(0)
    truth = sites(slope=0.7, base_a=-0.4, base_b=0.9)
    seen = {site: truth[f"growth_{site}"] + rng.standard_normal(48) for site in LAWNS}
    model = sd.ErrorModel(scale="known", memory="independent")
    each = {k: sd.Observations(growth=sd.Observed(v, 1.0, model=model)) for k, v in seen.items()}
    posterior = sd.calibrate(sites, sites.prior(PRIOR, ["base"]), sites.observations(each))
    sun = np.concatenate([model.forcing["sun"] for model in LAWNS.values()])
    design = np.column_stack([sun, np.repeat(np.eye(2), 48, axis=0)])
    covariance = np.linalg.inv(design.T @ design + np.eye(3))
    return sites, posterior, covariance @ design.T @ np.r_[seen["a"], seen["b"] - 0.5], covariance


def test_each_site_runs_as_it_would_alone():
    together = sd.Sites.of(LAWNS)(slope=2, base=1, base_b=3)
    np.testing.assert_allclose(together["growth_a"], LAWNS["a"](slope=2, base=1)["growth"])
    np.testing.assert_allclose(together["growth_b"], LAWNS["b"](slope=2, base=3)["growth"])


def test_sites_whose_equations_or_times_differ_are_refused():
    with pytest.raises(sd.InputError, match="'b' has another `power`"):
        sd.Sites.of({"a": lawn(1), "b": lawn(2, power=2)})
    short = replace(lawn(2), forcing=lawn(2).forcing.isel(time=slice(12)))
    with pytest.raises(sd.InputError, match="'b' has forcing for other times"):
        sd.Sites.of({"a": lawn(1), "b": short})


def test_a_joint_posterior_is_the_exact_one(joint):
    _, posterior, mean, covariance = joint
    found, exact = (
        posterior.summary().sel(parameter=["slope", "base_a", "base_b"]),
        covariance.diagonal() ** 0.5,
    )
    assert (abs(found["mean"] - mean) < 4 * exact / np.sqrt(400)).all()
    np.testing.assert_allclose(found["sd"], exact, rtol=4 / np.sqrt(800))


def region():
    sun = np.random.default_rng(3).uniform(0, 2, (48, 2, 2))
    sun[:, 1, 1] = np.nan
    forcing = xr.Dataset({"sun": (("time", "y", "x"), sun)}, {"time": TIME})
    return forcing, xr.DataArray([[1e6, 2e6], [3e6, 0]], dims=("y", "x"))


def test_regional_totals_have_the_exact_mean_and_spread(joint):
    (sites, posterior, mean, covariance), (forcing, area) = joint, region()
    height = xr.DataArray([0.1, 0.2], dims="x")
    options = {"inputs": {"height": height}, "period": ["2002", "2002"], "draws": 1000}
    found = sd.upscale(sites, posterior, forcing, area, **options)
    sunny = float(
        (forcing["sun"] * area).sum(["y", "x"])[12:24] @ xr.DataArray(DAYS[12:24], dims="time")
    )
    # A new place takes the base of either site, and all places take the same one.
    weights = np.array([[sunny, 365 * 6e6, 0], [sunny, 0, 365 * 6e6]])
    spread = np.sqrt(np.var(weights @ mean) + np.diag(weights @ covariance @ weights.T).mean())
    total = found["growth_per_year"]
    expected = np.mean(weights @ mean) + 365 * float((height * area).sum())
    assert abs(total["mean"].item() - expected) < 4 * spread / np.sqrt(400)
    assert total["variance"].sel(source="parameters").item() ** 0.5 == pytest.approx(spread, 0.05)
    # With 12 errors of 1 a year, the sites' annual sums miss by about 30.4 √12.
    error = total["variance"].sel(source="discrepancy").item() ** 0.5
    assert 0.4 < error / (6e6 * 30.4 * np.sqrt(12)) < 1.7 and total["mean"].attrs["units"] == "g"
    mapped = found.final_state["growth_per_year_mean"]
    assert (mapped * area).sum() == pytest.approx(total["mean"].item()) and mapped[1, 1].isnull()


@pytest.mark.parametrize("years", [3, 5, 20])
def test_a_few_fitted_years_give_an_error_that_holds_in_a_new_one(years):
    errors = np.random.default_rng(0).standard_normal((4000, years + 1))
    errors -= errors[:, 1:].mean(axis=1, keepdims=True)
    half = 1.645 * np.sqrt([_error_variance(row[1:]) for row in errors])
    assert np.mean(np.abs(errors[:, 0]) < half) == pytest.approx(0.9, abs=4 * 0.3 / 4000**0.5)


def test_a_gap_inside_the_region_is_refused(joint):
    forcing, area = region()
    with pytest.raises(sd.InputError, match="'sun' has gaps"):
        sd.upscale(*joint[:2], forcing, area + 1)


def test_impact_ratios_follow_the_exact_indices_through_time():
    model = lawn(1)
    found, sun = sd.impact_ratios(model, PRIOR, 20_000)["growth"], model.forcing["sun"].values
    # Slices of a normal input lose 0.8 % of its variance, and sampling errs by under 0.01.
    np.testing.assert_allclose(found["ratio"].sel(input="base"), 1 / (1 + sun**2), atol=0.03)
    np.testing.assert_allclose(found["ratio"].sel(input="slope"), sun**2 / (1 + sun**2), atol=0.03)
    np.testing.assert_allclose(found["variance"], 1 + sun**2, rtol=0.03)


def test_an_interaction_and_a_constant_have_no_first_order_share():
    found = sd.impact_ratios(lambda slope, base: {"y": slope * base, "c": 2.0}, PRIOR, 2000)
    assert found["y"]["ratio"].max() < 0.03 and found["c"]["ratio"].isnull().all()
