"""Runs as one table: written for a spreadsheet, and read back from one made anywhere."""

import re
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from sounding.ensemble.result import OK
from sounding.errors import InputError, suggest
from sounding.io.outputs import Output, Outputs, as_coordinate, as_dataset
from sounding.io.table_cells import salvaged
from sounding.io.table_layout import MISSING
from sounding.io.tables import cell_error, column_in, numbers_in, read_table
from sounding.io.text import to_number
from sounding.typing import Array, Floats

if TYPE_CHECKING:
    from sounding.problem.prior import Prior

MAX_SERIES_COLUMNS = 2000
_FORMULA = re.compile(r"[=+\-@#'\t\r]")
_ELEMENT = re.compile(r"(\S.*?)\[([-+]?\d[\d.eE+\-T:]*)\]")
_ROW_LABELS = ("run", "run_id", "id")


def frame(inputs: xr.Dataset, outputs: xr.Dataset, status: Array) -> pd.DataFrame:
    """Grids, and series too long for a spreadsheet, are left out."""
    columns = {str(name): column.values for name, column in inputs.items() if column.ndim == 1}
    width = sum(output.shape[1] for output in outputs.values() if output.ndim == 2)
    for name, output in sorted(outputs.items(), key=lambda pair: pair[1].ndim):
        title = str(name)
        while title in columns or title == "status" or (title != name and title in outputs):
            title += "_output"
        if output.ndim == 1:
            columns[title] = output.values
        elif output.ndim == 2 and width <= MAX_SERIES_COLUMNS:
            labels = _spelt(output[output.dims[1]].values)
            columns |= {f"{title}[{at}]": v for at, v in zip(labels, output.values.T, strict=True)}
    return pd.DataFrame(columns | {"run_status" if "status" in columns else "status": status})


def _spelt(labels: Array) -> list[str]:
    if labels.dtype.kind == "M":
        return [str(day) for day in np.datetime_as_string(labels, "auto")]
    return [str(label).removesuffix(".0") for label in labels]


def text(table: pd.DataFrame) -> str:
    words = {
        name: table[name].map(_defused) for name in table if table[name].dtype.kind not in "fiub"
    }
    safe = pd.DataFrame({name: words.get(name, table[name]) for name in table})
    return safe.rename(columns=_defused).to_csv(index=False, lineterminator="\n")


def _defused(cell: Any) -> Any:
    """The apostrophe tells a spreadsheet, and the table reader, that this is only text."""
    if not isinstance(cell, str):
        return cell
    return f"'{cell}" if _FORMULA.match(cell) or cell.lower() in MISSING else cell


def _restored(cell: Any) -> Any:
    return cell.removeprefix("'") if isinstance(cell, str) else cell


def read(
    path: Path, prior: "Prior", wanted: list[str] | None
) -> tuple[dict[str, Array], xr.Dataset, dict[str, Array]]:
    """Inputs, outputs and records, sorted by the inputs so that the file's order cannot matter."""
    table = read_table(path).rename(columns=_restored)
    inputs = {name: input_column(table, name, unknown) for name, unknown in prior.items()}
    taken = {name.lower() for name in prior}
    taken_exactly = {column_in(table, n).name for n in prior if n.lower() in map(str.lower, table)}
    others = [name for name in table if name not in taken_exactly]
    marks = next(
        (n for n in others if n.lower() == ("run_status" if "status" in taken else "status")), None
    )
    names = _output_columns(table, [name for name in others if name != marks], wanted)
    status = np.array(
        [OK] * len(table) if marks is None else table[marks].map(_status), dtype=object
    )
    values = {name: _output(table[name], status) for name in names}
    if not values:
        raise InputError("has no outputs", "Add a column of numbers for each", file=path)
    order = np.lexsort([*(values[n] for n in sorted(values)), *reversed(inputs.values())])
    values = {
        name: np.where(status == OK, column, np.nan)[order] for name, column in values.items()
    }
    logs = np.array([f"{path.name}, line {line}" for line in table.index], dtype=object)
    records = {"status": status[order], "log": np.where(status == OK, "", logs)[order]}
    records |= {
        "folder": np.full(len(table), "", dtype=object),
        "seconds": np.full(len(table), np.nan),
    }
    outputs = as_dataset(_grouped(values, table.attrs["units"]))
    return {name: column[order] for name, column in inputs.items()}, outputs, records


def input_column(table: pd.DataFrame, name: str, unknown: Any) -> Array:
    if not unknown.size and name.lower() not in map(str.lower, table):
        return np.full(len(table), unknown.value)
    if unknown.size and not hasattr(unknown, "choices"):
        column = numbers_in(table, name)
        allowed, values = unknown.allows(column.to_numpy()), column.to_numpy()
        values = values.astype(int) if unknown.discrete and allowed.all() else values
    else:
        choices = unknown.choices if unknown.size else [unknown.value]
        known = {_label(choice): choice for choice in choices}
        column = column_in(table, name).map(_restored)
        allowed = np.array([_label(cell) in known for cell in column])
        values = np.array([known.get(_label(cell), choices[0]) for cell in column])
    for line in column.index[~allowed]:
        problem = "is empty" if pd.isna(column[line]) else f"{column[line]} lies outside {unknown}"
        raise cell_error(
            table, line, name, problem, "Correct the run or the parameter, or remove the row"
        )
    return values


def _label(cell: Any) -> Any:
    """A choice as the table reader gives it back."""
    word = str(cell)
    if (number := to_number(word)) is not None:
        return number
    return word.lower() if word.lower() in ("true", "false") else word


def _output_columns(table: pd.DataFrame, others: list[str], wanted: list[str] | None) -> list[str]:
    if wanted is None:
        numeric = [n for n in others if table[n].dtype.kind == "f" or _has_numbers(table[n])]
        return [n for n in numeric if n.lower() not in _ROW_LABELS and table[n].notna().any()]
    stems = {name: found[1] if (found := _ELEMENT.fullmatch(name)) else name for name in others}
    for name in set(wanted) - set(stems.values()):
        remedy = suggest(name, dict.fromkeys(stems.values()))
        raise InputError(f"has no output '{name}'", remedy, file=table.attrs["file"])
    return [name for name in others if stems[name] in wanted]


def _has_numbers(column: pd.Series) -> bool:
    return any(to_number(str(cell).replace(",", ".")) is not None for cell in column.dropna())


def _status(cell: Any) -> str:
    """Blank, "ok", "success" or an exit status of 0 is a good run; anything else is a reason."""
    if pd.isna(cell) or cell == 0 or str(cell).lower() in (OK, "success", "0"):
        return OK
    return _restored(cell) if isinstance(cell, str) else f"status {cell:g}"


def _output(column: pd.Series, status: Array) -> Floats:
    """The numbers of a column. A run without one is marked as failed in `status`."""
    values = column.to_numpy() if column.dtype.kind == "f" else salvaged(column.fillna("").tolist())
    name = found[1] if (found := _ELEMENT.fullmatch(str(column.name))) else column.name
    for row in np.flatnonzero(~np.isfinite(values) & (status == OK)):
        cell = column.iloc[row]
        fault = f"'{cell}', not a number" if isinstance(cell, str) else "missing or not finite"
        status[row] = f"output '{name}' is {fault}"
    return values


def _grouped(columns: dict[str, Floats], units: dict[str, str]) -> Outputs:
    """Columns named `flow[1]`, `flow[2]` and so on, or with dates, are one series."""
    outputs: Outputs = {}
    series: dict[str, dict[str, Floats]] = defaultdict(dict)
    for name, values in columns.items():
        if (found := _ELEMENT.fullmatch(name)) and found[1] not in columns:
            series[found[1]][found[2]] = values
        else:
            outputs[name] = Output(values, ("run",), {}, {"": units[name]} if name in units else {})
    for name, parts in series.items():
        numbers = [to_number(label) for label in parts]
        try:
            labels = as_coordinate(np.array(list(parts), "M8[us]") if None in numbers else numbers)
        except ValueError as error:
            remedy = "Label them all with numbers, or all with dates such as 2001-01-31"
            raise InputError(f"the columns of '{name}' do not form a series", remedy) from error
        order, dim = np.argsort(labels), "time" if None in numbers else "step"
        outputs[name] = Output(
            np.column_stack([*parts.values()])[:, order], ("run", dim), {dim: labels[order]}
        )
    return outputs
