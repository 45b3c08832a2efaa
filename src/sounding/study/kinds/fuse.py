"""A river's flow from several FUSE structures."""

from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, field_validator

from sounding.errors import InputError, naming
from sounding.io.results import Groups
from sounding.models.fuse import DEFAULT_STRUCTURES, Catchment, Fuse, read_catchment
from sounding.models.fuse.catchment import Zeros
from sounding.models.fuse.forcing import when
from sounding.models.fuse.model import FLOW_ERRORS, MAX_SUBSTEPS
from sounding.models.fuse.parameters import checked
from sounding.models.fuse.snow import snow_share
from sounding.models.fuse.structure import structure_of
from sounding.precision import WHOLE_LOOPS
from sounding.problem.observations import Observed
from sounding.problem.prior import Prior
from sounding.report.page import Exhibit
from sounding.study.kinds import fuse_exhibits
from sounding.study.kinds.process import ProcessStudy
from sounding.study.schema import InputFile, Section

MAX_STRUCTURES, MAX_STEPS = 100, 200_000
_YEAR = np.timedelta64(365, "D")

Structures = Annotated[
    list[Annotated[Any, AfterValidator(structure_of)]],
    BeforeValidator(lambda given: given if isinstance(given, list) else [given]),
    Field(min_length=1, max_length=MAX_STRUCTURES),
]


class FuseModel(Section):
    kind: Literal["fuse"]
    forcing: InputFile
    flow: InputFile | None = None
    bands: InputFile | None = None
    area: PositiveFloat | None = None
    latitude: Annotated[float, Field(ge=-90, le=90)] | None = None
    columns: dict[str, str] = Field(default_factory=dict)
    units: dict[str, str] = Field(default_factory=dict)
    zeros: Zeros = "auto"
    structures: Structures = Field(default_factory=lambda: list(DEFAULT_STRUCTURES))
    snow: bool | None = None
    substeps: Annotated[int, Field(ge=1, le=MAX_SUBSTEPS)] = 1
    outputs: list[str] = Field(default_factory=list)


class FuseStudy(ProcessStudy):
    model: FuseModel

    title: ClassVar[str] = "River flow"
    xla_flags: ClassVar[str] = WHOLE_LOOPS

    @field_validator("parameters")
    @classmethod
    def _within_limits(cls, changes: dict[str, Any]) -> dict[str, Any]:
        return dict(checked(changes))

    @cached_property
    def river(self) -> Catchment:
        keys = self.model.model_dump(exclude={"kind", "structures", "snow", "substeps", "outputs"})
        return read_catchment(**keys)

    def models(self) -> dict[str, Any]:
        river, chosen = self.river, self.model
        shared: dict[str, Any] = {"bands": river.bands, "substeps": chosen.substeps}
        with naming(chosen.forcing):
            if river.flow.size > MAX_STEPS:
                remedy = f"Shorten it, or sum it into longer steps, to keep {MAX_STEPS:,} at most"
                raise InputError(f"has {river.flow.size:,} steps", remedy)
            plain = Fuse(forcing=river.forcing, snow=chosen.snow, **shared)
        shared |= {"snow": plain.snow, "outputs": tuple(dict.fromkeys(["flow", *chosen.outputs]))}
        return {
            s.name: Fuse(forcing=plain.forcing, structure=s, **shared) for s in chosen.structures
        }

    def default_prior(self, model: Fuse) -> Prior:
        return model.prior()

    def measured(self) -> dict[str, Observed]:
        flow = self.river.flow
        if flow.isnull().all():
            if self.calibrate and not self.observations:
                remedy = 'Name its column, as in columns = { flow = "NAME" }, or its file as `flow`'
                raise InputError("has no observed flow", remedy, file=self.model.forcing)
            return {}
        warm = flow["time"] >= flow["time"][0] + self.warm_up()
        return {"flow": Observed(flow.where(warm), model=FLOW_ERRORS)}

    def warm_up(self) -> np.timedelta64:
        """A year, or a fifth of the run up to the calibration's end if that is less."""
        time = self.river.flow["time"].values
        period = super(ProcessStudy, self).calibration_period
        with self.placing("calibrate.period"):
            end = time[period.contains(time)].max(initial=time[0])
        return min(_YEAR, ((end - time[0]) / 5).astype("m8[D]"))

    def sampler_options(self) -> dict[str, Any]:
        return {"effective": 100, "most_runs": 100_000}

    def facts(self) -> list[str]:
        river, model = self.river, self.simulator()
        assert isinstance(model, Fuse)
        span = f"from {when(model.time[0])} to {when(model.time[-1])}"
        snow = f"Snow is {'modelled' if model.snow else 'left out'}"
        if model.snow and len(river.bands.heights) > 1:
            snow += f" in {len(river.bands.heights)} elevation bands"
        share = 100 * snow_share(river.forcing, river.bands)
        frozen = f"{share:.0f} % of the precipitation falls below freezing"
        return [
            f"The forcing has {len(model.time):,} steps of {24 * model.days:g} h, {span}.",
            *river.notes,
            f"{snow}: {frozen if 'temperature' in river.forcing else 'there is no temperature'}.",
            f"The first {self.warm_up()} warm the stores up, and are neither fitted nor scored.",
        ]

    def check(self) -> list[str]:
        return [*super().check(), *self.river.caveats]

    def caveats(self, results: Groups) -> list[str]:
        given = "The forecast takes the period's weather as given: it is not a weather forecast."
        periods = [self.calibration_period, *[self.forecast_period] * bool(self.forecast)]
        unused = [
            caveat
            for caveat, dates in self.river.dates.items()
            if not any(period.contains(dates).any() for period in periods)
        ]
        kept = [caveat for caveat in self.river.caveats if caveat not in unused]
        return [*kept, *[given] * ("forecast" in results)]

    def exhibits(self, results: Groups) -> list[Exhibit]:
        return list(fuse_exhibits.exhibits(self, results))
