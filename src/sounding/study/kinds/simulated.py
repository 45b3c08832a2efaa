"""What the studies that run a user's own simulator share."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar, Self

import numpy as np
import xarray as xr
from pydantic import model_validator

from sounding.ensemble.designs import continued_design
from sounding.ensemble.model import Model
from sounding.ensemble.running import run, stored
from sounding.ensemble.runs import Runs
from sounding.ensemble.store import explaining_a_full_disk
from sounding.errors import ComputationError
from sounding.io.results import Groups, load_groups
from sounding.problem.design import Design
from sounding.study.cache import cache_paths, digest
from sounding.study.kinds.calibrated import CalibratedStudy
from sounding.study.schema import Step
from sounding.study.sections.execution import EnsembleSection

_DESIGNS = {
    "maximin": "maximin Latin hypercube",
    "sobol": "Sobol sequence",
    "random": "random design",
}


class SimulatorStudy(CalibratedStudy):
    """A study whose runs Sounding makes itself."""

    ensemble: EnsembleSection | None = None

    slow: ClassVar[bool] = True  # Whether a sampler's many runs are taken to be too dear.

    @model_validator(mode="after")
    def _asks_for_something(self) -> Self:
        if not (self.ensemble or self.parts() or self._emulation() or self.sensitivity):
            raise ValueError("there is nothing to do. Add [ensemble], [sensitivity] or [calibrate]")
        return self

    @abstractmethod
    def simulator(self) -> Model:
        """The model that the [model] section describes."""

    def seems_slow(self, out: Path) -> bool:
        """By the time that the trial took."""
        return False

    def timed(self, first: float, out: Path, executor: Any) -> float:
        """The seconds that a run takes, given those of the trial."""
        return first

    def on_emulator(self, out: Path) -> bool:
        undecided = self.samples and getattr(self.calibrate, "emulate", None) is None
        return self._surely_emulated or (undecided and self.seems_slow(out))

    @property
    def _surely_emulated(self) -> bool:
        chosen = getattr(self.calibrate, "emulate", None)
        return self.samples and (self.slow if chosen is None else chosen)

    @property
    def foundation(self) -> tuple[str, ...]:
        return ("ensemble",) if self._surely_emulated else ("trial",)

    def layout(self, results: Groups) -> Runs:
        if "trial" not in results:
            return super().layout(results)
        return self.summarised(Runs.from_groups(_renamed(results, "trial", "runs")))

    @property
    def _ensemble(self) -> EnsembleSection:
        return self.ensemble or EnsembleSection(runs=min(max(25 * self.prior().size, 100), 500))

    def store(self, out: Path) -> Path:
        return self.folder / self._ensemble.store if self._ensemble.store else out / "store"

    def steps(self, out: Path) -> list[Step]:
        store, section, steps = self.store(out), self._ensemble, []
        if self.parts() and "trial" in self.foundation:
            steps.append(self._trial_step(out))
        later = self.emulation_steps(self.on_emulator(out))
        if later or "ensemble" in self.model_fields_set or not self.parts():
            what = f"{section.sizes[-1]:,} runs of a {_DESIGNS[section.design]}"
            tally = partial(self._tally, store)
            steps.append(Step("ensemble", what, None, lambda _: self._run(store, out), tally=tally))
        return [*steps, *later, *self.calibration_steps(out)]

    def _trial_step(self, out: Path) -> Step:
        def tally() -> tuple[str, str]:
            if not self.store(out).exists():
                return "to do", ""
            made = (stored(self.simulator(), x, self.store(out)) for x in self._trial_inputs())
            return "done" if any(runs.ok.any() for runs in made) else "to do", ""

        def compute(results: Groups) -> Groups:
            self.observed()
            executor = self.executor.executor(out) if self.executor.kind != "local" else 1
            runs = self._trial(self.store(out), executor)
            groups = dict(_renamed(runs.to_groups(), "runs", "trial"))
            # The store runs it afresh, in a new time, whenever the model or its files change.
            seconds = self.timed(float(runs.records["seconds"].min()), out, executor)
            identity = self.simulator().identity(sorted(self.prior()))
            version = digest([groups["trial"].attrs["digest"], identity, seconds])
            return groups | {"trial": xr.Dataset(attrs={"digest": version, "seconds": seconds})}

        return Step("trial", "run the model once", None, compute, tally=tally)

    def trial_seconds(self, out: Path) -> float:
        path = cache_paths([self._trial_step(out)], out)["trial"]
        return float(load_groups(path)["trial"].attrs["seconds"]) if path.exists() else 0

    def _trial_inputs(self) -> list[Mapping[str, Any]]:
        """The medians, and then some draws in case the model fails there."""
        prior = self.prior()
        return [prior.from_normal(np.zeros((1, prior.size))), prior.design(8, "random")]

    def _trial(self, store: Path, executor: Any, attempts: int = 2) -> Runs:
        options: dict[str, Any] = {
            "time_limit": self._ensemble.time_limit,
            "retry": self.redo.retry,
        }
        failures = []
        with self.placing("model"):
            for inputs in self._trial_inputs()[:attempts]:
                runs = run(self.simulator(), inputs, store=store, executor=executor, **options)
                if runs.ok.any():
                    return runs.select(np.flatnonzero(runs.ok)[:1])
                failures.append(_failure(runs.select([0])))
        raise ComputationError(f"a run at the inputs' medians failed: {failures[0]}")

    def _design(self, store: Path, keep: bool) -> tuple[Design, list[int]]:
        prior, section = self.prior(), self._ensemble
        with self.placing("ensemble"), explaining_a_full_disk(store):
            return continued_design(prior, section.sizes, section.design, section.seed, store, keep)

    def _run(self, store: Path, out: Path) -> Groups:
        self.observed()  # A fault in them should not wait for the runs.
        with self.placing("model"):
            model = self.simulator()
        design, stages = self._design(store, keep=True)
        with self.placing():
            runs = run(
                model,
                design,
                store=store,
                executor=self.executor.executor(out),
                time_limit=self._ensemble.time_limit,
                retry=self.redo.retry,
                reread=self.redo.reread,
            )
        origin = f"A {_DESIGNS[design.method]} of {design.runs:,} runs, with seed {design.seed}."
        if len(stages) > 1 and design.method == "maximin":
            origin += f" It was resized: to reproduce it afresh, set runs = {stages}."
        return self.groups(runs, origin)

    def _tally(self, store: Path) -> tuple[str, str]:
        if not store.exists():
            return "to do", ""
        runs = stored(self.simulator(), self._design(store, keep=False)[0], store)
        reasons = runs.reasons()
        waiting = sum(reasons.pop(reason, 0) for reason in ("not run", "not read"))
        counts = f"{runs.ok.sum():,} ok, {sum(reasons.values()):,} failed, {waiting:,} to do"
        lines = [f"{count:>29,}  {reason}" for reason, count in list(reasons.items())[:5]]
        return "to do" if waiting else "done" if runs.ok.any() else "failed", "\n".join(
            [counts, *lines]
        )

    def check(self) -> list[str]:
        self.observed()
        with TemporaryDirectory(prefix=".check-", dir=self.folder) as store:
            runs = self._trial(Path(store), 1, attempts=1)
        lines = [f"A run at the inputs' medians took {runs.records['seconds'].item():.3g} s."]
        return lines + self.findings(runs) + self.calibration_findings(self.groups(runs, ""))


def _renamed(groups: Groups, old: str, new: str) -> Groups:
    return {name.replace(old, new, 1): g for name, g in groups.items() if name.startswith(old)}


def _failure(runs: Runs) -> str:
    """A trial run's reason, log and files, since its folder is not kept."""
    lines = [runs.status[0], runs.records["log"].item().strip()]
    if folder := runs.records["folder"].item():
        names = sorted(path.name for path in Path(folder).iterdir())
        lines.append(f"Its folder held: {', '.join(names[:30])}")
    return "\n".join(filter(None, lines))
