"""[ensemble] and [executor]: which runs to make, and where."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from sounding.ensemble.clusters import Dask
from sounding.ensemble.executor import MAX_PROCESSES, Executor, Processes
from sounding.ensemble.queues import PBS, Slurm
from sounding.problem.design import MAX_RUNS
from sounding.study.schema import Section

Count = Annotated[int, Field(ge=1, le=MAX_RUNS, strict=True)]

_QUEUE_KEYS = (
    "jobs",
    "walltime",
    "cores",
    "memory",
    "queue",
    "account",
    "interface",
    "setup",
    "directives",
    "options",
)
# For each kind of executor, the keys that it needs and all those that it takes.
_KEYS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "local": ((), ("workers",)),
    "dask": (("address",), ("address",)),
    "slurm": (("jobs", "walltime"), _QUEUE_KEYS),
    "pbs": (("jobs", "walltime"), _QUEUE_KEYS),
}


class EnsembleSection(Section):
    runs: Count | Annotated[list[Count], Field(min_length=1)]
    design: Literal["maximin", "sobol", "random"] = "maximin"
    seed: NonNegativeInt = 0
    time_limit: PositiveFloat | None = None
    store: Path | None = None

    @property
    def sizes(self) -> list[int]:
        return self.runs if isinstance(self.runs, list) else [self.runs]


class ExecutorSection(Section):
    kind: Literal["local", "dask", "slurm", "pbs"] = "local"
    workers: Annotated[int, Field(ge=1, le=MAX_PROCESSES)] | None = None
    address: str = ""
    jobs: PositiveInt | None = None
    walltime: str | None = None
    cores: PositiveInt | None = None
    memory: str | None = None
    queue: str | None = None
    account: str | None = None
    interface: str | None = None
    setup: tuple[str, ...] = ()
    directives: tuple[str, ...] = ()
    options: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _keys_suit_the_kind(self) -> Self:
        needed, taken = _KEYS[self.kind]
        for key in sorted(self.model_fields_set - {"kind", *taken}):
            kind = next(kind for kind, (_, keys) in _KEYS.items() if key in keys)
            raise ValueError(f"'{key}' does not apply here. Remove it, or set kind = \"{kind}\"")
        for key in sorted(set(needed) - self.model_fields_set):
            raise ValueError(f"kind = \"{self.kind}\" needs '{key}'. Add it")
        return self

    def executor(self, out: Path) -> Executor | None:
        """None leaves the number of local processes to the model."""
        if self.kind == "local":
            return Processes(self.workers) if self.workers else None
        if self.kind == "dask":
            return Dask(self.address)
        settings = self.model_dump(exclude_unset=True, exclude={"kind", "options"}) | self.options
        return {"slurm": Slurm, "pbs": PBS}[self.kind](logs=out / "job-logs", **settings)
