"""The layouts in which weather, flows and elevation bands come."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from sounding.errors import InputError, naming
from sounding.io.flux_columns import Choices
from sounding.io.flux_rows import starts_of
from sounding.io.tables import numbers_in, read_table
from sounding.io.text import read_text, to_number
from sounding.models.fuse.columns import SIMULATED
from sounding.models.fuse.snow import Bands

_MISSING = (-9999, -999, -99, -999.9, -99.9, -99.99, -9999.9)
_CALENDAR = {"YR": "YEAR", "YYYY": "YEAR", "MNTH": "MONTH", "MM": "MONTH", "DY": "DAY"}
_CALENDAR |= {"DD": "DAY", "HR": "HOUR", "HH": "HOUR", "DATESR": "DATE"}
_CALENDAR |= {name: name for name in _CALENDAR.values()}
_GAUGE_ROW = re.compile(r"\s*\d{8,15}\s+(\d{4})\s+(\d\d?)\s+(\d\d?)\s+(\S+)(?:\s+\S+)?\s*")


def read_series(path: Path, time: str | None = None) -> pd.DataFrame:
    """A file's rows in order, by the start of each step.

    `attrs` has its `units` by column, and any `latitude`, `area` (km²) or `rate` (the unit of
    water) that the file states.
    """
    table = _netcdf(path) if path.suffix.lower() == ".nc" else _table(path)
    if {"MOD_RUN", "RAIM"} & {name.upper() for name in table}:
        table = table.drop(columns=[name for name in table if name.upper() in SIMULATED])
    with naming(path):
        return table.assign(start=_starts(table, time)).sort_values("start")


def _table(path: Path) -> pd.DataFrame:
    lines = [] if path.suffix.lower() == ".xlsx" else read_text(path).splitlines()
    filled = [line.strip() for line in lines if line.strip()]
    if filled and _GAUGE_ROW.fullmatch(filled[0]):
        return _gauge(lines, path)
    table = read_table(path, missing=_MISSING)
    if len(parts := table.columns[0].split()) == 4 and parts[0].upper() == "YEAR":
        # CAMELS puts spaces between the parts of a date, and tabs between the other columns.
        table[parts] = table.iloc[:, 0].str.extract(r"(\d+) +" * 3 + r"(\d+)").astype(float)
    above = [to_number(line) for line in filled[:3]]
    if len(above) == 3 and None not in above and len(table.columns) > 1:
        table.attrs |= {"latitude": above[0], "area": above[2] / 1e6}  # type: ignore[operator]
    if any(re.search(r"!.*\bdt\b.*days", line, re.IGNORECASE) for line in filled[:3]):
        table.attrs["rate"] = "mm/day"  # FUSE's own text files, whatever their step.
    return table


def _gauge(lines: list[str], path: Path) -> pd.DataFrame:
    """CAMELS's copy of a USGS record: gauge, year, month, day, cubic feet a second, and a flag."""
    rows = {}
    for number, line in enumerate(lines, 1):
        found = _GAUGE_ROW.fullmatch(line)
        if found and to_number(found[4]) is not None:
            rows[number] = list(map(to_number, found.groups()))
        elif line.strip():
            problem, remedy = "is not a gauge, a date and a flow", "Correct or remove it"
            raise InputError(problem, remedy, file=path, place=f"line {number}")
    table = pd.DataFrame.from_dict(rows, "index", columns=["YEAR", "MONTH", "DAY", "flow"])
    table = table.rename_axis("line").replace(list(_MISSING), np.nan)
    table.attrs = {"file": str(path), "units": {"flow": "cfs"}}
    return table


def _open(path: Path) -> xr.Dataset:
    try:
        return xr.load_dataset(path, engine="netcdf4", decode_timedelta=False)
    except (OSError, ValueError) as error:
        raise InputError("cannot be read as NetCDF", "Check the file", file=path) from error


def _netcdf(path: Path) -> pd.DataFrame:
    data = _open(path).squeeze()
    time = next((name for name in data.dims if data[name].dtype.kind == "M"), None)
    series = {str(name): v for name, v in data.items() if v.dims == (time,)}
    if not series:
        remedy = "Give one catchment's mean series, on the standard calendar"
        raise InputError("has no variable along dates alone", remedy, file=path)
    table = pd.DataFrame({name: v.values for name, v in series.items()}).replace(_MISSING, np.nan)
    table["date"] = data[time].dt.round("min").values
    table.attrs = {"file": str(path), "units": {k: v.attrs.get("units") for k, v in series.items()}}
    if "latitude" in data.variables and not data["latitude"].ndim:
        table.attrs["latitude"] = float(data["latitude"])
    return table


def _starts(table: pd.DataFrame, time: str | None) -> pd.Series:
    if time is None:
        table = table.rename(columns=lambda name: _CALENDAR.get(name.upper(), name))
    if "HOUR" in table and numbers_in(table, "HOUR").nunique() == 1:
        table = table.drop(columns="HOUR")
    starts = starts_of(table, Choices(columns={"time": time} if time else {}))
    if "HOUR" in table and "YEAR" not in table and time is None:
        raise InputError("has its hours apart from its dates", "Write times as 2001-01-31 13:00")
    step = starts.sort_values().diff().median()
    if step >= pd.Timedelta(days=1):
        return starts.dt.normalize()
    # Hours that run from 1 to 24 mark the ends of the steps.
    return starts - step if "HOUR" in table and table["HOUR"].max() == 24 else starts


def read_bands(path: str | Path) -> Bands:
    """FUSE's text or NetCDF file of elevation bands, or a table of `elevation` (m) and `area`.

    Unless the file gives the forcing's elevation, it is taken to be the catchment's mean.
    """
    path = Path(path)
    with naming(path):
        elevations, areas, forcing = _band_rows(path)
        Bands(tuple(elevations), tuple(areas))
        forcing = np.average(elevations, weights=areas) if forcing is None else forcing
        return Bands(tuple(float(z - forcing) for z in elevations), tuple(map(float, areas)))


def _band_rows(path: Path) -> tuple[np.ndarray, np.ndarray, float | None]:
    if path.suffix.lower() == ".nc":
        data = _open(path)
        if not {"mean_elev", "area_frac"} <= set(data):
            raise InputError("lacks `mean_elev` or `area_frac`", "Give FUSE's elev_bands.nc")
        return data["mean_elev"].values.ravel(), data["area_frac"].values.ravel(), None
    text = "" if path.suffix.lower() == ".xlsx" else "\n".join(read_text(path).splitlines())
    if stated := re.search(r"^\s*(-?[\d.]+)\s*!", text, re.MULTILINE):
        rows = [line.split() for line in text[stated.end() :].splitlines()[1:] if line.strip()]
        rows = [row for row in rows if row[0].isdecimal()]
        numbers = [[to_number(cell) for cell in [*row, "", ""][1:3]] for row in rows]
        elevations, areas = np.array(numbers, float).reshape(-1, 2).T
        return elevations, areas, to_number(stated[1])
    table = read_table(path, numbers=["elevation", "area"])
    return table["elevation"].to_numpy(), table["area"].to_numpy(), None


def beside(path: Path, *endings: str) -> Path | None:
    """A file that CAMELS or FUSE names after the same gauge, in the same folder."""
    gauge = re.match(r"(.+)_(?:input\.|lump_)", path.name)
    named = [path.with_name(f"{gauge[1]}_{ending}") for ending in endings] if gauge else []
    return next((other for other in named if other.is_file()), None)
