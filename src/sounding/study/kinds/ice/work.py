"""What each step of an ice study computes."""

import time
from dataclasses import replace
from pathlib import Path

import xarray as xr

from sounding.calibration.l_curve import l_curve
from sounding.calibration.laplace import LaplacePosterior
from sounding.errors import ComputationError, naming
from sounding.fields.blocks import chosen
from sounding.fields.export import export
from sounding.fields.optimum import Optimum, find_optimum
from sounding.io.results import Groups, load_groups, save
from sounding.models.ice import Glacier, hindcast, laws
from sounding.prediction.adjoint import AdjointForecast, adjoint_forecast
from sounding.problem.observations import Observed
from sounding.problem.scores import compared
from sounding.study.kinds.ice.setup import Setup, observed_in

# An unfinished search is saved this often, in seconds.
SAVE_EVERY = 20.0


class Work(Setup):
    def search(self, results: Groups, unfinished: Path) -> Groups:
        problem, saved_at = self.problem(results), time.monotonic()
        fields = list(problem.fields)

        def keep(optimum: Optimum) -> None:
            nonlocal saved_at
            if time.monotonic() - saved_at >= SAVE_EVERY:
                save({"search": optimum.to_dataset(fields)}, unfinished)
                saved_at = time.monotonic()

        resumed = unfinished.exists() and load_groups(unfinished)["search"]
        start = Optimum.from_dataset(resumed, problem) if resumed else problem.mean
        optimum = find_optimum(problem, start, self.calibrate.iterations, keep)
        unfinished.unlink(missing_ok=True)
        return {"search": optimum.to_dataset(fields)}

    def posterior(self, results: Groups) -> Groups:
        problem, section, data = self.problem(results), self.calibrate, results["observed_data"]
        optimum = Optimum.from_dataset(results["search"], problem)
        posterior = LaplacePosterior(problem, optimum, section.hessian, section.eigenpairs)
        groups = dict(posterior.to_groups(section.draws, section.seed))
        if posterior.converged and data["held_out"].any():
            band = posterior.predict(chosen(observed_in(data, "velocity"), data["held_out"].values))
            groups["validation/velocity"] = compared("velocity", band, Observed(band["observed"]))
        return groups

    def restored(self, results: Groups) -> LaplacePosterior:
        return LaplacePosterior.restore(results, *self.parts(results))

    def forecast(self, results: Groups) -> Groups:
        study, posterior = self.study, self.restored(results)
        assert study.forecast
        return adjoint_forecast(
            posterior.problem.pde,
            posterior,
            **study.forecast.model_dump(include={"years", "every", "maps_at", "time_step", "seed"}),
            states_at=study.states_at,
            errors=self.errors,
            samples=study.samples,
            executor=study.executor.executor(self.out),
            store=self.out / "samples",
        ).to_groups()

    def law(self, step: str, law: str, results: Groups) -> Groups:
        """A law that cannot be calibrated is recorded as such, and does not stop the study."""
        posterior = self.restored(results)
        try:
            other = laws.recalibrate(posterior, self.under(law), self.calibrate.iterations)
            other.require_converged()
        except ComputationError as error:
            return {step: xr.Dataset(attrs={"failure": str(error)})}
        search = other.optimum.to_dataset(list(other.problem.fields))
        return {step: search.assign_attrs(misfit=other.misfit)}

    def laws(self, results: Groups) -> Groups:
        posterior, others = self.restored(results), {}
        for number, law in enumerate(self.study.other_laws, 1):
            if "failure" not in (search := results[f"law{number}"]).attrs:
                problem = laws.other_problem(posterior, self.under(law))
                optimum = Optimum.from_dataset(search, problem)
                others[law] = LaplacePosterior(problem, optimum, "gauss-newton", 1)
        forecast = replace(AdjointForecast.from_groups(results), validation={})
        return laws.with_laws(forecast, others).to_groups() if others else {}

    def hindcast(self, results: Groups) -> Groups:
        section, future, glacier = self.study.hindcast, self.study.forecast, self.glacier(results)
        assert section and future
        forecast, groups = AdjointForecast.from_groups(results), {}
        thinning, velocities = self.later_observations(results)
        if thinning:
            scored = hindcast.score_thinning(
                glacier, forecast, thinning, section.years, section.footprint
            )
            groups["validation/thinning"] = scored
        error = results["calibration"]["whole_error"].values
        for year, elapsed in section.elapsed(future.start).items():
            scored = hindcast.score_velocity(glacier, forecast, velocities[year], elapsed, error)
            groups[f"validation/velocity_{year}"] = scored
        return groups

    def l_curve(self, results: Groups) -> Groups:
        section, future = self.study.l_curve, self.study.forecast
        assert section

        def measure(found: LaplacePosterior) -> dict[str, float]:
            assert future
            years = future.years
            try:
                band = adjoint_forecast(found.problem.pde, found, years=years, every=years)
            except ComputationError:
                return {}
            last = band["sea_level"].isel(time=-1)
            return {key: last[key].item() for key in ("mean", "sd") if band.checks[0].passed}

        factors, most = sorted(section.factors), self.calibrate.iterations
        return {
            "l_curve": l_curve(
                self.restored(results), factors, measure if future else None, most
            ).table
        }

    def export(self, results: Groups) -> Groups:
        section, glacier = self.study.export, results["glacier"]
        assert section
        fields = glacier[["bed", "thickness"]].merge(
            Glacier.from_dataset(glacier).mesh.to_dataset()
        )
        if found := results.get("calibration"):
            names = [f"{name}{end}" for name in found["field"].values for end in ("", "_sd")]
            fields.update(found[[*names, "velocity"]])
        if end := results.get("forecast"):
            fields.update({f"{name}_end": end[name] for name in ("thickness", "velocity")})
            band = results["forecast/sea_level"]
            maps = [str(k) for k in band if str(k).endswith(("_sensitivity", "_worth"))]
            fields.update({f"sea_level_{name}": band[name] for name in maps})
        with naming(self.study.file):
            for path in section.paths(self.out):
                export(fields, path, section.spacing, glacier.attrs["crs"])
        return {}
