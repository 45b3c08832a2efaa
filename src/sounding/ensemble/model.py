"""Simulators as an ensemble sees them."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeAlias

from sounding.ensemble.result import Result
from sounding.errors import ComputationError
from sounding.io.outputs import as_dataset
from sounding.problem.simulator import Simulator

if TYPE_CHECKING:
    import xarray as xr

Inputs: TypeAlias = Mapping[str, Any]


class Model(Simulator):
    """A simulator that knows its own version, and reports a failed run instead of raising."""

    batch_size = 1  # How many runs it prefers to make in one call.
    workers: int | None = None  # How many processes suit it, if not one for each core.
    reader = ""  # A digest of how outputs are read, which can change with no need to run again.
    folder = Path()  # What its relative paths start from.

    @abstractmethod
    def identity(self, names: Sequence[str]) -> dict[str, Any]:
        """All that decides a run's result besides its inputs, whose names are checked here."""

    @abstractmethod
    def results(self, runs: Sequence[Inputs]) -> list[Result]:
        """Make some runs. An exception means that none can be made, not that one failed."""

    def load(self) -> None:
        """Do what is needed only once in a process, and should not count as a run's time."""

    def files_read(self) -> dict[str, str]:
        """Digests of files that runs turned out to read, beyond those in the identity."""
        return {}

    def __call__(self, /, **inputs: Any) -> "xr.Dataset":
        [result] = self.results([inputs])
        if result.layout is None:
            raise ComputationError(f"the run failed: {result.status}\n{result.log}".strip())
        return as_dataset(result.layout.outputs)


class Program(Model):
    """A model whose runs leave files, which can be read again later."""

    @abstractmethod
    def execute(self, inputs: Inputs, folder: Path) -> Result | None:
        """Run in an empty folder. Return the failure, if there is one."""

    @abstractmethod
    def read(self, folder: Path) -> Result:
        """The outputs of a run that ended well."""

    @abstractmethod
    def log(self, folder: Path) -> str:
        """The end of what a run printed."""

    def results(self, runs: Sequence[Inputs]) -> list[Result]:
        results = []
        for inputs in runs:
            # Beside the model, since a launcher's other machines cannot see the system's own.
            with TemporaryDirectory(prefix=".run-", dir=self.folder) as scratch:
                results.append(self.execute(inputs, Path(scratch)) or self.read(Path(scratch)))
        return results
