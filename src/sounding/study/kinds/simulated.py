"""What the studies that run a user's own simulator share."""

from abc import abstractmethod
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from sounding.ensemble.designs import continued_design
from sounding.ensemble.model import Model
from sounding.ensemble.running import run, stored
from sounding.ensemble.runs import Runs
from sounding.ensemble.store import explaining_a_full_disk
from sounding.errors import ComputationError
from sounding.io.results import Groups
from sounding.problem.design import Design
from sounding.study.kinds.emulated import EmulatedStudy
from sounding.study.schema import Step
from sounding.study.sections.execution import EnsembleSection, ExecutorSection

_DESIGNS = {
    "maximin": "maximin Latin hypercube",
    "sobol": "Sobol sequence",
    "random": "random design",
}


class SimulatorStudy(EmulatedStudy):
    """A study whose runs Sounding makes itself."""

    ensemble: EnsembleSection
    executor: ExecutorSection = ExecutorSection()

    @abstractmethod
    def simulator(self) -> Model:
        """The model that the [model] section describes."""

    def steps(self, out: Path) -> list[Step]:
        store = self.folder / self.ensemble.store if self.ensemble.store else out / "store"
        what = f"{self.ensemble.sizes[-1]:,} runs of a {_DESIGNS[self.ensemble.design]}"
        tally = partial(self._tally, store)
        runs = Step("ensemble", what, None, lambda _: self._run(store, out), tally=tally)
        return [runs, *self.emulation_steps()]

    def _design(self, store: Path, keep: bool) -> tuple[Design, list[int]]:
        prior, section = self.prior(), self.ensemble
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
                time_limit=self.ensemble.time_limit,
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
        prior = self.prior()
        with self.placing("model"):
            model = self.simulator()
        middle = prior.from_normal(np.zeros((1, prior.size)))
        with TemporaryDirectory(prefix=".check-", dir=self.folder) as store, self.placing("model"):
            runs = run(model, middle, store=store, executor=1, time_limit=self.ensemble.time_limit)
            if not runs.ok.all():
                raise ComputationError(f"a run at the inputs' medians failed: {_failure(runs)}")
        seconds = runs.records["seconds"].item()
        return [f"A run at the inputs' medians took {seconds:.3g} s.", *self.findings(runs)]


def _failure(runs: Runs) -> str:
    """A trial run's reason, log and files, since its folder is not kept."""
    lines = [runs.status[0], runs.records["log"].item().strip()]
    if folder := runs.records["folder"].item():
        names = sorted(path.name for path in Path(folder).iterdir())
        lines.append(f"Its folder held: {', '.join(names[:30])}")
    return "\n".join(filter(None, lines))
