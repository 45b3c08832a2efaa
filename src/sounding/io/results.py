"""Stored results: NetCDF groups that carry a format version and are written atomically."""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeAlias

import xarray as xr

from sounding import __version__
from sounding.errors import InputError
from sounding.io.atomic import atomic

FORMAT_VERSION = 1

Groups: TypeAlias = Mapping[str, xr.Dataset]


def save(groups: Groups, path: str | Path, **provenance: str) -> None:
    """Write named datasets as the groups of one NetCDF file."""
    tree = xr.DataTree.from_dict(dict(groups))
    tree.attrs = {
        "Conventions": "CF-1.11 UGRID-1.0",
        "sounding_format": FORMAT_VERSION,
        "source": f"Sounding {__version__}",
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        **provenance,
    }
    with atomic(Path(path)) as scratch:
        try:
            tree.to_netcdf(scratch, engine="netcdf4")
        except RuntimeError as error:  # This is all that the NetCDF library says of a full disk.
            raise OSError(f"{path} cannot be written ({error}). Is the disk full?") from error


def load(path: str | Path) -> xr.DataTree:
    """Read a file that Sounding saved, whole, into memory."""
    try:
        with xr.open_datatree(path, engine="netcdf4", decode_timedelta=False) as stored:
            tree = stored.load()
    except OSError as error:
        problem = f"cannot be read ({error.strerror})"
        raise InputError(problem, "Give a file that Sounding saved", file=path) from error
    version = tree.attrs.get("sounding_format")
    if version is None:
        raise InputError("Sounding did not write this", "Open it with xarray", file=path)
    if version > FORMAT_VERSION:
        raise InputError(f"format {version} is from a later release", "Upgrade Sounding", file=path)
    return tree


def load_groups(path: str | Path, holding: str | None = None) -> dict[str, xr.Dataset]:
    """The inverse of `save`. A file that lacks the group `holding` is refused."""
    nodes = load(path).subtree_with_keys
    groups = {name: node.to_dataset() for name, node in nodes if not node.is_root}
    if holding and holding not in groups:
        raise InputError(f"holds no {holding}", "Give a file that does", file=path)
    return groups
