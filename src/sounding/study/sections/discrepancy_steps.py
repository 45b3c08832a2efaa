"""The steps that a [discrepancy] table asks for."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from sounding.calibration.matching.driver import in_waves
from sounding.calibration.matching.region import Region
from sounding.calibration.matching.sampling import nearby
from sounding.discrepancy import experiments
from sounding.discrepancy.hosts import Host
from sounding.discrepancy.internal import Discrepancy
from sounding.discrepancy.perturbations import Perturbation
from sounding.discrepancy.tolerances import MeasuredTargets
from sounding.discrepancy.windows import Windows, usual_length
from sounding.emulators.building import emulate
from sounding.ensemble.executor import Processes
from sounding.ensemble.running import run
from sounding.errors import InputError
from sounding.io.results import Groups
from sounding.prediction.bayes_linear import bayes_linear_forecast
from sounding.problem.observations import Observations, Observed
from sounding.study.schema import Redo, Step
from sounding.study.sections.perturbations import source_of

if TYPE_CHECKING:
    from sounding.study.kinds.calibrated import CalibratedStudy
    from sounding.study.sections.discrepancy import DiscrepancySection

USUAL_ERROR = "5%"


@dataclass(frozen=True)
class Analysis:
    section: "DiscrepancySection"
    study: "CalibratedStudy"

    def steps(self, out: Path) -> list[Step]:
        study, forecast = self.study, self.study.forecast
        with study.placing("discrepancy"):
            self._require_methods()
        sources = repr(self.sources)
        periods = [period.bounds for period in self._periods]
        rest = self.section.model_dump(exclude={"inputs", "repeats"})
        settings = [study.problem_settings(), periods, sources, rest, self._options()]
        what = "measure discrepancy at the closest runs, and rule out inputs in waves"
        steps = [Step("calibrate", what, settings, partial(self._match, out), study.foundation)]
        what = f"perturb {', '.join(self.sources)} at {self.section.inputs} acceptable inputs"
        measure = partial(self._measure, out)
        steps.append(Step("discrepancy", what, self.section, measure, ("calibrate",)))
        if forecast:
            what, settings = f"a Bayes linear forecast of {study.forecast_period}", [study.scored()]
            steps.append(
                Step("forecast", what, [*settings, forecast], self._forecast, ("discrepancy",))
            )
        if study.redo != Redo():  # The runs may change, and so all that came of them.
            for path in (p for step in steps for p in out.glob(f"cache/{step.name}-*.nc")):
                path.unlink()
        return steps

    def findings(self) -> list[str]:
        prior, host = self.study.prior(), self._host(None)
        middle = prior.from_normal(np.zeros((1, prior.size)))
        with self.study.placing("discrepancy"):
            experiments.prepared(host, middle, self.sources, prior, self.section.seed)
        most = len(self.sources) * self.section.inputs * self.section.repeats
        lines = [f"to perturb, as {name}: {source}" for name, source in self.sources.items()]
        return [*lines, f"The experiments at acceptable inputs take up to {most:,} runs."]

    def _require_methods(self) -> None:
        study = self.study
        if study.simulator() is None:
            raise InputError("a table of runs cannot be perturbed", "Give the simulator")
        if not study.calibrate or study.calibrate.method != "history-matching":
            remedy = 'Add [calibrate], with method = "history-matching"'
            raise InputError("it is measured at the inputs that waves leave", remedy)
        if study.forecast and study.forecast.method != "bayes-linear":
            raise InputError("its forecast is Bayes linear", "Remove forecast.method")
        for name in study.summaries.keys() & study.observations.keys():
            remedy = "Observe the series and give a `window`, or make it an output"
            raise InputError(f"the summary '{name}' cannot be observed", remedy)

    @property
    def _model(self) -> Any:
        return self.study.simulator()

    @cached_property
    def sources(self) -> dict[str, list[Perturbation]]:
        """The model's usual ones, as the table changes them."""
        found = experiments.perturbable(self._model).usual_sources()
        for name, table in self.section.sources.items():
            with self.study.placing(f"discrepancy.sources.{name}"):
                usual, keys = found.pop(name, None), table if isinstance(table, dict) else {}
                if table is not False:
                    found[name] = source_of(name, keys, usual)
                elif usual is None:
                    raise InputError("is not among the usual sources", "Remove the line")
        if not found:
            remedy = "Add a table such as [discrepancy.sources.rain]"
            raise InputError("there is nothing to perturb", remedy, file=self.study.file)
        if self.section.together:
            return {"internal": list(found.values())}
        return {name: [source] for name, source in found.items()}

    def _host(self, windows: Windows | None) -> Host:
        every = (one for source in self.sources.values() for one in source)
        wanted = list(dict.fromkeys(vars(one)["series"] for one in every if one.part == "forcing"))
        files = [(file.forcing(), file.series or wanted) for file in self.section.forcing]
        with self.study.placing("discrepancy.forcing"):
            return experiments.perturbable(self._model, files or None, windows)

    @property
    def _periods(self) -> list[Any]:
        return [
            self.study.calibration_period,
            *[self.study.forecast_period] * bool(self.study.forecast),
        ]

    def _run(self, results: Groups) -> xr.Dataset:
        runs = self.study.layout(results)
        return runs.outputs.isel(run=np.argmax(runs.ok), drop=True)

    def _windows(self, results: Groups) -> Windows | None:
        given = self.section.window
        length = usual_length(self._run(results)) if given is None else given
        return Windows(length, self._periods, self.section.statistics) if length else None

    def _reduced(self, observations: Observations, results: Groups) -> Observations:
        """In the windows, with the errors that they are taken to have."""
        found = observations
        if windows := self._windows(results):
            with self.study.placing("discrepancy.window"):
                found = windows.observed(observations, self._run(results))
        kept = {}
        for name, observed in found.items():
            if self.section.error is not None or observed.error is None:
                error = USUAL_ERROR if self.section.error is None else self.section.error
                observed = Observed(observed.values, error, interpolate=observed.interpolate)
            if observed.values.count():
                kept[name] = observed
        return Observations(**kept)

    def _options(self) -> dict[str, Any]:
        return self._matching.wave_options()

    @property
    def _matching(self) -> Any:
        return self.study.calibrate

    @contextmanager
    def _running(self, out: Path) -> Iterator[dict[str, Any]]:
        """One set of workers serves every wave and experiment."""
        study, model = self.study, self._model
        executor = study.executor.executor(out) or Processes(model.workers)
        ensemble = getattr(study, "ensemble", None)
        limit = self._matching.time_limit or (ensemble and ensemble.time_limit)
        with executor, study.placing("discrepancy"):
            yield {"store": study.store(out), "executor": executor, "time_limit": limit} | vars(
                study.redo
            )

    def _match(self, out: Path, results: Groups) -> Groups:
        section, host = self.section, self._host(self._windows(results))
        fitted = self._reduced(self.study.fitted(results), results)
        with self._running(out) as running:
            options = {"screen": section.screen, "seed": section.seed} | running
            external = section.external_discrepancy()
            targets = MeasuredTargets(host, fitted, self.sources, external, **options)
            start = Region.of(self.study.prior(), fitted, **self._options())
            region = in_waves(start, partial(run, host, **running), running["store"], targets)
        return region.to_groups()

    def _measure(self, out: Path, results: Groups) -> Groups:
        section, prior = self.section, self.study.prior()
        inputs = Region.from_groups(results, prior).propose(section.inputs, section.seed)
        options: Any = section.model_dump(include={"repeats", "screen", "seed"}) | {"prior": prior}
        host = self._host(self._windows(results))
        with self._running(out) as running:
            found = experiments.internal_discrepancy(
                host, inputs, self.sources, **options, **running
            )
        groups = dict(found.to_groups())
        unstated = any(observed.error is None for observed in self.study.fitted(results).values())
        if unstated and section.error is None:
            groups["discrepancy"].attrs["assumed"] = USUAL_ERROR
        return groups

    def _forecast(self, results: Groups) -> Groups:
        study, region = self.study, Region.from_groups(results, self.study.prior())
        assert study.forecast
        past = self._reduced(study.fitted(results), results)
        with study.placing("forecast"):
            forecast = bayes_linear_forecast(
                emulate(nearby(region), method="bayes-linear"),
                region,
                past,
                Discrepancy.from_groups(results),
                self.section.external_discrepancy(),
                period=study.forecast_period,
                **study.forecast.model_dump(include={"draws", "seed"}),
            )
        return forecast.score(self._reduced(study.held_out(results), results), past).to_groups()
