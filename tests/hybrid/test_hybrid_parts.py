import numpy as np
import pytest
from forecast_support import red_noise
from hypothesis import given
from hypothesis import strategies as st

from sounding.hybrid.baselines import Decay, latest
from sounding.hybrid.kalman import Kalman
from sounding.hybrid.validation import MOST_HARM, Reach, Scale, adapted, harm, inexperience, trust
from sounding.problem.scores import LEVELS


def test_the_filter_equals_conditioning_on_the_past_alone():
    rng = np.random.default_rng(0)
    series = np.where(rng.random(40) < 0.3, np.nan, rng.standard_normal(40))
    seen, filtered = np.flatnonzero(np.isfinite(series)), Kalman(0.2, 0.5)(series)
    walk = 1e7 + 0.2 * np.minimum.outer(seen, seen)
    for n in range(1, len(seen) + 1):
        weights = np.linalg.solve(walk[:n, :n] + 0.5 * np.eye(n), walk[n - 1, :n])
        assert filtered[seen[n - 1]] == pytest.approx(weights @ series[seen[:n]], abs=1e-5)
    assert (np.isnan(filtered) == np.isnan(series)).all()
    assert Kalman(1, 1).gain == pytest.approx((5**0.5 - 1) / 2)


def test_noise_is_told_from_drift_and_from_storms():
    rng = np.random.default_rng(0)
    walk = 0.3 * rng.standard_normal(100_000).cumsum()
    found = Kalman.fit([walk + 0.5 * rng.standard_normal(walk.size)])
    # A variance from medians has a relative error of 0.7 % at this size; the drift is a difference.
    assert found.noise == pytest.approx(0.25, abs=0.012)
    assert found.drift == pytest.approx(0.09, abs=0.024)
    assert Kalman.fit([walk + 20 * (rng.random(walk.size) < 0.01)]).gain > 0.99


@given(st.lists(st.floats(-9, 9) | st.just(np.nan), min_size=1, max_size=20), st.integers(1, 25))
def test_the_latest_value_is_the_newest_that_is_old_enough(series, lead):
    values, ages = latest(np.array(series), lead)
    for now in range(len(series)):
        allowed = [k for k in range(now - lead + 1) if not np.isnan(series[k])]
        expected = (series[allowed[-1]], now - allowed[-1]) if allowed else (np.nan, np.inf)
        np.testing.assert_equal((values[now], ages[now]), expected)
    assert np.isnan(latest(np.array(series), None)[0]).all()


@pytest.mark.parametrize("missing", [0, 0.7])
def test_decay_finds_the_autocorrelation_at_its_lead(missing):
    rng = np.random.default_rng(0)
    residuals = np.where(rng.random(100_000) < missing, np.nan, red_noise(100_000, 0.9, rng))
    assert Decay.fit([residuals], 7).kept == pytest.approx(0.9**7, abs=0.025)


def test_trust_follows_the_evidence_and_never_does_much_harm():
    offered, noise = np.random.default_rng(0).standard_normal((2, 4000))
    fold = np.arange(4000) // 800
    for slope in (0, 0.4, 1):
        found = trust(slope * offered + noise, offered, fold)
        assert found == pytest.approx(slope, abs=4 / np.sqrt(4000))
    assert trust(noise - offered, offered, fold) == trust(noise, 0 * offered, fold) == 0
    biased = offered + 5
    assert harm(offered + noise, trust(offered + noise, biased, fold) * biased) <= MOST_HARM


def test_the_scale_follows_its_cause_but_does_not_extrapolate():
    rng = np.random.default_rng(0)
    cause = rng.standard_normal(20_000)
    conditions = np.column_stack([np.ones_like(cause), cause])
    scale = Scale.fit(conditions, 2 * np.exp(0.5 * cause) * rng.laplace(size=cause.size))
    np.testing.assert_allclose(scale.weights, [np.log(2), 0.5 / 1.05], atol=4 / np.sqrt(20_000))
    assert scale(np.array([[1, 1e3]])) == pytest.approx(scale(conditions).max())


def test_bands_are_widened_for_errors_that_come_in_spells():
    rng, fold = np.random.default_rng(0), np.arange(500) // 100
    held = []
    for _ in range(400):
        past, future = red_noise(500, 0.98, rng), np.abs(rng.standard_normal(500))
        widened = Reach.fit(past, fold).quantiles[list(LEVELS).index(0.95)]
        held.append([np.mean(future < q) for q in (widened, np.quantile(np.abs(past), 0.9))])
    (widened, plain), error = np.mean(held, axis=0), np.std(held, axis=0).max() / 20
    assert abs(widened - 0.9) < 4 * error < 0.9 - plain


@pytest.mark.parametrize("yearly", [0, 1.5])
def test_a_band_from_two_years_widens_only_for_errors_that_last(yearly):
    """Each year has its own offset, and the model was fitted to their mean.

    Two offsets that happen to be alike hide how large others are, so some shortfall stays.
    """
    rng, days, held = np.random.default_rng(0), np.arange(730), []
    for _ in range(200):
        errors = rng.standard_normal((12, 365)) + yearly * rng.standard_normal((12, 1))
        past, future = np.split(errors.ravel() - errors[:2].mean(), [730])
        bands = (Reach.fit(past, days // 146, f).band for f in (inexperience(past, days), 1))
        held.append([np.mean(np.abs(future) < band) for band in bands])
    widened, plain = np.mean(held, axis=0)
    if yearly:
        assert 0.9 - widened < 2 / 3 * (0.9 - plain) and plain < 0.75
    else:
        assert 0.89 < plain < widened < 0.93


@pytest.mark.parametrize("change", [0.5, 2])
def test_a_band_adapts_when_errors_change_size_but_not_when_running_freely(change):
    excess = change * np.abs(np.random.default_rng(0).standard_normal(6000)) / 1.645
    trained = np.arange(6000) < 1000
    factor = adapted(excess, trained, 7)
    assert np.mean((excess <= factor)[3000:]) == pytest.approx(0.9, abs=3 * np.sqrt(0.09 / 3000))
    assert (factor[:1007] == 1).all() and (adapted(excess, trained, None) == 1).all()
