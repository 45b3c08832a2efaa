"""What a shelf knows about the runs of one design."""

import json
import sys
from array import array
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np

from sounding.ensemble.job import Order
from sounding.ensemble.journal import lines_of, values_of
from sounding.ensemble.model import Model
from sounding.ensemble.result import OK, Layout
from sounding.ensemble.store import Shelf, key_of, spelt
from sounding.ensemble.table import Table
from sounding.io.text import file_digest
from sounding.typing import Array, Ints


class Ledger:
    """For each distinct run, the record that stands. It keeps columns, to stay small."""

    def __init__(self, shelf: Shelf, model: Model, inputs: Mapping[str, Array]) -> None:
        self.shelf, self.model, self.inputs = shelf, model, inputs
        self.positions: dict[str, int] = {}
        self._place: dict[str, int] = {}
        keys = map(key_of, spelt(inputs, np.arange(len(next(iter(inputs.values()))))))
        # Rows of a design that have the same inputs share one run.
        self.place_of_row = np.fromiter(
            (self._place.setdefault(k, len(self._place)) for k in keys), int
        )
        self._first_row = np.unique(self.place_of_row, return_index=True)[1]
        self.table = Table(len(self._place))
        self._attempt, self._reading = (array("i", bytes(4 * len(self.table))) for _ in range(2))
        self._current = bytearray(len(self.table))
        self._layout, self._unchanged = cache(self._read_layout), cache(self._compare_files)

    def update(self, expected: Iterable[str] = ()) -> None:
        """Read what is new. A network file system may be slow to list an `expected` journal."""
        names = {path.stem for path in self.shelf.journals.glob("*.log")} | set(
            filter(None, expected)
        )
        for path in (self.shelf.journals / f"{name}.log" for name in sorted(names)):
            # Unbuffered, since a line may be written after the values before it were read.
            with path.with_suffix(".f64").open("rb", buffering=0) as file:
                for key, text in lines_of(path, self.positions):
                    if (place := self._place.get(key)) is not None:
                        record = json.loads(text.decode())
                        self._consider(place, record, values_of(file, record))

    def _consider(self, place: int, record: dict[str, Any], values: bytes | None) -> None:
        layout = self._layout(record.get("layout"))
        if values is None or (values and not layout) or not self._unchanged(record.get("read")):
            return
        current = record.get("reader", "") == self.model.reader
        rank = (record["attempt"], current, record.get("reading", 0), record["status"] == OK)
        held = self._attempt[place], self._current[place], self._reading[place]
        if rank > (*held, self.table.status[place] == OK):
            self._attempt[place], self._current[place], self._reading[place] = rank[:3]
            folder = record.get("folder") and str(self.shelf.folder / "runs" / record["folder"])
            self.table.put(place, sys.intern(record["status"]), layout, values)
            self.table.annotate(
                place, record.get("seconds", 0), record.get("log", ""), folder or ""
            )

    def _read_layout(self, digest: str | None) -> Layout | None:
        stored = digest and self.shelf.note(digest)
        return Layout.from_json(stored) if stored else None

    def _compare_files(self, digest: str | None) -> bool:
        if digest is None:
            return True
        read = self.shelf.note(digest) or {"": ""}
        paths = {self.model.folder / name: was for name, was in read.items()}
        return all(path.is_file() and file_digest(path) == was for path, was in paths.items())

    def due(self, retry: bool = False, reread: bool = False) -> tuple[Ints, Ints]:
        """The places of the runs to execute, and of those whose files are to be read again."""
        execute = np.array(self._attempt) == 0
        if retry:
            execute |= np.array(self.table.verdicts()) != OK
        stale = ~np.array(self._current, dtype=bool)
        wanted = ~execute & (stale | reread)
        read = [
            place
            for key, place in (self._place.items() if wanted.any() else ())
            if wanted[place] and self._can_be_read(key, place, stale[place])
        ]
        return np.flatnonzero(execute), np.array(read, dtype=int)

    def _can_be_read(self, key: str, place: int, stale: bool) -> bool:
        """A deleted folder fails a run only if its stored outputs are not those now wanted."""
        folder = self.shelf.run_folder(key, self._attempt[place])
        return folder.exists() or (stale and self.table.folder[place] == str(folder))

    def orders(self, places: Ints, execute: bool) -> Iterator[Order]:
        for place, text in zip(places, spelt(self.inputs, self._first_row[places]), strict=True):
            attempt, reading = self._attempt[place], self._reading[place]
            yield Order(
                key_of(text), text, *((attempt + 1, 0) if execute else (attempt, reading + 1))
            )
