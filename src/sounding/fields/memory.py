"""Refusing a mesh that this machine cannot hold, before any time is spent on it."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from sounding.errors import InputError

# The peak, in bytes for each triangle, of a study with two fields and a vector unknown.
NEED = {"independent": 40e3, "correlated": 55e3}
_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def usable_memory() -> float:
    """In bytes: the machine's, or its container's if that is less."""
    found = [np.inf]
    with suppress(AttributeError, ValueError, OSError):
        found.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for limit in _LIMITS:
        with suppress(ValueError, OSError):
            found.append(int(Path(limit).read_text()))
    return min(found)


def room_for(cells: int, errors: str) -> float:
    """How many such problems fit at once."""
    return usable_memory() / (NEED[errors] * cells)


def require_memory(cells: int, errors: str) -> None:
    if (room := room_for(cells, errors)) < 1:
        need = NEED[errors] * cells / 1e9
        problem = f"{cells:,} triangles need about {need:.0f} GB, and there are {need * room:.0f}"
        remedy = f"Give at most {float(f'{0.95 * cells * room:.2g}'):,.0f}, or use a larger machine"
        raise InputError(problem, remedy, place="elements")
