"""Handing out the runs that a store lacks."""

import signal
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from itertools import chain, islice

from sounding import progress
from sounding.ensemble.executor import Executor
from sounding.ensemble.job import Job, Order, Receipt, Recorder
from sounding.ensemble.ledger import Ledger
from sounding.ensemble.model import Program
from sounding.ensemble.pool import Crashed, ending
from sounding.ensemble.result import Result
from sounding.ensemble.table import require_room
from sounding.ensemble.worker import Task
from sounding.typing import Ints

# Quick runs go out in parcels that take about this long, to spread the cost of a message.
_PARCEL_SECONDS, _LARGEST_PARCEL = 0.25, 256


class Driver:
    def __init__(self, ledger: Ledger, executor: Executor, time_limit: float | None) -> None:
        self.ledger, self.executor, self.time_limit = ledger, executor, time_limit
        self._task = Task.of(Job(ledger.model, ledger.shelf, ledger.positions, time_limit))
        self._size = ledger.model.batch_size
        self._returned: deque[list[Order]] = deque()
        self._flying: dict[Future[Receipt], list[Order]] = {}
        self._journals: set[str] = set()
        self._settled = self._failed = 0

    def run(self, execute: Ints, read: Ints) -> None:
        orders = chain(self.ledger.orders(read, False), self.ledger.orders(execute, True))
        total = len(execute) + len(read)
        with progress.bar("runs", total) as advance:
            try:
                self._hand_out(orders)
                while self._flying:
                    self._collect(advance, total)
                    self._hand_out(orders)
            except OSError:
                wait(
                    self._flying
                )  # Workers have room to record the runs in hand, and start no more.
                raise
        self.ledger.update(self._journals)

    def _hand_out(self, orders: Iterator[Order]) -> None:
        while len(self._flying) < 2 * self.executor.capacity:
            parcel = (
                self._returned.popleft() if self._returned else list(islice(orders, self._size))
            )
            if not parcel:
                return
            self._flying[self.executor.submit(self._task, parcel)] = parcel

    def _collect(self, advance: Callable[..., None], total: int) -> None:
        for future in self.executor.finished(self._flying):
            parcel = self._flying.pop(future)
            try:
                receipt = future.result()
            except Crashed as crash:
                receipt = self._after_crash(parcel, crash.args[0])
            self._take(receipt)
            advance(receipt.settled, f"{self._settled:,} of {total:,}, {self._failed:,} failed")

    def _take(self, receipt: Receipt) -> None:
        require_room(len(self.ledger.place_of_row), receipt.size)
        self._journals.add(receipt.journal)
        self._settled += receipt.settled
        self._failed += receipt.failed
        batch = self.ledger.model.batch_size
        if batch == 1 and self.time_limit is None:
            fitting = int(_PARCEL_SECONDS * receipt.settled / max(receipt.seconds, 1e-6))
            self._size = max(1, min(fitting, 2 * self._size, _LARGEST_PARCEL))
        starts = range(0, len(receipt.left), self._size)
        self._returned.extend(receipt.left[start : start + self._size] for start in starts)

    def _after_crash(self, parcel: list[Order], status: int) -> Receipt:
        """Halve a parcel until the run to blame is alone. Its recorded runs are not made again."""
        if len(parcel) > 1:
            self._returned.extend([parcel[: len(parcel) // 2], parcel[len(parcel) // 2 :]])
            return Receipt()
        [order], shelf, model = parcel, self.ledger.shelf, self.ledger.model
        late = status == -signal.SIGALRM and self.time_limit
        reason = f"over the time limit of {self.time_limit:g} s" if late else ending(status)
        log, folder = "", ""
        if isinstance(model, Program):
            stem = shelf.run_folder(order.key, order.attempt)
            for path in sorted(stem.parent.glob(f"{stem.name}-*"), key=lambda p: p.stat().st_mtime):
                log, folder = model.log(path), path.name
        shelf.require_space()
        recorder = Recorder(shelf, model.reader)
        recorder.record(order, Result.failed(reason, log), folder=folder)
        receipt = Receipt(seconds=_PARCEL_SECONDS, settled=1, failed=1, journal=recorder.sync())
        recorder.close()
        return receipt
