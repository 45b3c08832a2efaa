"""Weather over a grid or a list of places, in NetCDF, with the area that each stands for."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from sounding.errors import InputError, naming, suggest
from sounding.io.flux import WEATHER_COVER, require_plausible, row_days
from sounding.io.flux_columns import Choices, candidates
from sounding.io.flux_units import UNITS, converted
from sounding.io.sources import open_netcdf

MAX_VALUES = 100_000_000  # In one variable.
EARTH_RADIUS = 6_371_000.0
_AREAS = {"m2": 1, "km2": 1e6, "ha": 1e4}
_MAPS = ("texture", "elevation")


def read_grid(path: Path, variables: Mapping[str, str] | None = None) -> xr.Dataset:
    """Monthly means of the weather, with `area` in m², and any `texture` and `elevation`.

    The area is the file's `area`, or else that of cells of latitude and longitude, times any
    `fraction`. It is 0 where there is no weather at all, as at sea. `variables` overrides names.
    """
    variables = dict(variables or {})
    with open_netcdf(path) as file, naming(path):
        for name, stored in variables.items():
            if stored not in file:
                raise InputError(f"has no variable '{stored}'", suggest(stored, file.data_vars))
            if name not in (known := (*UNITS, *_MAPS, "area", "fraction")):
                raise InputError(f"'{name}' is not read from a grid", suggest(name, known))
        starts, grid = _starts(file), xr.Dataset()
        for name in ("temperature", "precipitation", "shortwave", "co2"):
            found = candidates(name, map(str, file.data_vars), Choices())
            if stored := variables.get(name, found[0] if found else ""):
                grid[name] = _monthly(name, file[stored], starts)
            elif name != "co2":
                remedy = f"Name it under `variables`. {suggest(name, file.data_vars)}"
                raise InputError(f"has no {name}", remedy)
        named = {n: variables.get(n, n) for n in (*_MAPS, "area", "fraction")}
        maps = {name: file[stored].load() for name, stored in named.items() if stored in file}
        land = grid["temperature"].notnull().any("time")
        area = _stated(maps["area"]) if "area" in maps else _of_cells(land)
        fraction = maps.get("fraction", xr.DataArray(1.0)).fillna(0)
        if ((fraction < 0) | (fraction > 1)).any():
            raise InputError("`fraction` is not between 0 and 1", "Give a share, not a percentage")
        grid["area"] = (land * area * fraction).fillna(0).assign_attrs(units="m2")
        return grid.assign({name: maps[name] for name in _MAPS if name in maps})


def _starts(file: xr.Dataset) -> pd.DatetimeIndex:
    try:
        time = xr.decode_cf(file[["time"]])["time"].dt
        return pd.DatetimeIndex(time.strftime("%Y-%m-%d %H:%M").values, name="time").as_unit("ns")
    except (KeyError, ValueError, AttributeError, TypeError) as error:
        remedy = "Give `time`, with units such as 'days since 2000-01-01'"
        raise InputError("has no axis of dates", remedy) from error


def _monthly(name: str, stored: xr.DataArray, starts: pd.DatetimeIndex) -> xr.DataArray:
    if stored.size > MAX_VALUES or "time" not in stored.dims or "units" not in stored.attrs:
        remedy = f"Give it `time` and `units`, and at most {MAX_VALUES:,} values"
        raise InputError("cannot be used", remedy, place=f"variable {stored.name}")
    stored, length = stored.transpose(..., "time").assign_coords(time=starts), row_days(starts)
    days = starts.days_in_month.to_numpy()
    values = converted(name, stored.values.astype(float), stored.attrs["units"], length, days)
    months = stored.copy(data=values).sortby("time").resample(time="MS")
    cover = months.count() * xr.DataArray(length / days, [starts]).resample(time="MS").mean()
    means = months.mean().where(cover >= WEATHER_COVER).transpose("time", ...)
    for extreme in (means.min(means.dims[1:]), means.max(means.dims[1:])):
        require_plausible(name, str(stored.name), extreme.to_series())
    return means.drop_attrs().assign_attrs(units=UNITS[name])


def _stated(area: xr.DataArray) -> xr.DataArray:
    unit = str(area.attrs.get("units", "")).translate(str.maketrans("²", "2", "^* "))
    if unit not in _AREAS:
        raise InputError(f"the areas are in '{unit}'", suggest(unit, _AREAS))
    return area.astype(float) * _AREAS[unit]


def _of_cells(like: xr.DataArray) -> xr.DataArray:
    """On a sphere, with edges halfway between the centres."""
    axes = {str(dim).lower()[:3]: like[dim] for dim in like.indexes if like.sizes[dim] > 1}
    if not {"lat", "lon"} <= set(axes):
        raise InputError("has no areas", "Add `area`, or axes of latitude and longitude")
    latitude, longitude = np.radians(axes["lat"].values), np.unwrap(np.radians(axes["lon"].values))
    half = np.abs(np.gradient(latitude)) / 2
    south, north = np.sin(np.clip([latitude - half, latitude + half], -np.pi / 2, np.pi / 2))
    width = axes["lon"].copy(data=np.abs(np.gradient(longitude)))
    return EARTH_RADIUS**2 * axes["lat"].copy(data=north - south) * width
