"""Executors past one machine, on Dask.

Each Dask thread hands its call to a worker process like those on one machine, so crashes, time
limits and Ctrl-C behave alike everywhere.
"""

from abc import abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from importlib import import_module
from typing import Any
from uuid import uuid4

from sounding.ensemble.executor import Executor
from sounding.ensemble.pool import Pool
from sounding.ensemble.worker import Task
from sounding.errors import ComputationError, InputError

_POOLS: dict[str, Pool] = {}  # On a Dask worker: the pool of each driver that has used it.


def _call(driver: str, task: Task, item: Any) -> Any:
    for other, pool in list(_POOLS.items()):
        if other != driver:  # It may have been killed, and then it will never close its pool.
            pool.rest()
    return _POOLS.setdefault(driver, Pool()).call(task, item)


def _close(driver: str) -> None:
    _POOLS.setdefault(driver, Pool()).close()


def extra(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError("clusters need Dask", "Run: pip install 'sounding[dask]'") from error


class OnDask(Executor):
    @abstractmethod
    def _connect(self, cleanup: ExitStack) -> Any:
        """A Dask client."""

    def _start(self, cleanup: ExitStack) -> Callable[[Task, Any], Future[Any]]:
        client, driver = self._connect(cleanup), uuid4().hex
        remote = client.get_executor(pure=False)
        cleanup.callback(_stop_programs, client, driver)
        cleanup.callback(remote.shutdown, wait=False)
        return lambda task, item: _explained(remote.submit(_call, driver, task, item))


def _stop_programs(client: Any, driver: str) -> None:
    with suppress(Exception):  # The scheduler may be gone, which the driver has then reported.
        client.run(_close, driver, on_error="ignore")


def _explained(remote: Future[Any]) -> Future[Any]:
    """Losing a scheduler or a worker is no fault of the run, and needs no traceback."""
    local: Future[Any] = Future()

    def relay(_: object) -> None:
        error = None if remote.cancelled() else remote.exception()
        if remote.cancelled() or type(error).__module__.startswith("distributed"):
            problem = f"the cluster lost a run ({error or 'its scheduler is gone'})"
            local.set_exception(ComputationError(f"{problem}. Check its limits, and run again."))
        elif error:
            local.set_exception(error)
        else:
            local.set_result(remote.result())

    remote.add_done_callback(relay)
    return local


class Dask(OnDask):
    """A running Dask scheduler, whose workers have Sounding and see the same files."""

    def __init__(self, address: str) -> None:
        super().__init__()
        self.address = address
        self._client: Any = None

    @property
    def capacity(self) -> int:
        try:
            return max(1, sum(self._client.nthreads().values())) if self._submit else 1
        except OSError as error:
            raise ComputationError("the scheduler is gone. Start it, and run again.") from error

    def _connect(self, cleanup: ExitStack) -> Any:
        try:
            client = extra("distributed").Client(self.address, timeout=10, set_as_default=False)
        except InputError:
            raise
        except (OSError, ValueError) as error:
            problem = f"no Dask scheduler answers at {self.address}"
            raise InputError(problem, "Start one, or correct the address") from error
        cleanup.callback(client.close)
        self._client = client
        return client
