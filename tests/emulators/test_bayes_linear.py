"""Bayes linear adjustment against exact Gaussian conditioning, and the emulator built on it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matching_support import cube, quick

import sounding as sd
from sounding.emulators.bayes_linear_fit import active


def joint(seed, units=1.0):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(7, 9)) * np.reshape(units, (-1, 1))
    return rng.normal(size=7) * units, root @ root.T, rng


def adjusted(mean, variance, data):
    beliefs = sd.Beliefs(mean[:3], variance[:3, :3])
    return sd.adjust(beliefs, sd.Beliefs(mean[3:], variance[3:, 3:]), variance[:3, 3:], data)


@given(st.integers(0, 10**6), st.lists(st.integers(-8, 8), min_size=7, max_size=7))
@settings(max_examples=30, derandomize=True, deadline=None)
def test_it_is_gaussian_conditioning_in_any_units(seed, powers):
    mean, variance, rng = joint(seed)
    data, precision, units = rng.normal(size=4), np.linalg.inv(variance), 10.0 ** np.array(powers)
    exact = np.linalg.inv(precision[:3, :3])
    centre = mean[:3] - exact @ precision[:3, 3:] @ (data - mean[3:])
    found = adjusted(*joint(seed, units)[:2], data * units[3:])
    assert found.expectation / units[:3] == pytest.approx(centre, abs=1e-6)
    assert found.variance / np.outer(units[:3], units[:3]) == pytest.approx(exact, abs=1e-6)
    assert found.resolution == pytest.approx(1 - exact.diagonal() / variance.diagonal()[:3])


def test_a_repeated_datum_adds_nothing():
    mean, variance, rng = joint(1)
    data, twice = rng.normal(size=4), [0, 1, 2, 3, 4, 5, 6, 6]
    once = adjusted(mean, variance, data)
    again = adjusted(mean[twice], variance[np.ix_(twice, twice)], data[[0, 1, 2, 3, 3]])
    assert again.rank == 4
    assert again.expectation == pytest.approx(once.expectation)


def test_canonical_directions_are_resolved_as_stated():
    found = adjusted(*joint(2)[:2], np.zeros(4))
    shares, weights = found.canonical
    assert weights @ found.before.variance @ weights.T == pytest.approx(np.eye(3))
    assert weights @ found.variance @ weights.T == pytest.approx(np.diag(1 - shares))


def test_diagnostics_expect_one_whatever_the_distribution_and_notice_conflict():
    mean, variance, rng = joint(3)
    skewed = (rng.exponential(size=(40_000, 4)) - 1) @ np.linalg.cholesky(variance[3:, 3:]).T
    found = adjusted(mean, variance, mean[3:] + skewed)
    for ratio in (found.discrepancy_ratio, found.size_ratio, *found.standardised_change.T**2):
        assert ratio.mean() == pytest.approx(1, abs=4 * ratio.std() / 200)
    assert found.checks[0].passed
    assert not adjusted(mean, variance, mean[3:] + 3 * skewed).checks[0].passed


def test_incoherent_beliefs_are_refused():
    one = sd.Beliefs(0, 1)
    with pytest.raises(sd.InputError, match="larger than the variances allow"):
        sd.adjust(one, one, 2, 0)
    with pytest.raises(sd.InputError, match="not one that any quantities can have"):
        sd.adjust(one, sd.Beliefs([0, 0], [[1, 2], [2, 1]]), [[0, 0]], [0, 0])
    with pytest.raises(sd.InputError, match="missing"):
        sd.adjust(one, one, 0.5, np.nan)


def test_the_emulator_finds_the_trend_and_the_active_inputs(tmp_path):
    def model(x0, x1, x2, **idle):
        return {"y": 4 * x0 + 9 * (x0 - 0.5) * (x1 - 0.5) + 0.2 * np.sin(9 * x2)}

    prior = cube(7)
    emulator = sd.emulate(quick(model)(prior.design(80)), method="bayes-linear")
    [process] = emulator.response("y").fits[0].processes
    assert np.flatnonzero(active(process)).tolist() == [0, 1, 2]
    assert {(1, 0), (1, 1)} <= {tuple(powers[:2]) for powers in process.powers}
    new = quick(model)(prior.sample(500, 1))
    scores = emulator.validate(new).scores().loc["y"]
    assert scores["error"] < 0.01 and scores["coverage"] > 0.9
    emulator.save(tmp_path / "e.nc")
    loaded = sd.Emulator.load(tmp_path / "e.nc")
    assert loaded.predict(new.inputs).mean.equals(emulator.predict(new.inputs).mean)
