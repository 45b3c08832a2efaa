"""A study of TEM at one flux tower, or at several together."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from sounding.calibration.sites import Sites, at
from sounding.ensemble.model import Model
from sounding.ensemble.process import Process
from sounding.errors import InputError
from sounding.io.flux_columns import CARBON
from sounding.io.results import Groups
from sounding.models.tem.model import TEM
from sounding.models.tem.priors import require_possible
from sounding.models.tem.towers import ERRORS, FLUXES, independent, require_independent
from sounding.models.tem.weather import DRIVERS, spanning
from sounding.precision import WHOLE_LOOPS
from sounding.problem.observations import Observations, Observed
from sounding.problem.prior import Prior
from sounding.study.kinds.process import ProcessStudy
from sounding.study.kinds.tem.parts import MonthlySensitivity, Pools, TemSensitivity
from sounding.study.kinds.tem.region import Region
from sounding.study.kinds.tem.sections import ModelSection
from sounding.study.parts import Part

_CLIMATE_YEARS = 30
_LOWER_QUALITY = "Give a gap-filled file with weather for the same months, or lower `quality`"


class TemStudy(ProcessStudy):
    model: ModelSection
    sensitivity: TemSensitivity | None = None
    region: Region | None = None

    title: ClassVar[str] = "Carbon and water exchange"
    xla_flags: ClassVar[str] = WHOLE_LOOPS
    forecast_defaults: ClassVar[dict[str, Any]] = {
        "discrepancy": "seasonal",
        "most_trust": 0.6,
        "sums": "year",
    }

    @cached_property
    def _read(self) -> dict[str, tuple[xr.Dataset, xr.Dataset]]:
        return {name: site.read() for name, site in self.model.places().items()}

    @cached_property
    def towers(self) -> dict[str, TEM]:
        """The model of each site, all over the same months."""
        places, read = self.model.places(), self._read
        months = np.concatenate([forcing["time"].values for _, forcing in read.values()])
        first, last = months.min(), months.max()
        with self.placing("model"):
            return {
                name: TEM(
                    forcing=spanning(read[name][1], first, last, site.co2),
                    texture=site.texture,
                    elevation=site.elevation,
                    climate_years=self._climate_years(first),
                    **self.model.equations(),
                )
                for name, site in places.items()
            }

    def _climate_years(self, first: np.datetime64) -> int:
        """Spin-up sees no weather after the calibration, so runs cut short there are the same."""
        end = self.calibration_period.bounds[1]
        if not isinstance(end, np.datetime64):
            return _CLIMATE_YEARS
        months = int((end.astype("M8[M]") - first.astype("M8[M]")).astype(int)) + 1
        return int(np.clip(months // 12, 1, _CLIMATE_YEARS))

    def named(self, output: str, site: str) -> str:
        return at(output, site) if self.model.sites else output

    def models(self) -> dict[str, Process]:
        return {"": Sites.of(self.towers) if self.model.sites else self.towers[""]}

    def shortened(self, model: Any, end: Any) -> Model:
        """Spin-up needs a year, however few months are fitted."""
        return super().shortened(model, max(np.datetime64(end), model.time[11]))

    def default_prior(self, model: Any) -> Prior:
        # A range in [parameters] for a local input applies at each site, and is not also shared.
        if not self.model.sites:
            return model.prior()
        priors = {
            site: Prior(**{**tower.prior(), **self._changes(tower)})
            for site, tower in self.towers.items()
        }
        with self.placing("model.local"):
            return model.prior(priors, self.model.local)

    def _changes(self, model: TEM) -> dict[str, Any]:
        return {name: given for name, given in self.parameters.items() if name in model.defaults}

    def _prior_of(self, model: Process) -> Prior:
        prior = super()._prior_of(model)
        for name, unknown in self.parameters.items():
            bare = next(
                (n for s in self.model.sites if (n := name.removesuffix(f"_{s}")) != name), name
            )
            with self.placing(f"parameters.{name}"):
                require_possible(bare, unknown)
        local = self.model.local if self.model.sites else ()
        kept = {name: unknown for name, unknown in prior.items() if name not in local}
        return Prior(**kept).correlated(prior.correlations)

    def _fluxes(self, site: str) -> dict[str, xr.DataArray]:
        """Those that are measured and simulated, in the months that have the site's own weather."""
        tower, forcing = self._read[site]
        tower = tower.sel(time=forcing["time"])
        names = [name for name in self.model.outputs if name in FLUXES and name in tower]
        return {name: tower[name] for name in names if tower[name].count()}

    def _too_gappy(self, site: str) -> list[str]:
        """The fluxes that the files hold, but not well enough in any month."""
        tower, kept = self._read[site][0], self._fluxes(site)
        return [n for n in self.model.outputs if n in FLUXES and n in tower and n not in kept]

    def measured(self) -> dict[str, Observed]:
        for name, site in self.model.places().items():
            gappy = self._too_gappy(name)
            if self.calibrate and gappy and not (self._fluxes(name) or self.observations):
                file = (site.fluxes or site.forcing or [])[0]
                raise InputError(_gappy(gappy, site.quality), _LOWER_QUALITY, file=file)
        return {
            self.named(name, site): Observed(values, model=ERRORS)
            for site in self._read
            for name, values in self._fluxes(site).items()
        }

    @property
    def unfitted(self) -> tuple[str, ...]:  # type: ignore[override]
        found = []
        for site in self._read:
            uses = {
                n: getattr(self.observations.get(self.named(n, site)), "use", None) for n in CARBON
            }
            fitted = independent([n for n in self._fluxes(site) if uses.get(n) is not False])
            found += [self.named(name, site) for name in self._fluxes(site) if name not in fitted]
        return tuple(found)

    def fitted(self, results: Groups) -> Observations:
        fitted = super().fitted(results)
        for site in self._read:
            with self.placing("observations"):
                remedy = f"Set `use = false` under [observations.{self.named('gpp', site)}], say"
                require_independent([n for n in CARBON if self.named(n, site) in fitted], remedy)
        return fitted

    def parts(self) -> list[Part]:
        if self.region and not self.calibrate:
            raise InputError("[region] needs a calibration", "Add [calibrate]", file=self.file)
        first: list[Part] = [MonthlySensitivity()] if self.sensitivity else []
        last: list[Part] = [Pools()] if self.calibrate and not self.discrepancy else []
        return first + super().parts() + last + ([self.region] if self.region else [])

    def facts(self) -> list[str]:
        form = "extended" if self.model.extended else "published"
        lines = [f"TEM for {self.model.vegetation} vegetation, in its {form} form."]
        for name, site in self.model.places().items():
            lines += [f"{name}: " * bool(name) + line for line in self._site_facts(name, site)]
        if self.unfitted:
            lines.append(f"Scored but not fitted: {', '.join(self.unfitted)}.")
        return lines

    def check(self) -> list[str]:
        return [*super().check(), *self.caveats({})]

    def _site_facts(self, name: str, site: Any) -> list[str]:
        tower, forcing = self._read[name]
        first, last = forcing["time"].dt.strftime("%Y-%m").values[[0, -1]]
        used = [*DRIVERS, *self._fluxes(name)]
        sources = ", ".join(
            f"{n} from {tower[n].attrs['source'].rpartition(': ')[2]}" for n in used
        )
        co2 = {"background": "follows the global background", "file": "is the file's"}
        assumed = "" if "texture" in site.model_fields_set else " (assumed)"
        return [
            f"Weather runs from {first} to {last}, with a mean of "
            f"{float(forcing['temperature'].mean()):.1f} °C and "
            f"{365.25 * float(forcing['precipitation'].mean()):,.0f} mm a year.",
            f"It reads {sources}.",
            f"Fluxes are kept where {site.quality:.0%} of a month was measured or well filled.",
            f"Silt and clay make up {site.texture:.0%} of the soil{assumed}, and CO2 "
            f"{co2.get(site.co2, f'is {site.co2} ppm')}.",
        ]

    def caveats(self, results: Groups) -> list[str]:
        lines = []
        for name, (tower, forcing) in self._read.items():
            where, beyond = (
                f" at {name}" * bool(name),
                len(self.towers[name].time) - forcing.time.size,
            )
            if filled := forcing.attrs["filled"] + beyond:
                lines.append(f"{filled} months{where} lack weather, and are given the usual.")
            if gappy := self._too_gappy(name):
                problem = _gappy(gappy, self.model.places()[name].quality)
                lines.append(f"Left out{where}: {problem}. {_LOWER_QUALITY}.")
            if "nee" in self._fluxes(name) and tower["nee"].attrs["source"].rpartition(": ")[
                2
            ].startswith("FC"):
                lines.append(f"NEE{where} is the raw flux, FC, without storage or filled gaps.")
        return lines


def _gappy(fluxes: list[str], quality: float) -> str:
    return f"no month of {' or '.join(fluxes)} is {quality:.0%} measured or well filled"
