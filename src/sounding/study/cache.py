"""Results of steps, stored under a digest of everything that they depend on."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray as xr
from pydantic import BaseModel

from sounding import __version__
from sounding.io.text import file_digest
from sounding.problem.observations import Observed
from sounding.study.schema import Step


def cache_paths(steps: Sequence[Step], out: Path) -> dict[str, Path]:
    """Where each step's result is, or will be. After a tally, that depends on the runs."""
    paths: dict[str, Path] = {}
    versions: dict[str, str] = {}
    for step in steps:
        inputs = [__version__, step.settings, [versions[name] for name in step.needs]]
        paths[step.name] = out / "cache" / f"{step.name}-{digest(inputs)}.nc"
        versions[step.name] = _contents(paths[step.name]) if step.tally else paths[step.name].name
    return paths


def digest(settings: object) -> str:
    return hashlib.sha256(json.dumps(settings, default=_identity).encode()).hexdigest()[:20]


def _contents(path: Path) -> str:
    if not path.exists():
        return ""
    with xr.open_datatree(path, engine="netcdf4", decode_timedelta=False) as tree:
        return " ".join(node.attrs.get("digest", "") for node in tree.subtree)


def _identity(value: object) -> object:
    if isinstance(value, Path):
        return file_digest(value)
    if isinstance(value, Observed):
        return vars(value)
    if isinstance(value, xr.DataArray):
        return [value.values, {str(name): axis.values for name, axis in value.coords.items()}]
    if isinstance(value, np.ndarray):  # Its text leaves out the middle of a long one.
        plain = value.astype(str) if value.dtype == object else value
        return [value.shape, hashlib.sha256(plain.tobytes()).hexdigest()]
    return dict(value) if isinstance(value, BaseModel) else str(value)
