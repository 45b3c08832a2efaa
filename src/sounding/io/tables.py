"""The one reader of tables: runs, forcing and observations, as people save them."""

import re
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from sounding.errors import InputError, suggest
from sounding.io.table_layout import MISSING, find_layout
from sounding.io.text import to_number

_DECIMAL_COMMA = re.compile(r"[-+]?(\d+|\d{1,3}([.\s]\d{3})+),\d+([eE][-+]?\d+)?")
_THOUSANDS_COMMA = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 is about one, or about a thousand.


def read_table(
    path: str | PathLike[str], *, numbers: Iterable[str] = (), missing: Sequence[float] = (-9999,)
) -> pd.DataFrame:
    """Read delimited text, or the first sheet of an xlsx workbook.

    Columns of numbers become floats, with NaN for gaps and for the `missing` codes. Other columns
    stay text, and `sounding.io.dates.dates_in` reads dates. Each column in `numbers` must be there,
    in any letter case, and be numeric; it is given the name asked for. The index holds each row's
    line in the file, and `attrs` has the `file` and any row of `units`.
    """
    layout = find_layout(Path(path))
    named = {position: name for position, name in enumerate(layout.names) if name}
    cells = pd.DataFrame([row for _, row in layout.rows], dtype=object)[list(named)]
    cells.index = pd.Index([line for line, _ in layout.rows], name="line")
    cells.columns = pd.Index(named.values())
    if cells.columns.has_duplicates:
        name = cells.columns[cells.columns.duplicated()][0]
        raise InputError(f"two columns are named '{name}'", "Rename one", file=path)

    table = _typed(cells).replace(list(missing), np.nan)
    units = {name: unit for name, unit in zip(layout.names, layout.units, strict=False) if unit}
    table.attrs = {"file": str(path), "units": units}
    return table.rename(columns={numbers_in(table, name).name: name for name in numbers})


def column_in(table: pd.DataFrame, name: str) -> pd.Series:
    """The column with this name, or else the only one that differs from it just in letter case."""
    alike = [name] if name in table else [c for c in table if str(c).lower() == name.lower()]
    if len(alike) != 1:
        file = table.attrs.get("file")
        raise InputError(f"has no column '{name}'", suggest(name, table.columns), file=file)
    return table[alike[0]]


def numbers_in(table: pd.DataFrame, name: str) -> pd.Series:
    """A column that must hold nothing but numbers and gaps."""
    column = column_in(table, name)
    if column.dtype.kind in "fiu":
        return column
    filled = column.dropna().astype(str)
    line = min(filled.index, key=lambda line: _likeness(filled[line]))
    remedy = "Write a plain number such as 1234.5, or leave the cell empty"
    raise cell_error(table, line, name, f"'{filled[line]}' cannot be read as a number", remedy)


def cell_error(
    table: pd.DataFrame, row: object, name: str, problem: str, remedy: str
) -> InputError:
    place = f"{table.index.name or 'row'} {row}, column '{name}'"
    return InputError(problem, remedy, file=table.attrs.get("file"), place=place)


def _likeness(cell: str) -> int:
    """How much like a number a cell is, so that the worst one of a column can be named."""
    return 2 * (_read(cell, comma=False) is not None) + (_read(cell, comma=True) is not None)


def _typed(cells: pd.DataFrame) -> pd.DataFrame:
    """Read every column that can be as numbers, with one decimal mark for the whole table."""
    columns = {name: _numbers(cells[name], comma=False) for name in cells}
    unread = [cells[name] for name, values in columns.items() if values is None]
    if any(_shows_decimal_commas(column) for column in unread):
        columns = {name: _numbers(cells[name], comma=True) for name in cells}
    for name, values in columns.items():
        if values is None:
            columns[name] = cells[name].mask(cells[name].str.lower().isin(MISSING))
    return pd.DataFrame(columns)


def _shows_decimal_commas(column: pd.Series) -> bool:
    plain = (_DECIMAL_COMMA.fullmatch(cell) and not _EITHER.fullmatch(cell) for cell in column)
    return _numbers(column, comma=True) is not None and any(plain)


def _numbers(column: pd.Series, comma: bool) -> pd.Series | None:
    values = []
    for cell in column.tolist():
        if (value := _read(cell, comma)) is None:
            return None
        values.append(value)
    return pd.Series(values, column.index, dtype=float)


def _read(cell: str, comma: bool) -> float | None:
    if comma and "." in cell and _EITHER.fullmatch(cell):
        return None
    if (value := to_number(cell)) is not None:
        return value
    if cell.lower() in MISSING:
        return np.nan
    cell = cell.replace("−", "-")
    if comma and _DECIMAL_COMMA.fullmatch(cell):
        return float(re.sub(r"[.\s]", "", cell).replace(",", "."))
    if not comma and _THOUSANDS_COMMA.fullmatch(cell) and not _EITHER.fullmatch(cell):
        return float(cell.replace(",", ""))
    return to_number(cell)
