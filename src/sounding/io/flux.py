"""Weather and fluxes from eddy-covariance towers: FLUXNET, AmeriFlux and ordinary tables."""

from collections.abc import Sequence
from functools import partial, reduce
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from sounding.errors import InputError, naming, suggest
from sounding.io import flux_columns as names
from sounding.io.flux_columns import CARBON, MEASURED, Choices
from sounding.io.flux_rows import read_rows, starts_of
from sounding.io.flux_units import LIMITS, UNITS, converted, usual_unit
from sounding.io.tables import numbers_in

Step: TypeAlias = Literal["day", "month"]
File: TypeAlias = str | PathLike[str]

WEATHER_COVER = 0.8  # The share of a step that its weather must cover.
_FREQUENCY = {"day": "D", "month": "MS"}


def read_flux(files: File | Sequence[File], step: Step = "month", **choices: Any) -> xr.Dataset:
    """Means for each day or month, of whichever variables in `UNITS` the files hold.

    `time` is the start of each step, with none skipped, and NaN marks a gap. Where files overlap
    the earlier one counts. Each variable's `source` names its file and column. The choices are:

    - `quality`: fluxes and soil moisture are kept where this share was measured or well filled.
    - `partitioning`: of NEE into GPP and respiration, by the "night" or the "day" method.
    - `variant`: of the friction-velocity threshold, such as "VUT_REF", "CUT_50" or "U95".
    - `calm`: the friction velocity below which an unfiltered flux, `FC`, is dropped.
    - `site`: whose rows to read, from a table of several.
    - `columns` and `units`: for any variable that the usual names and units would get wrong.
    """
    chosen = Choices(**choices)
    paths = [Path(files)] if isinstance(files, str | PathLike) else list(map(Path, files))
    parts, headers = zip(*(_read(path, step, chosen) for path in paths), strict=True)
    tower = reduce(xr.Dataset.combine_first, parts)
    for name, series in tower.items():
        series.attrs = next(part[name].attrs for part in parts if name in part)
    with naming(", ".join(map(str, paths))):
        _require_choices(tower, chosen, [header for some in headers for header in some])
    time = pd.date_range(*tower["time"].values[[0, -1]], freq=_FREQUENCY[step], unit="ns")
    return tower.reindex(time=time)


def require(tower: xr.Dataset, variables: Sequence[str]) -> None:
    """Refuse files that lack any of these variables, and say how to name its column."""
    for name in variables:
        if name not in tower:
            remedy = f'Add one, or name it, as in columns = {{ {name} = "my column" }}'
            raise InputError(f"no column holds {name.replace('_', ' ')}", remedy)


def _read(path: Path, step: Step, choices: Choices) -> tuple[xr.Dataset, list[str]]:
    table = read_rows(path, partial(_wanted, choices=choices), choices.site)
    starts = pd.DatetimeIndex(starts_of(table, choices), name="time")
    columns = {name: found for name in UNITS if (found := _column(table, name, choices))}
    series = {}
    with naming(path):
        if not columns and not names.variants_in(table.attrs["headers"]):
            remedy = f"Name them under `columns`. It has: {', '.join(table.attrs['headers'])}"
            raise InputError("has no column of weather or fluxes", remedy)
        length = row_days(starts, step)
        for name, column in columns.items():
            values = pd.Series(_values(table, name, column, starts, length, choices), starts)
            good, least = values.notna().astype(float), WEATHER_COVER
            if name in MEASURED:  # GPP and respiration are as good as the NEE they come from.
                flagged = columns.get("nee", column) if name in CARBON else column
                good, least = good * _quality(table, flagged, length), choices.quality
            means = _means(values, good * length, least, step, subdaily=length.max() < 1)
            require_plausible(name, column, means)
            about = {"units": UNITS[name], "source": f"{path.name}: {column}"}
            series[name] = xr.DataArray(means, attrs=about)
    return xr.Dataset(series), table.attrs["headers"]


def _wanted(headers: list[str], choices: Choices) -> set[str]:
    columns = {column for name in UNITS for column in names.candidates(name, headers, choices)}
    flags = {names.flag_of(column, headers) for column in columns}
    return {header for header in headers if header in {*columns, *flags, "USTAR"}}


def _column(table: pd.DataFrame, name: str, choices: Choices) -> str | None:
    found = names.candidates(name, table.columns, choices)
    return next((column for column in found if table[column].notna().any()), None)


def row_days(starts: pd.DatetimeIndex, step: Step = "month") -> np.ndarray:
    """How long each row lasts, in days."""
    gaps = np.diff(starts.sort_values()) / np.timedelta64(1, "D")
    shortest = gaps.min(initial=np.inf)
    if shortest <= 1 / 8 + 1e-6 or shortest == 1:
        return np.full(len(starts), pd.Series(gaps[gaps <= 1]).mode()[0])
    if 28 <= shortest <= 31 and step == "month":
        return starts.days_in_month.to_numpy(float)
    problem = f"has rows {shortest:g} days apart" if len(gaps) else "has only one row"
    steps = "half-hourly, hourly or daily" if step == "day" else "half-hourly, daily or monthly"
    raise InputError(problem, f"Give a {steps} series")


def _values(
    table: pd.DataFrame,
    name: str,
    column: str,
    starts: pd.DatetimeIndex,
    length: np.ndarray,
    choices: Choices,
) -> np.ndarray:
    values = numbers_in(table, column).to_numpy()
    plain, unit = names.name_and_unit(column)
    unit = choices.units.get(name) or unit or table.attrs["units"].get(column, "").strip("()[]-")
    if plain.startswith("FC") and "USTAR" in table and length.max() < 1:
        values = np.where(numbers_in(table, "USTAR") < choices.calm, np.nan, values)
    assumed = usual_unit(name, plain, values, subdaily=length.max() < 1)
    values = converted(name, values, unit or assumed, length, starts.days_in_month.to_numpy())
    if not unit and assumed == "mm" and length.min() > 1 and np.nanmax(values) < 0.7:
        problem = f"'{column}' is too small to be sure that it is in mm a month"
        raise InputError(problem, f'State its unit, as in units = {{ {name} = "mm/day" }}')
    return values


def _quality(table: pd.DataFrame, column: str, length: np.ndarray) -> np.ndarray:
    """The share of each row that was measured or well filled."""
    flag = names.flag_of(column, table.columns)
    if flag is None:
        return np.ones(len(table))
    flags = numbers_in(table, flag).to_numpy()
    # Within a day the flag is a class: 0 measured, 1 well filled, 2 and 3 worse.
    classes = length.max() < 1 or (flags > 1).any()
    return (flags <= 1).astype(float) if classes else np.nan_to_num(flags)


def _means(
    values: pd.Series, good_days: pd.Series, least: float, step: Step, subdaily: bool
) -> pd.Series:
    means = values.resample(_FREQUENCY[step]).mean()
    if subdaily:  # Gaps fall mostly at night, so every part of the day gets the same weight.
        parts = [values[values.index.hour // 3 == part] for part in range(8)]
        cycle = [part.resample(_FREQUENCY[step]).mean().reindex(means.index) for part in parts]
        means = sum(cycle) / 8
    days = means.index.days_in_month if step == "month" else 1
    return means.where(good_days.resample(_FREQUENCY[step]).sum() / days >= least - 1e-9)


def require_plausible(name: str, column: str, means: pd.Series) -> None:
    low, high = LIMITS[name]
    if (wrong := means[(means < low) | (means > high)]).size:
        problem = f"'{column}' comes to {wrong.iloc[0]:.4g} {UNITS[name]}, which is not possible"
        remedy = "State its unit under `units`, or write a gap as -9999"
        raise InputError(problem, remedy, place=f"{wrong.index[0]:%Y-%m-%d}")


def _require_choices(tower: xr.Dataset, choices: Choices, headers: list[str]) -> None:
    for name, column in choices.columns.items():
        if name not in tower and name != "time":
            raise InputError(f"has no column '{column}' with values", suggest(column, headers))
    variants = names.variants_in(headers)
    if (choices.variant or variants) and not set(CARBON) & set(tower):
        wanted = choices.variant or "VUT_REF"
        remedy = suggest(wanted, variants) if variants else "Leave `variant` out"
        raise InputError(f"has no fluxes of the `variant` '{wanted}'", remedy)
    if choices.partitioning == "day" and "gpp" not in tower:
        raise InputError("has no GPP by daytime partitioning", "Leave `partitioning` out")
