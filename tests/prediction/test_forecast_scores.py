"""Periods, sums and scores, against closed forms."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import sounding as sd
from sounding.problem.forecast import gaussian_band
from sounding.problem.period import Period
from sounding.problem.scores import kge, nse
from sounding.problem.sums import Sums

HOURS = pd.date_range("2011-01-01", "2011-01-10", freq="h").values


def forecast_of(mean, variance):
    mean = xr.DataArray(mean, attrs={"units": "m"})
    return sd.Forecast({"y": gaussian_band(mean, {"all": np.full(mean.shape, variance)})})


def test_a_date_includes_its_whole_day_and_a_time_does_not():
    assert Period(date(2011, 1, 2), date(2011, 1, 3)).contains(HOURS).sum() == 48
    assert Period("2011-01-02", datetime(2011, 1, 3)).contains(HOURS).sum() == 25


@given(st.dates(date(2010, 12, 25), date(2011, 1, 12)), st.integers(0, 9))
def test_before_during_and_after_part_the_times(first, days):
    period = Period(first, first + pd.Timedelta(days=days).to_pytimedelta())
    parts = [period.before(), period, period.after()]
    assert (sum(part.contains(HOURS).astype(int) for part in parts) == 1).all()
    assert not any(period.overlaps(part) for part in parts[::2]) and period.overlaps(period)


@pytest.mark.parametrize("ends", [(3, 1), (1, "2011-01-01"), ("soon", "later"), (1, 2, 3), "2011"])
def test_bad_periods_are_refused(ends):
    with pytest.raises(sd.InputError):
        Period.of(ends)


@pytest.mark.parametrize(
    ("step", "unit", "total", "summed"),
    [
        ("MS", "g C m-2 day-1", [366, 365], "g C m-2"),
        ("D", "mm/day", [366, 365], "mm"),
        ("h", "mm", [366 * 24, 365 * 24], "mm"),
        ("D", "m3 s-1", [366 * 86400, 365 * 86400], "m3"),
    ],
)
def test_sums_integrate_rates_over_whole_years_only(step, unit, total, summed):
    times = pd.date_range("2003-03-01", "2006-11-01", freq=step).values
    sums = Sums.of(times, "year", unit)
    assert list(sums(np.ones(len(times)))) == total and sums.unit == summed
    water = Sums.of(times, "water-year", unit).starts.astype("M8[D]").astype(str)
    assert list(water) == ["2003-10-01", "2004-10-01", "2005-10-01"]


@given(st.floats(-3, 3), st.floats(0.1, 10))
def test_the_crps_of_a_gaussian(z, scale):
    scores = forecast_of(1.0, scale**2).score({"y": sd.Observed(1 + z * scale)}).scores()["y"]
    exact = scale * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)
    assert scores["crps"] == pytest.approx(exact, rel=0.005) and scores["nse"] is None


def test_efficiencies():
    observed = np.array([1.0, 2, 3, 6])
    assert nse(np.full(4, 3.0), observed) == pytest.approx(0)
    assert kge(2 * observed, observed) == pytest.approx(1 - np.sqrt(2))


def test_reliability_and_climatology_skip_gaps(tmp_path):
    days, rng = pd.date_range("2000-01-01", "2019-12-31", name="time"), np.random.default_rng(0)
    values = pd.Series(days.month + rng.standard_normal(len(days)), days).mask(days.day == 1)
    past, new = ({"y": sd.Observed(part)} for part in (values[:"2009"], values["2010":]))
    forecast = forecast_of(pd.Series(1.0 * days.month, days), 1.0).score(new, past)
    scores, count = forecast.scores()["y"], values["2010":].count()
    assert scores["count"] == count
    assert scores["climatology_crps"] == pytest.approx(scores["crps"], rel=0.01)
    held = forecast.validation["y"]["held"]
    np.testing.assert_allclose(held.mean("point"), held["interval"], atol=4 * 0.5 / count**0.5)
    narrow = forecast_of(pd.Series(1.0 * days.month, days), 0.25).score(new)
    assert narrow.scores()["y"]["coverage90"] < 0.65
    forecast.save(tmp_path / "forecast.nc")
    assert sd.Forecast.load(tmp_path / "forecast.nc").scores() == forecast.scores()
