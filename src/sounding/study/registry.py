"""The kinds of study and the examples, by name. Each is imported only when it is used."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from sounding.errors import InputError, suggest

# Subclasses of `Study`.
KINDS = {
    "command": "sounding.study.kinds.command:CommandStudy",
    "python": "sounding.study.kinds.python:PythonStudy",
    "table": "sounding.study.kinds.table:TableStudy",
    "umbridge": "sounding.study.kinds.umbridge:UMBridgeStudy",
    "ice": "sounding.study.kinds.ice.study:IceStudy",
    "tem": "sounding.study.kinds.tem.study:TemStudy",
    "canopy": "sounding.study.kinds.canopy.study:CanopyStudy",
    "fuse": "sounding.study.kinds.fuse:FuseStudy",
    "soil-moisture": "sounding.study.kinds.soil_moisture.study:SoilMoistureStudy",
}

# Subclasses of `Part`: for each method of [calibrate] and of [forecast], and for other tables.
CALIBRATIONS = {
    "auto": "sounding.study.sections.automatic:Automatic",
    "history-matching": "sounding.study.sections.matching:MatchingSection",
    "smc": "sounding.study.sections.sampling:Sampling",
    "nuts": "sounding.study.sections.sampling:Sampling",
    "resampling": "sounding.study.sections.resampling:Resampling",
    "variational": "sounding.study.sections.adjoint:Assimilation",
}
FORECASTS = {
    "draws": "sounding.study.sections.forecast:Propagation",
    "bayes-linear": "sounding.study.sections.discrepancy:BayesLinearForecast",
}
PARTS = {"discrepancy": "sounding.study.sections.discrepancy:DiscrepancySection"}

# Functions that fill a folder with study.toml and its data.
EXAMPLES = {
    "command": "sounding.study.examples.own:write_command",
    "python": "sounding.study.examples.own:write_python",
    "table": "sounding.study.examples.own:write_table",
    "ice": "sounding.study.examples.ice:write",
    "tem": "sounding.study.examples.tem:write",
    "canopy": "sounding.study.examples.canopy:write",
    "fuse": "sounding.study.examples.fuse:write",
    "history-match": "sounding.study.examples.history_match:write",
    "soil-moisture": "sounding.study.examples.soil_moisture:write",
}


def look_up(table: Mapping[str, str], name: str, what: str, **where: Any) -> Any:
    if name not in table:
        raise InputError(f"unknown {what} '{name}'", suggest(name, table), **where)
    return resolve_name(table[name])
