"""Worker processes, each in a process group of its own.

Ready-made pools lose every task when one worker crashes, cannot say which task crashed it, and
leave the programs that it started running. An ensemble needs the opposite of all three.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from typing import Any

import cloudpickle

from sounding.ensemble.worker import Task
from sounding.errors import ComputationError

# One thread each, so that workers do not fight for cores and sums do not depend on their number.
_THREAD_COUNTS = ("OMP", "OPENBLAS", "MKL")
_GRACE_SECONDS = 2.0
_TRIES = 3


class Crashed(ComputationError):
    """A worker died during a call. Its one argument is the exit status."""

    def __str__(self) -> str:
        return f"a worker {ending(self.args[0])}"


def ending(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"died of signal {-status} ({signal.strsignal(-status)})"


def killed_from_outside(status: int) -> bool:
    return status < 0 and signal.Signals(-status).name in ("SIGKILL", "SIGTERM")


class Worker:
    def __init__(self) -> None:
        start = f"import sys; sys.path[:0] = {sys.path!r}; import {Task.__module__} as w; w.serve()"
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", start],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={f"{library}_NUM_THREADS": "1" for library in _THREAD_COUNTS} | os.environ,
            start_new_session=True,
        )
        self.token: str | None = None

    def call(self, task: Task, item: Any) -> Any:
        assert self.process.stdin and self.process.stdout
        message = (None if task.token == self.token else task, cloudpickle.dumps(item))
        try:
            pickle.dump(message, self.process.stdin)
            self.process.stdin.flush()
            result, error = pickle.load(self.process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            raise Crashed(self.process.wait()) from None
        self.token = None if error else task.token
        if error:
            raise error
        return result

    def signal(self, number: int) -> bool:
        """Signal the worker and all that it started. Say whether any of them was there."""
        self.process.poll()
        try:
            os.killpg(self.process.pid, number)
        except (ProcessLookupError, PermissionError):
            return False
        return True

    def release(self) -> None:
        """Let an idle worker exit in its own way."""
        for pipe in filter(None, (self.process.stdin, self.process.stdout)):
            with contextlib.suppress(BrokenPipeError):
                pipe.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(_GRACE_SECONDS)


def stop(workers: list[Worker]) -> None:
    """Ask first, since mpirun and srun pass the request on to other machines; then insist."""
    deadline = time.monotonic() + _GRACE_SECONDS
    try:
        workers = [worker for worker in workers if worker.signal(signal.SIGTERM)]
        while workers and time.monotonic() < deadline:
            time.sleep(0.01)
            workers = [worker for worker in workers if worker.signal(0)]
    finally:
        for worker in workers:
            worker.signal(signal.SIGKILL)


class Pool:
    """As many workers as there are threads calling it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[Worker] = []
        self._busy: set[Worker] = set()
        self._closed = False

    def call(self, task: Task, item: Any) -> Any:
        """A call whose worker is killed from outside did not fail, so another worker makes it."""
        for _ in range(_TRIES - 1):
            try:
                return self._call_once(task, item)
            except Crashed as crash:
                if not killed_from_outside(crash.args[0]):
                    raise
        return self._call_once(task, item)

    def _call_once(self, task: Task, item: Any) -> Any:
        with self._lock:
            if self._closed:
                raise ComputationError("the workers were stopped")
            worker = self._idle.pop() if self._idle else Worker()
            self._busy.add(worker)
        try:
            return worker.call(task, item)
        finally:
            if dead := worker.process.poll() is not None:
                stop([worker])
                worker.release()
            with self._lock:
                self._busy.remove(worker)
                self._idle += [] if dead else [worker]

    def rest(self) -> None:
        """End the idle workers."""
        with self._lock:
            idle, self._idle = self._idle, []
        for worker in idle:
            worker.release()
        stop(idle)

    def close(self) -> None:
        with self._lock:
            self._closed, busy = True, list(self._busy)
        stop(busy)
        self.rest()
