"""Runs of a Python function share a folder, so those that write to it take turns."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

LOCK = ".sounding-turn"

# The folder of the run in progress and what ends its turn, until it has taken one.
_waiting: list[tuple[Path, ExitStack]] = []


@contextmanager
def taking_turns(folder: Path) -> Iterator[None]:
    """From a run's first write in `folder`, or first program started there, it runs alone."""
    _listen()
    with ExitStack() as turn:
        _waiting.append((folder, turn))
        turn.callback(_waiting.clear)
        yield


@cache
def _listen() -> None:
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    place = _written(event, arguments) if _waiting else None
    if place and Path(os.fsdecode(place)).resolve().is_relative_to(_waiting[0][0].resolve()):
        folder, turn = _waiting.pop()
        with suppress(PermissionError):  # Nothing can be overwritten in a read-only folder.
            os.lockf(turn.enter_context((folder / LOCK).open("a")).fileno(), os.F_LOCK, 0)


def _written(event: str, arguments: tuple[Any, ...]) -> Any:
    """Where an operation may write. Appending, as to a log, harms no other run."""
    match event, arguments:
        case "open", (path, _, flags) if not isinstance(path, int) and not flags & os.O_APPEND:
            return path if flags & (os.O_WRONLY | os.O_RDWR) else None
        case "subprocess.Popen", (_, _, folder, _):
            return folder or "."
        case "os.system", _:
            return "."
    return None
