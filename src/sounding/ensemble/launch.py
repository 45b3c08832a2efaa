"""A program's command line, and the files that it names."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sounding.errors import InputError
from sounding.io.templates import JinjaTemplate


@dataclass(frozen=True)
class Launch:
    """`words` is the command: with `shell`, one line of Bash; otherwise no shell reads it."""

    words: Sequence[str]
    launcher: Sequence[str]
    setup: Sequence[str]
    environment: Mapping[str, str]
    shell: bool

    @property
    def templates(self) -> dict[int, JinjaTemplate]:
        words = enumerate(self.words)
        return {i: JinjaTemplate(word, "command", self.shell) for i, word in words if "{{" in word}

    def arguments(self, inputs: Mapping[str, Any]) -> list[str]:
        templates = self.templates
        words = [
            templates[i].fill(inputs) if i in templates else w for i, w in enumerate(self.words)
        ]
        if self.shell:
            words = ["bash", "-e", "-o", "pipefail", "-c", *words]
        return (
            self._after_setup('exec "$@"', [*self.launcher, *words])
            if self.setup
            else [*self.launcher, *words]
        )

    def _after_setup(self, line: str, words: Sequence[str]) -> list[str]:
        # The words are arguments of the script, never part of its text.
        return ["bash", "-e", "-c", "\n".join([*self.setup, line]), "sounding", *words]

    def variables(self) -> dict[str, str] | None:
        return {**os.environ, **self.environment} if self.environment else None

    def paths_named(self) -> list[str]:
        """Every word that might be the path of a file."""
        scripts = [*self.setup, *(self.words if self.shell else ())]
        words = [*self.launcher, *(() if self.shell else self.words)]
        words += [word for script in scripts for word in _shell_words(script)]
        return [word.partition("=")[2] if word[:1] == "-" else word for word in words]

    def program(self, folder: Path) -> Path | None:
        """The executable, wherever it is. A shell line has no single one."""
        for word in self.launcher[:1]:
            self._find(word, folder)
        return None if self.shell else self._find(self.words[0], folder)

    def _find(self, name: str, folder: Path) -> Path:
        if os.sep in name:
            found = shutil.which(folder / name)
        elif self.setup:
            probe = self._after_setup('type -P "$1"', [name])
            done = subprocess.run(
                probe, cwd=folder, env=self.variables(), capture_output=True, text=True
            )
            if done.returncode and done.stderr.strip():
                raise InputError(
                    f"the set-up lines fail ({done.stderr.strip().splitlines()[-1]})",
                    "Correct them",
                )
            found = None if done.returncode else done.stdout.splitlines()[-1]
        else:
            found = shutil.which(name, path=self.environment.get("PATH"))
        if found:
            return folder / found
        if not (folder / name).is_file():
            raise InputError(f"there is no program '{name}'", "Build it, or correct the command")
        remedy = f"Run: chmod +x {name}" if os.sep in name else f"Write it as ./{name}"
        raise InputError("cannot be started", remedy, file=folder / name)


def _shell_words(script: str) -> list[str]:
    lexer = shlex.shlex(script, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError as error:
        raise InputError(f"'{script}' is not a shell line ({error})", "Correct it") from error
    return [word for before, word in zip(["", *words], words, strict=False) if ">" not in before]
