"""[parameters]: two numbers are uniform, one is fixed, and a table is any other distribution."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator
from scipy import stats

from sounding.errors import InputError, suggest
from sounding.problem import distributions as laws

_FAMILIES: dict[str, Callable[..., Any]] = {
    "uniform": laws.Uniform,
    "log-uniform": laws.LogUniform,
    "normal": laws.Normal,
    "log-normal": laws.LogNormal,
    "integer": laws.Integer,
    "categorical": laws.Categorical,
    "fixed": laws.Fixed,
}
_BOUNDS = ("low", "high")


def unknown_of(given: Any) -> Any:
    match given:
        case dict():
            return _from_table(dict(given))
        case (bool() | int() | float() | str() as value) | [
            bool() | int() | float() | str() as value
        ]:
            return laws.Fixed(value)
        case [low, high] if _is_number(low) and _is_number(high):
            return laws.Uniform(low, high)
    remedy = 'Give [low, high], one fixed value, or a table such as { choices = ["a", "b"] }'
    raise InputError(f"{given} is not a distribution", remedy)


def _from_table(table: dict[str, Any]) -> Any:
    implied = "categorical" if "choices" in table else "fixed" if "value" in table else "uniform"
    name, unit = str(table.pop("distribution", implied)), str(table.pop("unit", ""))
    family, required, optional = _family(name)
    truncates = name not in ("categorical", "fixed") and "low" not in required
    allowed = [*required, *optional, *(_BOUNDS if truncates else ())]
    for key, value in table.items():
        if key not in allowed:
            remedy = suggest(key, [*allowed, "unit", "distribution"])
            raise InputError(f"'{name}' has no key '{key}'", remedy)
        _require_form(key, value)
    for key in (key for key in required if key not in table):
        raise InputError(f"'{name}' needs '{key}'", f"Give {' and '.join(required)}")
    bounds = {key: table.pop(key) for key in _BOUNDS if truncates and key in table}
    unknown = family(**table, unit=unit)
    return laws.Truncated(unknown, **bounds) if bounds else unknown


def _family(name: str) -> tuple[Callable[..., Any], list[str], list[str]]:
    """How to make a distribution, and the keys that it must and may have."""
    if name in _FAMILIES:
        arguments = inspect.signature(_FAMILIES[name]).parameters.values()
        required = [a.name for a in arguments if a.default is a.empty]
        return _FAMILIES[name], required, ["weights"] if name == "categorical" else []
    law = getattr(stats, name, None)
    if not isinstance(law, stats.rv_continuous | stats.rv_discrete):
        remedy = f"{suggest(name, _FAMILIES)}, or a name in scipy.stats"
        raise InputError(f"unknown distribution '{name}'", remedy)
    shapes = law.shapes.replace(",", " ").split() if law.shapes else []
    optional = ["loc", "scale"] if isinstance(law, stats.rv_continuous) else ["loc"]
    return lambda unit, **numbers: laws.Distribution(law(**numbers), unit=unit), shapes, optional


def _require_form(key: str, value: Any) -> None:
    match key:
        case "choices":
            fits, form = isinstance(value, list) and all(map(_is_plain, value)), "a list of labels"
        case "weights":
            fits, form = (
                isinstance(value, list) and all(map(_is_number, value)),
                "a list of numbers",
            )
        case "value":
            fits, form = _is_plain(value), "a number or text"
        case _:
            fits, form = _is_number(value), "a number"
    if not fits:
        raise InputError(f"{key} = {value!r} is not allowed", f"Give {form}")


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _is_plain(value: Any) -> bool:
    return isinstance(value, int | float | str)


Parameter = Annotated[Any, AfterValidator(unknown_of)]
