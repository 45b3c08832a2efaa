"""The tables of an ice study, and what each of them builds."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from sounding.ensemble.function import Function
from sounding.errors import InputError, suggest
from sounding.fields.pde import Quantity
from sounding.fields.time_steps import substeps
from sounding.models.ice import Climate, Glacier, IceSheet, read_map
from sounding.models.ice.sliding import LAWS, SlidingLaw
from sounding.prediction.adjoint import output_times
from sounding.problem.prior import Prior
from sounding.study.schema import InputFile, Section
from sounding.typing import Array

Files = InputFile | Annotated[list[InputFile], Field(min_length=1)]
Box = tuple[float, float, float, float]
FIELDS = ("drag", "stiffness")


class MapFile(Section):
    file: InputFile
    variable: str | None = None


Map = Annotated[MapFile, BeforeValidator(lambda v: {"file": v} if isinstance(v, str) else v)]


def _on_mesh(given: float | MapFile, glacier: Glacier, **how: Any) -> Array:
    if isinstance(given, MapFile):
        return read_map(given.file, glacier, variable=given.variable, **how)
    return given


class VelocitySection(Section):
    error: PositiveFloat | str | tuple[str, str] | None = None
    discrepancy: NonNegativeFloat | str | None = None


class ObservationsSection(Section):
    velocity: VelocitySection = VelocitySection()


class ModelSection(Section):
    kind: Literal["ice"]
    geometry: InputFile
    velocity: Files
    year: int | None = None
    region: Box | list[tuple[float, float]] | InputFile | None = None
    elements: PositiveInt | None = None
    resolution: PositiveFloat | None = None
    mesh_velocity: Files | None = None
    mesh: InputFile | None = None
    walls: Literal["fixed", "free-slip"] = "fixed"
    sliding: str = "weertman"

    @field_validator("region", mode="before")
    @classmethod
    def _whole_box(cls, region: Any) -> Any:
        if isinstance(region, list) and len(region) != 4 and not np.ndim(region[:1] or [0]) > 1:
            raise ValueError("a box needs four numbers. Give [xmin, xmax, ymin, ymax] in metres")
        return region

    @field_validator("sliding")
    @classmethod
    def _known_law(cls, name: str) -> str:
        if name.lower() not in LAWS and ".py:" not in name:
            raise ValueError(f"unknown law '{name}'. {suggest(name, LAWS)}, or \"file.py:name\"")
        return name.lower() if name.lower() in LAWS else name

    def law(self, folder: Path) -> SlidingLaw:
        return LAWS.get(self.sliding) or Function(self.sliding, folder=folder).function

    def law_identity(self, folder: Path) -> object:
        if self.sliding in LAWS:
            return self.sliding
        return Function(self.sliding, folder=folder).identity(["drag", "speed", "pressure"])


class FieldSection(Section):
    mean: PositiveFloat | None = None
    sd: PositiveFloat | None = None
    length: PositiveFloat | None = None


class StiffnessSection(FieldSection):
    hardness: PositiveFloat | Map | None = None

    @model_validator(mode="after")
    def _one_mean(self) -> Self:
        if self.mean and self.hardness:
            raise ValueError("mean and hardness both set the mean. Remove one")
        return self


class CalibrateSection(Section):
    method: Literal["auto", "variational"] = "auto"
    fields: Annotated[list[Literal["drag", "stiffness"]], Field(min_length=1)] | None = None
    drag: FieldSection = FieldSection()
    stiffness: StiffnessSection = StiffnessSection()
    hessian: Literal["gauss-newton", "full"] = "gauss-newton"
    eigenpairs: Annotated[int, Field(ge=1, le=2000)] = 30
    iterations: PositiveInt = 300
    draws: Annotated[int, Field(ge=1, le=2000)] = 20
    seed: NonNegativeInt = 0

    def means(self, glacier: Glacier) -> dict[str, Array]:
        means = {name: mean for name in FIELDS if (mean := getattr(self, name).mean)}
        if hardness := self.stiffness.hardness:
            how = {"quantity": "hardness", "at": "node", "names": ["B", "hardness"]}
            values = _on_mesh(hardness, glacier, **how)
            if not 1e4 < np.median(values) < 1e7 or np.min(values) <= 0:
                remedy = "Give positive values in Pa yr^(1/3), which are near 500,000"
                raise InputError(
                    f"it is typically {np.median(values):.3g}", remedy, place="hardness"
                )
            means["stiffness"] = np.sqrt(values)
        return means

    def prior(self, model: IceSheet) -> Prior:
        def scales(name: str) -> dict[str, float]:
            return getattr(self, name).model_dump(include={"sd", "length"}, exclude_none=True)

        return Prior(
            **{
                name: model.field(name, **scales(name))
                for name in self.fields or model.unknown_fields
            }
        )


class QuantitySection(Section):
    function: str
    unit: str = "1"


Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")]

# What each kind of forcing measures, and the names that its variable usually has.
_FORCING = {
    "smb": ("rate", ["smb", "land_ice_surface_specific_mass_balance_flux", "acabf"]),
    "melt": ("rate", ["melt", "melt_rate", "basal_melt"]),
    "deep_melt": ("rate", ["deep_melt", "melt_max"]),
    "melt_depth": ("length", ["melt_depth"]),
}


class ForecastSection(Section):
    years: PositiveFloat
    every: PositiveFloat | None = None
    maps_at: Annotated[list[PositiveFloat], Field(min_length=1, max_length=20)] | None = None
    time_step: PositiveFloat | None = None
    smb: float | Map | None = None
    melt: float | Map | None = None
    deep_melt: float | Map | None = None
    melt_depth: PositiveFloat | Map | None = None
    quantities: dict[Name, QuantitySection] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.melt is not None and self.model_fields_set & {"deep_melt", "melt_depth"}:
            raise ValueError("melt replaces deep_melt and melt_depth. Give it or them")
        times, _ = output_times(self.years, self.every, self.maps_at)
        substeps(times, self.time_step or self.years)
        return self

    def climate(self, glacier: Glacier) -> Climate:
        return Climate(
            **{
                key: _on_mesh(given, glacier, quantity=quantity, names=names)
                for key, (quantity, names) in _FORCING.items()
                if (given := getattr(self, key)) is not None
            }
        )

    def functions(self, folder: Path) -> dict[str, Function]:
        return {name: Function(q.function, folder=folder) for name, q in self.quantities.items()}

    def own_quantities(self, folder: Path) -> dict[str, Quantity]:
        loaded = self.functions(folder)
        return {
            name: Quantity(loaded[name].function, q.unit) for name, q in self.quantities.items()
        }

    def options(self) -> dict[str, Any]:
        return self.model_dump(include={"years", "every", "maps_at", "time_step"})
