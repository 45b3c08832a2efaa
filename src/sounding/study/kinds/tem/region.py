"""[region]: the posterior run over a grid or a list of sites, and added up."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from sounding.ensemble import spreadsheet
from sounding.errors import InputError, naming
from sounding.io.flux_grids import read_grid
from sounding.io.results import Groups
from sounding.models.tem import figures
from sounding.models.tem.parameters import published
from sounding.models.tem.weather import DRIVERS, forcing_of
from sounding.prediction.regional import upscale
from sounding.problem.forecast import Forecast
from sounding.report.page import Exhibit, Report
from sounding.study.kinds.tem.parts import under
from sounding.study.kinds.tem.sections import Site, SiteName
from sounding.study.parts import Part
from sounding.study.schema import InputFile, Step
from sounding.study.sections.calibration import PeriodKey

_PREFIXES = {"g": ("kg", "Mg", "Gg", "Tg", "Pg"), "m3": ("thousand m³", "million m³", "km³")}


class Plot(Site):
    area: PositiveFloat  # km²


class Region(Part):
    forcing: InputFile | None = None
    variables: dict[str, str] = Field(default_factory=dict)
    sites: dict[SiteName, Plot] = Field(default_factory=dict)
    period: PeriodKey = None
    draws: Annotated[int, Field(ge=32, le=10_000)] = 128
    seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _has_places(self) -> Self:
        if bool(self.forcing) == bool(self.sites) or not all(
            s.forcing for s in self.sites.values()
        ):
            raise ValueError("give a NetCDF `forcing`, or else `sites` that each have a `forcing`")
        return self

    def places(self, study: Any) -> xr.Dataset:
        """TEM's forcing, with `area` in m², `texture` and `elevation`."""
        model = study.model
        if not self.forcing:
            return self._listed(model)
        grid = read_grid(self.forcing, self.variables)
        inside = grid["area"] > 0
        with naming(self.forcing):
            if not inside.any():
                raise InputError("no place has both weather and an area", "Check the masks")
            # Places outside the region are never run, so their gaps do not count.
            weather = grid.assign({name: grid[name].where(inside, 0) for name in DRIVERS})
            weather["co2"] = grid["co2"].where(inside, 0) if "co2" in grid else xr.DataArray(0)
            forcing = forcing_of(weather, co2=model.co2, gaps=model.gaps)
        maps = {name: grid.get(name, getattr(model, name)) for name in ("texture", "elevation")}
        maps = {name: xr.where(inside, values, 0.5) for name, values in maps.items()}
        return forcing.assign({"area": grid["area"], **maps})

    def _listed(self, model: Any) -> xr.Dataset:
        defaults = Site(
            **{key: getattr(model, key) for key in ("texture", "elevation", "co2", "gaps")}
        )
        sites = [site.within(defaults) for site in self.sites.values()]
        each = [
            site.read()[1].assign(
                area=1e6 * site.area, texture=site.texture, elevation=site.elevation
            )
            for site in sites
        ]
        return xr.concat(each, pd.Index(self.sites, name="site"), data_vars="all", join="inner")

    def findings(self, study: Any) -> list[str]:
        area = self.places(study)["area"]
        return [f"The region has {int((area > 0).sum()):,} places, of {area.sum() / 1e6:,.0f} km²."]

    def steps(self, study: Any, out: Path) -> list[Step]:
        places = self.places(study)  # Now, so that a fault in them shows before the calibration.

        def compute(results: Groups) -> Groups:
            with study.placing("region"):
                if places.sizes["time"] < 12:
                    raise InputError("the sites have no year of weather in common", "Give them one")
                soil = published(study.model.vegetation, places["texture"], places["elevation"])
                found = upscale(
                    study.simulator(),
                    study.posterior(results),
                    places,
                    places["area"],
                    inputs=soil,
                    observations=study.past(results),
                    period=self.period,
                    draws=self.draws,
                    seed=self.seed,
                )
            groups = found.to_groups().items()
            return {"totals" + name.removeprefix("forecast"): group for name, group in groups}

        settings = [
            self,
            study.model.co2,
            study.model.gaps,
            study.problem_settings(),
            study.scored(),
        ]
        return [
            Step(
                "region", "add up the posterior over the region", settings, compute, ("calibrate",)
            )
        ]

    def summary(self, study: Any, results: Groups) -> dict[str, Any]:
        return {"totals": _totals(results).summary()} if "totals" in results else {}

    def files(self, study: Any, results: Groups) -> dict[str, str]:
        if "totals" not in results:
            return {}
        return {"region.csv": spreadsheet.text(_totals(results).to_dataframe())}

    def report(self, study: Any, results: Groups, report: Report) -> Report:
        if "totals" not in results:
            return report
        totals = _totals(results)
        state, names = totals.final_state, list(totals.quantities)
        text = (
            f"Totals over {state.attrs['area'] / 1e6:,.0f} km², give or take a standard deviation, "
            f"with no seasonal correction. Negative NEE is uptake. {' '.join(totals.caveats)}"
        )
        shown = "nee_per_year" if "nee_per_year" in names else names[0]
        mean, sd = state[f"{shown}_mean"], state[f"{shown}_sd"]
        figure = figures.maps(mean, sd, shown) if mean.ndim == 2 else None
        exhibit = Exhibit("The region", text, figure, _table(totals))
        return replace(report, evidence=[exhibit, *report.evidence])


def _totals(results: Groups) -> Forecast:
    bands = {f"forecast/{name}": band for name, band in under(results, "totals").items()}
    return Forecast.from_groups({"forecast": results["totals"], **bands})


def _table(totals: Forecast) -> list[tuple[object, ...]]:
    columns = [_column(name, band) for name, band in totals.quantities.items()]
    years = next(iter(totals.quantities.values()))["time"].dt.year.values.tolist()
    return list(zip(["year", *years], *columns, strict=True))


def _column(name: str, band: xr.Dataset) -> list[str]:
    """In a multiple of the unit that suits the totals, to two figures of their spread."""
    base, _, of = band["mean"].attrs["units"].partition(" ")
    mean, sd, multiples = band["mean"].values, band["sd"].values, _PREFIXES[base]
    power = int(np.clip(np.log10(np.abs(mean).max() + 1) // 3, 1, len(multiples)))
    mean, sd = mean / 1000**power, sd / 1000**power
    places = int(np.clip(1 - np.floor(np.log10(sd.min() + 1e-30)), 0, 4))
    cells = [f"{m:,.{places}f} ± {s:,.{places}f}" for m, s in zip(mean, sd, strict=True)]
    return [f"{name.removesuffix('_per_year')} ({f'{multiples[power - 1]} {of}'.strip()})", *cells]
