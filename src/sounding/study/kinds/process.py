"""What the studies of built-in models share, where those step through a file of forcing."""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import xarray as xr
from pydantic import Field

from sounding.ensemble.model import Model
from sounding.ensemble.process import Process
from sounding.ensemble.running import evaluate
from sounding.ensemble.runs import Runs
from sounding.errors import ComputationError, InputError, naming, suggest
from sounding.io.results import Groups
from sounding.problem.observations import Observations, Observed
from sounding.problem.period import Period
from sounding.problem.prior import Prior
from sounding.report.page import Exhibit, Report
from sounding.study.kinds.simulated import SimulatorStudy
from sounding.study.sections.parameters import Parameter


class ProcessStudy(SimulatorStudy):
    """A kind gives its models, their priors and the measurements, and every method then applies."""

    parameters: dict[str, Parameter] = Field(default_factory=dict)

    slow: ClassVar[bool] = False
    sensitivity_method: ClassVar[str] = "direct"

    @abstractmethod
    def models(self) -> dict[str, Process]:
        """By the name of the structure. Methods that take only one use the first."""

    @abstractmethod
    def default_prior(self, model: Any) -> Prior:
        """Before the changes in [parameters]."""

    @abstractmethod
    def measured(self) -> dict[str, Observed]:
        """The whole record of each output, with its default errors."""

    def warm_up(self) -> np.timedelta64:
        """How much of the record's start is not fitted, if no period is given."""
        return np.timedelta64(0, "D")

    def facts(self) -> list[str]:
        """Sentences on what was read and decided, for `sounding check` and the report."""
        return []

    def caveats(self, results: Groups) -> list[str]:
        return []

    def exhibits(self, results: Groups) -> list[Exhibit]:
        return []

    @cached_property
    def _structures(self) -> dict[str, tuple[Any, Prior]]:
        with naming(self.file):
            models = self.models()
            known = dict.fromkeys(name for model in models.values() for name in model.defaults)
            for name in (name for name in self.parameters if name not in known):
                problem, place = f"the model has no input '{name}'", "parameters"
                raise InputError(problem, suggest(name, known), file=self.file, place=place)
            return {name: (model, self._prior_of(model)) for name, model in models.items()}

    @cached_property
    def _measured(self) -> dict[str, Observed]:
        with naming(self.file):
            return self.measured()

    def _prior_of(self, model: Process) -> Prior:
        default = self.default_prior(model)
        changes = {name: given for name, given in self.parameters.items() if name in model.defaults}
        for name, given in changes.items():
            if np.asarray(given.from_normal(np.zeros((1, given.size)))).dtype.kind == "U":
                place = f"parameters.{name}"
                raise InputError("is text", "Give numbers", file=self.file, place=place)
        pairs = {
            pair: value
            for pair, value in self.correlated_pairs().items()
            if set(pair) <= model.defaults.keys() or not set(pair) <= self.parameters.keys()
        }
        with self.placing("correlations"):
            return Prior(**{**default, **changes}).correlated(default.correlations | pairs)

    def structures(self) -> dict[str, tuple[Any, Prior]]:
        return self._structures

    def simulator(self) -> Process:
        return next(iter(self._structures.values()))[0]

    def prior(self) -> Prior:
        return next(iter(self._structures.values()))[1]

    def shortened(self, model: Any, end: Any) -> Model:
        # Whole months, since a model's outputs may be their means.
        times = model.forcing["time"].values
        kept = times.astype("M8[M]") <= np.datetime64(end, "M")
        return replace(model, forcing=model.forcing.isel(time=kept))

    def observed(self, runs: Runs | None = None) -> Observations:
        """The measurements, as [observations] changes or replaces them."""
        outputs, found = self.layout({}).outputs, dict(self._measured)
        for name, section in self.observations.items():
            with self.placing(f"observations.{name}"):
                if name not in outputs.data_vars:
                    raise InputError("is not an output", suggest(name, outputs.data_vars))
                found[name] = section.observed(name, outputs[name], found.get(name))
                found[name].simulated(outputs[name])
        return Observations(**found)

    @property
    def foundation(self) -> tuple[str, ...]:
        return ()

    def layout(self, results: Groups) -> Runs:
        model = self.simulator()
        blank = np.zeros((1, len(model.time)))
        outputs = {n: (("run", "time"), blank, {"units": model.units[n]}) for n in model.outputs}
        status = {"status": np.array(["ok"], dtype=object)}
        return self.summarised(Runs.of({}, xr.Dataset(outputs, {"time": model.time}), status))

    def model_settings(self, structure: str | None = None) -> list[Any]:
        chosen = [pair for name, pair in self._structures.items() if structure in (None, name)]
        models = [
            [model.identity(sorted(prior)), list(prior.items()), list(prior.correlations.items())]
            for model, prior in chosen
        ]
        return [models, self.summaries]

    def problem_settings(self, structure: str | None = None) -> list[Any]:
        return [self.model_settings(structure), dict(self.fitted({}))]

    def scored(self) -> Any:
        return [dict(self.past({})), dict(self.held_out({}))]

    @property
    def calibration_period(self) -> Period:
        period = super().calibration_period
        if period.first is not None or not self.warm_up():
            return period
        start = self.simulator().time[0] + self.warm_up()
        with self.placing("calibrate"):
            if period.last is not None and start > period.bounds[1]:
                raise InputError("the model is still warming up at the forecast", "Give a period")
            return Period(start, period.last)

    def check(self) -> list[str]:
        lines = self.facts()
        for name, (model, prior) in self._structures.items():
            runs = evaluate(model, prior.from_normal(np.zeros((1, prior.size))))
            which = f" of {name}" if len(self._structures) > 1 else ""
            if not runs.ok.all():
                raise ComputationError(f"a run{which} at the medians failed: {runs.status[0]}")
            means = ", ".join(f"{k} {float(v.mean()):.3g}" for k, v in runs.outputs.items())
            lines.append(
                f"A run{which} at the medians of {prior.size} inputs has means of: {means}"
            )
        self.observed()
        return lines + self.calibration_findings({})

    def report(self, results: Groups) -> Report:
        report = super().report(results)
        facts = [Exhibit("Model and data", " ".join(self.facts()))] if self.facts() else []
        return replace(
            report,
            title=self.title or report.title,
            caveats=[*report.caveats, *self.caveats(results)],
            evidence=[*report.evidence, *self.exhibits(results), *facts],
        )
