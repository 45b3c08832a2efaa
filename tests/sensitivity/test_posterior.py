"""Indices from an emulator, against exact ones."""

import numpy as np
import pytest
import xarray as xr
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
from scipy import special

import sounding as sd
from sounding.emulators.kriging import normal_draws
from sounding.sensitivity.effects import effect_draws
from sounding.sensitivity.expansion import Expansion


@pytest.fixture(scope="module")
def result():
    return sd.sobol(runs_of(ishigami, CIRCLE, 250))


def test_ishigami(result):
    for kind, exact in ISHIGAMI.items():
        np.testing.assert_allclose(median(result, kind), exact, atol=0.002)
    assert median(result, "second")[0, 2] == pytest.approx(ISHIGAMI["total"][2], abs=0.002)
    x = np.pi * (2 * result["y"].share.values - 1)
    exact = [np.sin(x) * (1 + 0.1 * np.pi**4 / 5), 7 * np.sin(x) ** 2 - 3.5, 0 * x]
    np.testing.assert_allclose(median(result, "effect"), exact, atol=0.02)


def test_results_are_saved_and_plotted(result, tmp_path):
    result.save(tmp_path / "s.nc")
    xr.testing.assert_identical(sd.Sensitivity.load(tmp_path / "s.nc")["y"], result["y"])
    assert len(result.plot_effects().axes[0].lines) == 3
    assert [label.get_text() for label in result.plot().axes[0].get_yticklabels()] == [*"abc"]


@pytest.mark.parametrize("trend", ["constant", "quadratic"])
def test_draws_match_whole_sample_paths_on_a_grid(trend):
    runs = runs_of(ishigami, CIRCLE, 30)
    emulator = sd.emulate(runs, kernel="matern32", form="product", trend=trend)
    process, rng = emulator.responses["y"].fits[0].processes[0], np.random.default_rng(0)
    nodes, count = (np.arange(7) + 0.5) / 7, 4000
    grid = np.stack(np.meshgrid(nodes, nodes, nodes, indexing="ij"), axis=-1).reshape(-1, 3)
    paths = process.mean(grid) + normal_draws(process.covariance(grid), count, rng)
    paths = (paths - paths.mean(axis=1, keepdims=True)).reshape(count, 7, 7, 7)
    effect = paths.mean(axis=(2, 3))
    exact = [paths.var(axis=(1, 2, 3)), effect.var(axis=1), paths.var(axis=1).mean(axis=(1, 2))]
    rules = [(nodes, np.full(7, 1 / 7))] * 3
    expansion = Expansion.suited_to([process], np.ones(1), rules)
    coefficients, beyond = expansion.draws(process, np.ones(count), rng)
    variances = (coefficients**2 @ expansion.members.T + beyond).T[[0, 1, 4]]
    effects = effect_draws(process, rules, np.array([nodes] * 3), count, rng)[:, 0]
    for ours, theirs in zip([*variances, *effects.T], [*exact, *effect.T], strict=True):
        assert abs(ours.mean() - theirs.mean()) < 4 * theirs.std() * np.sqrt(2 / count)
        assert ours.std() == pytest.approx(theirs.std(), rel=0.1)


def test_few_runs_widen_the_intervals_inside_their_bounds(result):
    few = sd.sobol(runs_of(ishigami, CIRCLE, 12))
    assert (width(few, "total") > 20 * width(result, "total")).all()
    assert (
        (few["y"].first >= 0) & (few["y"].first <= few["y"].total + 1e-6) & (few["y"].total <= 1)
    ).all()
    assert "misses over a quarter" in few.caveats[0]


def test_inputs_of_every_kind():
    soil = sd.Categorical(["clay", "sand", "loam"], [1, 1, 2])
    prior = sd.Prior(n=sd.Normal(1, 0.5), k=sd.LogNormal(1, 2), m=sd.Integer(1, 3), soil=soil, g=2)
    runs = runs_of(lambda n, k, m, soil, g: n + np.log(k) + m + g * (soil == "sand"), prior, 120)
    parts = np.array([0.25, np.log(2) ** 2, 2 / 3, 4 * 3 / 16])
    np.testing.assert_allclose(median(sd.sobol(runs), "first"), parts / parts.sum(), atol=0.002)


def test_a_series_has_indices_at_each_time_and_as_a_whole():
    result = sd.sobol(runs_of(fading, CUBE, 120))
    parts = np.array([(1 - TIMES) ** 2, 4 * TIMES**2, 0 * TIMES])
    np.testing.assert_allclose(median(result, "total_each"), parts / parts.sum(axis=0), atol=0.002)
    np.testing.assert_allclose(median(result, "first"), [0.2, 0.8, 0], atol=0.002)
    assert len(result.plot_series("y").axes) == 2


def test_a_corner_of_crashes_is_named_and_widens_the_intervals(result):
    def crashing(a, b, c):
        return np.where((a > 1.1) & (c > 1.1), np.nan, ishigami(a, b, c))

    partial = sd.sobol(runs_of(crashing, CIRCLE, 250))
    assert "a ≥" in partial.caveats[0] and "c ≥" in partial.caveats[0]
    assert width(partial, "total")[2] > width(result, "total")[2]
    assert (abs(median(partial, "total") - ISHIGAMI["total"]) < width(partial, "total")).all()


def test_an_output_ruled_by_extremes_gets_a_warning(result):
    wild = sd.sobol(runs_of(lambda a, b, c: np.exp(9 * a * b + c), CUBE, 110))
    assert any("extreme runs" in caveat for caveat in wild.caveats) and not result.caveats


def test_a_radial_kernel_is_refitted():
    emulator = sd.emulate(
        runs_of(lambda a, b, c: a + 2 * b, CUBE, 110), kernel="matern52", form="radial"
    )
    np.testing.assert_allclose(median(sd.sobol(emulator), "total"), [0.2, 0.8, 0], atol=0.002)


def test_selection_finds_the_active_inputs_through_noise():
    prior, rng = sd.Prior(**{f"x{i}": sd.Uniform(0, 1) for i in range(8)}), np.random.default_rng(0)

    def two(x0, x1, **idle):
        return np.sin(x0) + np.sin(5 * x1) + rng.normal(0, 0.05, len(x0))

    chances = sd.sobol(runs_of(two, prior, 54), select=True)["y"].inclusion.values
    assert (chances[:2] > 0.95).all() and (chances[2:] < 0.5).all()


def test_correlated_inputs_get_no_sobol_indices():
    prior = CUBE.correlated({("a", "b"): 0.5})
    for arguments in [(runs_of(ishigami, prior, 20),), (ishigami, prior)]:
        with pytest.raises(sd.InputError, match="Use `shapley`"):
            sd.sobol(*arguments)


@pytest.mark.slow
def test_intervals_cover_over_many_functions():
    """Products of random waves, whose indices follow from each factor's mean and variance."""
    nodes, weights = special.roots_legendre(60)
    shares = []
    for seed in range(20):
        size, pace, phase = np.random.default_rng(seed).uniform([0.2, 1, 0], [1, 7, 6], (3, 3)).T

        def factors(u, size=size, pace=pace, phase=phase):
            return 1 + size * np.sin(pace * u + phase)

        values = factors((nodes[:, None] + 1) / 2)
        mean, square = weights @ values / 2, weights @ values**2 / 2
        exact = (1 - mean**2 / square) * square.prod() / (square.prod() - mean.prod() ** 2)
        runs = runs_of(
            lambda a, b, c: factors(np.column_stack([a, b, c])).prod(axis=1), CUBE, 40, seed
        )
        low, *_, high = sd.sobol(runs)["y"].total.values
        shares.append(np.mean((low <= exact) & (exact <= high)))
    assert np.mean(shares) > 0.95 - 3 * np.sqrt(0.95 * 0.05 / len(shares))
