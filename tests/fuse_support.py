"""Forcing and reference values for the tests of FUSE."""

import numpy as np
import pandas as pd
import xarray as xr

from sounding.models.fuse import read_catchment
from sounding.models.fuse.parameters import PARAMETERS

RIVERS = {
    "big_creek": "camels_07373000/07373000_05_model_output.txt",
    "piscataquis": "camels_01031500/01031500_05_model_output.txt",
    "michigan": "camels_06614800/06614800_input.txt",
    "hupsel": "hupsel/PEQ_Hupsel.dat",
}


def river(data, name):
    return read_catchment(data / "data/hydrology" / RIVERS[name])


def reference(data, name):
    return pd.read_csv(data / "reference/fuse-values" / f"{name}.csv")


def reference_inputs(data, column, model=None):
    """A set of the Fortran model's parameters, by our names."""
    values = reference(data, "parameter_sets").set_index("parameter")[column]
    inputs = {name: values[p.alias] for name, p in PARAMETERS.items() if p.alias}
    return {k: v for k, v in inputs.items() if model is None or k in model.defaults}


def weather(steps=400, step="D", seed=0):
    """Storms, droughts and a hard winter."""
    rng, time = np.random.default_rng(seed), pd.date_range("2000-01-01", periods=steps, freq=step)
    days = (time[1] - time[0]) / pd.Timedelta(days=1)
    season = -np.cos(2 * np.pi * time.day_of_year.to_numpy() / 365)
    series = {
        "precipitation": days * rng.gamma(0.6, 20, steps) * (rng.random(steps) < 0.35),
        "potential_evaporation": days * 2.5 * (1 + season),
        "temperature": np.round(5 + 12 * season + 3 * rng.standard_normal(steps)),
    }
    return xr.Dataset({name: ("time", values) for name, values in series.items()}, {"time": time})
