"""A worker's side of an ensemble. It records each run itself, so the driver may die at any time."""

import random
import shutil
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

from sounding.ensemble.journal import Journal, lines_of
from sounding.ensemble.model import Model, Program
from sounding.ensemble.result import OK, Result
from sounding.ensemble.store import Shelf, digest_of, given, is_full, unspelt

# After this long a worker hands back what it has not begun, so that a slow run holds up no other.
_TURN_SECONDS = 1.0


class Order(NamedTuple):
    """A run to make. `attempt` counts executions, and `reading` later readings of its files."""

    key: str
    inputs: str
    attempt: int
    reading: int = 0


@dataclass
class Receipt:
    seconds: float = 0.0
    settled: int = 0
    failed: int = 0
    size: int = 0
    journal: str = ""
    left: list[Order] = field(default_factory=list)


class Recorder:
    """Writes one process's results to a shelf."""

    def __init__(self, shelf: Shelf, reader: str) -> None:
        self.shelf, self.reader = shelf, reader
        self.journal: Journal | None = None
        self._noted: set[str] = set()

    def record(self, order: Order, result: Result, **facts: Any) -> None:
        try:
            self._append(order, result, facts)
        except OSError as error:
            self.close()
            if not is_full(error):
                raise
            self.shelf.give_up_reserve()
            self._append(order, result, facts)

    def _append(self, order: Order, result: Result, facts: dict[str, Any]) -> None:
        record = {"attempt": order.attempt, "reading": order.reading, "reader": self.reader}
        record |= {"status": result.status, "log": result.log} | facts
        if layout := result.layout:
            record["layout"] = self._note(layout.digest, layout.to_json)
        if read := facts.get("read"):
            record["read"] = self._note(digest_of(read), read.copy)
        self.journal = self.journal or Journal(self.shelf.journals)
        self.journal.append(order.key, given(record), order.inputs, result.row)

    def _note(self, digest: str, contents: Any) -> str:
        if digest not in self._noted:
            self.shelf.write_note(digest, contents())
            self._noted.add(digest)
        return digest

    def sync(self) -> str:
        """Put what was recorded on disk, and name its journal."""
        if self.journal:
            self.journal.sync()
        return self.journal.name if self.journal else ""

    def close(self) -> None:
        if self.journal:
            self.journal.close()
        self.journal = None


class Job:
    """`positions` say how much of each journal the driver had read when it gave its orders."""

    def __init__(
        self, model: Model, shelf: Shelf, positions: dict[str, int], time_limit: float | None
    ) -> None:
        self.model, self.shelf, self.time_limit = model, shelf, time_limit
        self._positions = dict(positions)
        self._recorded_since: set[str] = set()
        self._recorder = Recorder(shelf, model.reader)

    def __call__(self, orders: list[Order]) -> Receipt:
        self.model.load()
        try:
            with self.shelf.claiming(order.key for order in orders):
                self._catch_up()
                return self._work(
                    [o for o in orders if o.key not in self._recorded_since], len(orders)
                )
        except OSError as error:
            if is_full(error):
                self.shelf.give_up_reserve()
            raise

    def _catch_up(self) -> None:
        """Learn of runs made by another driver's workers, or by those that outlived theirs."""
        for path in self.shelf.journals.glob("*.log"):
            self._recorded_since.update(key for key, _ in lines_of(path, self._positions))

    def _work(self, orders: list[Order], asked: int) -> Receipt:
        receipt, start, size = Receipt(left=orders), time.monotonic(), self.model.batch_size
        while receipt.left and time.monotonic() - start < _TURN_SECONDS:
            self.shelf.require_reserve()
            batch, receipt.left = receipt.left[:size], receipt.left[size:]
            for result in self._make(batch):
                receipt.failed += result.status != OK
                receipt.size = result.layout.size if result.layout else receipt.size
        receipt.journal = self._recorder.sync()
        receipt.seconds, receipt.settled = time.monotonic() - start, asked - len(receipt.left)
        return receipt

    def _make(self, batch: Sequence[Order]) -> list[Result]:
        start, facts = time.monotonic(), dict[str, Any]()
        if isinstance(self.model, Program):
            result, folder = self._in_folder(self.model, batch[0])
            results, facts = [result], {"folder": folder.name}
        else:
            _seed(batch[0].key)
            with self._limited():
                results = self.model.results([unspelt(order.inputs) for order in batch])
            if any(result.status != OK for result in results):
                self.shelf.require_space()
        facts["seconds"] = round((time.monotonic() - start) / len(batch), 6)
        facts["read"] = self.model.files_read()
        for order, result in zip(batch, results, strict=True):
            self._recorder.record(order, result, **facts)
        return results

    def _in_folder(self, program: Program, order: Order) -> tuple[Result, Path]:
        """A run is finished once its folder is renamed; from then on it is only ever read."""
        finished = self.shelf.run_folder(order.key, order.attempt)
        if finished.exists() or order.reading:
            return program.read(finished), finished
        folder = finished.with_name(f"{finished.name}-{uuid4().hex[:8]}")
        folder.mkdir(parents=True)
        with self._limited():
            failure = program.execute(unspelt(order.inputs), folder)
        if failure is None:
            with suppress(OSError):  # Where there are no locks, another driver may be first.
                folder = folder.rename(finished)
        result = failure or program.read(folder)
        if result.layout is None or result.layout.midline:
            self._blame_a_full_disk(folder)
        return result, folder

    def _blame_a_full_disk(self, folder: Path) -> None:
        try:
            self.shelf.require_space()
        except OSError:
            self.shelf.give_up_reserve()
            shutil.rmtree(folder, ignore_errors=True)
            raise

    @contextmanager
    def _limited(self) -> Iterator[None]:
        """The alarm kills this process, which works even inside compiled code."""
        signal.setitimer(signal.ITIMER_REAL, self.time_limit or 0)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)


def _seed(key: str) -> None:
    """A model that draws from a global generator gives the same run on whichever worker."""
    random.seed(key)
    np.random.seed(int(key[:8], 16))  # noqa: NPY002
