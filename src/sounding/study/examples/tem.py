"""A generated tower in a broadleaf forest, and a small region around it."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from sounding.io.flux_units import UNITS
from sounding.models.tem import TEM, forcing_of

_STUDY = """\
# A forest's carbon and water exchange, fitted to six years of a flux tower and tested on three.

[model]
kind = "tem"
forcing = "tower.csv"               # FLUXNET, AmeriFlux or any table; half-hourly to monthly
vegetation = "deciduous"            # or conifer, grassland, boreal
texture = 0.45                      # silt plus clay
# fluxes = "fluxes.csv"             # if they are in a file of their own
# partitioning = "day"              # of NEE into GPP and respiration; by default "night"
# variant = "VUT_50"                # of the friction-velocity threshold; by default VUT_REF
# quality = 0.75                    # the share of a month that must be measured or well filled

# [parameters]                      # changes to the prior
# vegetation_carbon_0 = [9000, 12000]

[calibrate]
period = [2001-01-01, 2006-12-31]
# method = "variational"            # by the adjoint; the default is by an ensemble

[forecast]
period = [2007-01-01, 2009-12-31]

# [sensitivity]                     # which inputs matter, overall and month by month

[region]                            # optional: totals over a grid
forcing = "region.nc"
period = [2007-01-01, 2009-12-31]
"""

TRUTH = {
    "cmax": 1350.0,
    "ki": 130.0,
    "kc": 300.0,
    "aleaf": 1.15,
    "bleaf": 0.35,
    "cleaf": -0.2,
    "krb": -5.6,
    "kdc": 0.003,
    "nmax": 180.0,
    "nup": 4.5,
    "thaw_temperature": 8.0,
    "evaporation_scale": 0.6,
    "ageing": 0.4,
}


def weather(years: int, seed: int = 0) -> xr.Dataset:
    """Monthly means for a humid place at about 42° north, from 2001."""
    time, rng = pd.date_range("2001", periods=12 * years, freq="MS"), np.random.default_rng(seed)
    wet, warm = rng.standard_normal((2, len(time)))
    season = 2 * np.pi * (time.month.to_numpy() - 1) / 12
    series = {
        "temperature": 9 - 13 * np.cos(season - 0.1) + 1.6 * warm,
        "precipitation": 2.4 * np.exp(0.5 * wet),
        "shortwave": (160 - 95 * np.cos(season + 0.35)) * np.exp(-0.07 * wet),
    }
    return xr.Dataset(
        {k: ("time", v, {"units": UNITS[k]}) for k, v in series.items()}, {"time": time}
    )


def write(folder: Path) -> None:
    (folder / "study.toml").write_text(_STUDY, "utf-8")
    drivers, rng = weather(9), np.random.default_rng(1)
    truth = TEM(forcing=forcing_of(drivers), vegetation="deciduous", texture=0.45)(**TRUTH)
    gpp, reco, et = (
        truth[name] + (floor + 0.08 * truth[name]) * rng.standard_normal(truth.sizes["time"])
        for name, floor in (("gpp", 0.15), ("reco", 0.15), ("et", 0.05))
    )
    columns = {
        "TIMESTAMP": drivers["time"].dt.strftime("%Y%m"),
        "TA_F": drivers["temperature"],
        "P_F": drivers["precipitation"],
        "SW_IN_F": drivers["shortwave"],
        "NEE_VUT_REF": reco - gpp,
        "NEE_VUT_REF_QC": rng.beta(6, 1.2, len(gpp)),
        "GPP_NT_VUT_REF": gpp,
        "RECO_NT_VUT_REF": reco,
        "LE_F_MDS": et / 0.0353,
    }
    pd.DataFrame(columns).round(3).to_csv(folder / "tower.csv", index=False)

    region = drivers.expand_dims(lat=np.arange(41, 44, 0.5), lon=np.arange(-76, -72, 0.5))
    region["lat"].attrs["units"], region["lon"].attrs["units"] = "degrees north", "degrees east"
    colder, wetter = region["lat"] - 42, 1 + 0.12 * (region["lon"] + 74)
    region["temperature"] = (region["temperature"] - 1.5 * colder).assign_attrs(units="degC")
    region["precipitation"] = (region["precipitation"] * wetter).assign_attrs(units="mm day-1")
    region["fraction"] = xr.full_like(colder * wetter, 0.6).assign_attrs(units="1")
    region.to_netcdf(folder / "region.nc")
