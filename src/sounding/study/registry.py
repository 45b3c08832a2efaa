"""The kinds of study and the examples, by name. Each is imported only when it is used."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from sounding.errors import InputError, suggest

# Subclasses of `Study`.
KINDS = {"ice": "sounding.study.kinds.ice:IceStudy"}

# Functions that fill a folder with study.toml and its data.
EXAMPLES = {"ice": "sounding.study.examples.ice:write"}


def look_up(table: Mapping[str, str], name: str, what: str, **where: Any) -> Any:
    if name not in table:
        raise InputError(f"unknown {what} '{name}'", suggest(name, table), **where)
    return resolve_name(table[name])
