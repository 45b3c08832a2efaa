"""Models written in Python."""

import inspect
import io
import sys
import traceback
from collections.abc import Callable, Iterable, Sequence
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import replace
from functools import cached_property
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from sounding.ensemble.executor import Processes
from sounding.ensemble.fingerprint import fingerprint, module_digests
from sounding.ensemble.model import Inputs, Model
from sounding.ensemble.result import MAX_LOG, OK, Result
from sounding.ensemble.turns import taking_turns
from sounding.ensemble.watching import Reads, Sources
from sounding.errors import InputError, suggest
from sounding.io.outputs import as_outputs
from sounding.typing import Array


class Function(Model):
    """A function of named inputs, or "file.py:name", which runs in `folder`.

    It returns a number, an array, or a dict, Dataset or DataFrame of them. With `batch`, it takes
    arrays of up to that many runs, and each output has the runs on its first axis. `files` lists
    what it reads other than through Python's `open`, so that a change to them is noticed.
    """

    def __init__(
        self,
        function: Callable[..., Any] | str,
        *,
        batch: int | None = None,
        files: Iterable[str | Path] = (),
        folder: str | Path = ".",
    ) -> None:
        if not callable(function) and ".py:" not in str(function):
            raise InputError(f"{function!r} is not a function", 'Give one, or "file.py:name"')
        if batch is not None and batch < 1:
            raise InputError(f"a batch cannot have {batch} runs", "Give a positive number")
        self.source, self.folder = function, Path(folder).absolute()
        self.batched, self.batch_size = batch is not None, batch or 1
        self._files = {str(name): self.folder / name for name in files}
        self._sources, self._reads = Sources(self._files), Reads(self.folder)
        self._modules: dict[str, str] = {}
        send_whole_if_unimportable(getattr(function, "__module__", None))

    @cached_property
    def function(self) -> Callable[..., Any]:
        return self.source if callable(self.source) else _load(self.source, self.folder)

    def identity(self, names: Sequence[str]) -> dict[str, Any]:
        self._sources, self._reads = Sources(self._files), Reads(self.folder)
        # A fresh process has just what the workers will have, whatever this one has imported.
        [seen] = Processes(1).map(self._inspect, [names])
        self._modules = seen["modules"]
        return seen | {"files": self._sources.digests(), "batched": self.batched}

    def load(self) -> None:
        """A worker that starts late must not run edited code under the old identity."""
        self._import()
        expected, self._modules = self._modules, {}
        for name, digest in module_digests(None).items() if expected else ():
            if expected.get(name, digest) != digest:
                remedy = "Leave it alone during a run, or run again to use the new version"
                raise InputError(
                    "changed while the model was running", remedy, file=sys.modules[name].__file__
                )

    def _import(self) -> None:
        if "function" not in vars(self):
            with chdir(self.folder), self._reads.watching():
                self.function  # noqa: B018

    def _inspect(self, names: Sequence[str]) -> dict[str, Any]:
        self._import()
        function = self.function
        label = str(getattr(function, "__name__", type(function).__name__))
        try:
            inspect.signature(function).bind(**dict.fromkeys(names))
        except TypeError as error:
            remedy = f"Make its arguments match the inputs: {', '.join(names)}"
            raise InputError(f"{label}() cannot take these inputs ({error})", remedy) from error
        except ValueError:
            pass  # Compiled functions need not have a signature.
        return {
            "kind": type(self).__name__,
            "name": label,
            "code": fingerprint(function, self.folder),
            "modules": module_digests(getattr(function, "__module__", None)),
            "read": self._reads.digests,
        }

    def files_read(self) -> dict[str, str]:
        self._reads.require_unchanged()
        return self._reads.digests

    def results(self, runs: Sequence[Inputs]) -> list[Result]:
        self._import()
        with chdir(self.folder), self._reads.watching():
            results = self._halving(runs) if self.batched else [self._try([r])[0] for r in runs]
        self._sources.require_unchanged()
        return results

    def _halving(self, runs: Sequence[Inputs]) -> list[Result]:
        """One run that raises must not fail the rest of its batch."""
        results, half = self._try(runs), len(runs) // 2
        if len(results) == len(runs):
            return results
        return self._halving(runs[:half]) + self._halving(runs[half:])

    def _try(self, runs: Sequence[Inputs]) -> list[Result]:
        """A result for each run, or else a single failure."""
        printed = io.StringIO()
        try:
            with redirect_stdout(printed), redirect_stderr(printed), taking_turns(self.folder):
                results = self._call(runs)
        except (Exception, SystemExit) as error:
            log = printed.getvalue() + "".join(traceback.format_exception(error))
            return [Result.failed(f"{type(error).__name__}: {error}", log)]
        log = printed.getvalue()[-MAX_LOG:]
        return [result if result.status == OK else replace(result, log=log) for result in results]

    def _call(self, runs: Sequence[Inputs]) -> list[Result]:
        if not self.batched:
            return [Result.of(as_outputs(self.function(**runs[0])))]
        columns = {name: np.array([run[name] for run in runs]) for name in runs[0]}
        outputs = as_outputs(self._call_batch(columns))
        for name, output in outputs.items():
            if output.values.shape[:1] != (len(runs),):
                raise InputError(f"output '{name}' does not have the runs on its first axis")
        return Result.of_batch(outputs, len(runs))

    def _call_batch(self, columns: dict[str, Array]) -> Any:
        return self.function(**columns)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not _is_cache(self, name)}


def _is_cache(model: Function, name: str) -> bool:
    return isinstance(getattr(type(model), name, None), cached_property)


def _load(source: str, folder: Path) -> Callable[..., Any]:
    file, _, name = source.rpartition(":")
    path = folder / file
    if not path.is_file():
        raise InputError("does not exist", "Check the path", file=path)
    spec = spec_from_file_location(f"_model_{path.stem}", path)
    assert spec
    module = sys.modules[spec.name] = module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    try:
        # From the source, since cached bytecode misses an edit within a second of the last.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)
        ]
        place = f"line {lines[-1]}" if lines else None
        raise InputError(
            f"{type(error).__name__}: {error}", "Correct it", file=path, place=place
        ) from error
    if not callable(function := getattr(module, name, None)):
        choices = [key for key, value in vars(module).items() if callable(value)]
        raise InputError(f"has no function '{name}'", suggest(name, choices), file=path)
    return function


def send_whole_if_unimportable(module: str | None) -> None:
    """A module loaded from a path, as pytest does, is one that a worker cannot find by name."""
    if module in sys.modules and module != "__main__":
        package = module.partition(".")[0]
        found = next(filter(None, (f.find_spec(package, None) for f in sys.meta_path)), None)
        loaded = getattr(sys.modules.get(package), "__file__", None)
        if found is None or (found.has_location and found.origin != loaded):
            cloudpickle.register_pickle_by_value(sys.modules[module])
