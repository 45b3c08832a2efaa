"""Results of steps, stored under a digest of everything that they depend on."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from sounding import __version__
from sounding.study.schema import Step


def cache_paths(steps: Sequence[Step], out: Path) -> dict[str, Path]:
    """Where each step's result is, or will be."""
    paths: dict[str, Path] = {}
    for step in steps:
        inputs = [__version__, step.settings, [paths[name].name for name in step.needs]]
        digest = hashlib.sha256(json.dumps(inputs, default=_identity).encode()).hexdigest()
        paths[step.name] = out / "cache" / f"{step.name}-{digest[:20]}.nc"
    return paths


def _identity(value: object) -> object:
    if isinstance(value, Path):
        with value.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return dict(value) if isinstance(value, BaseModel) else str(value)
