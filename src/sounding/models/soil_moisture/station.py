"""From a tower's file, or an ordinary table, to daily weather and soil moisture."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, Literal

import xarray as xr

from sounding.errors import InputError, naming
from sounding.io.flux import File, read_flux, require
from sounding.models.tem.weather import DRIVERS, with_usual_weather


@dataclass(frozen=True)
class Station:
    """`forcing` has no gap; `filled` counts the days on which one was closed by climatology."""

    forcing: xr.Dataset
    moisture: xr.DataArray | None
    filled: int


def read_station(
    files: File | Sequence[File], gaps: Literal["refuse", "climatology"] = "refuse", **choices: Any
) -> Station:
    """The days from the first to the last with whole weather. `choices` go to `read_flux`.

    Vapour pressure deficit, which only a network reads, is kept if it has no gap.
    """
    tower = read_flux(files, "day", **choices)
    with naming(files if isinstance(files, str | PathLike) else ", ".join(map(str, files))):
        require(tower, DRIVERS)
        whole = tower[DRIVERS].dropna("time")["time"]
        if whole.size < 2:
            raise InputError("no two days have whole weather", f"Give {', '.join(DRIVERS)}")
        tower = tower.sel(time=slice(whole[0], whole[-1]))
        weather = tower[DRIVERS]
        weather = with_usual_weather(weather) if gaps == "climatology" else weather
        for name, series in weather.items():
            if (days := series["time"][series.isnull()].dt.date.values).size:
                remedy = 'Fill them, or set gaps = "climatology" to use the months\' means'
                problem = f"{name} is missing on {days.size:,} of the days"
                raise InputError(problem, remedy, place=str(days[0]))
    if "vapour_deficit" in tower and tower["vapour_deficit"].notnull().all():
        weather["vapour_deficit"] = tower["vapour_deficit"]
    return Station(weather, tower.get("soil_moisture"), tower.sizes["time"] - whole.size)
