"""Cross-validation of FUSE's defaults, inside the calibration periods only.

    python benchmarks/fuse_defaults.py sacramento prms --transform 0.2 0.5

Each structure is fitted to one half of a river's calibration period by a short search for the
posterior's mode, and scored on the other half. No flow after the calibration period is used.
"""

import argparse
import itertools
import json
import os
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
from fuse_rivers import RIVERS, data_file

from sounding.ensemble.process import Disturbance
from sounding.models.fuse import Fuse, read_catchment
from sounding.precision import WHOLE_LOOPS, compiled

BATCH, ITERATIONS, WARM_UP = 64, 24, 730
EFFECTIVE = 120  # About how many independent residuals half a period holds.


def box_cox(flow, power, offset):
    return ((flow + offset) ** power - 1) / power


def mode(residuals, size):
    """Levenberg-Marquardt in normal coordinates, from the best few of some random starts."""

    def cost(normal, misses):
        return EFFECTIVE * np.log(np.sum(misses**2, -1)) + np.sum(normal**2, -1)

    draws = 0.7 * np.random.default_rng(0).standard_normal((2 * BATCH, size))
    costs = cost(draws, np.vstack([residuals(part) for part in np.split(draws, 2)]))
    trials = draws[np.argsort(costs)[: BATCH // (size + 1)]]
    stencil = np.vstack([np.zeros(size), 0.01 * np.eye(size)])
    searches = [{"cost": np.inf, "damping": 30.0} for _ in trials]
    for _ in range(ITERATIONS):
        misses = residuals(np.vstack([trial + stencil for trial in trials]))
        for trial, miss, search in zip(
            trials, np.split(misses, len(trials)), searches, strict=True
        ):
            if better := cost(trial, miss[0]) < search["cost"]:
                slopes, weight = (miss[1:] - miss[0]) / 0.01, EFFECTIVE / np.sum(miss[0] ** 2)
                search["point"], search["cost"] = trial.copy(), cost(trial, miss[0])
                search["gradient"] = weight * slopes @ miss[0] + trial
                search["curvature"] = weight * slopes @ slopes.T + np.eye(size)
            search["damping"] *= 0.4 if better else 8
            damped = search["curvature"] + search["damping"] * np.eye(size)
            trial[:] = search["point"] - np.linalg.solve(damped, search["gradient"])
    return min(searches, key=lambda search: search["cost"])["point"]


def folds(inside, daily):
    """Two halves, each with the steps to simulate. One year of hours splits into months."""
    steps = np.flatnonzero(inside)
    if not daily:
        odd = (np.arange(len(inside)) - steps[0]) // 732 % 2 == 1
        return [(inside & odd, slice(None)), (inside & ~odd, slice(None))]
    late = np.arange(len(inside)) >= steps[len(steps) // 2]
    length = late.sum() + WARM_UP
    return [(inside & ~late, slice(length)), (late, slice(-length, None))]


def held_out(name, structure, variants):
    """For each variant, flows predicted for each half from the other; and the observed ones."""
    first, last = RIVERS[name].calibrate
    river = read_catchment(data_file(name))
    forcing, observed = (part.sel(time=slice(last)) for part in (river.forcing, river.flow))
    model = Fuse(forcing=forcing, bands=river.bands, structure=structure)
    observed = observed.where(observed["time"] >= np.datetime64(first)).values
    halves = folds(np.isfinite(observed) | (model.time >= np.datetime64(first)), model.days == 1)
    half = replace(model, forcing=model.forcing.isel(time=halves[0][1]))
    many = compiled(jax.vmap(half.trace, in_axes=(0, None)))
    offset = 0.01 * np.nanmean(observed)
    for power, changes in variants:
        prior, predicted = model.prior(**changes), np.full(len(observed), np.nan)
        for (fitted, span), (scored, _) in zip(halves, halves[::-1], strict=True):
            weather = Disturbance(
                {key: series.values[span] for key, series in model.forcing.items()}
            )
            used = (fitted & np.isfinite(observed))[span]
            target = box_cox(observed[span][used], power, offset)

            def residuals(normal, given=(prior, weather, used, target, power)):
                prior, weather, used, target, power = given
                inputs = prior.from_normal(np.resize(normal, (BATCH, prior.size)))
                flow = many(inputs, weather)["flow"][: len(normal), used]
                return box_cox(flow, power, offset) - target

            best = prior.from_normal(mode(residuals, prior.size)[None])
            predicted[scored] = model(**{k: v[0] for k, v in best.items()})["flow"].values[scored]
        yield predicted, observed


def nse(predicted, observed):
    return 1 - np.nanmean((predicted - observed) ** 2) / np.nanvar(observed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("structures", nargs="+")
    parser.add_argument("--transform", nargs="+", type=float, default=[0.5])
    parser.add_argument("--fix", nargs="+", type=json.loads, default=[{}], help='{"name": 1}')
    parser.add_argument("--rivers", nargs="+", default=list(RIVERS))
    parser.add_argument("--save", type=Path, help="a folder for the predicted flows")
    given = parser.parse_args()
    os.environ["XLA_FLAGS"] = WHOLE_LOOPS
    variants = list(itertools.product(given.transform, given.fix))
    print("NSE on held-out halves:", *given.rivers)
    for structure in given.structures:
        results = zip(*(held_out(name, structure, variants) for name in given.rivers), strict=True)
        for (power, changes), series in zip(variants, results, strict=True):
            label = "-".join([structure, str(power), *changes])
            print(f"{label:40}", *(f"{nse(*pair):.3f}" for pair in series), flush=True)
            for name, pair in zip(given.rivers, series, strict=True) if given.save else ():
                np.save(given.save / f"{name}@{label}.npy", pair)


if __name__ == "__main__":
    main()
