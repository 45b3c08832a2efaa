"""A rain-fed river on generated weather, whose true structure is not among those fitted."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy.signal import lfilter

from sounding.models.fuse import Fuse
from sounding.models.fuse.evaporation import oudin

_STUDY = """\
# A river's flow, calibrated on three years and forecast for two more. The data are generated.

[model]
kind = "fuse"
forcing = "river.csv"               # a table, or a CAMELS or FUSE file
area = 120                          # km2, to turn a flow in m3/s into mm a step
structures = ["arno_vic", "prms"]   # or topmodel, sacramento, numbers; leave out for the defaults
# flow = "gauge.csv"                # if the flows have a file of their own
# columns = { flow = "Q" }          # for names that it does not know,
# units = { flow = "l/s" }          # and units that the header does not state
# latitude = 48                     # to estimate potential evaporation if there is none
# snow = true                       # by default, decided from the temperatures
# bands = "bands.csv"               # elevation and area, for snow

# [parameters]                      # what you know of the catchment
# rain_multiplier = 1
# delay = [0.5, 3]                  # days

[calibrate]
period = [2001-01-01, 2003-12-31]   # the year before it warms the stores up

[forecast]
period = [2004-01-01, 2005-12-31]
"""
_AREA = 120
_TRUTH = {
    "upper_capacity": 150,
    "lower_capacity": 250,
    "interflow_rate": 20,
    "demand_exponent": 2,
    "primary_depletion": 0.08,
    "delay": 1.6,
}


def write(folder: Path) -> None:
    (folder / "study.toml").write_text(_STUDY, "utf-8")
    rng, time = np.random.default_rng(0), pd.date_range("2000-01-01", "2005-12-31", name="time")

    def red_noise(kept: float) -> np.ndarray:
        return lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.standard_normal(len(time)))

    temperature = 14 - 7 * np.cos(2 * np.pi * (time.day_of_year.values - 20) / 365)
    temperature += 2.5 * red_noise(0.7)
    weather = pd.DataFrame({"temperature": temperature}, time)
    weather["precipitation"] = rng.gamma(0.7, 11, len(time)) * (red_noise(0.5) > 0.25)
    weather["potential_evaporation"] = oudin(time, temperature, 45, step=1)
    flow = Fuse(forcing=xr.Dataset(weather), structure="sacramento")(**_TRUTH)["flow"].values
    weather["flow (m3/s)"] = flow * np.exp(0.12 * red_noise(0.7)) * _AREA / 86.4
    weather.round(3).rename_axis("date").to_csv(folder / "river.csv")
