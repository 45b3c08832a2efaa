"""Coverage of forecasts in twin experiments, and their cost: `forecasts.py twins | cost`."""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from forecast_support import PRIOR, RAIN, Reservoir, twin

import sounding as sd

ERRORS = {
    "default, on flow^0.2": sd.ErrorModel(transform=0.2),
    "independent, of one size": sd.ErrorModel(memory="independent"),
}


def twins(count: int) -> None:
    for label, errors in ERRORS.items():
        held = pd.DataFrame([twin(seed, errors) for seed in range(count)]) * 100
        print(label, *(f"{key} {held[key].mean():.1f} ± {held[key].sem():.1f} %" for key in held))


def cost() -> None:
    """Four structures, 15 years fitted and 15 forecast, with a model that costs almost nothing."""
    days = pd.date_range("1981-01-01", "2010-12-31", name="time")
    forcing = xr.Dataset({"rain": ("time", np.resize(RAIN, len(days)))}, {"time": days})
    models = {f"leak{x}": Reservoir(forcing=forcing, leak=x) for x in (0.0, 0.02, 0.06, 0.08)}
    flow = Reservoir(forcing=forcing, leak=0.04)()["flow"]
    flow = flow * np.random.default_rng(0).lognormal(0, 0.5, len(days))
    past = sd.Observations(flow=sd.Observed(flow.loc[:"1995"], model=sd.ErrorModel(transform=0.2)))
    posteriors = {name: sd.calibrate(m, PRIOR, past, effective=100) for name, m in models.items()}
    start = time.process_time()
    found = sd.forecast(models, posteriors, period=("1996", "2010"))
    print(f"{time.process_time() - start:.1f} CPU s; weights {found.weights}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["twins", "cost"])
    parser.add_argument("--count", type=int, default=40)
    arguments = parser.parse_args()
    twins(arguments.count) if arguments.part == "twins" else cost()
