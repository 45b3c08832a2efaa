"""The tables of an ice study that follow its calibration."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    model_validator,
)

from sounding.calibration.l_curve import FACTORS
from sounding.ensemble.function import Function
from sounding.fields.pde import Quantity
from sounding.fields.time_steps import output_times, substeps
from sounding.io.maps import open_raster
from sounding.models.ice import Climate, Errors, Glacier
from sounding.models.ice.hindcast import ALTIMETRY
from sounding.models.ice.sampling import read_series
from sounding.prediction.adjoint_samples import require_enough
from sounding.study.kinds.ice.sections import Files, Law, Map, MapFile, on_mesh
from sounding.study.schema import Section

Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")]
Length = Annotated[float, Field(ge=20)]

# What each kind of forcing measures, and the names that its variable usually has.
_FORCING = {
    "smb": ("rate", ["smb", "land_ice_surface_specific_mass_balance_flux", "acabf"]),
    "melt": ("rate", ["melt", "melt_rate", "basal_melt"]),
    "deep_melt": ("rate", ["deep_melt", "melt_max"]),
    "melt_depth": ("length", ["melt_depth"]),
}


def _share(given: Any) -> Any:
    percentage = isinstance(given, str) and given.strip().endswith("%")
    return float(given.strip()[:-1]) / 100 if percentage else given


def _switch(given: Any) -> Any:
    """`true` stands for an empty table, and `false` for none."""
    return {} if given is True else None if given is False else given


Share = Annotated[float, BeforeValidator(_share), Field(ge=0, le=1)]
Series = Annotated[list[tuple[float, float | Map]], Field(min_length=1)]


class QuantitySection(Section):
    function: str
    unit: str = "1"


class ErrorsSection(Section):
    bed: NonNegativeFloat | Map | None = None
    bed_length: Length = Errors.bed_length
    smb: Share = Errors.smb
    smb_length: Length = Errors.smb_length
    melt: Share = Errors.melt
    melt_length: Length = Errors.melt_length
    inflow: bool = True

    def bed_level(self, geometry: Path) -> float | MapFile:
        if self.bed is not None:
            return self.bed
        with open_raster(geometry) as raster:
            stated = "errbed" in raster.variables
        return MapFile(file=geometry, variable="errbed") if stated else Errors.bed

    def errors(self, geometry: Path, glacier: Glacier) -> Errors:
        how = {"quantity": "length", "at": "node", "names": ["errbed"]}
        return Errors(**dict(self) | {"bed": on_mesh(self.bed_level(geometry), glacier, **how)})


class ForecastSection(Section):
    years: PositiveFloat
    start: float | None = None
    every: PositiveFloat | None = None
    maps_at: Annotated[list[PositiveFloat], Field(min_length=1, max_length=20)] | None = None
    time_step: PositiveFloat | None = None
    smb: float | Map | Series | None = None
    melt: float | Map | Series | None = None
    deep_melt: float | Map | Series | None = None
    melt_depth: PositiveFloat | Map | Series | None = None
    quantities: dict[Name, QuantitySection] = Field(default_factory=dict)
    errors: Annotated[ErrorsSection | None, BeforeValidator(_switch)] = ErrorsSection()
    laws: list[Law] = Field(default_factory=list)
    samples: NonNegativeInt | None = None
    seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.melt is not None and self.model_fields_set & {"deep_melt", "melt_depth"}:
            raise ValueError("melt replaces deep_melt and melt_depth. Give it or them")
        times, _ = output_times(self.years, self.every, self.maps_at)
        substeps(times, self.time_step or self.years)
        require_enough(self.samples or 0)
        for key in _FORCING:
            if isinstance(series := getattr(self, key), list):
                years = [year - (self.start or 0) for year, _ in series]
                if len(set(years)) < len(years) or min(years) > self.years:
                    remedy = "Give each year once, counted from 0 unless you set `start`"
                    raise ValueError(f"the years of {key} do not fit the run. {remedy}")
        return self

    def forcing(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in (*_FORCING, "start")}

    def climate(self, glacier: Glacier) -> Climate:
        def read(given: Any, **how: Any) -> Any:
            if isinstance(given, list):
                return {year - (self.start or 0): on_mesh(v, glacier, **how) for year, v in given}
            if isinstance(given, MapFile):
                span = self.start, self.years
                return read_series(given.file, glacier, *span, variable=given.variable, **how)
            return given

        return Climate(
            **{
                key: read(given, quantity=quantity, names=names)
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


class HindcastSection(Section):
    thinning: Map | None = None
    thinning_error: PositiveFloat = ALTIMETRY
    years: PositiveFloat = 10
    footprint: Length = 10e3
    velocity: Files | None = None
    velocity_years: list[int] = Field(default_factory=list)

    @model_validator(mode="after")
    def _has_data(self) -> Self:
        if bool(self.velocity) != bool(self.velocity_years):
            raise ValueError("velocity and velocity_years go together. Give both")
        if not (self.thinning or self.velocity):
            raise ValueError("there is nothing to score. Give thinning or velocity")
        return self

    def elapsed(self, start: float | None) -> dict[int, float]:
        """From the forecast's start to the middle of each year whose velocities are scored."""
        return {year: year + 0.5 - (start or 0) for year in self.velocity_years}

    def times(self, start: float | None) -> list[float]:
        return sorted({*self.elapsed(start).values(), *[self.years] * bool(self.thinning)})


class LCurveSection(Section):
    factors: Annotated[set[PositiveFloat], Field(min_length=3, max_length=30)] = Field(set(FACTORS))


class ExportSection(Section):
    formats: Annotated[list[Literal["netcdf", "geotiff", "vtk"]], Field(min_length=1)] = Field(
        ["netcdf"]
    )
    spacing: PositiveFloat | None = None

    def paths(self, out: Path) -> list[Path]:
        suffixes = {"netcdf": "nc", "geotiff": "tif", "vtk": "vtu"}
        return [out / f"fields.{suffixes[kind]}" for kind in self.formats]
