"""The one way in which Sounding does anything in parallel."""

import signal
import sys
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Any, Self

from sounding.ensemble.pool import Pool
from sounding.ensemble.worker import Task
from sounding.errors import InputError
from sounding.threads import usable_cores

MAX_PROCESSES = 1024


class Executor(ABC):
    """Workers that start on first use, and stop when the outermost `with` block ends."""

    def __init__(self) -> None:
        self._depth = 0
        self._cleanup = ExitStack()
        self._submit: Callable[[Task, Any], Future[Any]] | None = None

    @property
    @abstractmethod
    def capacity(self) -> int:
        """How many calls can be made at once."""

    @abstractmethod
    def _start(self, cleanup: ExitStack) -> Callable[[Task, Any], Future[Any]]:
        """Start the workers, and return the function that gives them a call."""

    def submit(self, task: Task, item: Any) -> Future[Any]:
        if self._submit is None:
            self._exit_on_sigterm()
            self._submit = self._start(self._cleanup)
        return self._submit(task, item)

    def finished(self, calls: Iterable[Future[Any]]) -> set[Future[Any]]:
        """Wait for some of the calls, but only a few seconds, since workers may come and go."""
        done = wait(calls, timeout=5, return_when=FIRST_COMPLETED).done
        self._require_progress(bool(done))
        return done

    def _require_progress(self, moved: bool) -> None:  # noqa: B027
        """Raise if waiting longer is known to be in vain."""

    def _result(self, call: Future[Any]) -> Any:
        while not self.finished([call]):
            pass
        return call.result()

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """Results in the order of `items`, which are taken only a little ahead of the workers."""
        task, waiting = Task.of(function), deque[Future[Any]]()
        with self:
            for item in items:
                waiting.append(self.submit(task, item))
                if len(waiting) > 2 * self.capacity:
                    yield self._result(waiting.popleft())
            while waiting:
                yield self._result(waiting.popleft())

    def __enter__(self) -> Self:
        self._depth += 1
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._depth -= 1
        if not self._depth or kind:
            self._submit = None
            self._cleanup.close()

    def _exit_on_sigterm(self) -> None:
        """Make a batch system's request to stop clean up as Ctrl-C does."""
        on_main_thread = threading.current_thread() is threading.main_thread()
        if on_main_thread and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            self._cleanup.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)


class Processes(Executor):
    """Processes on this machine: by default, one for each core that may be used."""

    def __init__(self, workers: int | None = None) -> None:
        super().__init__()
        self.workers = usable_cores() if workers is None else workers
        if not 1 <= self.workers <= MAX_PROCESSES:
            raise InputError(f"cannot start {workers} workers", f"Ask for 1 to {MAX_PROCESSES}")

    @property
    def capacity(self) -> int:
        return self.workers

    def _start(self, cleanup: ExitStack) -> Callable[[Task, Any], Future[Any]]:
        pool, threads = Pool(), ThreadPoolExecutor(self.workers)
        cleanup.callback(pool.rest)
        cleanup.callback(threads.shutdown, cancel_futures=True)
        cleanup.callback(pool.close)
        return lambda task, item: threads.submit(pool.call, task, item)
