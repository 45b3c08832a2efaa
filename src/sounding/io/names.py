"""Users' names, spelt so that NetCDF takes them."""

import unicodedata
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, unquote

import xarray as xr

_QUOTED = "quoted_"


def storable(name: str) -> str:
    """NetCDF refuses some names, such as those with a slash, and respells loose accents."""
    legal = name[:1].isalnum() and name.isprintable() and "/" not in name and name == name.strip()
    if legal and unicodedata.is_normalized("NFC", name) and not name.startswith(_QUOTED):
        return name
    return _QUOTED + quote(name, safe="")


def original(name: str) -> str:
    return unquote(name.removeprefix(_QUOTED)) if name.startswith(_QUOTED) else name


def respelt(data: xr.Dataset, rule: Callable[[str], str]) -> xr.Dataset:
    """With `storable` or `original` applied to every variable and dimension."""
    names: dict[Any, str] = {name: rule(str(name)) for name in {*data.variables, *data.dims}}
    return data.rename({old: new for old, new in names.items() if old != new})
