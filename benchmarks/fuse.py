"""FUSE's accuracy, speed and forecasts. All need SOUNDING_DATA.

python benchmarks/fuse.py reference [--all]    errors against the Fortran model
python benchmarks/fuse.py speed                model steps a CPU second
python benchmarks/fuse.py solver [NAME ...]    how often a run of the prior fails
python benchmarks/fuse.py rivers [NAME ...]    the default study of each real river
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
from fuse_rivers import RIVERS, data_file

import sounding as sd
from sounding.models.fuse import PARENTS, Fuse, Structure, read_catchment
from sounding.models.fuse.parameters import PARAMETERS

HARDEST = (98, 332)  # Variable capacity over two tension stores.
STORES = ("upper_water", "lower_water", "channel_water")
STUDY = """\
[model]
kind = "fuse"
forcing = '{}'
[calibrate]
period = [{}, {}]
[forecast]
period = [{}, {}]
"""


def values(name):
    return pd.read_csv(Path(os.environ["SOUNDING_DATA"]) / f"reference/fuse-values/{name}.csv")


def big_creek(first="1980-10-01", last="1983-09-30"):
    return read_catchment(data_file("big-creek")).forcing.sel(time=slice(first, last))


def reference_run(model, column):
    """The flow, and what the water balance misses as a share of the rain."""
    given = values("parameter_sets").set_index("parameter")[column]
    inputs = {n: given[alias] for n in model.defaults if (alias := PARAMETERS[n].alias)}
    run, rain = model(**inputs), model.forcing["precipitation"].values.sum()
    first = (inputs["upper_capacity"] + inputs["lower_capacity"]) / 4
    left = (run["flow"] + run["evaporation"]).sum() + sum(run[name][-1] for name in STORES)
    return run["flow"].values, abs(float(left) - first - rain) / rain


def reference(given):
    outputs, expected, forcing = (
        ("flow", "evaporation", *STORES),
        values("parents_daily"),
        big_creek(),
    )
    for parent in PARENTS:
        model = Fuse(forcing=forcing, structure=parent, outputs=outputs)
        for name in ("default", "small"):
            flow, missed = reference_run(model, name)
            error = abs(flow - expected[f"{parent.replace('_', '')}_{name}_implicit"]).max()
            print(f"{parent:11} {name:8} worst day {error:.1e} mm, balance {missed:.0e}")
    if given.all:
        table, forcing = values("all_structures"), big_creek("1982-10-01", "1983-03-31")
        for row in table.itertuples():
            model = Fuse(forcing=forcing, structure=Structure(*row[1:7]), outputs=outputs)
            flow, table.loc[row.Index, "balance"] = reference_run(model, "small")
            table.loc[row.Index, "total"] = abs(flow.sum() / row.q_sum_implicit - 1)
        clamped = (table["peak_fill_uncapped"] > 1).rename("clamped")
        print(table.groupby(clamped)[["total", "balance"]].max())


def seconds(function, *args):
    """The CPU time of a first call, which compiles, and the least of three more."""
    times = []
    for _ in range(4):
        start = time.process_time()
        function(*args)
        times.append(time.process_time() - start)
    return times[0], min(times[1:])


def speed(given):
    forcing = big_creek()
    print("million steps a CPU second: one run, 1,000 runs, and those with compilation")
    for parent in PARENTS:
        model, steps = Fuse(forcing=forcing, structure=parent), forcing.sizes["time"] / 1e6
        one = seconds(model)[1]
        cold, many = seconds(sd.evaluate, model, model.prior().sample(1000))
        print(f"{parent:11}", *(f"{steps / t:.2f}" for t in (one, many / 1000, cold / 1000)))


def solver(given):
    forcing = big_creek()
    for structure in given.names or [*PARENTS, 420, 602, *HARDEST]:
        model = Fuse(forcing=forcing, structure=structure)
        runs = sd.evaluate(model, model.prior().sample(640, seed=2))
        print(structure, f"{(~runs.ok).sum()} of 640 failed", flush=True)


def rivers(given):
    for name in given.names or RIVERS:
        river, folder = RIVERS[name], given.out / name
        folder.mkdir(parents=True, exist_ok=True)
        study = folder / "study.toml"
        study.write_text(STUDY.format(data_file(name), *river.calibrate, *river.forecast))
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        command = [sys.executable, "-m", "sounding", "run", study, "--out", folder]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        spent = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        summary = json.loads((folder / "summary.json").read_text())
        scores = ", ".join(f"{k} {v:.3f}" for k, v in summary["validation"]["flow"].items())
        print(f"{name} (target NSE {river.target}): {spent:.0f} CPU s; {scores}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["reference", "speed", "solver", "rivers"])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--all", action="store_true", help="compile all 312 structures in turn")
    parser.add_argument("--out", type=Path, default=Path("fuse-rivers"))
    arguments = parser.parse_args()
    globals()[arguments.part](arguments)
