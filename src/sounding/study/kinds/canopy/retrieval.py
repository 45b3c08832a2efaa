"""A canopy study with [retrieve]: leaf area from a table or an image of reflectances."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import xarray as xr
from pydantic import Field, NonNegativeInt, PositiveFloat, field_validator

from sounding.ensemble import spreadsheet
from sounding.errors import InputError
from sounding.io.results import Groups
from sounding.models.canopy import Canopy, Flag, LeafArea, read_scene, retrieve, vegetation_prior
from sounding.models.canopy.retrieval import MOST_MEMBERS, STEEPEST, retrievable, screen
from sounding.problem.prior import Prior
from sounding.report.page import Report
from sounding.study.kinds.canopy import narrative
from sounding.study.schema import InputFile, Section, Step, Study
from sounding.study.sections.parameters import Parameter

Zenith = Annotated[float, Field(ge=0, le=STEEPEST)]
_OF_THE_METHOD = {"error", "shared_error", "expected_factor", "members", "seed"}


class RetrievalModel(Section):
    kind: Literal["canopy"]


class RetrieveSection(Section):
    """Keys that are left out take the defaults of `read_scene` and `retrieve`."""

    reflectance: InputFile | Annotated[list[InputFile], Field(min_length=1)]
    bands: str | list[str] | dict[str, str] | None = None
    layers: list[str] | None = None
    scale: PositiveFloat | None = None
    offset: float | None = None
    sun_zenith: Zenith | str | None = None
    view_zenith: Zenith | str | None = None
    relative_azimuth: float | str | None = None
    mask: str | None = None
    expected: str | None = None
    measured: str | None = None
    error: Annotated[float, Field(ge=0.005, le=1)] | None = None
    shared_error: Annotated[float, Field(ge=0, le=1)] | None = None
    expected_factor: Annotated[float, Field(ge=1.01)] | None = None
    members: Annotated[int, Field(ge=1024, le=MOST_MEMBERS, multiple_of=128)] | None = None
    seed: NonNegativeInt | None = None


class RetrievalStudy(Study):
    model: RetrievalModel
    parameters: dict[str, Parameter] = Field(default_factory=dict)
    retrieve: RetrieveSection

    @field_validator("parameters")
    @classmethod
    def _allowed(cls, changes: dict[str, Any]) -> dict[str, Any]:
        retrievable(vegetation_prior(**changes))
        return changes

    def prior(self) -> Prior:
        return vegetation_prior(**self.parameters)

    def steps(self, out: Path) -> list[Step]:
        # The names of files count too, since they can say which band each one is.
        settings = [self.retrieve, self._names(), repr(self.prior())]
        purpose, target = "the posterior of leaf area for each spectrum", out / "lai.tif"
        steps = [Step("retrieve", purpose, settings, partial(self._retrieve, target))]
        if Path(self._names()[0]).suffix.lower() in (".tif", ".tiff", ".hdf"):
            # With a tally it is never cached, so the file always matches the report.
            write, state = partial(self._write_map, target), "done" if target.exists() else "to do"
            steps.append(
                Step("map", "write lai.tif", None, write, ("retrieve",), lambda: (state, ""))
            )
        return steps

    def _names(self) -> list[str]:
        files = self.retrieve.reflectance
        return [path.name for path in (files if isinstance(files, list) else [files])]

    def _scene(self) -> xr.Dataset:
        options = self.retrieve.model_dump(exclude=_OF_THE_METHOD, exclude_none=True)
        try:
            scene = read_scene(options.pop("reflectance"), **options)
        except InputError as error:
            raise InputError(str(error), file=self.file, place="retrieve") from error
        if (flags := screen(scene)).all():
            reason = Flag(int(np.bincount(flags.ravel()).argmax())).name.lower().replace("_", " ")
            problem = f"no spectrum in {self._names()[0]} can be used (mostly: {reason})"
            remedy = "Give a clearer scene, or check its flags, angles and bands"
            raise InputError(problem, remedy, file=self.file, place="retrieve")
        return scene

    def _retrieve(self, old_map: Path, results: Groups) -> Groups:
        options = self.retrieve.model_dump(include=_OF_THE_METHOD, exclude_none=True)
        found = retrieve(self._scene(), self.prior(), **options)
        old_map.unlink(missing_ok=True)
        return {"leaf_area": found.data}

    def _write_map(self, path: Path, results: Groups) -> Groups:
        LeafArea(results["leaf_area"]).to_geotiff(path)
        return {}

    def check(self) -> list[str]:
        scene, prior = self._scene(), self.prior()
        usable, model = screen(scene) == Flag.RETRIEVED, Canopy(scene["band"].values.tolist())
        trial = model.reflectance(**prior.from_normal(np.zeros((1, prior.size))))[0]
        typical = np.median(scene["reflectance"].values[usable], axis=0)
        lines = [f"{usable.sum():,} of {usable.size:,} spectra can be used."]
        lines.append(f"Cloud flags: {scene.attrs['screening'] or 'none were found'}")
        for name in ("sun_zenith", "view_zenith", "relative_azimuth"):
            degrees = scene[name].values[usable]
            lines.append(f"{name}: {degrees.min():.0f}° to {degrees.max():.0f}°")
        for band, seen, simulated in zip(model.bands, typical, trial, strict=True):
            lines.append(f"{band}: median {seen:.3f}; a typical canopy gives {simulated:.3f}")
        return lines

    def summary(self, results: Groups) -> dict[str, Any]:
        found = LeafArea(results["leaf_area"])
        retrieval: dict[str, Any] = {"converged": found.sound, "flags": found.counts()}
        if not found.sound:
            return {"retrieval": retrieval}
        summary = {"retrieval": retrieval | {"lai": found.percentiles()}}
        return summary | ({"validation": {"lai": scores}} if (scores := found.scores()) else {})

    def report(self, results: Groups) -> Report:
        return narrative.report(LeafArea(results["leaf_area"]), self.prior())

    def files(self, results: Groups) -> dict[str, str]:
        found = LeafArea(results["leaf_area"])
        return {} if found.is_map else {"lai.csv": spreadsheet.text(found.to_dataframe())}
