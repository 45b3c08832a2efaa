"""The files that a model depends on."""

import os
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

from sounding.ensemble.fingerprint import in_library
from sounding.errors import InputError
from sounding.io.text import file_digest

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib", "/usr/share/")


class Sources:
    """Files and folders that are part of a model, by the names that they have in its identity."""

    def __init__(self, named: dict[str, Path]) -> None:
        self._files = dict(pair for name, path in named.items() for pair in _within(name, path))
        self._stamps = {path: _stamp(path) for path in self._files.values()}

    def digests(self) -> dict[str, str]:
        return {name: file_digest(path) for name, path in self._files.items()}

    def require_unchanged(self) -> None:
        """Or else a run of the new model would be filed under the old one."""
        _require_unchanged(self._stamps)


def _require_unchanged(stamps: Mapping[Path, object]) -> None:
    for path, stamp in stamps.items():
        if _stamp(path) != stamp:
            remedy = (
                "Leave it alone during a run; nor may the model write to a file that it is given"
            )
            raise InputError("changed while the model was running", remedy, file=path)


def _within(name: str, path: Path) -> Iterator[tuple[str, Path]]:
    if path.is_file():
        yield name, path
    elif not path.is_dir():
        raise InputError("does not exist", "Check the path", file=path)
    for folder, folders, files in os.walk(path, followlinks=True):
        folders[:] = [child for child in folders if child != "__pycache__"]
        for file in filter(Path.is_file, (Path(folder, file) for file in files)):
            yield f"{name}/{file.relative_to(path)}", file


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_size, status.st_mtime_ns


class Reads:
    """Files that Python code opens to read, such as forcing that nobody remembered to list.

    A file written since `since` is taken for the model's own scratch work.
    """

    _opened: ClassVar[set[str] | None] = None
    _hooked: ClassVar[bool] = False

    def __init__(self, folder: Path) -> None:
        self.folder, self.since = folder, time.time_ns()
        self.digests: dict[str, str] = {}
        self._stamps: dict[Path, object] = {}

    def require_unchanged(self) -> None:
        _require_unchanged(self._stamps)

    @contextmanager
    def watching(self) -> Iterator[None]:
        if not Reads._hooked:
            sys.addaudithook(_audit)
            Reads._hooked = True
        Reads._opened = opened = set[str]()
        try:
            yield
        finally:
            Reads._opened = None
            self._keep(opened)

    def _keep(self, opened: Iterable[str]) -> None:
        for path in (_source(self.folder / name) for name in opened):
            inside = path.is_relative_to(self.folder)
            label = str(path.relative_to(self.folder) if inside else path)
            if label in self.digests or in_library(str(path)) or label.startswith(_SYSTEM):
                continue
            if (
                path.is_file()
                and ".cache" not in Path(label).parts
                and path.stat().st_ctime_ns < self.since  # A copy may keep a future st_mtime.
            ):
                self._stamps[path], self.digests[label] = _stamp(path), file_digest(path)


def _source(path: Path) -> Path:
    """Python opens only the compiled copy of a module that it has seen before."""
    if path.parent.name == "__pycache__":
        return path.parent.with_name(f"{path.name.partition('.')[0]}.py")
    return path


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and Reads._opened is not None:
        path, _, flags = arguments
        if not isinstance(path, int) and not flags & (os.O_WRONLY | os.O_RDWR):
            Reads._opened.add(os.fsdecode(path))
