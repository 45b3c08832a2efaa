"""Six years at an invented woodland, whose soil does two things that the water balance cannot."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy.signal import lfilter

from sounding.ensemble.process import Disturbance
from sounding.models.soil_moisture import WaterBalance
from sounding.precision import compiled

_STUDY = """\
# Surface soil moisture from a daily water balance, corrected by a network that reads its terms.

[model]
kind = "soil-moisture"
forcing = "station.csv"             # or a FLUXNET or AmeriFlux file, daily or half-hourly
# columns = { soil_moisture = "SWC_F_MDS_2" }   # another depth, or a name that is not found
# gaps = "climatology"              # fill gaps in the weather; by default they are refused

[calibrate]                         # the water balance, and then the network, see only these days
period = [2015-01-01, 2018-12-31]

[forecast]                          # a hindcast, since it sees the true weather
period = [2019-01-01, 2020-12-31]
lead = 7                            # days since the last observation used; or "free" for none

# [sites.meadow]                    # more sites, each with its own water balance and one network
# forcing = "meadow.csv"
"""


def generated(years: int = 6, seed: int = 0) -> pd.DataFrame:
    """Its trees are bare in winter, and its sensor overshoots for a day or two after rain."""
    rng = np.random.default_rng(seed)
    time = pd.date_range("2015-01-01", f"{2014 + years}-12-31", name="time")
    summer = -np.cos(2 * np.pi * (time.day_of_year.to_numpy() - 15) / 365.25)
    spells, damp, drift = lfilter([0.7], [1, -0.7], rng.standard_normal((3, len(time))))
    wet = damp > 0.5 + 0.2 * summer
    weather = {
        "temperature": 11 + 12 * summer + 3 * spells,
        "precipitation": wet * rng.gamma(0.7, 12, len(time)),
        "shortwave": (170 + 100 * summer) * np.where(wet, 0.55, 1.1),
    }
    table = pd.DataFrame(weather, time)
    leaves = 0.1 + 0.6 / (1 + np.exp(-8 * (np.roll(summer, 25) - 0.1)))
    model = WaterBalance(forcing=xr.Dataset(table))
    terms = compiled(model.trace)({}, Disturbance(drift={"canopy_demand": leaves}))
    overshoot = lfilter([0.006], [1, -0.5], np.sqrt(terms["infiltration"]))
    error = lfilter([0.001], [1, -0.95], drift) + 0.003 * rng.standard_normal(len(time))
    moisture = terms["soil_moisture"] + overshoot + error
    return table.assign(soil_moisture=np.where(rng.random(len(time)) < 0.03, np.nan, moisture))


def write(folder: Path) -> None:
    (folder / "study.toml").write_text(_STUDY, "utf-8")
    units = ("degC", "mm/day", "W m-2", "m3 m-3")
    table = generated().round(4).rename_axis("date")
    table.columns = [f"{name} ({unit})" for name, unit in zip(table, units, strict=True)]
    table.to_csv(folder / "station.csv")
