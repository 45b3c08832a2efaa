"""Measuring internal discrepancy: screen the sources, then perturb those that matter."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from sounding import progress
from sounding.discrepancy.command_host import CommandHost
from sounding.discrepancy.forcing_files import ForcingFile
from sounding.discrepancy.hosts import REPEAT, FunctionHost, Host
from sounding.discrepancy.internal import Discrepancy, influence
from sounding.discrepancy.perturbations import Perturbation, TimeStep
from sounding.discrepancy.stack import Stack
from sounding.discrepancy.windows import Windows
from sounding.ensemble import running
from sounding.ensemble.command import Command
from sounding.ensemble.executor import Executor
from sounding.ensemble.runs import Runs
from sounding.errors import ComputationError, InputError
from sounding.io.outputs import as_dataset, as_outputs
from sounding.problem.distributions import Distribution
from sounding.problem.prior import Prior
from sounding.typing import Array, Floats

Sources: TypeAlias = Mapping[str, Perturbation | Sequence[Perturbation]]

RESERVED = ("inputs", "emulator", "external", "observation")
MOST_RUNS = 20_000
_SCREENED_INPUTS, _SCREENED_REPEATS = 4, 4


def perturbable(
    model: Callable[..., Any], forcing: Any = None, windows: Windows | None = None
) -> Host:
    """The model, ready for experiments, with its series reduced to any `windows`.

    A `Process` has its own forcing. A function is given each series of `forcing` (a Dataset,
    DataFrame or mapping) as an argument. A `Command` takes a list of (`ForcingFile`, its series).
    """
    if isinstance(model, Host):
        return model
    model = running.as_model(model)
    if isinstance(model, Command):
        return CommandHost(model, [(file, file.read(n)) for file, n in forcing or ()], windows)
    if hasattr(model, "step") and hasattr(model, "forcing"):  # Not isinstance, which loads JAX.
        from sounding.discrepancy.process_host import ProcessHost

        if forcing is not None:
            raise InputError("this model has its own forcing", "Give no other")
        return ProcessHost(model, windows)  # type: ignore[arg-type]
    return FunctionHost(model, _as_forcing(forcing), windows)


def _as_forcing(given: Any) -> xr.Dataset:
    if given is None or isinstance(given, xr.Dataset):
        return xr.Dataset() if given is None else given.transpose(..., "time")
    if isinstance(given, list | tuple) and all(isinstance(f[0], ForcingFile) for f in given):
        return xr.merge([file.read(names) for file, names in given], join="exact", compat="equals")
    series = as_dataset(as_outputs(given)).items()
    return xr.Dataset({name: one.rename({one.dims[-1]: "time"}) for name, one in series})


def internal_discrepancy(
    model: Callable[..., Any],
    inputs: Mapping[Any, Any],
    sources: Sources | None = None,
    *,
    prior: Prior | None = None,
    repeats: int = 16,
    screen: bool = True,
    seed: int = 0,
    executor: Executor | int | None = None,
    **options: Any,
) -> Discrepancy:
    """Run the model `repeats` times under each source, at each row of acceptable `inputs`.

    A source is a perturbation, or a list of them to apply together. Screening leaves out those of
    negligible effect, and gives those of small effect a quarter of the repeats. `prior` says which
    inputs are uncertain, and how far they may drift. `options` go to `run`: with a `store`, a
    repeated call resumes.
    """
    host, columns = perturbable(model), running.columns_of(inputs)
    hosts, examples = prepared(host, inputs, sources, prior, seed)
    if not 2 <= repeats <= MOST_RUNS / (len(hosts) * len(next(iter(columns.values())))):
        remedy = f"Give 2 or more, and at most {MOST_RUNS:,} runs in all"
        raise InputError(f"cannot make {repeats} repeats", remedy)
    with executor if isinstance(executor, Executor) else nullcontext():
        bench = _Bench.of(host, columns, _runner(executor, **options))
        trials = {
            name: bench.changes(name, perturbed, min(repeats, _SCREENED_REPEATS), _SCREENED_INPUTS)
            for name, perturbed in hosts.items()
        }
        screening = influence(trials, bench.stack)
        changes = {}
        for name, verdict in zip(hosts, screening["verdict"].values, strict=True):
            count = {"large": repeats, "small": max(repeats // 4, 2)}.get(verdict, 0)
            if count or not screen:
                changes[name] = bench.changes(name, hosts[name], count if screen else repeats)
    described = [" and ".join(map(repr, perturbed.source)) for perturbed in hosts.values()]
    screening["perturbation"] = ("source", described)
    return Discrepancy(bench.plain, changes, screening, examples)


def prepared(
    host: Host, inputs: Mapping[str, Any], sources: Sources | None, prior: Prior | None, seed: int
) -> tuple[dict[str, Host], dict[str, xr.Dataset]]:
    """The model under each source, and a few of its draws, which show a fault before any run."""
    columns = running.columns_of(inputs)
    bounds = _bounds(columns, prior or getattr(inputs, "prior", None))
    hosts = {name: host.under(one, bounds, seed) for name, one in _listed(host, sources).items()}
    first = {name: column.tolist()[0] for name, column in columns.items()}
    return hosts, {name: perturbed.example(first) for name, perturbed in hosts.items()}


def _listed(host: Host, sources: Sources | None) -> dict[str, Sequence[Perturbation]]:
    given = host.usual_sources() if sources is None else sources
    if not given or not isinstance(given, Mapping):
        raise InputError("there is nothing to perturb", "Give at least one source, by name")
    lists = {name: one if isinstance(one, Sequence) else [one] for name, one in given.items()}
    for name, source in lists.items():
        if name in RESERVED or not name.isidentifier():
            remedy = f"Use a plain word other than {', '.join(RESERVED)}"
            raise InputError(f"a source cannot be named '{name}'", remedy)
        if not source or not all(isinstance(one, Perturbation) for one in source):
            raise InputError(f"source '{name}' is not a perturbation", "Give one, or a list")
    return lists


def _bounds(columns: Mapping[str, Array], prior: Prior | None) -> dict[str, tuple[float, float]]:
    if prior is None:
        numbers = [name for name, c in columns.items() if c.dtype.kind == "f" and c.ndim == 1]
        varied = [name for name in numbers if np.ptp(columns[name])] or numbers
        return dict.fromkeys(varied, (-np.inf, np.inf))
    laws = {name: law for name, law in prior.items() if isinstance(law, Distribution)}
    ends = {name: law.support() for name, law in laws.items() if law.size and not law.discrete}
    return {name: (float(low), float(high)) for name, (low, high) in ends.items()}


def _runner(executor: Executor | int | None, **options: Any) -> Callable[..., Runs]:
    """In memory, unless there is a store or anything else that needs workers."""
    if not any(options.values()):
        return partial(running.evaluate, executor=executor)
    return partial(running.run, executor=executor, **options)


@dataclass(frozen=True)
class _Bench:
    """The plain runs, against which perturbed ones are measured."""

    plain: Runs
    stack: Stack
    run: Callable[..., Runs]

    @classmethod
    def of(cls, host: Host, columns: Mapping[str, Array], run: Callable[..., Runs]) -> "_Bench":
        plain = run(host, columns)
        if not plain.ok.any():
            raise ComputationError(f"every unperturbed run failed: {plain.status[0]}")
        plain = plain.select(plain.ok)
        return cls(plain, Stack.of(plain.outputs), run)

    def changes(self, name: str, host: Host, repeats: int, inputs: int | None = None) -> Floats:
        """(input, repeat, value)."""
        repeats = 1 if all(isinstance(one, TimeStep) for one in host.source) else repeats
        plain = self.plain.select(np.arange(len(self.plain))[:inputs])
        design = {str(k): np.repeat(v.values, repeats, axis=0) for k, v in plain.inputs.items()}
        with progress.bar(f"perturb {name}"):
            runs = self.run(host, design | {REPEAT: np.tile(np.arange(repeats), len(plain))})
        if not runs.ok.any():
            raise ComputationError(f"every run under source '{name}' failed: {runs.status[0]}")
        perturbed = self.stack.flat(runs.outputs).reshape(len(plain), repeats, -1)
        changes = perturbed - self.stack.flat(plain.outputs)[:, None]
        if isinstance(host, FunctionHost | CommandHost) and not np.nan_to_num(changes).any():
            remedy = "Make sure that the model reads what it perturbs, from the run's own folder"
            raise InputError(f"source '{name}' changes no output", remedy)
        return changes
