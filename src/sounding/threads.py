"""Sharing array work between cores. NumPy and XLA both let other threads run meanwhile."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Made = TypeVar("Made")


def usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def has_gpu() -> bool:
    """JAX is slow to import, so it is asked only if it has a plugin for one."""
    if find_spec("jax_plugins") is None:
        return False
    import jax

    return bool(jax.default_backend() == "gpu")


@contextmanager
def serial_blas() -> Iterator[None]:
    """BLAS threads gain nothing on long vectors, and spin on the cores that other threads need."""
    with _libraries().limit(limits=1, user_api="blas"):
        yield


def in_threads(function: Callable[[Item], Made], items: Iterable[Item]) -> list[Made]:
    """Map in order. BLAS keeps to one thread, so results do not depend on the number of cores."""
    with serial_blas(), ThreadPoolExecutor(usable_cores()) as pool:
        return list(pool.map(function, items))


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # It has a BLAS of its own, which must be loaded to be found.

    return ThreadpoolController()
