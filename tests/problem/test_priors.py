import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from scipy.spatial.distance import pdist

import sounding as sd

CONTINUOUS = [
    (sd.Uniform(25, 500), stats.uniform(25, 475)),
    (sd.LogUniform(1e-6, 1), stats.loguniform(1e-6, 1)),
    (sd.Normal(3, 2), stats.norm(3, 2)),
    (sd.LogNormal(median=5, factor=2), stats.lognorm(np.log(2), scale=5)),
    (sd.Truncated(sd.Normal(1, 2), low=0), stats.truncnorm(-0.5, np.inf, 1, 2)),
    (sd.Truncated(stats.norm(), 10, 11), stats.truncnorm(10, 11)),
    (stats.gamma(2, scale=3), stats.gamma(2, scale=3)),
    (stats.Normal(mu=1, sigma=4), stats.norm(1, 4)),
]


@pytest.mark.parametrize(("given_law", "reference"), CONTINUOUS)
def test_quantiles_match_scipy_and_invert(given_law, reference):
    prior, scores = sd.Prior(x=given_law), np.linspace(-4, 4, 17)[:, None]
    values = prior.from_normal(scores)
    np.testing.assert_allclose(values["x"], reference.ppf(special.ndtr(scores[:, 0])), rtol=1e-9)
    np.testing.assert_allclose(prior.to_normal(values), scores, atol=1e-8)


@given(st.floats(-60, 60))
def test_any_score_gives_a_finite_value_in_range(score):
    for law, reference in CONTINUOUS:
        [value] = sd.Prior(x=law).from_normal(np.array([[score]]))["x"]
        assert np.isfinite(value) and reference.support()[0] <= value <= reference.support()[1]


def test_a_far_tail_keeps_its_precision():
    assert sd.Normal(0, 1).from_normal(np.array([[20.0]]))[0] == pytest.approx(20)


def test_integers_and_categories_are_designed_as_what_they_are():
    prior = sd.Prior(
        n=sd.Integer(2, 5),
        soil=sd.Categorical(["sand", "clay"], weights=[3, 1]),
        storms=sd.Truncated(stats.poisson(2), 1, 2),
        x=sd.Uniform(0, 1),
        site="Hupsel",
    )
    design = prior.design(40)
    assert np.bincount(design["n"]).tolist() == [0, 0, 10, 10, 10, 10]
    assert np.bincount(design["storms"]).tolist() == [0, 20, 20]
    assert (design["soil"] == "clay").sum() == 10 and set(design["site"]) == {"Hupsel"}
    again = prior.from_normal(prior.to_normal(design))
    assert all((again[name] == design[name]).all() for name in ("n", "soil", "storms"))


@pytest.mark.parametrize("method", ["maximin", "sobol", "random"])
def test_correlated_inputs_keep_their_distributions(method):
    free = sd.Prior(a=sd.Uniform(0, 1), fixed=1, other=sd.Normal(0, 1), b=sd.LogNormal(1, 2))
    prior, runs = free.correlated({("b", "a"): -0.7}), 20_000
    design = prior.design(runs, method)
    spearman = stats.spearmanr(np.column_stack([design[n] for n in ("a", "b", "other")])).statistic
    expected = [6 / np.pi * np.arcsin(-0.7 / 2), 0]
    np.testing.assert_allclose(spearman[0, 1:], expected, atol=4 / np.sqrt(runs))
    assert stats.kstest(design["b"], stats.lognorm(np.log(2)).cdf).pvalue > 1e-4
    np.testing.assert_allclose(special.ndtr(prior.to_normal(design)), design.points, atol=1e-9)
    assert not free.correlations


def test_a_salib_problem_means_what_it_does_to_salib():
    salib = pytest.importorskip("SALib.util")
    families = {
        "unif": [1, 2],
        "logunif": [0.1, 10],
        "norm": [1, 2],
        "lognorm": [0.5, 0.3],
        "truncnorm": [0, 3, 1, 2],
        "triang": [1, 3, 0.2],
        "weibull": [2, 3, 1],
    }
    problem = {
        "num_vars": 7,
        "names": list(families),
        "dists": list(families),
        "bounds": list(families.values()),
    }
    design = sd.Prior.from_salib(problem).design(30)
    expected = salib.scale_samples(design.points.copy(), problem)
    np.testing.assert_allclose(np.column_stack(list(design.values())), expected, rtol=1e-9)


def cube(axes):
    return sd.Prior(**{f"x{axis}": sd.Uniform(0, 1) for axis in range(axes)})


@given(st.integers(1, 30), st.integers(1, 4), st.integers(0, 99))
def test_a_hypercube_is_latin_and_stays_so_when_doubled(runs, axes, seed):
    first = cube(axes).design(runs, seed=seed)
    for design in (first, first.extend(runs)):
        slices = np.sort((design.points * design.runs).astype(int), axis=0)
        assert (slices == np.arange(design.runs)[:, None]).all()


def test_maximin_beats_the_best_of_many_plain_hypercubes():
    plain = stats.qmc.LatinHypercube(5, rng=0)
    for design in (cube(5).design(60), cube(5).design(30).extend(30)):
        assert pdist(design.points).min() > max(pdist(plain.random(60)).min() for _ in range(200))


@pytest.mark.parametrize("method", ["maximin", "sobol", "random"])
def test_extending_keeps_every_run_to_the_last_bit(method):
    prior = cube(3).correlated({("x0", "x2"): 0.5})
    first = prior.design(13, method, seed=2)
    longer = first.extend(19)
    assert all((longer[name][:13] == first[name]).all() for name in prior)
    assert len(np.unique(longer["x0"])) == 32
    assert (prior.design(13, method, seed=3)["x0"] != first["x0"]).all()
    if method != "maximin":
        np.testing.assert_array_equal(longer.points, prior.design(32, method, seed=2).points)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sd.Uniform(2, 1), "lower bound first"),
        (lambda: sd.Uniform(0, np.inf), "not a distribution"),
        (lambda: sd.LogNormal(1, 0.5), "factor above 1"),
        (lambda: sd.Integer(0.5, 3), "whole numbers"),
        (lambda: sd.Categorical(["a", 1]), "of one type"),
        (lambda: sd.Truncated(sd.Uniform(0, 1), 2, 3), "Widen"),
        (lambda: sd.Prior(x=stats.norm), "x: .* is not a distribution"),
        (lambda: sd.Prior(x=stats.norm(0, -1)), "Check its arguments"),
        (lambda: cube(2).correlated({("x0", "x7"): 0.5}), "'x7' is not"),
        (lambda: cube(3).correlated({("x0", "x1"): 0.9, ("x1", "x2"): 0.9}), "contradict"),
        (lambda: cube(2).design(10**9), "Ask for 1 to 5,000,000"),
        (lambda: cube(2).design(5, "sobel"), "Did you mean 'sobol'"),
    ],
)
def test_bad_priors_and_designs_are_refused(make, message):
    with pytest.raises(sd.InputError, match=message):
        make()
