"""Fortran namelists in which the variables named like inputs are replaced."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import f90nml

from sounding.errors import InputError

_SLOT = "@input:{}@"


@dataclass(frozen=True)
class NamelistTemplate:
    """An input is named as the variable is: `k`, `soil.k` with its group, `k(2)` or `layer%k`."""

    text: str
    file: Path

    def uses(self, names: Sequence[str]) -> set[str]:
        return {names[int(slot)] for slot in _parts(self, tuple(names))[1::2]}

    def fill(self, inputs: Mapping[str, Any]) -> str:
        parts, values = list(_parts(self, tuple(inputs))), list(inputs.values())
        parts[1::2] = [_literal(values[int(slot)]) for slot in parts[1::2]]
        return "".join(parts)


@cache
def _parts(template: NamelistTemplate, names: tuple[str, ...]) -> list[str]:
    """Fixed text alternating with positions among `names`, so that f90nml runs only once.

    The file is written afresh, because f90nml's patching in place garbles repeats such as 3*0.5.
    """
    try:
        groups = f90nml.reads(template.text)
    except (ValueError, AssertionError, StopIteration, IndexError) as error:
        raise InputError("is not a namelist", "Check its syntax", file=template.file) from error
    places = [(group, *place) for group, body in groups.items() for place in _places(body)]
    for position, name in enumerate(names):
        found = [place for place in places if name.lower() in (place[1], f"{place[0]}.{place[1]}")]
        if len(found) > 1:
            remedy = f"Name the input with its group, as in {found[0][0]}.{name}, or use a template"
            raise InputError(f"sets '{name}' {len(found)} times", remedy, file=template.file)
        for _, _, holder, key in found:
            holder[key] = _SLOT.format(position)
    written = io.StringIO()
    groups.write(written)
    return re.split("'" + _SLOT.format(r"(\d+)") + "'", written.getvalue())


def _places(body: f90nml.Namelist, prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
    """The name of each single value, with the container and the key that hold it."""
    for key, value in body.items():
        if isinstance(value, f90nml.Namelist):
            yield from _places(value, f"{prefix}{key}%")
        elif isinstance(value, list):
            start = body.start_index.get(key, [None])[0]
            for offset, item in enumerate(value):
                if not isinstance(item, list | dict):
                    yield (
                        f"{prefix}{key}({offset + (1 if start is None else start)})",
                        value,
                        offset,
                    )
        else:
            yield prefix + key, body, key


def _literal(value: Any) -> str:
    if isinstance(value, bool):
        return ".true." if value else ".false."
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else repr(value)
