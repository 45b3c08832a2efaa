"""Units as data products spell them, converted to metres, years and pascals."""

import re
from collections import Counter
from fractions import Fraction
from typing import Literal, TypeAlias

Quantity: TypeAlias = Literal["length", "speed", "rate", "hardness"]

FRESH_WATER_DENSITY = 1000.0
_DAY = 1 / 365.25

# Each spelling, as a multiple of a base unit.
_UNITS = {
    spelling: (size, base)
    for spellings, size, base in [
        ("m meter meters metre metres", 1.0, "m"),
        ("km kilometer kilometers kilometre kilometres", 1e3, "m"),
        ("cm", 1e-2, "m"),
        ("mm", 1e-3, "m"),
        ("a y yr yrs year years annum", 1.0, "yr"),
        ("month months", 1 / 12, "yr"),
        ("d day days", _DAY, "yr"),
        ("s sec second seconds", _DAY / 86400, "yr"),
        ("kg", 1.0, "kg"),
        ("pa", 1.0, "pa"),
        ("kpa", 1e3, "pa"),
        ("mpa", 1e6, "pa"),
    ]
    for spelling in spellings.split()
}
_POWERS: dict[Quantity, dict[str, float]] = {
    "length": {"m": 1},
    "speed": {"m": 1, "yr": -1},
    "rate": {"m": 1, "yr": -1},
    "hardness": {"pa": 1, "yr": 0.33},
}
_MASS_FLUX = {"kg": 1, "m": -2, "yr": -1}
EXAMPLES: dict[Quantity, str] = {
    "length": "'m' or 'km'",
    "speed": "'m/yr', 'm/day' or 'm s-1'",
    "rate": "'m/yr' (of ice), 'm w.e./yr', 'kg m-2 yr-1' or 'kg m-2 s-1'",
    "hardness": "'Pa yr^(1/3)' or 'Pa s^(1/3)'",
}

_WATER = re.compile(r"(?:\b|(?<=m))(?:w\.? ?e(?:q|\b)\.?|(?:of )?water(?: eq\w*\.?)?)")
_ICE = re.compile(r"\b(?:i\.?e\b\.?|(?:of )?ice(?: eq\w*\.?)?)")
_DENOMINATOR = re.compile(r"/ *\((.*?)\)")
_TERM = re.compile(r"[ .*]*(/?) *([a-z]+)(?:\^|\*\*)?[({]?(-?\d+(?:/[1-9]|\.\d+)?)?[)}]?[ .]*")


def conversion(units: str, quantity: Quantity, density: float = 917.0) -> float | None:
    """The factor that takes `units` to ours, or None if they are not units of that quantity.

    A rate given as a mass or as water becomes a thickness of material with this `density`.
    """
    text = units.lower().replace("_", " ").replace(" per ", "/")
    text = text.translate(str.maketrans("⁻−¹²·", "--12 "))
    text = _DENOMINATOR.sub(lambda match: "/" + "/".join(match[1].split()), text)
    text, as_water = _WATER.subn(" ", _ICE.sub(" ", text))
    size, powers = _parse(text)
    if quantity == "rate" and powers == _MASS_FLUX:
        return size / density
    if powers != _POWERS[quantity]:
        return None
    return size * FRESH_WATER_DENSITY / density if as_water else size


def _parse(text: str) -> tuple[float, dict[str, float]]:
    """A product of units as a size and the powers of the base units; no powers if unreadable."""
    terms = _TERM.findall(text)
    if _TERM.sub("", text).strip() or any(name not in _UNITS for _, name, _ in terms):
        return 1.0, {}
    size, hundredths = 1.0, Counter[str]()
    for divided, name, exponent in terms:
        power = float(Fraction(exponent or 1).limit_denominator(10)) * (-1 if divided else 1)
        multiple, base = _UNITS[name]
        size *= multiple**power
        hundredths[base] += round(100 * power)
    return size, {base: count / 100 for base, count in hundredths.items() if count}
