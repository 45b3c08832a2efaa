"""From a table's cells to columns of numbers or of text. Workers use this without pandas."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sounding.errors import InputError
from sounding.io.table_layout import MISSING, find_layout
from sounding.io.text import to_number
from sounding.typing import Floats

_DECIMAL_COMMA = re.compile(r"[-+]?(\d+|\d{1,3}([.\s]\d{3})+),\d+([eE][-+]?\d+)?")
_THOUSANDS_COMMA = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 is about one, or about a thousand.


@dataclass(frozen=True)
class Columns:
    """Each column is an array of numbers, or a list of text with None for a gap."""

    columns: dict[str, Floats | list[str | None]]
    lines: list[int]
    units: dict[str, str]


def read_columns(path: Path, missing: Sequence[float] = (-9999,)) -> Columns:
    layout = find_layout(path)
    for name, count in Counter(filter(None, layout.names)).items():
        if count > 1:
            raise InputError(f"{count} columns are named '{name}'", "Rename them", file=path)
    lines, rows = zip(*layout.rows, strict=True)
    cells = {n: c for n, c in zip(layout.names, zip(*rows, strict=False), strict=False) if n}
    columns: dict[str, Floats | list[str | None]] = {}
    for name, values in _numeric(cells).items():
        if values is None:
            columns[name] = [None if cell.lower() in MISSING else cell for cell in cells[name]]
        else:
            columns[name] = np.array([np.nan if value in missing else value for value in values])
    units = {name: unit for name, unit in zip(layout.names, layout.units, strict=False) if unit}
    return Columns(columns, list(lines), units)


def least_numeric(cells: Sequence[str | None]) -> int:
    """The position of the cell that is most to blame for a column's not being numbers."""
    ranks = [(_read(c or "", False) is not None, _read(c or "", True) is not None) for c in cells]
    return ranks.index(min(ranks))


def salvaged(cells: Sequence[str], missing: Sequence[float] = (-9999,)) -> Floats:
    """The numbers in a column of text, with NaN for the cells that are not."""
    comma = any(map(_is_surely_decimal_comma, cells))
    values = np.array([_read(cell, comma) for cell in cells], dtype=float)
    return np.where(np.isin(values, missing), np.nan, values)


def _numeric(cells: Mapping[str, Sequence[str]]) -> dict[str, list[float] | None]:
    """Every column that can be read as numbers, with one decimal mark for the whole table."""
    columns = {name: _numbers(column, comma=False) for name, column in cells.items()}
    if any(_shows_decimal_commas(cells[name]) for name in cells if columns[name] is None):
        return {name: _numbers(column, comma=True) for name, column in cells.items()}
    return columns


def _shows_decimal_commas(column: Sequence[str]) -> bool:
    return _numbers(column, comma=True) is not None and any(map(_is_surely_decimal_comma, column))


def _is_surely_decimal_comma(cell: str) -> bool:
    return bool(_DECIMAL_COMMA.fullmatch(cell)) and not _EITHER.fullmatch(cell)


def _numbers(column: Sequence[str], comma: bool) -> list[float] | None:
    values = []
    for cell in column:
        if (value := _read(cell, comma)) is None:
            return None
        values.append(value)
    return values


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
