"""The soil-moisture study at two towers: its accuracy beside every baseline, and its speed.

python benchmarks/hybrid.py accuracy [--sites US-Var] [--years all] [--seeds 0 1] [--rows FILE]
python benchmarks/hybrid.py table FILE...      the medians, from rows that `accuracy` saved
python benchmarks/hybrid.py speed [--sites US-Var]

SOUNDING_DATA names a folder whose data/flux holds the daily FLUXNET2015 files.
"""

import argparse
import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from sounding.study.reader import read_study

FIRST_YEAR = {"US-MMS": 1999, "US-Var": 2001}
LEADS = (1, 7, 30, '"free"')
RIVALS = ["decaying_residual", "process_model"]
STUDY = """
[model]
kind = "soil-moisture"
forcing = '{forcing}'
[calibrate]
period = [{first}-01-01, 2009-12-31]
seed = {seed}
[forecast]
period = [2010-01-01, 2014-12-31]
lead = {lead}
seed = {seed}
"""


def run(site, years, seed, lead, results):
    """A study's summary and the cost of its steps. A calibration in `results` is used again."""
    forcing = next(Path(os.environ["SOUNDING_DATA"]).resolve().glob(f"data/flux/*{site}*_DD_*"))
    first, seconds = FIRST_YEAR[site] if years == "all" else 2008, {}
    with TemporaryDirectory() as folder:
        path = Path(folder, "study.toml")
        path.write_text(STUDY.format(forcing=forcing, first=first, seed=seed, lead=lead))
        study = read_study(path)
        for step in study.steps(Path(folder))["calibration" in results :]:
            cpu, wall = time.process_time(), time.perf_counter()
            results |= step.compute(results)
            seconds[step.name] = time.process_time() - cpu, time.perf_counter() - wall
        return study.summary(results), seconds


def accuracy(options):
    rows = []
    for site, years, seed in pd.MultiIndex.from_product(
        [options.sites, options.years, options.seeds]
    ):
        results = {}
        for lead in [one for one in LEADS if str(one).strip('"') in options.leads]:
            summary, _ = run(site, years, seed, lead, results)
            scores = summary["comparison"]["soil_moisture"]
            rows.append(
                {"site": site, "years": years, "lead": str(lead).strip('"'), "seed": seed}
                | {name: found["rmse"] for name, found in scores.items()}
                | {"coverage90": summary["validation"]["soil_moisture"]["coverage90"]}
                | {"trust": summary["hybrid"]["trust"]}
                | {"converged": summary["calibration"]["converged"]}
            )
            if options.rows:
                pd.DataFrame(rows).to_csv(options.rows, index=False)
    show(pd.DataFrame(rows))


def table(options):
    show(pd.concat([pd.read_csv(file, dtype={"lead": str}) for file in options.files]))


def show(rows):
    rows["ratio"] = rows["hybrid"] / rows.reindex(columns=RIVALS).bfill(axis=1)[RIVALS[0]]
    groups = rows.drop(columns="seed").groupby(["years", "site", "lead"], sort=False)
    medians = groups.median().assign(
        worst_ratio=groups["ratio"].max(), converged=groups["converged"].sum(), seeds=groups.size()
    )
    print("RMSE in m3 m-3 on 2010 to 2014, as medians over the seeds")
    print(medians.round(5).to_string())


def speed(options):
    for site in options.sites:
        summary, seconds = run(site, "all", 0, 7, {})
        costs = (f"{name} {cpu:.1f} ({wall:.1f})" for name, (cpu, wall) in seconds.items())
        print(f"{site} on {summary['hybrid']['device']}, CPU (wall) s: {', '.join(costs)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["accuracy", "table", "speed"])
    parser.add_argument("files", nargs="*")
    parser.add_argument("--sites", nargs="+", choices=FIRST_YEAR, default=list(FIRST_YEAR))
    parser.add_argument("--years", nargs="+", choices=["all", "two"], default=["all", "two"])
    parser.add_argument("--seeds", nargs="+", type=int, default=list(range(5)))
    parser.add_argument("--leads", nargs="+", default=["1", "7", "30", "free"])
    parser.add_argument("--rows", help="a CSV file for each run's scores")
    options = parser.parse_args()
    globals()[options.part](options)
