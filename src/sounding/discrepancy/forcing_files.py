"""Forcing in a file, and copies of that file in which nothing but some numbers differ."""

import io
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from sounding.errors import InputError, suggest
from sounding.io.dates import dates_in
from sounding.io.output_files import TIME_NAMES
from sounding.io.table_layout import Row, find_layout
from sounding.io.tables import column_in, numbers_in, read_table
from sounding.io.text import read_bytes, read_text, to_number
from sounding.typing import Array, Floats

_NETCDF = (".nc", ".nc4", ".cdf")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+")
_FREE_WIDTH = 10  # Characters for a number whose column has no fixed width.
_ROUNDING = 0.3  # Of the perturbation, to whose variance it then adds under a tenth.


@dataclass(frozen=True)
class ForcingFile:
    """A table or a NetCDF file. `step` is the days between rows, if it has no column of times.

    `names` are those of the columns of a table without a header. Gaps and `missing` codes are kept.
    """

    path: Path
    time: str | None = None
    step: float | None = None
    names: Sequence[str] = ()
    missing: Sequence[float] = (-9999, -999)

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", Path(self.path).absolute())

    def read(self, series: Sequence[str]) -> xr.Dataset:
        """These series, with `time` as their last dimension."""
        if self.path.suffix.lower() in _NETCDF:
            return self._read_netcdf(series)
        columns = {name: ("time", numbers_in(self._table, name).to_numpy()) for name in series}
        return xr.Dataset(columns, {"time": self._times()})

    def write(self, changed: Mapping[str, Floats], copy: Path) -> None:
        if self.path.suffix.lower() in _NETCDF:
            return self._write_netcdf(changed, copy)
        lines = io.StringIO(read_bytes(self.path).decode(), newline="").readlines()
        places = {list(self._table).index(column_in(self._table, n).name): n for n in changed}
        for column in sorted(places, reverse=True):  # From the right, so that spans stay true.
            self._rewrite(lines, column, changed[places[column]])
        copy.write_bytes("".join(lines).encode())

    def _rewrite(self, lines: list[str], column: int, values: Floats) -> None:
        names, rows = self._layout
        place = names.index(self._table.columns[column])
        spans = [_span(lines[line - 1], cells, place) for line, cells in rows]
        cells = [cells[place] for _, cells in rows]
        padded = any("  " in lines[line - 1] for line, _ in rows)
        fixed = padded and len({end for _, end in spans}) == 1
        width = max(map(len, cells)) if fixed else _FREE_WIDTH
        mark = "," if any(_DECIMAL_COMMA.fullmatch(c) for _, row in rows for c in row) else "."
        old = self._table.iloc[:, column].to_numpy()
        moved = np.flatnonzero(np.isfinite(old) & (values != old))
        texts = [_spelt(values[row], width) for row in moved]
        lost, meant = (
            np.linalg.norm(x - values[moved]) for x in (np.array(texts, float), old[moved])
        )
        if fixed and texts and (max(map(len, texts)) > width or lost > _ROUNDING * meant):
            problem = f"column '{names[place]}' is too narrow to hold its perturbation"
            raise InputError(problem, "Write it with more decimals", file=self.path)
        for row, text in zip(moved, texts, strict=True):
            line, (start, end) = rows[row][0] - 1, spans[row]
            start, text = (end - width, text.rjust(width)) if fixed else (start, text)
            lines[line] = lines[line][:start] + text.replace(".", mark) + lines[line][end:]

    @cached_property
    def _layout(self) -> tuple[list[str], list[Row]]:
        if self.path.suffix.lower() == ".xlsx":
            raise InputError("a workbook cannot be perturbed", "Save it as CSV", file=self.path)
        if not self.names:
            layout = find_layout(self.path)
            return layout.names, layout.rows
        lines = enumerate(io.StringIO(read_text(self.path), newline=None), 1)
        split = ((line, re.findall(r"[^\s,;]+", text)) for line, text in lines)
        rows = [(n, cells) for n, cells in split if len(cells) == len(self.names)]
        rows = [(n, cells) for n, cells in rows if any(to_number(c) is not None for c in cells)]
        if not rows:
            problem = f"has no rows of {len(self.names)} cells"
            raise InputError(problem, "Give a name for every column", file=self.path)
        return list(self.names), rows

    @cached_property
    def _table(self) -> pd.DataFrame:
        names, rows = self._layout
        if not self.names:
            return read_table(self.path, missing=self.missing)
        lines, cells = zip(*rows, strict=True)
        table = pd.DataFrame(cells, pd.Index(lines, name="line"), names)
        for name in names:
            if (numbers := table[name].map(to_number)).notna().all():
                table[name] = numbers.mask(numbers.isin(self.missing))
        table.attrs["file"] = str(self.path)
        return table

    def _times(self) -> Array:
        if self.step:
            return self.step * np.arange(len(self._table))
        name = self.time or next((n for n in self._table if n.lower() in TIME_NAMES), None)
        if name is None:
            remedy = "Name it with `time`, or give the days between rows as `step`"
            raise InputError("has no column of times", remedy, file=self.path)
        column = column_in(self._table, name)
        counted = (
            column.dtype.kind == "f" and not column.astype(str).str.match(r"(19|20)\d{6}").all()
        )
        return column.to_numpy() if counted else dates_in(self._table, name).to_numpy()

    def _read_netcdf(self, series: Sequence[str]) -> xr.Dataset:
        time = self.time or "time"
        try:
            data = xr.load_dataset(self.path, engine="netcdf4", decode_timedelta=False)
        except (OSError, ValueError) as error:
            raise InputError(
                "cannot be read as NetCDF", "Check the path", file=self.path
            ) from error
        timed = [name for name, variable in data.items() if time in variable.dims]
        for name in (name for name in series if name not in timed):
            problem = f"has no variable '{name}' along '{time}'"
            raise InputError(problem, suggest(name, timed), file=self.path)
        data = data[list(series)].transpose(..., time).rename({time: "time"})
        data = data.where(~data.isin(self.missing))
        if self.step:
            return data.assign_coords(time=self.step * np.arange(data.sizes["time"]))
        return data

    def _write_netcdf(self, changed: Mapping[str, Floats], copy: Path) -> None:
        import netCDF4

        shutil.copyfile(self.path, copy)
        with netCDF4.Dataset(copy, "r+") as file:
            for name, values in changed.items():
                variable = file[name]
                new = np.moveaxis(values, -1, variable.dimensions.index(self.time or "time"))
                variable[:] = np.ma.where(np.isnan(new), variable[:], new)
                quantum = getattr(variable, "scale_factor", 0)
                off = np.abs(np.ma.filled(variable[:].astype(float), np.inf) - new)
                if (off > quantum + 1e-6 * np.abs(new)).any():
                    problem = f"'{name}' is packed too tightly to be perturbed"
                    raise InputError(problem, "Store it as floating point", file=self.path)


def _span(line: str, cells: Sequence[str], column: int) -> tuple[int, int]:
    start = end = 0
    for cell in cells[: column + 1]:
        start = line.index(cell.partition('"')[0], end)
        end = start + len(cell.partition('"')[0])
    return start, end


def _spelt(value: float, width: int) -> str:
    """With as many decimals as fit, and with a point, without which Fortran would imply one."""
    if width >= _FREE_WIDTH - 1 and 0 < abs(value) < 1e-3:
        return f"{value:.{width - 6 - (value < 0)}e}"
    spellings = (f"{value:#.{decimals}f}" for decimals in range(width - 2, -1, -1))
    return next((text for text in spellings if len(text) <= width), f"{value:#.0f}")
