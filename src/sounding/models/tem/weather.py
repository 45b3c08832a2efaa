"""From a tower's monthly means to the series that drive TEM."""

from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from sounding.errors import InputError
from sounding.io.flux import require
from sounding.typing import Array

DRIVERS = ["temperature", "precipitation", "shortwave"]
Co2: TypeAlias = Literal["background", "file"] | float


def background_co2(year: Array) -> Array:
    """A smooth curve in ppm: 369.5 in 2000, rising by 1.9 a year then, from 280 long before."""
    return 280 + 89.5 * np.exp((year - 2000) / 47)


def forcing_of(
    tower: xr.Dataset,
    *,
    co2: Co2 = "background",
    gaps: Literal["refuse", "climatology"] = "refuse",
) -> xr.Dataset:
    """The months from the first to the last with whole weather, with their CO2 and their `days`.

    A tower's own CO2 drifts, and builds up at night, so it is used only on request. With
    `gaps="climatology"` a gap takes its calendar month's mean, and `attrs["filled"]` counts them.
    """
    names = DRIVERS + ["co2"] * (co2 == "file")
    require(tower, names)
    weather = tower[names].assign(shortwave=tower["shortwave"].clip(min=0))  # As in a polar night.
    whole = np.flatnonzero(~_lacking(weather))
    if len(whole) < 12:
        raise InputError(f"{len(whole)} months have whole weather", "Give at least a year")
    weather = weather.isel(time=slice(whole[0], whole[-1] + 1))
    filled = int(_lacking(weather).sum())
    if gaps == "climatology":
        weather = with_usual_weather(weather)
    forcing = _completed(weather, co2)
    require_whole(forcing)
    return forcing.assign_attrs(filled=filled)


def spanning(forcing: xr.Dataset, first: Array, last: Array, co2: Co2 = "background") -> xr.Dataset:
    """The forcing over more months, in which the weather is the usual."""
    months = pd.date_range(first, last, freq="MS", unit="ns")
    return _completed(with_usual_weather(forcing.reindex(time=months)), co2)


def _completed(weather: xr.Dataset, co2: Co2) -> xr.Dataset:
    time = weather["time"].dt
    if co2 != "file":
        level = background_co2(time.year) if co2 == "background" else 0 * time.year + float(co2)
        weather = weather.assign(co2=level.assign_attrs(units="ppm"))
    return weather.assign(days=time.days_in_month.assign_attrs(units="day"))


def with_usual_weather(weather: xr.Dataset) -> xr.Dataset:
    """Every gap takes the mean of its calendar month."""
    usual = weather.groupby("time.month").mean().reindex(month=range(1, 13))
    return weather.fillna(usual.sel(month=weather["time"].dt.month).drop_vars("month"))


def require_whole(forcing: xr.Dataset) -> None:
    if {*DRIVERS, "co2", "days"} - set(forcing):
        raise InputError("the forcing is not complete", "Make it with `forcing_of`")
    months = forcing["time"].dt.year * 12 + forcing["time"].dt.month
    if len(months) < 12 or (np.diff(months) != 1).any():
        raise InputError("the forcing is not a year or more of successive months", "Correct it")
    for name, series in forcing.items():
        if (gaps := forcing["time"][_lacking(series.to_dataset())]).size:
            problem = f"{name} is missing in {gaps.size} of the months"
            remedy = 'Fill them, or set gaps = "climatology" to use each calendar month\'s mean'
            raise InputError(problem, remedy, place=str(gaps.dt.strftime("%Y-%m").values[0]))


def _lacking(weather: xr.Dataset) -> Array:
    """For each month, whether any series has a gap anywhere."""
    gaps = [series.isnull().transpose("time", ...).values for series in weather.values()]
    return np.any([gap.reshape(len(gap), -1).any(axis=1) for gap in gaps], axis=0)
