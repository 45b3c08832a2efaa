"""What [calibrate] has, whatever its method."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, NonNegativeInt

from sounding.io.results import Groups
from sounding.problem.period import Period
from sounding.problem.posterior import Posterior
from sounding.study.parts import Part

if TYPE_CHECKING:
    from sounding.study.kinds.calibrated import CalibratedStudy


def _period(given: Any) -> Period | None:
    return None if given is None else Period.of(given)


PeriodKey = Annotated[Any, AfterValidator(_period)]


class CalibrateSection(Part):
    """A method's subclass adds its own keys, and ends with a step named "calibrate"."""

    method: str = "auto"
    period: PeriodKey = None
    seed: NonNegativeInt = 0

    @abstractmethod
    def posterior(
        self, study: "CalibratedStudy", results: Groups, name: str | None = None
    ) -> Posterior:
        """From the stored groups. `name` chooses among several structures."""

    def stand_in(self, study: "CalibratedStudy", results: Groups) -> Any:
        """Any emulator that the calibration made, for a forecast to run."""

    def posteriors(self, study: "CalibratedStudy", results: Groups) -> dict[str, Posterior]:
        """Those that a forecast should combine, by structure."""
        return {next(iter(study.structures())): self.posterior(study, results)}
