"""The one reader of tables: runs, forcing and observations, as people save them."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from sounding.errors import InputError, suggest
from sounding.io.table_cells import least_numeric, read_columns


def read_table(
    path: str | PathLike[str], *, numbers: Iterable[str] = (), missing: Sequence[float] = (-9999,)
) -> pd.DataFrame:
    """Read delimited text, or the first sheet of an xlsx workbook.

    Columns of numbers become floats, with NaN for gaps and for the `missing` codes. Other columns
    stay text, and `sounding.io.dates.dates_in` reads dates. Each column in `numbers` must be there,
    in any letter case, and be numeric; it is given the name asked for. The index holds each row's
    line in the file, and `attrs` has the `file` and any row of `units`.
    """
    read = read_columns(Path(path), missing)
    table = pd.DataFrame(read.columns, pd.Index(read.lines, name="line"))
    table.attrs = {"file": str(path), "units": read.units}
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
    line = filled.index[least_numeric(filled.tolist())]
    remedy = "Write a plain number such as 1234.5, or leave the cell empty"
    raise cell_error(table, line, name, f"'{filled[line]}' cannot be read as a number", remedy)


def cell_error(
    table: pd.DataFrame, row: object, name: str, problem: str, remedy: str
) -> InputError:
    place = f"{table.index.name or 'row'} {row}, column '{name}'"
    return InputError(problem, remedy, file=table.attrs.get("file"), place=place)
