"""An ice study's inputs, read and built once for all its steps."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from sounding.errors import naming
from sounding.fields.blocks import chosen
from sounding.fields.export import grid_axes, require_writer
from sounding.fields.inverse import InverseProblem
from sounding.fields.memory import require_memory
from sounding.io.results import Groups
from sounding.models.ice import Errors, Glacier, IceSheet, read_glacier, read_thinning
from sounding.problem.observations import Observations, Observed
from sounding.problem.prior import Prior
from sounding.study.kinds.ice.sections import CalibrateSection, HeldOut, load_law

if TYPE_CHECKING:
    from sounding.study.kinds.ice.study import IceStudy


class Setup:
    def __init__(self, study: "IceStudy", out: Path) -> None:
        self.study, self.out, self.calibrate = study, out, study.calibrate or CalibrateSection()
        self.errors: Errors | None = None
        self._parts: tuple[IceSheet, Prior, Observations] | None = None

    def mesh(self, results: Groups) -> Groups:
        study, (velocity, thinning) = self.study, dict(self.study.observations).values()
        options = study.model.model_dump(exclude={"kind", "sliding"})
        options |= {"error": velocity.error, "discrepancy": velocity.discrepancy}
        with naming(study.file):
            if study.calibrate:
                require_memory(study.model.elements or 1, study.calibrate.errors)
            glacier, observations = read_glacier(**options)
            groups = {"observed_data": _stored("velocity", observations["velocity"], velocity)}
            if thinning:
                how = {"variable": thinning.variable, "error": thinning.error}
                observed = read_thinning(thinning.file, glacier, **how)  # type: ignore[arg-type]
                groups["observed_thinning"] = _stored("thinning", observed, thinning)
        return {"glacier": glacier.to_dataset(), **groups}

    def glacier(self, results: Groups) -> Glacier:
        return self._parts[0].glacier if self._parts else Glacier.from_dataset(results["glacier"])

    def parts(self, results: Groups) -> tuple[IceSheet, Prior, Observations]:
        """What later steps need is read here too, so that a fault shows before any long step."""
        if self._parts:
            return self._parts
        study, future, glacier = self.study, self.study.forecast, self.glacier(results)
        self._own = future.own_quantities(study.folder) if future else None
        self._laws = {
            k: load_law(k, study.folder) for k in (study.model.sliding, *study.other_laws)
        }
        with naming(study.file):
            climate = future.climate(glacier) if future else None
            law = self._laws[study.model.sliding]
            model = IceSheet(glacier, law, climate, self._own, **self.calibrate.means(glacier))
            self._parts = model, self.calibrate.prior(model), self._fitted(results)
            if future and future.errors:
                self.errors = future.errors.errors(study.model.geometry, glacier)
            self.later_observations(results)
            if study.export:
                grid_axes(glacier.mesh, study.export.spacing)
                for path in study.export.paths(self.out):
                    require_writer(path)
        return self._parts

    def _fitted(self, results: Groups) -> Observations:
        groups, fitted = {"velocity": "observed_data", "thinning": "observed_thinning"}, {}
        for name, section in self.study.observations:
            if section:
                data = results[groups[name]]
                observed = observed_in(data, name, section.correlation)
                fitted[name] = chosen(observed, ~data["held_out"].values)
        return Observations(**fitted)

    def problem(self, results: Groups) -> InverseProblem:
        with naming(self.study.file):
            return InverseProblem(*self.parts(results), self.calibrate.errors)

    def under(self, law: str) -> IceSheet:
        """The model with another sliding law."""
        assert self._parts
        model, stiffness = self._parts[0], self._parts[0].state["stiffness"]
        return IceSheet(
            model.glacier, self._laws[law], model.climate, self._own, stiffness=stiffness
        )

    def later_observations(self, results: Groups) -> tuple[Observed | None, dict[int, Observed]]:
        """The hindcast's: thinning where none was fitted, and the velocities of each year."""
        section, glacier, thinning = self.study.hindcast, self.glacier(results), None
        if not section:
            return None, {}
        if given := section.thinning:
            error = section.thinning_error
            thinning = read_thinning(given.file, glacier, variable=given.variable, error=error)
        if thinning and (data := results.get("observed_thinning")):
            fitted = (data["x"] + 1j * data["y"]).values[~data["held_out"].values]
            places = (thinning.values["x"] + 1j * thinning.values["y"]).values
            thinning = chosen(thinning, ~np.isin(places, fitted))
        files = self.study.model.geometry, section.velocity or []
        return thinning, {
            year: read_glacier(*files, mesh=glacier.mesh, year=year)[1]["velocity"]
            for year in section.velocity_years
        }


def _stored(name: str, observed: Observed, section: HeldOut) -> xr.Dataset:
    data = observed.values.to_dataset(name=name)
    spreads = {"discrepancy": observed.discrepancy, "error": observed.error}
    data.update({key: sd for key, sd in spreads.items() if sd is not None})
    return data.assign(held_out=("point", section.hidden(observed)))


def observed_in(data: xr.Dataset, name: str, correlation: float | None = None) -> Observed:
    return Observed(data[name], data.get("error"), data["discrepancy"], correlation=correlation)
