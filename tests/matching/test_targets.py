"""Reading targets from observations, and finding them among outputs."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import sounding as sd

DAYS = pd.date_range("2001-01-01", periods=30)
OUTPUTS = xr.Dataset(
    {"flow": (("run", "time"), np.arange(60.0).reshape(2, 30)), "peak": ("run", [5.0, 7.0])},
    {"time": DAYS},
)


def stored(targets):
    return sd.Targets.from_dataset(targets.to_dataset())


def test_observations_are_found_by_date_and_gaps_are_left_out():
    seen = xr.DataArray([2.0, np.nan, 9.0], {"time": DAYS[[2, 4, 7]]})
    observed = sd.Observed(seen, 0.3, 0.4, correlation=5.0)
    targets = stored(sd.Targets.of({"flow": observed, "peak": sd.Observed([5, 6], "10%")}))
    assert targets.names == ("flow[2001-01-03]", "flow[2001-01-08]", "peak[0]", "peak[1]")
    assert targets.simulated(OUTPUTS).tolist() == [[2, 7, 5, 5], [32, 37, 7, 7]]
    assert targets.error[0, 1] == pytest.approx(0.09 * np.exp(-1))
    assert targets.implausibility(OUTPUTS)[0] == pytest.approx([0, 4, 0, 1 / 0.6])


def test_windows_with_gaps_are_left_out():
    seen = OUTPUTS["flow"][0].where(DAYS.day != 15)
    windows = [(DAYS[start], DAYS[start + 9]) for start in (0, 10, 20)]
    targets = stored(sd.Targets.windows(seen, windows, "5% + 0.1"))
    assert targets.values.tolist() == [4.5, 9, 24.5, 29]
    assert targets.simulated(OUTPUTS)[1].tolist() == [34.5, 39, 54.5, 59]
    assert targets.sd == pytest.approx(0.05 * targets.values + 0.1)


def test_informative_targets_are_not_copies_or_drowned_in_error():
    a, b, c = np.random.default_rng(0).normal(size=(3, 200, 1))
    series = np.hstack([a * np.full(40, 30), b * np.ones(3), c * np.full(40, 1e-3)])
    targets = sd.Targets.of({"y": sd.Observed(np.zeros(83), 0.1)})
    chosen = targets.informative(xr.Dataset({"y": (("run", "step"), series)}), 2)
    first, second = (source.position for source in chosen.sources)
    assert first < 40 <= second < 43


def test_a_long_series_is_thinned():
    assert len(sd.Targets.of({"y": sd.Observed(np.ones(50_000), 0.1)})) == 1000


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: sd.Target.between(2, 1), "not an interval"),
        (lambda: sd.Targets.of({}), "nothing to match"),
        (lambda: sd.Targets.of({"y": (1, 2)}), "not a target"),
        (lambda: sd.Targets.of({"y": sd.Target(np.nan, 1)}), "no value"),
        (lambda: sd.Targets.of({"peek": sd.Target(1, 1)}).simulated(OUTPUTS), "mean 'peak'"),
        (lambda: sd.Targets.of({"flow": sd.Target(1, 1)}).simulated(OUTPUTS), "target a summary"),
        (lambda: sd.Targets.of({"y": sd.Target(1, 1)}).with_discrepancy([1, 2]), "covariance"),
    ],
)
def test_bad_targets_are_refused(make, words):
    with pytest.raises(sd.InputError, match=words):
        make()
