"""The tables of an ice study, and what each of them builds."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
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
from sounding.fields.blocks import held_out
from sounding.models.ice import Glacier, IceSheet, read_map
from sounding.models.ice.hindcast import ALTIMETRY
from sounding.models.ice.sliding import LAWS, SlidingLaw, sliding_law
from sounding.problem.observations import Observed
from sounding.problem.prior import Prior
from sounding.study.schema import InputFile, Section
from sounding.typing import Array, Bools

Files = InputFile | Annotated[list[InputFile], Field(min_length=1)]
Box = tuple[float, float, float, float]
FIELDS = ("drag", "stiffness")


class MapFile(Section):
    file: InputFile
    variable: str | None = None


Map = Annotated[MapFile, BeforeValidator(lambda v: {"file": v} if isinstance(v, str) else v)]


def on_mesh(given: float | MapFile, glacier: Glacier, **how: Any) -> Array:
    if isinstance(given, MapFile):
        return read_map(given.file, glacier, variable=given.variable, **how)
    return given


def _known_law(name: str) -> str:
    if name.lower() not in LAWS and ".py:" not in name:
        raise ValueError(f"unknown law '{name}'. {suggest(name, LAWS)}, or \"file.py:name\"")
    return name.lower() if name.lower() in LAWS else name


Law = Annotated[str, AfterValidator(_known_law)]


def load_law(name: str, folder: Path) -> SlidingLaw:
    return sliding_law(name if name in LAWS else Function(name, folder=folder).function)


def law_identity(name: str, folder: Path) -> object:
    arguments = ["drag", "speed", "pressure"]
    return name if name in LAWS else Function(name, folder=folder).identity(arguments)


class HeldOut(Section):
    correlation: PositiveFloat | None = None
    hold_out: Annotated[float, Field(ge=0, lt=1)] = 0
    block: Annotated[float, Field(ge=20)] = 20e3

    def hidden(self, observed: Observed) -> Bools:
        if not self.hold_out:
            return np.zeros(observed.values.sizes["point"], bool)
        return held_out(observed, self.hold_out, self.block)


class VelocitySection(HeldOut):
    error: PositiveFloat | str | tuple[str, str] | None = None
    discrepancy: NonNegativeFloat | str | None = None


class ThinningSection(HeldOut):
    file: InputFile
    variable: str | None = None
    error: PositiveFloat = ALTIMETRY


class ObservationsSection(Section):
    velocity: VelocitySection = VelocitySection()
    thinning: ThinningSection | None = None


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
    sliding: Law = "weertman"

    @field_validator("region", mode="before")
    @classmethod
    def _whole_box(cls, region: Any) -> Any:
        if isinstance(region, list) and len(region) != 4 and not np.ndim(region[:1] or [0]) > 1:
            raise ValueError("a box needs four numbers. Give [xmin, xmax, ymin, ymax] in metres")
        return region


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
    errors: Literal["correlated", "independent"] = "independent"
    hessian: Literal["gauss-newton", "full"] = "gauss-newton"
    eigenpairs: Annotated[int, Field(ge=1, le=2000)] = 30
    iterations: PositiveInt = 300
    draws: Annotated[int, Field(ge=1, le=2000)] = 20
    seed: NonNegativeInt = 0

    def means(self, glacier: Glacier) -> dict[str, Array]:
        means = {name: mean for name in FIELDS if (mean := getattr(self, name).mean)}
        if hardness := self.stiffness.hardness:
            how = {"quantity": "hardness", "at": "node", "names": ["B", "hardness"]}
            values = on_mesh(hardness, glacier, **how)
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
