"""Tables of a study file that bring their own steps, and their own share of the outputs."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import ValidationInfo

from sounding.errors import InputError, suggest
from sounding.io.results import Groups
from sounding.report.page import Report
from sounding.study.registry import look_up
from sounding.study.schema import Section, Step

if TYPE_CHECKING:
    from sounding.study.kinds.calibrated import CalibratedStudy


class Part(Section):
    """A method plugs into every kind of study as one of these, named in `registry.py`.

    After a failed check, the groups of later steps are missing from `results`.
    """

    replaces: ClassVar[tuple[str, ...]] = ()  # Tables whose work it does itself.
    samples: ClassVar[bool] = False  # Whether it wants an emulator of a slow simulator.
    emulates: ClassVar[bool] = False  # Whether it makes that emulator itself, for every part.

    def steps(self, study: "CalibratedStudy", out: Path) -> list[Step]:
        return []

    def findings(self, study: "CalibratedStudy") -> list[str]:
        """Lines for `sounding check`."""
        return []

    def summary(self, study: "CalibratedStudy", results: Groups) -> dict[str, Any]:
        return {}

    def report(self, study: "CalibratedStudy", results: Groups, report: Report) -> Report:
        """`report` is the page so far. `Report.led_by` puts a new answer first."""
        return report

    def files(self, study: "CalibratedStudy", results: Groups) -> dict[str, str]:
        return {}


def read_part(classes: Mapping[str, str], name: str, table: Any, info: ValidationInfo) -> Any:
    """The table, as the class that is registered under `name`."""
    if not isinstance(table, dict):
        raise InputError("is not a table", f"Write [{info.field_name}] on a line of its own")
    if name not in classes:
        raise InputError(f"unknown method '{name}'", suggest(name, classes))
    return look_up(classes, name, "method").model_validate(table, context=info.context)


def merged(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    nested = {
        key: merged(first[key], value)
        for key, value in second.items()
        if isinstance(value, dict) and isinstance(first.get(key), dict)
    }
    return first | second | nested
