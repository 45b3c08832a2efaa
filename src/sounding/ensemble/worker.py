"""A worker process: it takes one call at a time on standard input, and answers it.

If the driver dies, the worker finishes the call in hand, which records its run, and then exits.
"""

import contextlib
import faulthandler
import os
import pickle
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

import cloudpickle

from sounding.errors import InputError


@dataclass(frozen=True)
class Task:
    """A function packed for workers, each of which unpacks it once and keeps it."""

    token: str
    packed: bytes
    search_path: list[str]
    folder: Path

    @classmethod
    def of(cls, function: Callable[[Any], Any]) -> Self:
        try:
            packed = cloudpickle.dumps(function)
        except (TypeError, ValueError, pickle.PicklingError) as error:
            remedy = "Define it in a module of its own, or open its files and libraries inside it"
            raise InputError(f"the model cannot be sent to a worker ({error})", remedy) from error
        return cls(uuid4().hex, packed, [str(Path(p).absolute()) for p in sys.path], Path.cwd())

    def unpack(self) -> Callable[[Any], Any]:
        sys.path[:0] = [entry for entry in self.search_path if entry not in sys.path]
        with contextlib.suppress(OSError):
            os.chdir(self.folder)
        return pickle.loads(self.packed)


def serve() -> None:
    calls, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # A model that reads or prints must not touch the conversation with the driver.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    faulthandler.enable()
    function: Any = None
    with contextlib.suppress(EOFError, BrokenPipeError, pickle.UnpicklingError), answers:
        while True:
            task, item = pickle.load(calls)
            try:
                function = task.unpack() if task else function
                answer = cloudpickle.dumps((function(pickle.loads(item)), None))
            except Exception as error:
                error.add_note(f"In the worker:\n{traceback.format_exc()}")
                answer = cloudpickle.dumps((None, error))
            answers.write(answer)
            answers.flush()
