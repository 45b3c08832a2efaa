"""Regions against exact answers: their volumes, their evenness, and what they discard."""

import matching_support as known
import numpy as np
import pytest
from scipy import special, stats

import sounding as sd
from sounding.calibration.matching.population import Population

# Kolmogorov's distance that 1,000 independent points pass in 999 of 1,000 columns.
EVEN = stats.kstwo.isf(0.001, 1000)


def test_two_pieces_are_sampled_in_proportion():
    volumes, unfolded = known.two_pieces_exactly()
    region = known.matched(known.two_pieces, known.cube(4), known.TWO_PIECES)
    points, share = known.drawn(region, 1000), volumes[0] / volumes.sum()
    assert region.converged
    assert region.volume == pytest.approx(volumes.sum(), abs=3.5 * region.volume_error)
    assert np.mean(points["x0"] < 0.5) == pytest.approx(share, abs=3.5 * (0.21 / 1000) ** 0.5)
    assert known.unevenness(unfolded(**points)) < EVEN
    assert np.mean(region.propose(40)["x0"] < 0.5) == pytest.approx(share, abs=0.08)
    # The control: as many points from each piece is not even.
    alike = np.concatenate([np.flatnonzero((points["x0"] < 0.5) == s)[:250] for s in (0, 1)])
    assert known.unevenness(unfolded(**{k: v[alike] for k, v in points.items()})) > EVEN


def test_a_curved_sheet_of_volume_1e_8_is_sampled_evenly():
    region = known.matched(known.sheet, known.cube(6), known.SHEET)
    assert region.volume == pytest.approx(1e-8, abs=3.5 * region.volume_error)
    assert region.volume_error < 0.2e-8
    assert known.unevenness(known.sheet_unfolded(**known.drawn(region, 1000))) < EVEN
    more = known.drawn(region, 5000)
    assert len(np.unique(more["x4"])) > 4800 and region.contains(more).mean() > 0.999


@pytest.mark.slow
def test_the_volumes_error_is_its_scatter():
    def level(normal):
        return np.linalg.norm(special.ndtr(normal) - 0.4, axis=1) / 0.03

    errors = []
    for rng in map(np.random.default_rng, range(40)):
        found = Population.of(4, rng).narrowed(level, lambda x, level, f=level: f(x) <= level, rng)
        errors.append((found.volume - np.pi**2 / 2 * 0.03**4) / found.error)
    assert abs(np.mean(errors)) < 3.5 / 40**0.5
    assert np.std(errors) == pytest.approx(1, abs=3.5 / 80**0.5)


@pytest.mark.parametrize("seeds", [[0], pytest.param(range(1, 11), marks=pytest.mark.slow)])
def test_the_epidemic_is_matched_in_two_waves_and_little_is_discarded(seeds):
    true, volume = known.epidemic_matching_set(40_000)
    assert known.EPIDEMIC_VALUES["R80"] == pytest.approx(621.0264, abs=1e-4)
    hits = []
    for seed in seeds:
        region = sd.Region.of(known.EPIDEMIC_PRIOR, known.EPIDEMIC_TARGETS, seed=seed)
        for _ in range(3):
            region = region.advanced(known.quick(known.epidemic)(region.propose(80, seed)))
            hits.append(known.epidemic_matches(region.propose(80, seed)).sum())
        assert region.contains(true).mean() > 0.99
        assert region.volume == pytest.approx(volume, rel=0.35)
        assert (region.matching == known.epidemic_matches(dict(region.runs.inputs))).all()
    assert (np.median(np.reshape(hits, (-1, 3)), axis=0)[1:] >= [60, 72]).all()


def lines(x0, x1):
    return {"a": x0, "b": x1, "c": x0 + x1}


def test_each_rule_cuts_its_own_exact_volume():
    targets = sd.Targets.of({"a": sd.Target(0.5, 0.03), "b": sd.Target(0.5, 0.03)})
    square = known.matched(lines, known.cube(2), targets, waves=1)
    tilted = targets.with_discrepancy(0.04**2 * np.array([[1, 0.9], [0.9, 1]]), bias=0.1)
    area = np.linalg.det(tilted.error + tilted.discrepancy) ** 0.5 * np.pi
    ellipse = square.revised(tilted, multivariate=True, cutoff=9)
    for region, exact in [
        (square, 0.18**2),
        (square.revised(cutoff=2), 0.12**2),
        (square.revised(nth=2), 1 - 0.82**2),
        (square.revised({"a": sd.Target.between(0.2, 0.3)}, cutoff=5), 0.1),
        (ellipse, area * stats.chi2.isf(0.005, 2)),
    ]:
        assert region.volume == pytest.approx(exact, abs=3.5 * region.volume_error)
    assert ellipse.summary()["mean"].values == pytest.approx(0.4, abs=0.01)


def test_a_discrepancy_may_vary_with_the_inputs():
    x1, x0 = np.linspace(0, 1, 21), np.random.default_rng(0).random(21)
    targets = sd.Targets.of({"a": sd.Target(0.5, 1e-4)}).with_discrepancy(
        (0.005 * 8**x1)[:, None] ** 2, 0.2 * x1[:, None], at={"x0": x0, "x1": x1}
    )
    region = known.matched(lines, known.cube(2), targets, waves=1)
    points = known.cube(2).sample(5000)
    exact = np.abs(points["x0"] + 0.2 * points["x1"] - 0.5) < 3 * 0.005 * 8 ** points["x1"]
    assert (region.contains(points) == exact).mean() > 0.998


def test_volume_is_probability_under_any_prior():
    def model(a, b, count, kind, fixed):
        return {"y": a + np.log(b) + 0.3 * count + np.where(kind == "wet", 1, 0) + fixed}

    prior = sd.Prior(
        a=sd.Normal(0, 1),
        b=sd.LogNormal(1, 2),
        count=sd.Integer(1, 4),
        kind=sd.Categorical(["dry", "wet"], [3, 1]),
        fixed=2.0,
    ).correlated({("a", "b"): 0.6})
    region = known.matched(model, prior, {"y": sd.Target(6, 0.1)}, waves=3)
    draws = prior.sample(200_000)
    exact = np.abs(model(**draws)["y"] - 6) < 0.3
    assert region.volume == pytest.approx(exact.mean(), rel=0.12)
    assert region.contains({k: v[exact] for k, v in draws.items()}).mean() > 0.99
    wet = np.mean(draws["kind"][exact] == "wet")
    assert np.mean(known.drawn(region, 2000)["kind"] == "wet") == pytest.approx(wet, abs=0.05)


def test_an_empty_region_names_the_conflict_and_its_cure():
    def model(x0, x1, x2):
        return lines(x0, x1) | {"d": x2}

    values = {"a": 0.3, "b": 0.3, "c": 0.9, "d": 0.5}
    targets = sd.Targets.of({name: sd.Target(value, 0.01) for name, value in values.items()})
    region = known.matched(model, known.cube(3), targets)
    assert region.empty and not region.converged
    conflict = region.conflict()
    assert set(conflict.index) == {"a", "b", "c"}
    # The gap of 0.3 is best shared equally, which is ten standard deviations each.
    assert conflict["implausibility"].values == pytest.approx(10, rel=0.1)
    with pytest.raises(sd.ComputationError, match="would reconcile"):
        region.sample(1)
    needed = conflict["discrepancy"].reindex(targets.names, fill_value=0).values
    assert not region.revised(targets.with_discrepancy(needed**2)).empty
    assert region.revised(targets.with_discrepancy((0.7 * needed) ** 2)).empty
    assert region.reconciled().converged


def test_one_bad_target_takes_the_blame():
    targets = known.EPIDEMIC_TARGETS | {"R50": sd.Target(332, "5%")}
    conflict = known.matched(known.epidemic, known.EPIDEMIC_PRIOR, targets).conflict()
    assert list(conflict.index) == ["R50"]
    assert conflict["nearest"].item() == pytest.approx(known.EPIDEMIC_VALUES["R50"], rel=0.15)
