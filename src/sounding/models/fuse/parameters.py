"""FUSE's parameters: what each means, which options use it, and its prior."""

from collections.abc import Iterable, Mapping
from math import inf
from typing import Any, NamedTuple

import numpy as np

from sounding.errors import InputError, suggest
from sounding.models.fuse.structure import Structure
from sounding.problem.distributions import LogUniform, Uniform
from sounding.problem.prior import Prior


class Parameter(NamedTuple):
    """`span` is that of the prior, or None if it stays at `default`."""

    alias: str  # Its name in the Fortran model.
    unit: str
    default: float
    span: tuple[float, float] | None
    limits: tuple[float, float]  # Outside these the equations make no sense.
    options: str = ""  # Those that use it, if not all.
    logarithmic: bool = False


_SIZE, _RATE, _SHARE, _POWER, _ANY = (0.01, inf), (0, inf), (0.001, 0.999), (1, 50), (-inf, inf)
_MOST, _FLUX, _SNOW = (0.05, 0.95), "mm day-1", "temp_index"
_DRAINED, _INDEXED = "perc_f2sat perc_w2sat", "unlimpow_2 tmdl_param"
_POWERED, _TANKS = "unlimpow_2 fixedsiz_2", "tens2pll_2"
_P = Parameter

PARAMETERS = {
    "rain_offset": _P("RFERR_ADD", _FLUX, 0, (-10, 10), _ANY, "additive_e"),
    "rain_multiplier": _P("RFERR_MLT", "1", 1, (0.5, 1.5), _RATE, "multiplc_e"),
    "upper_capacity": _P("MAXWATR_1", "mm", 100, (25, 500), _SIZE, "", True),
    "lower_capacity": _P("MAXWATR_2", "mm", 1000, (50, 5000), _SIZE, "", True),
    "tension_share": _P("FRACTEN", "1", 0.5, _MOST, _SHARE),
    "recharge_share": _P("FRCHZNE", "1", 0.5, _MOST, _SHARE, "tension2_1"),
    "primary_share": _P("FPRIMQB", "1", 0.5, _MOST, _SHARE, _TANKS),
    "upper_roots": _P("RTFRAC1", "1", 0.75, _MOST, (0, 1), "rootweight"),
    "percolation_rate": _P("PERCRTE", _FLUX, 100, (0.1, 1000), _RATE, _DRAINED, True),
    "percolation_exponent": _P("PERCEXP", "1", 5, (1, 20), _POWER, _DRAINED, True),
    "demand_multiplier": _P("SACPMLT", "1", 10, (1, 250), _RATE, "perc_lower", True),
    "demand_exponent": _P("SACPEXP", "1", 5, (1, 5), _POWER, "perc_lower"),
    "tank_share": _P("PERCFRAC", "1", 0.5, _MOST, (0, 1), _TANKS),
    "interflow_rate": _P("IFLWRTE", _FLUX, 500, (0.1, 1000), _RATE, "intflwsome", True),
    "baseflow_rate": _P("BASERTE", _FLUX, 50, (0.1, 1000), _RATE, _POWERED, True),
    "baseflow_exponent": _P("QB_POWR", "1", 5, (1, 10), _POWER, f"{_POWERED} tmdl_param", True),
    "depletion": _P("QB_PRMS", "day-1", 0.01, (0.001, 0.25), _RATE, "unlimfrc_2", True),
    "primary_depletion": _P("QBRATE_2A", "day-1", 0.025, (0.001, 0.25), _RATE, _TANKS, True),
    "secondary_depletion": _P("QBRATE_2B", "day-1", 0.01, (0.001, 0.25), _RATE, _TANKS, True),
    "largest_area": _P("SAREAMAX", "1", 0.25, (0.01, 0.95), (0, 1), "prms_varnt", True),
    "area_exponent": _P("AXV_BEXP", "1", 0.3, (0.01, 3), (0, 50), "arno_x_vic", True),
    "index_mean": _P("LOGLAMB", "1", 7.5, (5, 10), (4, 15), _INDEXED),
    "index_shape": _P("TISHAPE", "1", 3, (2, 5), (1, 7), _INDEXED),
    "delay": _P("TIMEDELAY", "day", 0.9, (0.05, 5), (1e-4, 20), "rout_gamma", True),
    "initial_fill": _P("", "1", 0.25, None, (0, 1)),
    "melt_temperature": _P("MBASE", "degC", 1, (-1, 3), _ANY, _SNOW),
    "melt_factor": _P("MFMAX", "mm degC-1 day-1", 4.2, (1, 8), _RATE, _SNOW),
    "winter_melt_share": _P("", "1", 2.4 / 4.2, (0.05, 1), (0, 1), _SNOW),
    "snow_temperature": _P("PXTEMP", "degC", 1, (-2, 5), _ANY, _SNOW),
    "sleet_range": _P("", "degC", 0, (1, 8), _RATE, _SNOW),
    "precipitation_gradient": _P("OPG", "km-1", 0.5, (0, 2.5), _RATE, "bands"),
    "lapse_rate": _P("LAPSE", "degC km-1", -5, (-7, -4), _ANY, "bands"),
}
DEFAULTS = {name: float(parameter.default) for name, parameter in PARAMETERS.items()}
_NAMES = {parameter.alias: name for name, parameter in PARAMETERS.items() if parameter.alias}


def used_by(options: Iterable[str]) -> list[str]:
    chosen = set(options)
    return [n for n, p in PARAMETERS.items() if not p.options or chosen & set(p.options.split())]


def checked(changes: Mapping[str, Any]) -> Prior:
    """A user's distributions, by our names or the Fortran model's, if they are within limits."""
    prior = Prior(**{_NAMES.get(name.upper(), name): law for name, law in changes.items()})
    for name, law in prior.items():
        if name not in PARAMETERS:
            raise InputError(f"FUSE has no parameter '{name}'", suggest(name, PARAMETERS))
        # Tails further out than these are too rare to matter, and only make a run fail.
        require_within_limits(name, law.from_normal(np.array([[-3.5], [3.5]])[:, : law.size]))
    return prior


def require_within_limits(name: str, values: Iterable[Any]) -> None:
    low, high = PARAMETERS[name].limits
    for value in values:
        if isinstance(value, str) or not low <= value <= high:
            shown = value if isinstance(value, str) else f"{value:.3g}"
            raise InputError(f"{name} cannot be {shown}", f"Keep it between {low:g} and {high:g}")


def default_laws(structure: Structure) -> dict[str, Any]:
    laws = {
        name: (LogUniform if p.logarithmic else Uniform)(*p.span, unit=p.unit)
        for name, p in PARAMETERS.items()
        if p.span
    }
    if structure.lower == "unlimpow_2":
        # Its law divides the rate by some 100,000, so that the usual range gives no baseflow.
        laws["baseflow_rate"] = LogUniform(1e3, 1e8, unit=_FLUX)
    if structure.lower == "unlimfrc_2" and not {"tmdl_param", "perc_lower"} & {*structure.options}:
        del laws["lower_capacity"]  # It would only set the first day's store.
    return laws
