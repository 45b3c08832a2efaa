"""[calibrate] by resampling the study's own runs, or else a new ensemble of the prior."""

from typing import TYPE_CHECKING, Any

from pydantic import PositiveInt

from sounding.ensemble.runs import Runs
from sounding.io.results import Groups
from sounding.study.sections.sampling import Sampling

if TYPE_CHECKING:
    from sounding.study.kinds.calibrated import CalibratedStudy


class Resampling(Sampling):
    members: PositiveInt | None = None

    def options(self) -> dict[str, Any]:
        return {key: value for key, value in super().options().items() if key != "members"}

    def _needs(self, study: "CalibratedStudy", emulated: bool) -> tuple[str, ...]:
        own = "ensemble" in study.model_fields_set
        return ("ensemble",) if emulated else (*study.foundation, *["ensemble"] * own)

    def _model(
        self, study: "CalibratedStudy", results: Groups, structure: str, emulated: bool
    ) -> tuple[Any, dict[str, Any]]:
        if emulated:
            return Runs.from_groups(results, study.prior()), {}
        if "ensemble" in study.model_fields_set and structure == next(iter(study.structures())):
            runs = Runs.from_groups(results, study.prior())
            return study.runnable(results, structure, emulated), {"ensemble": runs}
        model = super()._model(study, results, structure, emulated)[0]
        return model, {"ensemble": self.members} if self.members else {}
