"""The [model] table of a TEM study, and the sites in it."""

from typing import Annotated, Any, Literal, Self

import xarray as xr
from pydantic import BeforeValidator, Field, model_validator

from sounding.errors import naming
from sounding.io.flux import read_flux
from sounding.models.tem.model import MOST_SPIN_UP, MOST_SUBSTEPS
from sounding.models.tem.parameters import Vegetation
from sounding.models.tem.priors import LOCAL
from sounding.models.tem.towers import FLUXES
from sounding.models.tem.weather import forcing_of
from sounding.study.schema import InputFile, Section

MOST_SITES = 40


def _listed(given: Any) -> Any:
    return given if isinstance(given, list) else [given]


Files = Annotated[list[InputFile], BeforeValidator(_listed), Field(min_length=1)]
Share = Annotated[float, Field(ge=0, le=1)]
SiteName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w.-]*$")]
_READING = {"partitioning", "variant", "quality", "calm", "site", "columns", "units"}


class Site(Section):
    """One place. What it leaves out, it takes from [model]."""

    forcing: Files | None = None
    fluxes: Files | None = None
    texture: Share = 0.5
    elevation: Annotated[float, Field(ge=-500, le=9000)] = 0.0
    co2: Literal["background", "file"] | Annotated[float, Field(ge=100, le=5000)] = "background"
    gaps: Literal["refuse", "climatology"] = "refuse"
    partitioning: Literal["night", "day"] = "night"
    variant: str | None = None
    quality: Share = 0.5
    calm: Annotated[float, Field(ge=0, le=2)] = 0.2
    site: str | None = None
    columns: dict[str, str] = Field(default_factory=dict)
    units: dict[str, str] = Field(default_factory=dict)

    def within(self, model: "Site") -> Self:
        shared = (model.model_fields_set & set(Site.model_fields)) - self.model_fields_set
        return self.model_copy(update={key: getattr(model, key) for key in shared})

    def read(self) -> tuple[xr.Dataset, xr.Dataset]:
        """All that the files hold, and TEM's forcing."""
        files = [*(self.forcing or []), *(self.fluxes or [])]
        tower = read_flux(files, "month", **self.model_dump(include=_READING))
        with naming(", ".join(map(str, self.forcing or []))):
            return tower, forcing_of(tower, co2=self.co2, gaps=self.gaps)


class ModelSection(Site):
    kind: Literal["tem"]
    vegetation: Vegetation
    sites: Annotated[dict[SiteName, Site], Field(max_length=MOST_SITES)] = Field(
        default_factory=dict
    )
    local: list[str] = Field(default_factory=lambda: list(LOCAL))
    outputs: Annotated[list[str], Field(min_length=1)] = Field(default_factory=lambda: list(FLUXES))
    extended: bool = True
    freeze_thaw: bool = True
    nitrogen_feedback: bool = True
    spin_up: Annotated[int, Field(ge=0, le=MOST_SPIN_UP)] = 1
    substeps: Annotated[int, Field(ge=4, le=MOST_SUBSTEPS)] = 8

    @model_validator(mode="after")
    def _has_weather(self) -> Self:
        for name, site in self.places().items():
            if not site.forcing:
                where = f" for site '{name}'" * bool(name)
                raise ValueError(f"`forcing` is missing{where}. Give the file of weather")
        return self

    def places(self) -> dict[str, Site]:
        """By name. A study of one site gives it none."""
        return {name: site.within(self) for name, site in self.sites.items()} or {"": self}

    def equations(self) -> dict[str, Any]:
        keys = {"vegetation", "extended", "freeze_thaw", "nitrogen_feedback", "spin_up", "substeps"}
        return self.model_dump(include=keys) | {"outputs": tuple(dict.fromkeys(self.outputs))}
