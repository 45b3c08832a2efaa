"""kind = "python": a function in a file."""

from pathlib import Path
from typing import ClassVar, Literal

from pydantic import PositiveInt

from sounding.ensemble.function import Function
from sounding.study.kinds.simulated import SimulatorStudy
from sounding.study.schema import Section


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

    def simulator(self) -> Function:
        settings = self.model.model_dump(exclude={"kind", "jax"}, exclude_none=True)
        if not self.model.jax:
            return Function(**settings, folder=self.folder)
        from sounding.ensemble.jax_function import JaxFunction

        return JaxFunction(**settings, folder=self.folder)
