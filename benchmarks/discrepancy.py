"""Discrepancy and Bayes linear forecasts: python benchmarks/discrepancy.py [PART ...]

The parts are planted, twins, inside, hupsel and demo. Two need SOUNDING_DATA.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import sounding as sd

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import discrepancy_twins as reservoir

STUDY = """\
[model]
kind = "fuse"
forcing = "PEQ_Hupsel.dat"
structures = "prms"
[discrepancy]
[calibrate]
period = [{past}]
budget = 1000
[forecast]
period = [{future}]
"""


def planted():
    """The estimate against the exact covariance, from as many runs as a study makes."""
    exact = reservoir.planted_covariance(0.8, 0.5)
    scale, ratios, neighbours = np.sqrt(exact.diagonal()), [], []
    for seed in range(20):
        inputs, options = {"kept": [0.8], "share": [0.5]}, {"repeats": 144, "seed": seed}
        found = sd.internal_discrepancy(reservoir.model(), inputs, reservoir.SOURCES, **options)
        means = found.stack.names == "flow_mean"
        estimate = found.covariance()[np.ix_(means, means)] / np.outer(scale, scale)
        ratios.append(np.sqrt(estimate.diagonal()))
        neighbours.append(estimate.diagonal(1).mean())
    true = (exact / np.outer(scale, scale)).diagonal(1).mean()
    print(f"standard deviation over the planted one: {np.mean(ratios):.3f} ± {np.std(ratios):.3f}")
    print(f"correlation of neighbours: {np.mean(neighbours):.2f}, planted {true:.2f}")


def twins():
    cases = {
        "measured": (100, {}),
        "with 20 % external, estimated": (30, {"external": 0.2}),
        "switched off": (10, {"discrepancy": False}),
    }
    for name, (count, options) in cases.items():
        survived, volume, errors, checked, _ = map(
            np.array, zip(*(reservoir.twin(seed, **options) for seed in range(count)), strict=True)
        )
        covered = (np.abs(errors) < 1.645).mean(axis=1)
        print(
            f"{name}: truth survives {survived.sum()} of {count}, in a median volume of "
            f"{np.median(volume):.2f}; 90 % bands cover {covered.mean():.3f} ± "
            f"{covered.std() / count**0.5:.3f}; rms {np.sqrt(np.mean(errors**2)):.2f}; "
            f"{checked.sum()} pass their checks"
        )


def command(folder, *words):
    """Run the command, and print the scores and the CPU time, workers included."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-m", "sounding", *words], cwd=folder, check=True)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    summary = json.loads(next(Path(folder).rglob("summary.json")).read_text())
    waves = summary["calibration"]
    print(f"{seconds:.0f} CPU s; {waves['runs']} runs leave {waves['volume']:.2g} of the prior")
    for name, scores in summary["validation"].items():
        print(name, {key: round(value, 3) for key, value in scores.items() if value is not None})
        print("  shares", {key: round(value, 3) for key, value in summary["budget"][name].items()})


def river(past, future, before="9999"):
    source = Path(os.environ["SOUNDING_DATA"], "data/hydrology/hupsel/PEQ_Hupsel.dat")
    rows = [row for row in source.read_text().splitlines(keepends=True) if row < before]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, source.name).write_text("".join(rows))
        Path(folder, "study.toml").write_text(STUDY.format(past=past, future=future))
        command(folder, "run", "study.toml")


def inside():
    """Each half of Hupsel's calibration year, forecast from the other."""
    halves = ["2011-04-01, 2011-09-30", "2011-10-01, 2012-03-31"]
    river(*halves, before="201204")
    river(*halves[::-1], before="201204")


def hupsel():
    river("2011-04-01, 2012-03-31", "2012-04-01, 2013-09-10")


def demo():
    with tempfile.TemporaryDirectory() as folder:
        command(folder, "demo", "history-match")


if __name__ == "__main__":
    parts = {f.__name__: f for f in (planted, twins, inside, hupsel, demo)}
    for name in sys.argv[1:] or parts:
        parts[name]()
