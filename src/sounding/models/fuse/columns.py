"""Which column of a catchment's table holds what, and in which unit."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from sounding.errors import InputError, suggest
from sounding.io.flux_columns import name_and_unit
from sounding.io.flux_units import converted
from sounding.typing import Array

# Best first. They cover CAMELS and its national editions, Caravan, FUSE, airGR and WALRUS.
NAMES = {
    "precipitation": "precipitation precip prcp prec ppt pr p rainfall rain "
    "total_precipitation_sum",
    "potential_evaporation": "potential_evaporation potential_evapotranspiration pet etpot etp "
    "pe ep et0 eto evap e potential_evaporation_sum_fao_penman_monteith",
    "temperature": "temperature temp tair tmean tavg tas t air_temperature temperature_2m_mean",
    "highest_temperature": "tmax temperature_max",
    "lowest_temperature": "tmin temperature_min",
    "flow": "flow obs_run q_obs qobs streamflow discharge_spec discharge qmm q runoff",
}
SIMULATED = {"SWE", "RAIM", "ET", "MOD_RUN"}  # By Snow-17 and SAC-SMA, in CAMELS's model output.

_CUBIC_METRES_A_SECOND = {
    **dict.fromkeys(["m3s", "cms", "cumec", "cumecs", "m3sec"], 1.0),
    **dict.fromkeys(["cfs", "ft3s", "cusecs", "ft3sec"], 0.3048**3),
    **dict.fromkeys(["ls", "lps"], 1e-3),
    **dict.fromkeys(["m3h", "m3hr", "m3hour"], 1 / 3600),
    **dict.fromkeys(["m3d", "m3day"], 1 / 86400),
    **dict.fromkeys(["mld", "mlday"], 1000 / 86400),
}


class Column(NamedTuple):
    header: str
    unit: str


def find(variable: str, headers: Iterable[str], chosen: Mapping[str, str]) -> Column | None:
    """A header may end in its unit, as in 'Q (m3/s)' or 'Q_m3s'."""
    parts = {header: name_and_unit(header) for header in headers}
    if variable in chosen:
        wanted = chosen[variable].upper()
        named = [h for h, (name, _) in parts.items() if wanted in (h.upper(), name)]
        return Column(named[0], parts[named[0]][1]) if named else None
    for stem in NAMES[variable].upper().split():
        for header, (name, unit) in parts.items():
            ending = name.removeprefix(f"{stem}_").lower().replace("_", "/")
            if name == stem:
                return Column(header, unit)
            if name.startswith(f"{stem}_") and _is_unit(variable, ending):
                return Column(header, ending)
    return None


def _is_unit(variable: str, text: str) -> bool:
    with suppress(InputError):
        standard(variable, 1.0, text, step=1.0, area=1.0)
        return len(text) > 1 or "temperature" in variable
    return False


def standard(variable: str, values: Array, unit: str, step: float, area: float | None) -> Array:
    """Temperatures in °C, and water in mm a step. `step` is in days and `area` in km²."""
    if "temperature" in variable:
        return converted("temperature", values, unit or "C", step, 30)
    spelt = re.sub(r"-1|per|[\s/^*._·]", "", unit.lower().replace("³", "3").replace("⁻¹", ""))
    if variable == "flow" and spelt in _CUBIC_METRES_A_SECOND:
        if area is None:
            raise InputError(f"the flow is in {unit}", "Give the catchment's `area` in km2")
        return values * (_CUBIC_METRES_A_SECOND[spelt] * 86.4 * step / area)
    if unit.lower() in ("", "mm"):
        return values
    try:
        return converted("precipitation", values, unit, step, 30) * step
    except InputError:
        volumes = ", 'm3/s', 'l/s', 'cfs' or 'ML/day'" if variable == "flow" else " or 'in'"
        remedy = f"State one under `units`, such as 'mm' (a step), 'mm/day', 'mm/h'{volumes}"
        raise InputError(f"'{unit}' is not a known unit of {variable}", remedy) from None


def require_variables(names: Iterable[str]) -> None:
    for name in (name for name in names if name not in (*NAMES, "time")):
        raise InputError(f"'{name}' is not a catchment's variable", suggest(name, [*NAMES, "time"]))
