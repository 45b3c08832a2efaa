"""Running a design: through the store, or past it."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from sounding.ensemble.driver import Driver
from sounding.ensemble.executor import Executor, Processes
from sounding.ensemble.function import Function
from sounding.ensemble.ledger import Ledger
from sounding.ensemble.model import Model
from sounding.ensemble.runs import Runs
from sounding.ensemble.store import Shelf, explaining_a_full_disk
from sounding.ensemble.table import Table
from sounding.errors import ComputationError, InputError
from sounding.io.outputs import as_dataset
from sounding.typing import Array, Ints

_PASSES = 3
_CHUNK = 256


def run(
    model: Callable[..., Any],
    design: Mapping[str, Any],
    *,
    store: str | Path | None = None,
    executor: Executor | int | None = None,
    time_limit: float | None = None,
    retry: bool = False,
    reread: bool = False,
) -> Runs:
    """Run a model at every row of a design, except those that `store` already holds.

    `executor` may be a number of local processes. `time_limit` is in seconds for each run. `retry`
    makes failed runs again, and `reread` reads a program's files again without running it.
    """
    if time_limit is not None and not 0 < time_limit < 1e8:
        raise InputError(f"{time_limit} is not a time limit", "Give a positive number of seconds")
    if store is None:
        with TemporaryDirectory(prefix=".runs-", dir=".") as scratch:
            runs = run(model, design, store=scratch, executor=executor, time_limit=time_limit)
        return replace(runs, records=runs.records.assign(folder=""))
    simulator, inputs = as_model(model), columns_of(design)
    identity = simulator.identity(sorted(inputs))
    ledger = Ledger(Shelf.of(Path(store), identity), simulator, inputs)
    with explaining_a_full_disk(Path(store)), _executor(executor, simulator) as workers:
        ledger.update()
        due = ledger.due(retry, reread)
        for _ in range(_PASSES):
            if not any(map(len, due)):
                break
            ledger.shelf.create(identity)
            Driver(ledger, workers, time_limit).run(*due)
            due = ledger.due()
    if any(map(len, due)):
        problem = "runs went out of date as they were made"
        raise ComputationError(f"{problem}. Leave the model's files unchanged, and run again.")
    return _gathered(ledger.table, ledger.place_of_row, inputs, design)


def stored(model: Callable[..., Any], design: Mapping[str, Any], store: str | Path) -> Runs:
    """What a store holds so far, with "not run" for the rest. It is safe while others write."""
    simulator, inputs = as_model(model), columns_of(design)
    ledger = Ledger(Shelf.of(Path(store), simulator.identity(sorted(inputs))), simulator, inputs)
    ledger.update()
    for place in ledger.due()[1].tolist():
        ledger.table.put(place, "not read", None, b"")
    return _gathered(ledger.table, ledger.place_of_row, inputs, design)


def evaluate(
    model: Callable[..., Any], design: Mapping[str, Any], *, executor: Executor | int | None = None
) -> Runs:
    """Run a quick model in chunks, keeping nothing on disk; by default, in this process."""
    simulator, inputs = as_model(model), columns_of(design)
    table = Table(len(next(iter(inputs.values()))))
    # Chunks do not depend on the workers, so neither does the arithmetic of a batched model.
    size = simulator.batch_size if simulator.batch_size > 1 else min(_CHUNK, len(table) // 64 + 1)
    starts = range(0, len(table), size)
    chunks = (
        {name: column[start : start + size] for name, column in inputs.items()} for start in starts
    )
    mapper: Callable[..., Iterator[Any]] = (
        map if executor is None else _executor(executor, simulator).map
    )
    for start, (results, seconds) in zip(
        starts, mapper(partial(_chunk, simulator), chunks), strict=True
    ):
        for place, result in enumerate(results, start):
            table.put(place, result.status, result.layout, result.row)
            table.annotate(place, seconds, result.log)
    return _gathered(table, np.arange(len(table)), inputs, design)


def _chunk(model: Model, columns: Mapping[str, Array]) -> tuple[list[Any], float]:
    start = time.monotonic()
    cells = (column.tolist() if column.ndim == 1 else column for column in columns.values())
    results = model.results(
        [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]
    )
    return results, (time.monotonic() - start) / len(results)


def as_model(model: Callable[..., Any]) -> Model:
    return model if isinstance(model, Model) else Function(model)


def columns_of(design: Mapping[str, Any]) -> dict[str, Array]:
    """From a design, a DataFrame, a Dataset or any mapping of names to columns."""
    remedy = "Give a design, or a mapping from names to columns of one length"
    if not hasattr(design, "items"):
        raise InputError(f"a {type(design).__name__} does not name its inputs", remedy)
    columns = {str(name): np.asarray(column) for name, column in design.items()}
    lengths = {column.shape[:1] for column in columns.values()}
    if len(lengths) != 1 or lengths & {(), (0,)}:
        raise InputError("the inputs do not form a table", remedy)
    for name, column in columns.items():
        column = columns[name] = np.array(column.tolist()) if column.dtype == object else column
        if column.dtype.kind not in "fiubU" or (
            column.dtype.kind == "f" and not np.isfinite(column).all()
        ):
            raise InputError(f"input '{name}' has a gap, or is not numbers or text", "Correct it")
    return columns


def _executor(given: Executor | int | None, model: Model) -> Executor:
    if isinstance(given, Executor):
        return given
    return Processes(model.workers if given is None else given)


def _gathered(table: Table, places: Ints, inputs: Mapping[str, Array], design: Any) -> Runs:
    verdicts = table.verdicts()
    texts = {"status": verdicts, "log": table.log, "folder": table.folder}
    records = {name: np.array(cells, dtype=object)[places] for name, cells in texts.items()}
    outputs = as_dataset(table.outputs(verdicts, places))
    prior = getattr(design, "prior", None) if hasattr(design, "points") else None
    return Runs.of(inputs, outputs, records | {"seconds": table.seconds[places]}, prior)
