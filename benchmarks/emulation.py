"""Accuracy, coverage and speed of emulators and their indices.

    python benchmarks/emulation.py [accuracy] [indices] [speed]

`speed` needs scikit-learn, and compares with R's tgp if that is installed. Times are seconds by
the clock, with every core on offer to each.
"""

import shutil
import subprocess
import sys
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import functions as fn
import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

import sounding as sd

SEEDS = range(1, 11)
ACCURACY = [
    (fn.borehole, 80),
    (fn.borehole, 250),
    (fn.ishigami, 100),
    (fn.piston, 250),
    (fn.kink, 150),
    (fn.step, 150),
    (fn.noisy, 150),
    (fn.many_inputs, 200),
    (fn.peak, 100),
]
TGP_PATIENCE = 130
TGP = """
suppressMessages(library(tgp)); set.seed(1); runs <- read.csv("runs.csv")
cat(system.time(sens(X = runs[1:3], Z = runs$y, nn.lhs = 300, verb = 0))[["elapsed"]])
"""


def named(points):
    return {f"x{axis}": column for axis, column in enumerate(points.T)}


def runs_of(function, count, seed):
    points = fn.latin_hypercube(count, fn.INPUTS[function], seed)
    prior = sd.Prior(**dict.fromkeys(named(points), sd.Uniform(0, 1)))
    outputs = xr.Dataset({"y": ("run", function(points))})
    return sd.Runs.of(named(points), outputs, {"status": np.full(count, "ok")}, prior)


def fresh_points(function, count):
    return np.random.default_rng(999).random((count, fn.INPUTS[function]))


def scores(emulator, function):
    points = fresh_points(function, 5000)
    actual, (mean, spread) = function(points), emulator.predict(named(points))
    errors = mean["y"].values - actual
    return np.sqrt(np.mean(errors**2)) / actual.std(), np.mean(
        abs(errors) < 1.96 * spread["y"].values
    )


def accuracy():
    print("| function | runs | error (worst) | coverage (range) |\n|---|---|---|---|")
    for function, count in ACCURACY:
        rows = [scores(sd.emulate(runs_of(function, count, seed)), function) for seed in SEEDS]
        error, coverage = np.array(rows).T
        print(
            f"| {function.__name__} | {count} | {np.median(error):.2g} ({error.max():.2g}) | "
            f"{np.median(coverage):.2f} ({coverage.min():.2f} to {coverage.max():.2f}) |",
            flush=True,
        )


def indices():
    print("| function | largest error (worst) | covered | mean width |\n|---|---|---|---|")
    for function in (fn.ishigami, fn.g_function, fn.borehole):
        exact = fn.exact_indices(function)
        found = [sd.sobol(runs_of(function, 250, seed))["y"] for seed in SEEDS]
        low, median, high = np.moveaxis([[d["first"], d["total"]] for d in found], 2, 0)[::2]
        errors, large = abs(median - exact).max(axis=(1, 2)), exact > 0.005
        covered = ((low <= exact) & (exact <= high))[:, large]
        print(
            f"| {function.__name__} | {np.median(errors):.2g} ({errors.max():.2g}) | "
            f"{covered.sum()} of {covered.size} | {(high - low)[:, large].mean():.2g} |",
            flush=True,
        )


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def beside_scikit_learn(function, seed):
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    inputs, runs = fn.INPUTS[function], runs_of(function, 250, seed)
    points, new = fn.latin_hypercube(250, inputs, seed), fresh_points(function, 100_000)
    kernel = kernels.ConstantKernel() * kernels.Matern([0.3] * inputs, (0.01, 1e4), nu=2.5)
    peer = GaussianProcessRegressor(
        kernel, alpha=1e-8, n_restarts_optimizer=2, normalize_y=True, random_state=0
    )
    with warnings.catch_warnings(action="ignore"):
        with threadpool_limits(1):  # More threads slow it down.
            _, peer_fit = timed(peer.fit, points, function(points))
        _, peer_predict = timed(
            lambda: [peer.predict(b, return_std=True) for b in np.split(new, 100)]
        )
    emulator, fit = timed(sd.emulate, runs)
    return fit, peer_fit, timed(emulator.predict, named(new))[1], peer_predict


def tgp_time(runs):
    with TemporaryDirectory() as folder:
        Path(folder, "runs.csv").write_text(runs.to_csv())
        command = ["Rscript", "-e", TGP]
        try:
            done = subprocess.run(command, cwd=folder, capture_output=True, timeout=TGP_PATIENCE)
        except subprocess.TimeoutExpired:
            return f"unfinished after {TGP_PATIENCE} s by the clock"
    return "failed; is it installed?" if done.returncode else f"{float(done.stdout.split()[-1])} s"


def speed():
    sd.sobol(runs_of(fn.ishigami, 20, 1))  # Imports are not timed.
    for function in (fn.borehole, fn.piston):
        times = np.median([beside_scikit_learn(function, seed) for seed in SEEDS[:5]], axis=0)
        for task, (ours, theirs) in zip(
            ("fit 250", "predict 100,000"), times.reshape(2, 2), strict=True
        ):
            print(
                f"{function.__name__}, {task}: {ours:.2f} s, "
                f"scikit-learn {theirs:.2f} s ({theirs / ours:.1f} times)",
                flush=True,
            )
    emulator, seconds = timed(sd.emulate, runs_of(fn.borehole, 2000, 1))
    error, coverage = scores(emulator, fn.borehole)
    print(f"borehole, fit 2,000: {seconds:.1f} s, error {error:.2g}, coverage {coverage:.2f}")
    runs = runs_of(fn.ishigami, 250, 1)
    print(f"ishigami, fit and indices: {timed(sd.sobol, runs)[1]:.2f} s")
    print(
        f"  by MCMC: {timed(lambda: sd.sobol(sd.emulate(runs, method='mcmc')))[1]:.2f} s",
        flush=True,
    )
    if shutil.which("Rscript"):
        print(f"  by tgp: {tgp_time(runs)}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, indices, speed)}
    for name in sys.argv[1:] or parts:
        parts[name]()
