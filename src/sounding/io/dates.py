"""Dates in a table, in the spellings that people and data centres use."""

import re

import pandas as pd

from sounding.io.tables import cell_error, column_in

# FLUXNET and others write a date as one run of digits, whose length gives its precision.
_COMPACT = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_YEAR_LAST = r"^(\d{1,2})([/.-])(\d{1,2})[/.-](\d{4})"
_FULL_YEAR = re.compile(r"^(?!\d{1,2}[/.-]\d{1,2}[/.-]\d{2}\b).*\d{4}")
_REMEDY = "Write dates as 2001-01-31"


def dates_in(table: pd.DataFrame, name: str, day_first: bool | None = None) -> pd.Series:
    """A column as times, in UTC where it states an offset. Every row must have one.

    01/02/2001 is read only if other rows of the column, or `day_first`, settle its order.
    """
    column = column_in(table, name)
    if column.dtype.kind == "M":
        return column
    if column.dtype.kind in "fiu":
        text = column.map(lambda number: f"{number:.15g}")
        layout = _COMPACT.get(len(text.iloc[0]), "%Y%m%d")
        times = pd.to_datetime(text, format=layout, errors="coerce")
        times = times.where(text.str.len() == len(text.iloc[0]))
    else:
        text = column.fillna("").astype(str)
        times = _spelt(_year_first(table, name, text, day_first))
    if times.isna().any():
        line = times.index[times.isna()][0]
        raise cell_error(table, line, name, f"'{text[line]}' is not a date", _REMEDY)
    return times


def _spelt(text: pd.Series) -> pd.Series:
    times = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    if times.isna().any():
        times = pd.to_datetime(text, format="mixed", utc=True, errors="coerce")
    # Without a full year the century would be a guess, and "now" is no observation's date.
    return times.dt.tz_localize(None).where(text.str.contains(_FULL_YEAR))


def _year_first(
    table: pd.DataFrame, name: str, text: pd.Series, day_first: bool | None
) -> pd.Series:
    parts = text.str.extract(_YEAR_LAST).dropna()
    if parts.empty:
        return text
    first, second = parts[0].astype(int), parts[2].astype(int)
    if day_first is None:
        day_first = bool((first > 12).any() or (parts[1] == ".").all())
        if not day_first and (second <= 12).all() and (first != second).any():
            line = parts.index[first != second][0]
            problem = f"'{text[line]}' could have the day or the month first"
            raise cell_error(table, line, name, problem, _REMEDY)
    if ((second if day_first else first) > 12).any():
        line = parts.index[(second if day_first else first) > 12][0]
        problem = f"'{text[line]}' does not have the {'day' if day_first else 'month'} first"
        raise cell_error(table, line, name, problem, _REMEDY)
    return text.str.replace(_YEAR_LAST, r"\4-\3-\1" if day_first else r"\4-\1-\3", regex=True)
