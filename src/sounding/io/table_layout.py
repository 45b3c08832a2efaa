"""Finding the header and the rows of a table among titles, comments and blank lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeAlias
from zipfile import BadZipFile

from sounding.errors import InputError
from sounding.io.text import read_bytes, read_text

MISSING = frozenset(["", "na", "n/a", "nan", "null", "#n/a"])

# The comma comes late, because it may be a decimal mark between any of the others.
_SEPARATORS = ("\t", ";", "|", ",", " ")
_SAMPLE_ROWS = 1000
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])")  # Spreadsheets' errors also start with #.
_DATUM = re.compile(r"[-+−]?[.,]?\d[\d\s.,:/+\-eEdDTZ]*")
_OVERFLOW = re.compile(r"\*+|[-+]?(inf|infinity|nan)", re.IGNORECASE)

Row: TypeAlias = tuple[int, list[str]]  # A line number, and the cells on that line.


@dataclass(frozen=True)
class Layout:
    names: list[str]
    units: list[str]
    rows: list[Row]


def find_layout(path: Path) -> Layout:
    rows = _sheet_rows(path) if path.suffix.lower() == ".xlsx" else _text_rows(path)
    start = _header_position(rows[:_SAMPLE_ROWS])
    if start is None:
        raise InputError("has no row of column names", "Put one above the data", file=path)
    names, body = rows[start][1], rows[start + 1 :]
    units = body.pop(0)[1] if _starts_with_units(body) else []
    if not body:
        raise InputError("has no rows of data", "Add them below the column names", file=path)
    for line, cells in body:
        if len(cells) < _width(names) or _width(cells) > len(names):
            problem = f"has {len(cells)} cells under {_width(names)} column names"
            raise InputError(problem, "Complete or remove it", file=path, place=f"line {line}")
    if any(cell.lower().rstrip(":") in ("total", "totals") for cell in body[-1][1]):
        raise InputError("is a row of totals", "Remove it", file=path, place=f"line {body[-1][0]}")
    return Layout(names, units, body)


def _sheet_rows(path: Path) -> list[Row]:
    import pandas as pd

    book = io.BytesIO(read_bytes(path))
    try:
        sheet = pd.read_excel(book, header=None, dtype=str, na_filter=False, engine="openpyxl")
    except (BadZipFile, KeyError, ValueError, OSError) as error:
        raise InputError("is not a workbook", "Save it as xlsx or CSV", file=path) from error
    rows = enumerate(sheet.fillna("").to_numpy().tolist(), 1)
    return list(_filled((line, cells) for line, cells in rows if not _COMMENT.match(cells[0])))


def _text_rows(path: Path) -> list[Row]:
    lines = io.StringIO(read_text(path), newline=None).readlines()
    kept = ["" if _COMMENT.match(line) else line for line in lines]
    first = next((number for number, line in enumerate(kept) if line.strip()), 0)
    if first and all(map(_DATUM.fullmatch, kept[first].replace(";", " ").split())):
        kept[first - 1] = lines[first - 1].lstrip("# ")  # NumPy and gnuplot put names after a #.
    try:
        separator = next((s for s in _SEPARATORS if _divides(kept, s)), "\t")
        return list(_split(kept, separator))
    except csv.Error as error:
        raise InputError(f"is not a table ({error})", "Check its quotes", file=path) from error


def _divides(lines: list[str], separator: str) -> bool:
    sample = list(islice(_split(lines, separator), _SAMPLE_ROWS))
    start = _header_position(sample)
    return start is not None and len(sample[start][1]) > 1 and _usual_length(sample) > 1


def _split(lines: Iterable[str], separator: str) -> Iterator[Row]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return _filled((reader.line_num, cells) for cells in reader)


def _filled(rows: Iterable[Row]) -> Iterator[Row]:
    stripped = ((line, list(map(str.strip, cells))) for line, cells in rows)
    return (row for row in stripped if any(row[1]))


def _width(cells: list[str]) -> int:
    """How many cells a row has, not counting empty ones at its end."""
    width = len(cells)
    while width and not cells[width - 1]:
        width -= 1
    return width


def _usual_length(rows: list[Row]) -> int:
    lengths = Counter(len(cells) for _, cells in reversed(rows))
    return lengths.most_common(1)[0][0]


def _header_position(rows: list[Row]) -> int | None:
    """The first row of distinct words that spans the data, or else the first with any word."""
    if not rows:
        return None
    length = _usual_length(rows)
    data = [cells for _, cells in rows[len(rows) // 2 :] if len(cells) == length]
    used = {column for cells in data for column, cell in enumerate(cells) if cell}
    # A first column without a name holds row labels, as pandas and R write them.
    needed = used - {0} or used
    spanning = [
        (position, [cell for cell in cells if cell])
        for position, (_, cells) in enumerate(rows)
        if max(used, default=0) < len(cells) <= length + 1 and all(cells[i] for i in needed)
        if _width(cells) <= length
    ]
    for position, cells in spanning:
        if not any(map(_DATUM.fullmatch, cells)) and len(set(cells)) == len(cells):
            return position
    if spanning and not _DATUM.fullmatch(spanning[0][1][0]):
        return spanning[0][0]
    return None


def _starts_with_units(body: list[Row]) -> bool:
    """Whether the first row has words, and no data, above every number of the second."""
    if len(body) < 2 or any(map(_DATUM.fullmatch, body[0][1])):
        return False
    above = [
        word for word, cell in zip(body[0][1], body[1][1], strict=False) if _DATUM.fullmatch(cell)
    ]
    words = [word for word in above if word.lower() not in MISSING]
    return len(above) > 1 and bool(words) and not any(map(_OVERFLOW.fullmatch, words))
