"""A tower's variables in one set of units, whatever the file's."""

import re

import numpy as np

from sounding.errors import InputError
from sounding.io.flux_columns import CARBON
from sounding.typing import Array

UNITS = {
    "temperature": "degC",
    "precipitation": "mm day-1",
    "shortwave": "W m-2",
    "vapour_deficit": "hPa",
    "co2": "ppm",
    "soil_temperature": "degC",
    **dict.fromkeys(CARBON, "g C m-2 day-1"),
    "et": "mm day-1",
    "soil_moisture": "m3 m-3",
}
# What a mean over a day or more can be on Earth.
LIMITS = {
    "temperature": (-90, 60),
    "precipitation": (0, 2000),
    "shortwave": (-20, 600),
    "vapour_deficit": (-5, 150),
    "co2": (100, 5000),
    "soil_temperature": (-90, 80),
    **dict.fromkeys(CARBON, (-60, 60)),
    "et": (-10, 30),
    "soil_moisture": (-0.05, 1),
}

_DAY = 86400
_WATER = {"mm": 1, "cm": 10, "m": 1000, "in": 25.4, "kg m-2": 1}
_CARBON = {"g m-2": 1, "kg m-2": 1000, "umol m-2": 12.011e-6, "mol m-2": 12.011}
# Amounts, which are for the row's step unless the unit says for how long.
_AMOUNTS: dict[str, Array] = {
    "precipitation": _WATER,
    "et": _WATER,
    **dict.fromkeys(CARBON, _CARBON),
}
_AMOUNTS["shortwave"] = {"MJ m-2": 1e6 / _DAY, "J m-2": 1 / _DAY, "umol m-2": 1 / 2.11 / _DAY}
_HEAT = {"C": (1, 0), "K": (1, -273.15), "F": (5 / 9, -160 / 9)}
_LEVELS: dict[str, Array] = {
    "temperature": _HEAT,
    "soil_temperature": _HEAT,
    "shortwave": {"W m-2": (1, 0)},
    "et": {"W m-2": (0.0353, 0)},
    "vapour_deficit": {"hPa": (1, 0), "mbar": (1, 0), "kPa": (10, 0), "Pa": (0.01, 0)},
    "co2": {"ppm": (1, 0), "ppmv": (1, 0), "umol mol-1": (1, 0)},
    "soil_moisture": {"m3 m-3": (1, 0), "cm3 cm-3": (1, 0), "1": (1, 0), "%": (0.01, 0)},
}
_RESPELT = [
    (r"degrees?|deg|°|\^|\*|(?<=mol) ?co2|(?<=mol) ?c\b|(?<=[^e]g) ?c\b|(?<=^g) ?c", ""),
    (r"/ *([a-z]+)(\d?)", lambda found: f"{found[1]}-{found[2] or 1}"),
    (r"[\s._]", ""),
    (r"^(c)elsius$|^(k)elvin$|^(f)ahrenheit$", lambda found: found[0][0]),
    (r"(?<!a)d-1$", "day-1"),
    (r"mo(n)?-1$", "month-1"),
    (r"hr?-1$(?<!month-1)", "hour-1"),
]


def converted(
    variable: str, values: Array, unit: str, step_days: Array, month_days: Array
) -> Array:
    """`values` in `UNITS`. Each row lasts `step_days`, in a month of `month_days`."""
    spelt = _plain(unit)
    for known, (scale, offset) in _LEVELS.get(variable, {}).items():
        if spelt == _plain(known):
            return values * scale + offset
    lengths = {"": step_days, "s-1": 1 / _DAY, "hour-1": 1 / 24, "day-1": 1, "month-1": month_days}
    for known, scale in _AMOUNTS.get(variable, {}).items():
        for per, days in lengths.items():
            if spelt == _plain(known) + per:
                return values * scale / days
    remedy = f"State one such as '{UNITS[variable]}' under `units`"
    raise InputError(f"'{unit}' is not a known unit of {variable}", remedy)


def usual_unit(variable: str, column: str, values: Array, subdaily: bool) -> str:
    """The networks' unit for a column that states none."""
    if variable in CARBON and subdaily:
        return "umol m-2 s-1"
    if variable == "precipitation":  # FLUXNET gives a daily rate in its monthly files too.
        return "mm day-1" if column in ("P_F", "P_ERA") and not subdaily else "mm"
    if variable == "et":
        return "W m-2" if column.startswith("LE") else "mm"
    if variable == "soil_moisture" and np.nanmax(values) > 1:
        return "%"
    return UNITS[variable]


def _plain(unit: str) -> str:
    text = unit.lower().replace(" per ", "/").translate(str.maketrans("µμ⁻−¹²³₂·", "uu--1232 "))
    for pattern, replacement in _RESPELT:
        text = re.sub(pattern, replacement, text)  # type: ignore[call-overload]
    return text
