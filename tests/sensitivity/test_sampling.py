"""Methods that run a quick model, or take an ensemble as it is."""

import numpy as np
import pytest
from emulation_support import (
    CIRCLE,
    CUBE,
    ISHIGAMI,
    TIMES,
    fading,
    ishigami,
    median,
    runs_of,
    width,
)

import sounding as sd

NORMALS = sd.Prior(**dict.fromkeys("abc", sd.Normal(0, 1))).correlated({("b", "c"): 0.8})


def batched(function):
    return sd.Function(function, batch=8192)


def linear(a, b, c):
    return a + b + 2 * c


def test_direct_indices_hold_the_exact_ones():
    result = sd.sobol(batched(ishigami), CIRCLE, samples=4096)
    for kind, exact in ISHIGAMI.items():
        assert (abs(median(result, kind) - exact) <= width(result, kind)).all()
        assert (width(result, kind) < 0.1).all()


def test_direct_indices_of_a_series():
    result = sd.sobol(batched(fading), CUBE, samples=1024)
    exact = (1 - TIMES) ** 2 / ((1 - TIMES) ** 2 + 4 * TIMES**2)
    np.testing.assert_allclose(median(result, "total_each")[0], exact, atol=0.03)


def crashing(a, b, c):
    if a > 0.7 and b > 0.7:
        raise ValueError("unstable")
    return a + 2 * b


def test_failed_runs_send_the_direct_method_to_an_emulator():
    result = sd.sobol(crashing, CUBE, samples=256)
    assert "runs failed" in result.caveats[0]
    np.testing.assert_allclose(median(result, "first"), [0.2, 0.8, 0], atol=0.002)


def test_first_order_indices_from_any_ensemble():
    result = sd.first_order(sd.evaluate(batched(ishigami), CIRCLE.design(5000, "random")))
    assert (abs(median(result, "first") - ISHIGAMI["first"]) <= width(result, "first")).all()
    assert (width(result, "first") < 0.1).all()


def test_morris_recovers_slopes_and_skips_failed_runs():
    screening = sd.morris(crashing, CUBE, 30)
    table = screening.table.loc["y"]
    np.testing.assert_allclose(
        table[["mu", "mu_star", "sigma"]].T, [[1, 2, 0], [1, 2, 0], [0, 0, 0]], atol=1e-9
    )
    assert table.pairs["a"] < 30
    assert len(screening.plot().axes[0].texts) == 3


def test_morris_sees_a_periodic_effect():
    assert sd.morris(ishigami, CIRCLE).table.mu_star["y", "b"] > 3


@pytest.mark.parametrize("emulated", [False, True])
def test_shapley_effects_of_correlated_normals(emulated):
    # Each of the pair gets the mean of what it explains when it comes first and when it comes last.
    b = ((1 + 2 * 0.8) ** 2 + (1 - 0.8**2)) / 2
    c = ((2 + 0.8) ** 2 + 4 * (1 - 0.8**2)) / 2
    model = runs_of(linear, NORMALS, 40) if emulated else batched(linear)
    result = sd.shapley(model, NORMALS, samples=8192)
    error = abs(median(result, "shapley") - np.array([1, b, c]) / (1 + b + c))
    assert (error <= width(result, "shapley")).all() and (width(result, "shapley") < 0.06).all()


def test_shapley_effects_count_the_emulators_doubt():
    few, many = (sd.shapley(runs_of(ishigami, CIRCLE, runs)) for runs in (20, 150))
    assert (width(few, "shapley") > 2 * width(many, "shapley")).all()
    exact = (ISHIGAMI["first"] + ISHIGAMI["total"]) / 2
    assert (abs(median(many, "shapley") - exact) <= width(many, "shapley")).all()


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: sd.sobol(ishigami), "Give a prior"),
        (lambda: sd.sobol(ishigami, CUBE, samples=10**9), "cannot take"),
        (
            lambda: sd.sobol(runs_of(ishigami, CUBE, 9), sd.Prior(**dict(CUBE) | {"c": 1})),
            "is fixed",
        ),
        (lambda: sd.morris(linear, NORMALS), "are correlated"),
        (lambda: sd.first_order(runs_of(linear, CUBE, 20)), "too few"),
    ],
)
def test_bad_input_is_refused(act, message):
    with pytest.raises(sd.InputError, match=message):
        act()
