"""Runs of the canopy model, and all that can follow them."""

from dataclasses import replace
from typing import Any, ClassVar, Literal

from pydantic import Field, field_validator

from sounding.io.results import Groups
from sounding.models.canopy import Canopy, published_prior
from sounding.models.canopy.inputs import within_limits
from sounding.report.page import Report
from sounding.study.kinds.canopy.narrative import RECONSTRUCTION
from sounding.study.kinds.canopy.retrieval import RetrievalStudy
from sounding.study.kinds.simulated import SimulatorStudy
from sounding.study.schema import Section
from sounding.study.sections.execution import EnsembleSection
from sounding.study.sections.parameters import Parameter


class CanopyModel(Section):
    kind: Literal["canopy"]
    bands: str | list[str] = "published"
    leaf_angles: str = "planophile"
    sun_zenith: float = 0
    view_zenith: float | None = None
    relative_azimuth: float = 0


class CanopyStudy(SimulatorStudy):
    model: CanopyModel
    parameters: dict[str, Parameter] = Field(default_factory=lambda: dict(published_prior()))
    ensemble: EnsembleSection = EnsembleSection(runs=250)
    retrieve: None = None  # So that a misspelling of it is put right.

    slow: ClassVar[bool] = False

    @classmethod
    def model_validate(cls, tables: Any, **options: Any) -> Any:  # type: ignore[override]
        """A file with [retrieve] is a different study, with sections of its own."""
        if "retrieve" in tables:
            return RetrievalStudy.model_validate(tables, **options)
        return super().model_validate(tables, **options)

    @field_validator("parameters")
    @classmethod
    def _completed(cls, changes: dict[str, Any]) -> dict[str, Any]:
        return dict(within_limits(published_prior(**changes)))

    def simulator(self) -> Canopy:
        return Canopy(**self.model.model_dump(exclude={"kind"}))

    def report(self, results: Groups) -> Report:
        report, model = super().report(results), self.model
        view = (
            f"seen from {model.view_zenith}°" if model.view_zenith is not None else "hemispherical"
        )
        leaves = "ellipsoidal" if "leaf_angle" in self.parameters else model.leaf_angles
        setting = (
            f"Reflectance is {view}, for {leaves} leaves and the sun {model.sun_zenith:g}° from "
            f"the zenith. The bands are {self.simulator().describe_bands()}."
        )
        caveats = [setting, RECONSTRUCTION, *report.caveats]
        return replace(report, caveats=caveats)
