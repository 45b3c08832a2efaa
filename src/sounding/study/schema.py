"""What every kind of study is made of."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    PrivateAttr,
    ValidationInfo,
    model_validator,
)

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

    A step with a `tally` keeps its own store, so it is computed every time, and `tally` gives its
    state and progress. Steps that need it are cached by the `digest` attribute of its groups.
    """

    name: str
    description: str
    settings: object
    compute: Callable[[Groups], Groups]
    needs: tuple[str, ...] = ()
    tally: Callable[[], tuple[str, str]] | None = None


@dataclass(frozen=True)
class Redo:
    """What the user asks to have done again: failed runs, or the reading of outputs."""

    retry: bool = False
    reread: bool = False


class Study(Section, ABC):
    """A whole study file. Each kind of model subclasses it with its own sections."""

    _context: dict[str, Any] = PrivateAttr()
    xla_flags: ClassVar[str] = ""  # What the command adds to XLA_FLAGS for this kind.

    def model_post_init(self, context: Any) -> None:
        self._context = context or {}

    @property
    def file(self) -> Path | None:
        return self._context.get("file")

    @property
    def folder(self) -> Path:
        return self._context.get("folder", Path())

    @property
    def redo(self) -> Redo:
        return self._context.get("redo") or Redo()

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

    def files(self, results: Groups) -> dict[str, str]:
        """The text of any other files for the output folder, by name."""
        return {}
