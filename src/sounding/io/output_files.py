"""Reading what a program wrote."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sounding.errors import InputError, suggest
from sounding.io.outputs import Output, Outputs, as_coordinate, as_outputs
from sounding.io.pest_instructions import Instructions
from sounding.io.table_cells import Columns, least_numeric, read_columns
from sounding.io.text import read_bytes, read_text, to_number
from sounding.typing import Array

FORMATS = ("table", "json", "netcdf")
_BY_SUFFIX = {".json": "json", ".nc": "netcdf", ".nc4": "netcdf", ".cdf": "netcdf"}
_DATE_NAMES = ("date", "datetime", "timestamp")
TIME_NAMES = ("time", *_DATE_NAMES)
_COMPACT = re.compile(r"\d{8}(\d{4}|\d{6})?(\.0)?")  # Not ten digits, which may count seconds.


@dataclass(frozen=True)
class OutputFile:
    """A file that a run leaves in its folder, and how to read it.

    By default it is a table with named columns, or JSON or NetCDF by its suffix or `format`. Other
    text takes one of: `names` for columns of bare numbers, `after` for the label that precedes each
    output, or PEST `instructions`. `coordinate` is the column that labels the rows of a series.
    """

    file: str
    select: Sequence[str] = ()
    coordinate: str | None = None
    names: Sequence[str] = ()
    after: Mapping[str, str] = field(default_factory=dict)
    instructions: Path | str | Instructions | None = None
    format: str | None = None

    def __post_init__(self) -> None:
        if self.format not in (None, *FORMATS):
            raise InputError(f"unknown format '{self.format}'", suggest(str(self.format), FORMATS))
        if sum(map(bool, (self.names, self.after, self.instructions, self.format))) > 1:
            remedy = "Give only one of names, after, instructions and format"
            raise InputError("has two ways to be read", remedy, file=self.file)

    def read(self, folder: Path) -> Outputs:
        path = folder / self.file
        if not path.is_file():
            raise InputError("was not written", file=path)
        if isinstance(self.instructions, Instructions):
            return self._chosen(self.instructions.read(path), path)
        if self.after:
            return self._chosen(_labelled(path, self.after), path)
        if self._format == "netcdf":
            return self._netcdf(path)
        if self._format == "json":
            return self._series(_json(path), path)
        return self._table(_bare(path, self.names) if self.names else read_columns(path), path)

    def ends_midline(self, folder: Path) -> bool:
        """Whether the last number may be cut short. Only other runs of the model can tell."""
        if self._format != "table" or self.file.lower().endswith(".xlsx"):
            return False
        with (folder / self.file).open("rb") as file:
            file.seek(-1, 2)
            return not file.read(1).isspace()

    @property
    def _format(self) -> str:
        return self.format or _BY_SUFFIX.get(Path(self.file).suffix.lower(), "table")

    def _chosen(self, found: Mapping[Any, Any], path: Path) -> Outputs:
        return as_outputs({name: found[name] for name in self._wanted(found, path)})

    def _wanted(self, found: Mapping[Any, Any], path: Path) -> list[str]:
        for name in [*self.select, *filter(None, [self.coordinate])]:
            if name not in found:
                raise InputError(f"has no '{name}'", suggest(name, found), file=path)
        return list(self.select or found)

    def _axis(self, found: Mapping[str, Any]) -> str | None:
        return self.coordinate or next((n for n in found if n.lower() in TIME_NAMES), None)

    def _table(self, table: Columns, path: Path) -> Outputs:
        for name in self._wanted(table.columns, path):
            cells = table.columns[name]
            if isinstance(cells, list) and name != self._axis(table.columns):
                row = least_numeric(cells)
                place = f"line {table.lines[row]}, column '{name}'"
                raise InputError(f"'{cells[row]}' is not a number", file=path, place=place)
        single = len(table.lines) == 1 and not self.coordinate
        found = {name: cells[0] if single else cells for name, cells in table.columns.items()}
        return self._series(found, path, table.units)

    def _series(self, found: dict[str, Any], path: Path, units: Mapping[str, str] = {}) -> Outputs:
        """Label the one-dimensional outputs with the coordinate, if there is one."""
        axis, wanted = self._axis(found), self._wanted(found, path)
        labels = _labels(found[axis], axis, path) if axis and np.ndim(found[axis]) == 1 else None
        if labels is not None or (axis and isinstance(found[axis], str)):
            wanted = [name for name in wanted if name != axis]
        outputs = as_outputs({name: found[name] for name in wanted})
        for name, output in outputs.items():
            named = {"": name} | ({axis: axis} if axis else {})
            known = {key: units[column] for key, column in named.items() if column in units}
            if axis and labels is not None and output.values.shape == labels.shape:
                outputs[name] = Output(output.values, (axis,), {axis: labels}, known)
            else:
                outputs[name] = Output(output.values, output.dims, {}, known)
        return outputs

    def _netcdf(self, path: Path) -> Outputs:
        import netCDF4
        import xarray as xr

        # The NetCDF library reads zeros past the end of a classic file; SciPy notices the end.
        with path.open("rb") as file:
            engine = "scipy" if file.read(4) in (b"CDF\x01", b"CDF\x02") else "netcdf4"
        try:
            with xr.open_dataset(
                path, engine=engine, decode_coords="all", decode_timedelta=False
            ) as data:
                numeric = {name: v for name, v in data.data_vars.items() if v.dtype.kind in "fiub"}
                outputs = self._chosen(numeric, path)
                stored = {name: data[name].encoding["dtype"] for name in outputs}
        except InputError:
            raise
        except (OSError, ValueError, IndexError, TypeError) as error:
            raise InputError("is cut short, or is not NetCDF", file=path) from error
        for name, output in outputs.items():
            if stored[name].itemsize > 1:  # What was never written holds a default, not a result.
                unwritten = stored[name].type(netCDF4.default_fillvals[stored[name].str[1:]])
                output.values[output.values == unwritten] = np.nan
        return outputs


def _labels(cells: Any, name: str, path: Path) -> Array:
    spelt = isinstance(cells[0], str) and re.search(r"\d{4}", cells[0])
    if not spelt and not (name.lower() in _DATE_NAMES and _COMPACT.fullmatch(str(cells[0]))):
        return as_coordinate(cells)
    import pandas as pd

    from sounding.io.dates import dates_in

    try:
        return as_coordinate(dates_in(pd.DataFrame({name: cells}), name).to_numpy())
    except InputError as error:
        if spelt and name.lower() in TIME_NAMES:
            raise InputError(str(error), file=path) from error
        return as_coordinate(cells)


def _json(path: Path) -> dict[str, Any]:
    try:
        return dict(_leaves(json.loads(read_text(path)), ""))
    except json.JSONDecodeError as error:
        raise InputError(f"is not whole JSON ({error})", file=path) from error


def _leaves(node: Any, name: str) -> Iterator[tuple[str, Any]]:
    if not isinstance(node, dict):
        yield name or "y", node
        return
    for key, child in node.items():
        yield from _leaves(child, f"{name}.{key}" if name else key)


def _bare(path: Path, names: Sequence[str]) -> Columns:
    """Rows of numbers with no header. One row may be wrapped over several lines."""
    lines = enumerate(read_text(path).replace(",", " ").splitlines(), 1)
    rows = {line: text.split() for line, text in lines if text.strip()[:1] not in ("", "#")}
    cells = [_number(cell, path, f"line {line}") for line, row in rows.items() for cell in row]
    if len(cells) != len(names) and {len(row) for row in rows.values()} != {len(names)}:
        raise InputError(f"does not have {len(names)} numbers on each line", file=path)
    values = np.reshape(cells, (-1, len(names)))
    columns = np.where(values == -9999, np.nan, values).T
    return Columns(dict(zip(names, columns, strict=True)), list(rows)[: len(values)], {})


def _labelled(path: Path, after: Mapping[str, str]) -> dict[str, float]:
    """The number that follows the last occurrence of each label."""
    text, found = read_bytes(path).decode(errors="replace"), {}
    for name, label in after.items():
        start = r"(?<!\w)" if label[:1].isalnum() else ""
        end = r"(?!\w)" if label[-1:].isalnum() else ""
        words = re.findall(rf"{start}{re.escape(label)}{end}[ \t=:]*(\S*)", text)
        if not words:
            raise InputError(f"has no '{label}'", file=path)
        found[name] = _number(words[-1].rstrip(",;%"), path, f"after '{label}'")
    return found


def _number(text: str, path: Path, place: str) -> float:
    if (number := to_number(text)) is None:
        raise InputError(f"'{text:.40}' is not a number", file=path, place=place)
    return number
