"""The forcing files and the sources of a [discrepancy] table."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

from pydantic import PositiveFloat, TypeAdapter, ValidationError

from sounding.discrepancy import perturbations
from sounding.discrepancy.forcing_files import ForcingFile
from sounding.discrepancy.perturbations import Perturbation
from sounding.errors import InputError, suggest
from sounding.study.schema import InputFile, Section

KINDS: dict[str, Any] = {
    "rain": perturbations.RainNoise,
    "forcing": perturbations.ForcingNoise,
    "drift": perturbations.Drift,
    "initial": perturbations.InitialNoise,
    "state": perturbations.StateNoise,
    "time_step": perturbations.TimeStep,
}


class ForcingSection(Section):
    """`series` says which are in this file, where there are several."""

    file: InputFile
    series: tuple[str, ...] = ()
    time: str | None = None
    step: PositiveFloat | None = None
    names: tuple[str, ...] = ()
    missing: tuple[float, ...] = ForcingFile.missing  # type: ignore[assignment]

    def forcing(self) -> ForcingFile:
        return ForcingFile(self.file, self.time, self.step, self.names, self.missing)


def source_of(name: str, table: Mapping[str, Any], usual: Perturbation | None) -> Perturbation:
    """A table changes the `usual` source of its name. Otherwise its `kind`, or its name, counts."""
    keys = dict(table)
    named = keys.pop("kind", None)
    if usual is None or named is not None:
        named = str(named or (name if name in KINDS else "forcing"))
        if named not in KINDS:
            raise InputError(f"unknown kind '{named}'", suggest(named, KINDS))
    kind: Any = KINDS[named] if named else type(usual)
    known = [part.name for part in fields(kind)]
    for key in keys.keys() - known:
        raise InputError(f"unknown key '{key}'", suggest(key, ["kind", *known]))
    inherited = asdict(usual) if type(usual) is kind else {"series": name}  # type: ignore[call-overload]
    try:
        return TypeAdapter(kind).validate_python(inherited | keys)
    except ValidationError as error:
        [fault, *_] = error.errors()
        cause = fault.get("ctx", {}).get("error") or f"{fault['loc'][0]}: {fault['msg'].lower()}."
        raise InputError(str(cause)) from error
