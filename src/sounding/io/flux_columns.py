"""Which column of a flux-tower file holds which variable."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from sounding.errors import InputError, suggest

WEATHER = ("temperature", "precipitation", "shortwave", "vapour_deficit", "co2", "soil_temperature")
CARBON = ("nee", "gpp", "reco")
MEASURED = (*CARBON, "et", "soil_moisture")

# FLUXNET's name comes first, then AmeriFlux's, REddyProc's and plain words.
_NAMES = {
    "temperature": "TA temperature air_temperature temp tair tmean tavg tas t2m",
    "precipitation": "P precipitation precip prcp prec ppt rain rainfall pr",
    "shortwave": "SW_IN shortwave rg swdown sw solar_radiation radiation srad rsds",
    "vapour_deficit": "VPD vapour_deficit vapor_deficit",
    "co2": "CO2",
    "soil_temperature": "TS soil_temperature tsoil",
    "nee": "NEE FC",
    "gpp": "GPP",
    "reco": "RECO respiration ter er",
    "et": "LE et evapotranspiration",
    "soil_moisture": "SWC soil_moisture soil_water sm",
}
_FILLED = ("_F", "_F_MDS", "_PI_F", "_PI", "", "_ERA")
_POSITION = r"(_\d(_\d+_(\d+|A))?)?"
_USUAL_VARIANTS = ("VUT_REF", "CUT_REF", "U50", "uStar")
_ANY_VARIANT = re.compile(r"(?:NEE|GPP|RECO)_(?:[ND]T_)?([VC]UT_[A-Z0-9]+|U\d\d)(?:_F)?", re.I)
_WITH_UNIT = re.compile(r"(.+?)\s*[(\[](.*)[)\]]")


@dataclass(frozen=True)
class Choices:
    """How to read a tower's files. See `read_flux`."""

    partitioning: Literal["night", "day"] = "night"
    variant: str | None = None
    quality: float = 0.5
    calm: float = 0.2
    site: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in (*self.columns, *self.units):
            if name not in _NAMES and name != "time":
                raise InputError(f"'{name}' is not a tower's variable", suggest(name, _NAMES))
        if self.partitioning not in ("night", "day"):
            raise InputError(f"no partitioning '{self.partitioning}'", "Give 'night' or 'day'")
        if not 0 <= self.quality <= 1:
            raise InputError(f"a quality of {self.quality} is no share", "Give one from 0 to 1")


def name_and_unit(header: str) -> tuple[str, str]:
    """'Air temperature (K)' is AIR_TEMPERATURE, in K."""
    found = _WITH_UNIT.fullmatch(header.strip())
    name, unit = found.groups() if found else (header.strip(), "")
    return re.sub(r"[\s.]+", "_", name).upper(), unit


def candidates(variable: str, headers: Iterable[str], choices: Choices) -> list[str]:
    """The columns that may hold a variable, best first: filled before raw, shallow before deep."""
    names = {header: name_and_unit(header)[0] for header in sorted(headers)}
    if chosen := choices.columns.get(variable):
        return [header for header, name in names.items() if name == name_and_unit(chosen)[0]]
    patterns = [
        re.compile(re.escape(stem + filled) + _POSITION, re.IGNORECASE)
        for stem in _stems(variable, choices)
        for filled in _FILLED
    ]
    return [header for p in patterns for header, name in names.items() if p.fullmatch(name)]


def variants_in(headers: Iterable[str]) -> list[str]:
    return sorted({found[1] for header in headers if (found := _ANY_VARIANT.fullmatch(header))})


def flag_of(column: str, headers: Iterable[str]) -> str | None:
    """The column of quality flags that goes with this one."""
    name = name_and_unit(column)[0].replace("LE_CORR", "LE_F_MDS")
    return next((h for h in headers if h.upper() in (f"{name}_QC", f"{name}QC")), None)


def _stems(variable: str, choices: Choices) -> list[str]:
    plain = _NAMES[variable].split()
    if variable not in CARBON:
        return plain
    methods = {"night": ["_NT", ""], "day": ["_DT"]}[choices.partitioning]
    variants = [f"_{v}" for v in ([choices.variant] if choices.variant else _USUAL_VARIANTS)]
    return [
        name + method + variant
        for name in plain
        for variant in variants + [""] * (choices.variant is None)
        for method in ([""] if variable == "nee" else methods)
    ]
