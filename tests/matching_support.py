"""Problems for history matching whose answers are known."""

from dataclasses import replace

import numpy as np
import xarray as xr
from scipy import optimize, stats

import sounding as sd
from sounding.calibration.matching.driver import in_waves

EPIDEMIC_PRIOR = sd.Prior(
    beta=sd.Uniform(0.1, 0.8),
    gamma=sd.Uniform(0.02, 0.3),
    omega=sd.Uniform(0, 0.05),
    start=sd.Uniform(1, 20),
)
_DAYS = {"I": (10, 20, 30, 50, 80), "R": (10, 30, 50, 80)}


def epidemic(beta, gamma, omega, start):
    """An SIRS epidemic among 1,000 people, by Runge and Kutta's method. It takes arrays."""

    def rate(state):
        ill, immune = state
        caught = beta * (1000 - ill - immune) * ill / 1000
        return np.array([caught - gamma * ill, gamma * ill - omega * immune])

    state, step, kept = np.array([start, 0 * start], float), 0.25, {}
    for count in range(1, 321):
        a = rate(state)
        b = rate(state + step / 2 * a)
        c = rate(state + step / 2 * b)
        state = state + step / 6 * (a + 2 * b + 2 * c + rate(state + step * c))
        if count % 40 == 0:
            kept[count // 4] = state
    return {f"{n}{day}": kept[day][i] for i, (n, days) in enumerate(_DAYS.items()) for day in days}


EPIDEMIC_VALUES = {name: float(v) for name, v in epidemic(0.4, 0.12, 0.015, 8.0).items()}
EPIDEMIC_TARGETS = {name: sd.Target(value, "5%") for name, value in EPIDEMIC_VALUES.items()}


def epidemic_matches(inputs):
    outputs = epidemic(**inputs)
    return np.all([abs(outputs[n] / z - 1) <= 0.15 for n, z in EPIDEMIC_VALUES.items()], axis=0)


def epidemic_matching_set(draws):
    """By brute force in a box around it. Also its share of the prior."""
    low, high = np.array([[0.32, 0.098, 0.0100, 3.3], [0.50, 0.150, 0.0205, 15.0]])
    points = np.random.default_rng(0).uniform(low, high, (draws, 4))
    blocks = (dict(zip(EPIDEMIC_PRIOR, b.T, strict=True)) for b in np.array_split(points, 20))
    kept = points[np.concatenate([epidemic_matches(block) for block in blocks])]
    assert (kept.min(axis=0) > low * 1.01).all() and (kept.max(axis=0) < high * 0.99).all()
    share = len(kept) / draws * np.prod(high - low) / (0.7 * 0.28 * 0.05 * 19)
    return dict(zip(EPIDEMIC_PRIOR, kept.T, strict=True)), share


def quick(function):
    """Runs of a function of arrays, made here and now."""

    def runs_at(design):
        columns = dict(design)
        outputs = function(**columns)
        data = {k: v if isinstance(v, xr.DataArray) else ("run", v) for k, v in outputs.items()}
        status = np.full(len(next(iter(columns.values()))), "ok", object)
        return sd.Runs.of(columns, xr.Dataset(data), {"status": status})

    return runs_at


def cube(size):
    return sd.Prior(**{f"x{axis}": sd.Uniform(0, 1) for axis in range(size)})


def two_pieces(x0, x1, x2, x3):
    """Both roots of `a` are matched, by a thin piece and by one that is 2.4 times as thick."""
    return {"a": (x0 - 0.15) * (x0 - 0.85) * np.exp(1.25 * x0), "b": x1 - x0, "c": x2 + x0}


TWO_PIECES = {
    "a": sd.Target.between(-0.004, 0.004),
    "b": sd.Target.between(-0.02, 0.02),
    "c": sd.Target.between(0.98, 1.02),
}


def two_pieces_exactly():
    """Each piece's volume, and a map from the region to the unit cube that keeps it even."""
    ends = [
        optimize.brentq(lambda x, a=level: two_pieces(x, 0, 0, 0)["a"] - a, *bracket)
        for bracket, levels in (((0, 0.5), (0.004, -0.004)), ((0.5, 1), (-0.004, 0.004)))
        for level in levels
    ]
    widths = np.diff(ends)[::2]
    along = np.array([0, widths[0], widths[0], widths.sum()]) / widths.sum()

    def unfolded(x0, x1, x2, x3):
        return [np.interp(x0, ends, along), (x1 - x0) / 0.04 + 0.5, (x2 + x0 - 0.98) / 0.04, x3]

    return widths * 0.04**2, unfolded


def sheet(x0, x1, x2, x3, x4, x5):
    """Four outputs within 0.005 of 0 leave a curved sheet, whose volume is exactly 1e-8."""
    return {
        "a": x0 - 0.5 - 0.3 * np.sin(4 * x4),
        "b": x1 - 0.2 - 0.6 * x4 * x5,
        "c": x2 - 0.3 - 1.5 * (x5 - 0.5) ** 2,
        "d": x3 - 0.5 - 0.2 * np.cos(3 * (x4 + x5)),
    }


SHEET = dict.fromkeys("abcd", sd.Target.between(-0.005, 0.005))


def sheet_unfolded(**inputs):
    return [*(y / 0.01 + 0.5 for y in sheet(**inputs).values()), inputs["x4"], inputs["x5"]]


def jump(x0, x1):
    return {"y": x1 + (x0 > 0.6)}


def pole(x0, x1):
    return {"y": 1 / (0.01 + x0 * x1)}


def overflow(x0, x1):
    return {"y": np.maximum(x0 + x1 - 1.8, 0), "b": x0}


def spike(x0, x1):
    return {"y": 0.3 * x0 + np.exp(-((x0 - 0.62) ** 2 + (x1 - 0.33) ** 2) / 2 / 0.08**2)}


AWKWARD = {
    jump: {"y": sd.Target(0.7, 0.02)},
    pole: {"y": sd.Target(80, 2)},
    overflow: {"y": sd.Target(0.1, 0.005), "b": sd.Target(0.95, 0.01)},
    spike: {"y": sd.Target(1.15, 0.02)},
}


def lost(region, function):
    """The share of the matching set that is ruled out, by brute force."""
    points = region.prior.sample(300_000)
    outputs = function(**points)
    misses = [np.abs(outputs[n] - t.value) / t.error for n, t in AWKWARD[function].items()]
    rows = np.flatnonzero(np.max(misses, axis=0) < 3)[:4000]
    return 1 - region.contains({name: column[rows] for name, column in points.items()}).mean()


def exact_volume(region, runs):
    """What perfect emulators would leave, from runs spread over the prior."""
    return replace(region, runs=runs).matching.mean()


def unevenness(columns):
    """The largest Kolmogorov distance of a column from the uniform distribution."""
    return max(stats.kstest(column, "uniform").statistic for column in columns)


def drawn(region, draws, seed=0):
    return {str(name): column.values for name, column in region.sample(draws, seed).items()}


def matched(function, prior, targets, **settings):
    return in_waves(sd.Region.of(prior, targets, **settings), quick(function))
