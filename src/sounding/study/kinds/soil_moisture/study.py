"""A calibrated daily water balance, and the network that it guides."""

from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from sounding.errors import InputError
from sounding.io.results import Groups
from sounding.models.soil_moisture import Station, WaterBalance, default_prior, read_station
from sounding.problem.observations import Observed
from sounding.problem.prior import Prior
from sounding.study.kinds.process import ProcessStudy
from sounding.study.kinds.soil_moisture.hindcast import QUANTITY, Hindcast, NetworkSection
from sounding.study.schema import InputFile, Section

Files = Annotated[
    list[InputFile],
    BeforeValidator(lambda given: given if isinstance(given, list) else [given]),
    Field(min_length=1),
]
SiteName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$")]

STAND_IN = (
    "The water balance is one bucket. It stands in for TEM's daily hydrology, which is not public, "
    "and its parameters are effective values: moisture alone barely tells them apart."
)


class StationSection(Section):
    forcing: Files
    quality: Annotated[float, Field(ge=0, le=1)] = 0.5
    gaps: Literal["refuse", "climatology"] = "refuse"
    site: str | None = None
    columns: dict[str, str] = Field(default_factory=dict)
    units: dict[str, str] = Field(default_factory=dict)
    static: dict[str, float] = Field(default_factory=dict)


class SoilModel(StationSection):
    kind: Literal["soil-moisture"]


class SoilMoistureStudy(ProcessStudy):
    model: SoilModel
    sites: dict[SiteName, StationSection] = Field(default_factory=dict)
    network: NetworkSection = NetworkSection()
    forecast: Hindcast | None = None

    title: ClassVar[str] = "Soil moisture"

    @model_validator(mode="after")
    def _sites_agree(self) -> Self:
        for name, site in self.sites.items():
            if site.static.keys() != self.model.static.keys():
                problem = f"sites.{name}.static and model.static name different features"
                raise ValueError(f"{problem}. Give every site the same")
        if self.sites and not self.forecast:
            raise ValueError("[sites] only train the network. Add a [forecast] table")
        if self.forecast and not (
            self.forecast.period or (self.calibrate and self.calibrate.period)
        ):
            raise ValueError("no days are held out. Give [calibrate] or [forecast] a period")
        return self

    @cached_property
    def station(self) -> Station:
        keys = self.model.model_dump(exclude={"kind", "forcing", "static"})
        return read_station(self.model.forcing, **keys)

    @cached_property
    def others(self) -> dict[str, Self]:
        """A study for each further site, with the same periods, prior and methods."""
        shared = {
            key: getattr(self, key)
            for key in ("calibrate", "forecast", "parameters", "correlations")
        }
        studies = {}
        for name, section in self.sites.items():
            model = SoilModel.model_construct(kind="soil-moisture", **dict(section))
            studies[name] = self.model_construct(model=model, **shared)
            studies[name]._context = self._context | {"file": f"{self.file}, sites.{name}"}
        return studies

    def models(self) -> dict[str, Any]:
        return {"": WaterBalance(forcing=self.station.forcing)}

    def default_prior(self, model: Any) -> Prior:
        return default_prior()

    def measured(self) -> dict[str, Observed]:
        if self.station.moisture is not None:
            return {QUANTITY: Observed(self.station.moisture)}
        if self.calibrate and QUANTITY not in self.observations:
            remedy = f'Add one, or name it, as in columns = {{ {QUANTITY} = "my column" }}'
            raise InputError("no column holds soil moisture", remedy, file=self.model.forcing[0])
        return {}

    def facts(self) -> list[str]:
        station = self.station
        first, last = station.forcing["time"].dt.date.values[[0, -1]]
        series = [
            *station.forcing.values(),
            *([] if station.moisture is None else [station.moisture]),
        ]
        sources = "; ".join(
            f"{str(one.name).replace('_', ' ')} from {one.attrs['source'].rpartition(': ')[2]}"
            for one in series
        )
        return [f"Daily weather runs from {first} to {last}. It reads {sources}.", *self._filled()]

    def caveats(self, results: Groups) -> list[str]:
        return [*self._filled(), STAND_IN]

    def _filled(self) -> list[str]:
        return [
            f"Gaps in the weather{name and f' at {name}'} took monthly means on {days:,} days."
            for name, study in ({"": self} | self.others).items()
            if (days := study.station.filled)
        ]
