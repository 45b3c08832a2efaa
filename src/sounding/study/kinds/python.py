"""kind = "python": a function in a file."""

from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import PositiveInt

from sounding.ensemble.function import Function
from sounding.ensemble.running import run
from sounding.study.kinds.simulated import SimulatorStudy
from sounding.study.schema import Section

_SURELY_SLOW, _TIMINGS = 5.0, 4  # Seconds, and runs.


class PythonModel(Section):
    kind: Literal["python"]
    function: str
    files: tuple[str, ...] = ()
    batch: PositiveInt | None = None
    jax: bool = False


class PythonStudy(SimulatorStudy):
    model: PythonModel

    slow: ClassVar[bool] = False

    def seems_slow(self, out: Path) -> bool:
        """A first call of a batched function is mostly compilation, so its time says nothing."""
        from sounding.calibration.choice import SLOW

        return not (self.model.jax or self.model.batch) and self.trial_seconds(out) >= SLOW

    def timed(self, first: float, out: Path, executor: Any) -> float:
        """A first call may be mostly imports, or have waited on a busy machine, so more are made.

        They are stored, so that a resumed study finds the same time and takes the same route.
        A study that counts its runs gets none beyond them.
        """
        from sounding.calibration.choice import SLOW

        keys = self.calibrate.model_fields_set if self.calibrate else {"emulate"}
        rationed = self.ensemble or keys & {"runs", "waves", "budget", "emulate"}
        if rationed or self.model.jax or self.model.batch or not SLOW <= first < _SURELY_SLOW:
            return first
        design = self.prior().design(_TIMINGS, "random", seed=1)
        runs = run(self.simulator(), design, store=self.store(out), executor=executor)
        return float(runs.records["seconds"].values[runs.ok].min(initial=first))

    def simulator(self) -> Function:
        settings = self.model.model_dump(exclude={"kind", "jax"}, exclude_none=True)
        if not self.model.jax:
            return Function(**settings, folder=self.folder)
        from sounding.ensemble.jax_function import JaxFunction

        return JaxFunction(**settings, folder=self.folder)
