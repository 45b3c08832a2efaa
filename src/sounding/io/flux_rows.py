"""The rows of a flux-tower file, and the time at which each starts."""

import re
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from sounding.errors import InputError, suggest
from sounding.io.dates import dates_in
from sounding.io.flux_columns import Choices, name_and_unit
from sounding.io.tables import cell_error, column_in, numbers_in, read_table

MAX_BYTES = 4 * 2**30
_MISSING = (-9999, -6999)
_STAMPS = ("TIMESTAMP_START", "TIMESTAMP", "DATETIME", "DATE_TIME", "DATE", "TIME")
_SITES = ("SITE", "SITE_ID")


def read_rows(
    path: Path, wanted: Callable[[list[str]], set[str]], site: str | None
) -> pd.DataFrame:
    """One site's rows, with at least the `wanted` columns. `attrs` lists all the `headers`."""
    if path.suffix.lower() == ".zip":
        remedy = "Unpack it, and name the half-hourly (HH), daily (DD) or monthly (MM) file"
        raise InputError("is an archive", remedy, file=path)
    # If that fails, the forgiving reader copes, or says what is wrong.
    with suppress(ValueError, OSError, StopIteration):
        return _as_distributed(path, wanted)
    table = read_table(path, missing=_MISSING)
    table.attrs["headers"] = list(table)
    column = next((header for header in table if header.upper() in _SITES), None)
    if column is None:
        return table
    names = table[column].map(lambda name: name if isinstance(name, str) else f"{name:g}")
    if site not in names.to_numpy() and (site or names.nunique() > 1):
        problem = f"has no site '{site}'" if site else "holds several sites"
        remedy = f"Name one with `site`. {suggest(site or '', names.unique())}"
        raise InputError(problem, remedy, file=path)
    return table[names == site] if site else table


def _as_distributed(path: Path, wanted: Callable[[list[str]], set[str]]) -> pd.DataFrame:
    """The networks' own layout, in pieces: a half-hourly file can hold 100 million cells."""
    with path.open(encoding="utf-8-sig") as file:
        above, header = next(row for row in enumerate(islice(file, 20)) if row[1][0] != "#")
    headers = header.strip().split(",")
    plain = re.fullmatch(r"TIMESTAMP\w*(,\w+)+\n", header) and len(set(headers)) == len(headers)
    if not plain or path.stat().st_size > MAX_BYTES:
        raise ValueError
    kept = sorted(wanted(headers) | {h for h in headers if h.startswith("TIMESTAMP")})
    pieces = []
    with pd.read_csv(
        path, skiprows=above, dtype=float, chunksize=20_000, skip_blank_lines=False
    ) as chunks:
        for piece in chunks:
            if piece.isna().any(axis=None) or not isinstance(piece.index, pd.RangeIndex):
                raise ValueError
            pieces.append(piece[kept])
    table = pd.concat(pieces).replace(list(_MISSING), np.nan)
    if table.empty:
        raise ValueError
    table.index = pd.RangeIndex(above + 2, above + 2 + len(table), name="line")
    table.attrs = {"file": str(path), "units": {}, "headers": headers}
    return table


def starts_of(table: pd.DataFrame, choices: Choices) -> pd.Series:
    """When each row starts: from a column of dates, or from year with month or day of year."""
    headers = {name_and_unit(header)[0]: header for header in table}
    stamp = choices.columns.get("time") or next((headers[s] for s in _STAMPS if s in headers), None)
    if stamp is None and "YEAR" in headers and {"DOY", "MONTH"} & set(headers):
        times = _counted(table, headers)
    elif stamp := stamp or headers.get("DAY") or headers.get("MONTH"):
        times = dates_in(table, stamp)
        if stamp.upper() == "DATE" and "TIME" in headers:
            clock = column_in(table, headers["TIME"]).astype(str)
            joined = table.assign(**{stamp: times.dt.strftime("%Y-%m-%d ") + clock})
            times = dates_in(joined, stamp)
    else:
        remedy = "Add `date`, or `year` with `month` or `doy`, or name it as `time` under `columns`"
        raise InputError("has no column of dates", remedy, file=table.attrs["file"])
    if times.duplicated().any():
        line = times.index[times.duplicated()][0]
        problem = f"{times[line]:%Y-%m-%d %H:%M} comes twice"
        raise InputError(problem, "Keep one row", file=table.attrs["file"], place=f"line {line}")
    return times


def _counted(table: pd.DataFrame, headers: dict[str, str]) -> pd.Series:
    names = ("YEAR", "DOY") if "DOY" in headers else ("YEAR", "MONTH", "DAY")
    parts = {n: numbers_in(table, headers[n]) for n in (*names, "HOUR", "MINUTE") if n in headers}
    first = {"year": parts["YEAR"], "month": parts.get("MONTH", 1), "day": parts.get("DAY", 1)}
    days = pd.to_datetime(pd.DataFrame(first).fillna(0), errors="coerce")
    days += pd.to_timedelta(parts.get("DOY", 1) - 1, "D")
    if (wrong := days.dt.year != parts["YEAR"]).any():
        line = days.index[wrong][0]
        spelt = ", ".join(f"{name.lower()} {part[line]:g}" for name, part in parts.items())
        raise cell_error(table, line, headers["YEAR"], f"{spelt} is not a date", "Correct it")
    return days + pd.to_timedelta(60 * parts.get("HOUR", 0) + parts.get("MINUTE", 0), "min")
