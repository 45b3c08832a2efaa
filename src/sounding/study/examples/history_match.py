"""The generated river, with its model treated as a black box that is slow to run."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from sounding.discrepancy.experiments import perturbable
from sounding.discrepancy.hosts import REPEAT
from sounding.models.fuse import Fuse
from sounding.study.examples import fuse

_STUDY = """\
# Rule out inputs in 200 runs, measure how wrong the model is, and forecast mean and peak
# flows with that counted in. The data are generated, with errors like those perturbed below.

[model]
kind = "fuse"
forcing = "river.csv"
structures = "arno_vic"

[discrepancy]
window = 14                         # days; each gives a mean and a peak to match or forecast
error = "5%"                        # of each observed mean and peak
# external = "10% + 0.05"           # what no experiment shows; by default it is estimated
# inputs = 12                       # acceptable inputs at which to experiment
# repeats = 12                      # perturbed runs at each, for each source that matters

[discrepancy.sources]               # rain, evaporation, drift, initial, state and time_step
rain = { areal = 0.25 }             # the catchment's rain differs from the gauge's by about 25 %
# drift = { size = 0.1, correlation = 365 }
# state = false

[calibrate]
method = "history-matching"
period = [2001-01-01, 2003-12-31]
runs = 100                          # in each wave
budget = 200                        # in all the waves

[forecast]
period = [2004-01-01, 2005-12-31]
"""
_TRUTH = {"upper_capacity": 150, "lower_capacity": 300, "area_exponent": 0.5, "delay": 1.6}


def write(folder: Path) -> None:
    """The other example's weather, and a flow that had other rain, drifting inputs and shocks."""
    fuse.write(folder)
    table = pd.read_csv(folder / "river.csv", index_col=0, parse_dates=True).rename_axis("time")
    table = table[["precipitation", "potential_evaporation"]]
    model = perturbable(Fuse(forcing=xr.Dataset(table), structure="arno_vic"))
    errors = [one for one in model.usual_sources().values() if one.part != "settings"]
    real = model.under(errors, dict.fromkeys(_TRUTH, (0, np.inf)), seed=0)(**_TRUTH, **{REPEAT: 0})
    gauge = np.random.default_rng(0).lognormal(0, 0.05, len(table))
    table["flow (mm/day)"] = real["flow"].values * gauge
    table.round(3).rename_axis("date").to_csv(folder / "river.csv")
    (folder / "study.toml").write_text(_STUDY, "utf-8")
