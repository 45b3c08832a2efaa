"""Experiments on an external program."""

from collections.abc import Mapping
from pathlib import Path

import xarray as xr

from sounding.discrepancy.forcing_files import ForcingFile
from sounding.discrepancy.hosts import Host
from sounding.discrepancy.windows import Windows
from sounding.ensemble.command import Command
from sounding.ensemble.model import Inputs, Program
from sounding.ensemble.result import Result
from sounding.errors import InputError
from sounding.typing import Floats


class CommandHost(Host, Program):
    """A program finds perturbed copies where its forcing files were. Drift is a list."""

    def __init__(
        self, model: Command, files: list[tuple[ForcingFile, xr.Dataset]], windows: Windows | None
    ) -> None:
        try:
            forcing = xr.merge([data for _, data in files], join="exact", compat="equals")
        except ValueError as error:
            remedy = "Give files with the same times, and series of different names"
            raise InputError("the forcing files do not fit together", remedy) from error
        super().__init__(model, forcing, windows)
        self.files = [(file, [str(name) for name in data]) for file, data in files]
        for file, _ in files:
            _Swapping(model, []).place_of(file)

    def execute(self, inputs: Inputs, folder: Path) -> Result | None:
        inputs, changed = self._as_inputs(inputs)
        plain = {name: getattr(v, "tolist", lambda v=v: v)() for name, v in inputs.items()}
        swaps = [
            (file, {n: changed[n] for n in names if n in changed}) for file, names in self.files
        ]
        return _Swapping(self.model, [swap for swap in swaps if swap[1]]).execute(plain, folder)

    def read(self, folder: Path) -> Result:
        return self._reduced(self.model.read(folder))

    def log(self, folder: Path) -> str:
        return self.model.log(folder)


class _Swapping(Command):
    """A command whose folder holds copies in place of the links to some files."""

    def __init__(
        self, command: Command, swaps: list[tuple[ForcingFile, Mapping[str, Floats]]]
    ) -> None:
        vars(self).update(vars(command))
        self._swaps = swaps

    def place_of(self, file: ForcingFile) -> Path:
        """Where a run finds the file."""
        for name, source in self._links.items():
            for original, linked in ((file.path, source), (file.path.resolve(), source.resolve())):
                if original.is_relative_to(linked):
                    return name / original.relative_to(linked)
        raise InputError("is not among the program's files", "List it in `files`", file=file.path)

    def _prepare(self, inputs: Inputs, folder: Path) -> None:
        super()._prepare(inputs, folder)
        for file, series in self._swaps:
            place = self.place_of(file)
            for parent in reversed(place.parents[:-1]):
                _open_up(folder / parent)
            (folder / place).unlink()
            file.write(series, folder / place)


def _open_up(folder: Path) -> None:
    """Turn a link to a folder into a folder of links, so that no original can be overwritten."""
    if folder.is_symlink():
        original = folder.resolve()
        folder.unlink()
        folder.mkdir()
        for child in original.iterdir():
            (folder / child.name).symlink_to(child)
