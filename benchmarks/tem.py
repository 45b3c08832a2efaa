"""The ecosystem model's skill at four towers, its equilibria, its speed, and a twin experiment.

    python benchmarks/tem.py towers OUT [--inner] [--method variational] [--sites US-Var ...]
    python benchmarks/tem.py chain [--years 1 2]
    python benchmarks/tem.py equilibria | gradient | ensemble [--members N] | twins [--truths N]

The first three read `data/flux` under SOUNDING_DATA. `chain` and `--inner` split the calibration
years alone, and never see the test years. Times are CPU seconds.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import sounding as sd
from sounding.models.tem import TEM, forcing_of, observations_of, read_flux
from sounding.study.examples.tem import weather
from sounding.study.kinds.tem.study import TemStudy

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from tem_support import EQUILIBRIA, TOWERS, balance, twin

DATA = Path(os.environ.get("SOUNDING_DATA", "."))


def seconds(function, repeats=1):
    start = time.process_time()
    for _ in range(repeats):
        function()
    return (time.process_time() - start) / repeats


def towers(options):
    for name in options.sites or TOWERS:
        tower, folder = TOWERS[name], options.out / name
        first, split, last = tower.years
        if options.inner:
            split, last = split - round((split - first + 1) / 3), split
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "study.toml").write_text(
            f'[model]\nkind = "tem"\nvegetation = "{tower.vegetation}"\n'
            f"forcing = {json.dumps([str(file) for file in tower.paths(DATA)])}\n"
            f'[calibrate]\nmethod = "{options.method}"\nperiod = [{first}-01-01, {split}-12-31]\n'
            f"[forecast]\nperiod = [{split + 1}-01-01, {last}-12-31]\n"
        )
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        command = [sys.executable, "-m", "sounding", "run", folder / "study.toml"]
        status = subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode
        used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        print(f"{name}: exit {status}, {used:.0f} s")
        if not status:
            report(folder / "study-results")


def report(folder):
    summary = json.loads((folder / "summary.json").read_text())
    with xr.open_dataset(folder / "results.nc", group="calibration") as found:
        worst = f"R-hat {found['r_hat'].max():.4f}, {found['effective_size'].min():.0f} effective"
    print(f"  {summary['calibration']['method']}, {summary['calibration']['runs']:,} runs, {worst}")
    for name, scores in summary["validation"].items():
        keys = ("count", "rmse", "climatology_rmse", "model_rmse", "coverage90")
        print(
            f"  {name:14}",
            *(f"{key} {np.array(scores.get(key), float):.4g}" for key in keys),
            sep="  ",
        )


def chain(options):
    """Fit the first few calibration years, and see how many of the rest the bands hold."""
    rows = []
    for name, tower in TOWERS.items():
        first, last, _ = tower.years
        months = read_flux(tower.paths(DATA)).sel(time=slice(str(first), str(last)))
        model = TEM(forcing=forcing_of(months), vegetation=tower.vegetation, climate_years=4)
        every = {**observations_of(months), **observations_of(months, ["reco"])}
        for years in options.years or (4, round((last - first + 3) / 2), last - first - 1):
            past = months.isel(time=slice(12 * years))
            posterior = sd.calibrate(model, model.prior(), observations_of(past), effective=50)
            unfitted = observations_of(past, ["reco"])
            period = (f"{first + years}-01-01", f"{last}-12-31")
            found = sd.forecast(
                model, posterior, period=period, observations=unfitted, **TemStudy.forecast_defaults
            )
            for flux, scores in found.score(every).scores().items():
                step, count = "years" if "_per_" in flux else "months", scores["count"]
                rows.append((step, name, years, count, count * scores["coverage90"]))
    table = pd.DataFrame(rows, columns=["step", "site", "years", "count", "held"])
    for keys in (["step", "site"], ["step", "years"], ["step"]):
        print(table.groupby(keys)[["held", "count"]].sum().eval("share = held / count").round(3))


def equilibria(_):
    for name, expected in EQUILIBRIA.items():
        found = balance(DATA, name)
        worst = max(abs(found[key] / value - 1) for key, value in expected.items())
        print(name, f"worst {worst:.2%}", {key: round(value, 2) for key, value in found.items()})


def decade():
    return TEM(forcing=forcing_of(weather(10)), vegetation="deciduous")


def gradient(_):
    model = decade()
    inputs = dict(model.defaults)
    weights = {name: np.ones(120) for name in model.outputs}
    run, pull = model.compiled(model.trace), lambda: model.vjp(inputs, weights)
    run(inputs), pull()
    pairs = [(seconds(lambda: run(inputs), 100), seconds(pull, 100)) for _ in range(5)]
    forward, backward = np.min(pairs, axis=0)
    print(f"run {1e3 * forward:.2f} ms, gradient in {len(inputs)} inputs {1e3 * backward:.2f} ms")
    print(f"ratio {backward / forward:.1f}")
    checks = sd.check_gradient(model, {name: inputs[name] for name in model.prior()})
    print(f"{sum(check.passed for check in checks)} of {len(checks)} checks of it pass")


def ensemble(options):
    model = decade()
    for members in (options.members // 25, options.members):
        used = seconds(lambda n=members: sd.impact_ratios(model, model.prior(), n))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{members:,} members of 10 years: {used:.1f} s, peak memory {peak:.0f} MB")


def twins(options):
    """Truths drawn from the prior. Each should fall in 90 % of the intervals, by either route."""
    for seed in range(options.truths):
        model, prior, truth, observations = twin(seed, years=6)
        true, tables = pd.Series(truth), []
        for own, method in enumerate(("smc", "variational"), 100 + 2 * seed):
            posterior = sd.calibrate(model, prior, observations, method=method, seed=own)
            tables.append(table := posterior.summary().to_dataframe().loc[true.index])
            inside = true.between(table["p05"], table["p95"]).sum()
            print(f"truth {seed}, {method}: {inside} of {len(true)} inside, {posterior.converged=}")
        laplace = posterior.laplace[["mode", "sd"]].to_dataframe().rename(columns={"mode": "mean"})
        inside = (abs(laplace["mean"] - true) < 1.645 * laplace["sd"]).sum()
        print(f"  Laplace alone: {inside} inside, refined {posterior.laplace.attrs['refined']}")
        for name, other in (("final", tables[1]), ("Laplace", laplace)):
            apart = abs(other["mean"] - tables[0]["mean"]) / tables[0]["sd"]
            ratio = other["sd"] / tables[0]["sd"]
            print(f"  {name} against smc: centres within {apart.max():.2f} sd", end=", ")
            print(f"ratios of sd from {ratio.min():.2f} to {ratio.max():.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(required=True)
    made = {
        f: parts.add_parser(f.__name__)
        for f in (towers, chain, equilibria, gradient, ensemble, twins)
    }
    for function, part in made.items():
        part.set_defaults(run=function)
    made[towers].add_argument("out", type=Path)
    made[towers].add_argument("--inner", action="store_true")
    made[towers].add_argument("--method", default="auto")
    made[towers].add_argument("--sites", nargs="+", choices=TOWERS)
    made[chain].add_argument("--years", type=int, nargs="+")
    made[ensemble].add_argument("--members", type=int, default=500_000)
    made[twins].add_argument("--truths", type=int, default=4)
    arguments = parser.parse_args()
    arguments.run(arguments)
