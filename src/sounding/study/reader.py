"""From a TOML file to a validated study."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from sounding.errors import InputError
from sounding.study.registry import KINDS, look_up
from sounding.study.schema import Redo, Study


def read_study(path: Path, redo: Redo | None = None) -> Study:
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        remedy = "Give a study file, or make one with `sounding init`"
        raise InputError(f"cannot be read ({error.strerror})", remedy, file=path) from error
    except ValueError as error:
        raise InputError(f"is not TOML: {error}", "Correct it there", file=path) from error
    model = tables.get("model")
    if not isinstance(model, dict) or "kind" not in model:
        remedy = f"Add a [model] table whose kind is one of: {', '.join(KINDS)}"
        raise InputError("no model is named", remedy, file=path, place="model.kind")
    kind = look_up(KINDS, str(model["kind"]), "kind", file=path, place="model.kind")
    try:
        return kind.model_validate(
            tables, context={"folder": path.parent, "file": path, "redo": redo}
        )
    except ValidationError as error:
        raise _explain(error, tables, path) from error


def _explain(error: ValidationError, tables: dict[str, Any], path: Path) -> InputError:
    """The first fault. Where a key may take several forms, the one that came closest."""
    faults = [(_keys(fault["loc"], tables), fault) for fault in error.errors()]
    first = faults[0][0]
    keys, fault = max(
        (pair for pair in faults if pair[0][: len(first)] == first),
        key=lambda pair: (pair[1]["type"] == "value_error", len(pair[0])),
    )
    if fault["type"] == "missing":
        place = ".".join(map(str, [*keys, fault["loc"][-1]]))
        return InputError("is missing", "Add it", file=path, place=place)
    place = ".".join(map(str, keys))
    if fault["type"] == "value_error":
        return InputError(str(fault["ctx"]["error"]), file=path, place=place)
    return InputError(f"{fault['input']!r} is not allowed", fault["msg"], file=path, place=place)


def _keys(location: tuple[int | str, ...], node: Any) -> list[int | str]:
    """The parts of an error's location that are in the file; pydantic adds names of types."""
    keys = []
    for part in location:
        present = range(len(node)) if isinstance(node, list) else node
        if isinstance(node, dict | list) and part in present:
            keys.append(part)
            node = node[part]  # type: ignore[index]
    return keys
