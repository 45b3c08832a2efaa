"""The run store: a folder with a shelf for each version of the model.

Nothing in it is ever rewritten. docs/run-store.md describes the format.
"""

import errno
import fcntl
import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

import numpy as np

from sounding import __version__
from sounding.errors import ComputationError, InputError
from sounding.io.atomic import atomic
from sounding.typing import Array

FORMAT_VERSION = 1
_MARKER = "store.json"
_RESERVE_BYTES, _PROBE_BYTES = 2**21, 2**16
_BLOCK = 4096


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def given(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Without those left empty, so that a later release can add a setting and keep its runs."""
    return {name: value for name, value in settings.items() if value}


def spelt(inputs: Mapping[str, Array], rows: Array) -> Iterator[str]:
    """The inputs of each run as JSON, in one spelling: a run's key is the digest of it."""
    names = sorted(inputs)
    form = "{" + ",".join(json.dumps(name).replace("%", "%%") + ":%s" for name in names) + "}"
    for start in range(0, len(rows), _BLOCK):
        blocks = [inputs[name][rows[start : start + _BLOCK]] for name in names]
        for cells in zip(*map(_cells, blocks), strict=True):
            yield form % cells


def _cells(block: Array) -> Iterator[str]:
    plain = block.ndim == 1 and block.dtype.kind in "fiu"
    return map(repr if plain else json.dumps, block.tolist())


def unspelt(text: str) -> dict[str, Any]:
    return {k: np.array(v) if isinstance(v, list) else v for k, v in json.loads(text).items()}


def key_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def is_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def explaining_a_full_disk(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if not is_full(error):
            raise
        advice = "Finished runs are kept: free some space, and run again"
        raise ComputationError(
            f"the disk or quota that holds {folder} is full. {advice}."
        ) from error


def write_once(path: Path, value: Any) -> None:
    if not path.exists():
        with atomic(path) as scratch:
            scratch.write_text(json.dumps(value, indent=1), encoding="utf-8")


def open_store(folder: Path) -> None:
    """Make a store, or make sure that this release can use the one that is there."""
    _require_known_format(folder)
    write_once(folder / _MARKER, {"sounding_store": FORMAT_VERSION, **_provenance()})


def _require_known_format(folder: Path) -> None:
    try:
        version = json.loads((folder / _MARKER).read_bytes())["sounding_store"]
    except FileNotFoundError:
        return
    except NotADirectoryError as error:
        raise InputError("is a file", "Name a folder for the store", file=folder) from error
    except (ValueError, KeyError, TypeError) as error:
        remedy = "Name another folder for the store"
        raise InputError("Sounding did not write this", remedy, file=folder / _MARKER) from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"format {version} is from a later release", "Upgrade Sounding", file=folder
        )


def _provenance() -> dict[str, str]:
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return {"source": f"Sounding {__version__}", "created": now}


@dataclass(frozen=True)
class Shelf:
    """The runs of one version of a model."""

    folder: Path

    @classmethod
    def of(cls, store: Path, identity: Any) -> Self:
        _require_known_format(store)
        return cls(store.absolute() / digest_of(identity))

    def create(self, identity: Any) -> None:
        open_store(self.folder.parent)
        write_once(self.folder / "model.json", {"identity": identity, **_provenance()})
        self.journals.mkdir(exist_ok=True)
        (self.folder / "claims").touch()
        if not self._reserve.exists():
            with atomic(self._reserve) as scratch:
                scratch.write_bytes(np.random.default_rng().bytes(_RESERVE_BYTES))

    @property
    def journals(self) -> Path:
        return self.folder / "journals"

    def run_folder(self, key: str, attempt: int) -> Path:
        """Where a program's files are once it has exited with status 0, and not before."""
        return self.folder / "runs" / f"{key}-{attempt}"

    def write_note(self, digest: str, value: Any) -> None:
        """Keep what many records share, such as their layout."""
        write_once(self.folder / "notes" / f"{digest}.json", value)

    def note(self, digest: str) -> Any:
        with suppress(FileNotFoundError):
            return json.loads((self.folder / "notes" / f"{digest}.json").read_bytes())

    @contextmanager
    def claiming(self, keys: Iterable[str]) -> Iterator[None]:
        """Wait until no other process is making these runs. A claim ends with its process.

        Claims only save work, so a file system without locks is used without them.
        """
        try:
            claims = (self.folder / "claims").open("rb+")
        except FileNotFoundError as error:
            remedy = "Put the store on a file system that the workers share"
            raise InputError("a worker cannot see this", remedy, file=self.folder) from error
        with claims:
            with suppress(OSError):
                for position in sorted(int(key[:12], 16) for key in keys):
                    fcntl.lockf(claims, fcntl.LOCK_EX, 1, position)
            yield

    @property
    def _reserve(self) -> Path:
        return self.folder.parent / "reserve"

    def give_up_reserve(self) -> None:
        """Make room to record the runs in hand. Its absence also tells every worker to stop."""
        self._reserve.unlink(missing_ok=True)

    def require_reserve(self) -> None:
        if not self._reserve.exists():
            raise OSError(errno.ENOSPC, "No space left on device")

    def require_space(self) -> None:
        """Raise if the disk is full, since a run that fails then is not the model's failure."""
        probe = self.folder / f".probe-{uuid4().hex}"
        try:
            probe.write_bytes(bytes(_PROBE_BYTES))
        finally:
            probe.unlink(missing_ok=True)
        self.require_reserve()
