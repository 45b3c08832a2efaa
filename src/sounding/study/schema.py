"""What every kind of study is made of."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo, model_validator

from sounding.errors import suggest
from sounding.io.results import Groups
from sounding.report.page import Report


def _existing(path: Path, info: ValidationInfo) -> Path:
    found = ((info.context or {}).get("folder", Path()) / path.expanduser()).resolve()
    if not found.is_file():
        raise ValueError(f"there is no file {found}. Give a path relative to the study file")
    return found


InputFile = Annotated[Path, AfterValidator(_existing)]


class Section(BaseModel):
    """A table of the study file. A key that it does not know is an error."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _only_known_keys(cls, table: Any) -> Any:
        for key in table if isinstance(table, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'. {suggest(key, cls.model_fields)}")
        return table


@dataclass(frozen=True)
class Step:
    """A unit of work, cached by its settings and by those of the steps that it needs.

    `settings` holds everything that affects the result; a path in it stands for the file's
    contents. `compute` gets the groups that earlier steps made, and returns its own.
    """

    name: str
    description: str
    settings: object
    compute: Callable[[Groups], Groups]
    needs: tuple[str, ...] = ()


class Study(Section, ABC):
    """A whole study file. Each kind of model subclasses it with its own sections."""

    @abstractmethod
    def steps(self, out: Path) -> list[Step]:
        """The steps that the file asks for, in order. `out` is the output folder."""

    @abstractmethod
    def check(self) -> list[str]:
        """Read every input and try the model once. Return what was found, a line for each fact."""

    @abstractmethod
    def summary(self, results: Groups) -> dict[str, Any]:
        """The contents of summary.json. Steps after a failed check are missing from `results`."""

    @abstractmethod
    def report(self, results: Groups) -> Report:
        """The contents of report.html."""
