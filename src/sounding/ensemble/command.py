"""An external program, started in a fresh folder for each run."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from sounding.ensemble.launch import Launch
from sounding.ensemble.model import Inputs, Program
from sounding.ensemble.pool import ending
from sounding.ensemble.result import MAX_LOG, Result
from sounding.ensemble.store import digest_of, given
from sounding.ensemble.watching import Sources
from sounding.errors import InputError
from sounding.io.namelists import NamelistTemplate
from sounding.io.output_files import OutputFile
from sounding.io.outputs import Outputs
from sounding.io.pest_instructions import Instructions
from sounding.io.templates import Template, read_template, source_of

LOG = "sounding.log"
_PROGRAM = ""  # The executable's name among the model's files, which no listed file can have.
_STOPPED = (-15, -9, 128 + 15, 128 + 9)


class Command(Program):
    """A program, the files that give it its inputs, and those that hold its outputs.

    `templates` and `namelists` map each file to write to its source. `files` are linked into each
    run's folder, as is any file that the command names. `launcher` is a prefix such as mpirun, and
    `setup` has shell lines such as `module load`. Paths start from `folder`.
    """

    def __init__(
        self,
        command: Sequence[str] | str,
        *,
        outputs: str | OutputFile | Sequence[str | OutputFile],
        templates: Mapping[str, str | Path] | None = None,
        namelists: Mapping[str, str | Path] | None = None,
        files: Iterable[str | Path] = (),
        launcher: Sequence[str] = (),
        setup: Sequence[str] = (),
        environment: Mapping[str, str] | None = None,
        shell: bool = False,
        folder: str | Path = ".",
    ) -> None:
        self.folder, self.workers = Path(folder).absolute(), 1 if launcher else None
        words = _words(command, shell)
        self.launch = Launch(words, list(launcher), list(setup), dict(environment or {}), shell)
        listed = [outputs] if isinstance(outputs, str | OutputFile) else outputs
        self.outputs = [self._reader(output) for output in listed]
        self.reader = digest_of([given(asdict(output)) for output in self.outputs])
        self._template_files = {name: self.folder / p for name, p in (templates or {}).items()}
        self._namelist_files = {name: self.folder / p for name, p in (namelists or {}).items()}
        self._listed = [os.path.normpath(file) for file in files]
        self._load()

    def _reader(self, output: str | OutputFile) -> OutputFile:
        output = OutputFile(output) if isinstance(output, str) else output
        if isinstance(output.instructions, str | Path):
            return replace(
                output, instructions=Instructions.from_file(self.folder / output.instructions)
            )
        return output

    def _load(self) -> None:
        """Read the model's files as they are now."""
        self.templates: dict[str, Template] = {}
        for name, path in self._template_files.items():
            self.templates[name] = read_template(path)
        for name, path in self._namelist_files.items():
            self.templates[name] = NamelistTemplate(source_of(path), path)
        written = {
            _inside(name) for name in (*self.templates, *(o.file for o in self.outputs), LOG)
        }
        words = map(os.path.normpath, self.launch.paths_named())
        named = [w for w in words if w not in written and os.path.isfile(self.folder / w)]  # noqa: PTH113
        sources = {name: self.folder / name for name in (*named, *self._listed)}
        self._links = self._links_for(named, written)
        if program := self.launch.program(self.folder):
            sources[_PROGRAM] = program
        self._sources = Sources(sources)
        # A path that climbs out of the model's folder would climb out of the run's instead.
        whole = {
            w: str(self.folder / w)
            for w in self.launch.words
            if os.path.normpath(w) in named and w[:2] == ".."
        }
        self._launch = replace(self.launch, words=[whole.get(w, w) for w in self.launch.words])

    def _links_for(self, named: list[str], written: set[str]) -> dict[str, Path]:
        links = {name: self.folder / name for name in named if not _outside(name)}
        links |= {Path(n).name if _outside(n) else n: self.folder / n for n in self._listed}
        for link, path in links.items():
            for name in filter(lambda name: Path(name).is_relative_to(link), written):
                remedy = "List only the files that the program reads"
                raise InputError(f"would be overwritten through '{name}'", remedy, file=path)
        return {
            n: path for n, path in links.items() if not links.keys() & map(str, Path(n).parents)
        }

    def identity(self, names: Sequence[str]) -> dict[str, Any]:
        self._load()
        templates = [*self.templates.values(), *self.launch.templates.values()]
        for name in sorted(
            set(names).difference(*(template.uses(names) for template in templates))
        ):
            remedy = f"Put {{{{ {name} }}}} in a template, or name it as its namelist does"
            raise InputError(f"input '{name}' never reaches the program", remedy)
        files = self._sources.digests()
        contents = {
            "program": files.pop(_PROGRAM, None),
            "files": files,
            "templates": Sources(self._template_files).digests(),
            "namelists": Sources(self._namelist_files).digests(),
        }
        return given({"kind": "Command"} | asdict(self.launch) | contents)

    def execute(self, inputs: Inputs, folder: Path) -> Result | None:
        self._prepare(inputs, folder)
        with (folder / LOG).open("wb") as log:
            arguments = self._launch.arguments(inputs)
            try:
                process = subprocess.Popen(
                    arguments,
                    cwd=folder,
                    env=self.launch.variables(),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                )
            except OSError as error:
                remedy = "Build it for this machine; a script needs a #! line"
                raise InputError(
                    f"cannot be started ({error.strerror})", remedy, file=arguments[0]
                ) from error
            with process:
                status = process.wait()
        if status in _STOPPED:
            time.sleep(1)  # If the whole job is being stopped, this worker is next: record nothing.
        self._sources.require_unchanged()
        return Result.failed(ending(status), self.log(folder)) if status else None

    def _prepare(self, inputs: Inputs, folder: Path) -> None:
        for name in (*self._links, *self.templates, *(output.file for output in self.outputs)):
            if os.sep in name:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
        for name, path in self._links.items():
            if path.suffix == ".py":  # Through a link, it could import modules that nobody listed.
                shutil.copy(path, folder / name)
            else:
                (folder / name).symlink_to(path)
        for name, template in self.templates.items():
            (folder / name).write_bytes(template.fill(inputs).encode(errors="surrogateescape"))

    def read(self, folder: Path) -> Result:
        if not folder.is_dir():
            return Result.failed("its folder was deleted, so new outputs need a retry")
        outputs: Outputs = {}
        try:
            for output in self.outputs:
                found = output.read(folder)
                for name in found.keys() & outputs.keys():
                    raise InputError(
                        f"repeats the output '{name}'", "Select it once", file=output.file
                    )
                outputs |= found
        except (ValueError, OSError) as error:
            return Result.failed(str(error).replace(f"{folder}{os.sep}", ""), self.log(folder))
        result = Result.of(outputs, sum(output.ends_midline(folder) for output in self.outputs))
        return result if result.layout else replace(result, log=self.log(folder))

    def log(self, folder: Path) -> str:
        if not (folder / LOG).is_file():
            return ""
        with (folder / LOG).open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - MAX_LOG))
            return file.read().decode(errors="replace").replace("\0", "")


def _words(command: Sequence[str] | str, shell: bool) -> list[str]:
    if not command or isinstance(command, str) != shell:
        remedy = 'Give a list such as ["./model", "input.txt"], or one line with shell = true'
        raise InputError("the command has the wrong form", remedy)
    return [command] if isinstance(command, str) else [str(word) for word in command]


def _outside(name: str) -> bool:
    return Path(name).is_absolute() or Path(name).parts[:1] in ((), ("..",))


def _inside(name: str) -> str:
    if _outside(name := os.path.normpath(name)):
        raise InputError(f"'{name}' is outside the run's folder", "Give a path inside it")
    return name
