"""Accuracy and speed of history matching, on problems whose answers are known.

    python benchmarks/history_matching.py [epidemic] [regions] [awkward] [reservoirs]
                                          [--seeds N] [--yardstick SECONDS]

Times are CPU seconds on one thread, or yardsticks if the yardstick's own time is given.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

import sounding as sd

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import matching_support as known


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def epidemic(seeds, unit):
    """Three waves of 80 runs. Proposing includes sampling the region that the new wave leaves."""
    true, volume = known.epidemic_matching_set(400_000)
    print(f"The matching set is {volume:.3g} of the prior, and {len(true['beta'])} points test it.")
    points, rows = known.EPIDEMIC_PRIOR.sample(100_000), []
    for seed in seeds:
        region = sd.Region.of(known.EPIDEMIC_PRIOR, known.EPIDEMIC_TARGETS, seed=seed)
        design = region.propose(80, seed)
        for _ in range(3):
            before = region.cuts
            region, whole = timed(region.advanced, known.quick(known.epidemic)(design))
            sampling = timed(before.after, region.waves[-1])[1]
            design, choosing = timed(region.propose, 80, seed)
            screening = timed(region.contains, points)[1]
            times = np.array([whole - sampling, sampling + choosing, screening]) / unit
            lost = 100 * (1 - region.contains(true).mean())
            rows.append([known.epidemic_matches(design).sum(), lost, region.volume, *times])
    names = ["match, of 80", "discarded, %", "volume", "train", "propose", "screen"]
    for name, values in zip(names, np.reshape(rows, (len(seeds), 3, -1)).T, strict=True):
        cells = (f"{np.median(v):.3g} ({v.min():.3g} to {v.max():.3g})" for v in values)
        print(f"{name:14}", *(f"{cell:32}" for cell in cells))


def regions(seeds, unit):
    """The volume's error in its own standard errors, and 2,000 points' distance from evenness."""
    pieces, unfolded = known.two_pieces_exactly()
    cases = [
        (known.two_pieces, 4, known.TWO_PIECES, pieces.sum(), unfolded),
        (known.sheet, 6, known.SHEET, 1e-8, known.sheet_unfolded),
    ]
    print(f"Independent points lie within {1.63 / 2000**0.5:.3f} in 99 % of single columns.")
    for function, inputs, targets, volume, unfold in cases:
        for seed in seeds:
            start = time.process_time()
            region = known.matched(function, known.cube(inputs), targets, seed=seed)
            distance = known.unevenness(unfold(**known.drawn(region, 2000)))
            print(
                f"{function.__name__}: {len(region.runs)} runs, {region.volume / volume:.3f} of "
                f"the exact volume ({(region.volume - volume) / region.volume_error:+.1f} errors), "
                f"distance {distance:.3f}, time {(time.process_time() - start) / unit:.1f}"
            )


def awkward(seeds, unit):
    """How much of the matching set is lost, by default, where smooth emulators are wrong."""
    for function, targets in known.AWKWARD.items():
        found = [known.matched(function, known.cube(2), targets, seed=seed) for seed in seeds]
        lost = sorted(100 * known.lost(region, function) for region in found)
        runs = np.median([len(region.runs) for region in found])
        print(f"{function.__name__}: {runs:g} runs, % lost:", *(f"{one:.1f}" for one in lost))


def _reservoirs(**inputs):
    """Daily flow from a soil store with thresholds and two reservoirs. Two inputs do nothing."""
    x, rng = list(inputs.values()), np.random.default_rng(0)
    rain = rng.exponential(9, 400) * (rng.random(400) < 0.35)
    capacity = 30 * 12 ** x[0]
    soil, quick, slow, flows = capacity * x[9], 0 * x[0], 100 * x[8], []
    for day, fall in enumerate(rain):
        fall = np.maximum(fall * (0.8 + 0.4 * x[7]) - 2 * x[6], 0)
        wet = soil / capacity
        runoff, drained = fall * wet ** (0.3 + 3 * x[1]), 4 * x[2] * wet**3
        lost = (2 + 1.5 * np.sin(day / 58)) * np.minimum(wet / (0.2 + 0.7 * x[3]), 1)
        soil = np.maximum(soil + fall - runoff - drained - lost, 0)
        spilt = np.maximum(soil - capacity, 0)
        soil, quick, slow = soil - spilt, quick + runoff + spilt, slow + drained
        fast, base = quick * (0.1 + 0.7 * x[4]), slow * 0.003 * 30 ** x[5]
        quick, slow = quick - fast, slow - base
        flows.append(fast + base)
    return {"flow": xr.DataArray(np.transpose(flows), {"day": np.arange(400)}, ("run", "day"))}


def reservoirs(seeds, unit):
    """Twin experiments with 12 inputs, 400 noisy observations and at most 1,000 runs."""
    prior = known.cube(12)
    for seed in seeds:
        truth, start = prior.sample(1, 100 + seed), time.process_time()
        flow = _reservoirs(**truth)["flow"][0]
        error = 0.1 * flow + 0.05
        seen = flow + error * np.random.default_rng(seed).normal(size=400)
        observations = sd.Observations(flow=sd.Observed(seen, error))
        region = known.matched(_reservoirs, prior, observations, budget=1000, seed=seed)
        last = region.matching[region.runs.records["wave"] == len(region.waves)].mean()
        print(
            f"{region}, truth kept: {region.contains(truth).item()}, {last:.0%} of the last wave "
            f"match, time {(time.process_time() - start) / unit:.0f}: {region.reason}"
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (epidemic, regions, awkward, reservoirs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--yardstick", type=float, default=1.0)
    given = parser.parse_args()
    with threadpool_limits(1):
        for part in given.parts:
            parts[part](range(1, given.seeds + 1), given.yardstick)
