"""A model whose summaries count among its outputs, so that they can be observed and forecast."""

from collections.abc import Mapping, Sequence
from typing import Any

from sounding.ensemble.model import Inputs, Model
from sounding.ensemble.result import Result
from sounding.ensemble.running import evaluate
from sounding.io.outputs import as_outputs
from sounding.problem.summary import Summary


class Summarised(Model):
    def __init__(self, model: Model, summaries: Mapping[str, Summary]) -> None:
        self.model, self.summaries = model, summaries
        self.batch_size, self.workers, self.folder = model.batch_size, model.workers, model.folder

    def identity(self, names: Sequence[str]) -> dict[str, Any]:
        return self.model.identity(names) | {"summaries": repr(self.summaries)}

    def load(self) -> None:
        self.model.load()

    def files_read(self) -> dict[str, str]:
        return self.model.files_read()

    def results(self, runs: Sequence[Inputs]) -> list[Result]:
        columns = {name: [run[name] for run in runs] for name in runs[0]}
        made = evaluate(self.model, columns).summarise(**self.summaries)
        sound = Result.of_batch(as_outputs(made.outputs), len(runs)) if made.ok.any() else []
        return [
            sound[row] if made.ok[row] else Result.failed(status, made.records["log"].values[row])
            for row, status in enumerate(made.status)
        ]
