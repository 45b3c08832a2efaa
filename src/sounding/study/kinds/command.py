"""kind = "command": an external program."""

from typing import Annotated, Literal

from pydantic import Field

from sounding.ensemble.command import Command
from sounding.io.output_files import OutputFile
from sounding.study.kinds.simulated import SimulatorStudy
from sounding.study.schema import InputFile, Section


class OutputSection(Section):
    file: str
    select: tuple[str, ...] = ()
    coordinate: str | None = None
    names: tuple[str, ...] = ()
    after: dict[str, str] = Field(default_factory=dict)
    instructions: InputFile | None = None
    format: str | None = None


class CommandModel(Section):
    kind: Literal["command"]
    command: list[str] | str
    outputs: str | OutputSection | Annotated[list[str | OutputSection], Field(min_length=1)]
    templates: dict[str, InputFile] = Field(default_factory=dict)
    namelists: dict[str, InputFile] = Field(default_factory=dict)
    files: tuple[str, ...] = ()
    launcher: tuple[str, ...] = ()
    setup: tuple[str, ...] = ()
    environment: dict[str, str] = Field(default_factory=dict)
    shell: bool = False


class CommandStudy(SimulatorStudy):
    model: CommandModel

    def simulator(self) -> Command:
        given = self.model.outputs
        listed = given if isinstance(given, list) else [given]
        outputs = [o if isinstance(o, str) else OutputFile(**dict(o)) for o in listed]
        settings = self.model.model_dump(exclude={"kind", "outputs"})
        return Command(**settings, outputs=outputs, folder=self.folder)
