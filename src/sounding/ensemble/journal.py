"""Journals: the append-only files in which runs are recorded.

A journal has one writer for its whole life, so it needs no lock on any file system. Each line of
NAME.log holds, between tabs, a checksum, a run's key, a JSON record, and the inputs as JSON. The
record points to the outputs in NAME.f64. A torn line fails its checksum and is ignored.
"""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from uuid import uuid4
from zlib import crc32


class Journal:
    def __init__(self, folder: Path) -> None:
        self.name = uuid4().hex[:16]
        self._values = (folder / f"{self.name}.f64").open("xb", buffering=0)
        self._lines = (folder / f"{self.name}.log").open("xb", buffering=0)

    def append(self, key: str, record: dict[str, Any], inputs: str, values: bytes) -> None:
        """After an OSError the journal may end in a torn line, and must be closed."""
        if values:
            record = record | {"values": [self._values.tell(), len(values), crc32(values)]}
            _write(self._values, values)
        line = f"{key}\t{json.dumps(record, separators=(',', ':'))}\t{inputs}\n".encode()
        _write(self._lines, b"%08x\t%s" % (crc32(line), line))

    def sync(self) -> None:
        os.fsync(self._values.fileno())
        os.fsync(self._lines.fileno())

    def close(self) -> None:
        self._values.close()
        self._lines.close()


def _write(file: Any, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]


def lines_of(path: Path, positions: dict[str, int]) -> Iterator[tuple[str, bytes]]:
    """The key and record of each sound line past this journal's position, which moves on."""
    with path.open("rb") as file:
        position = file.seek(positions.get(path.stem, 0))
        for line in file:
            if not line.endswith(b"\n"):
                break  # Its writer may be halfway through it.
            positions[path.stem] = position = position + len(line)
            if line[:8] == b"%08x" % crc32(line[9:]):
                _, key, record, _ = line.split(b"\t", 3)
                yield key.decode(), record


def values_of(file: Any, record: dict[str, Any]) -> bytes | None:
    """A record's outputs from the open NAME.f64, or None if they are damaged."""
    if "values" not in record:
        return b""
    start, length, checksum = record["values"]
    file.seek(start)
    values = file.read(length)
    return values if len(values) == length and crc32(values) == checksum else None
