"""What the studies of a user's own simulator share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from sounding.ensemble.figures import scalars
from sounding.ensemble.runs import Runs
from sounding.errors import InputError, suggest
from sounding.io.results import Groups
from sounding.problem.checks import Check, with_checks
from sounding.problem.observations import Observations
from sounding.problem.prior import Prior
from sounding.report.ensemble import ensemble_report
from sounding.report.page import Report
from sounding.study.schema import Study
from sounding.study.sections.observations import ObservationSection, SummarySection
from sounding.study.sections.parameters import Parameter
from sounding.typing import Floats


class RunsStudy(Study):
    """A study that starts from runs, however they are made."""

    parameters: Annotated[dict[str, Parameter], Field(min_length=1)]
    correlations: dict[str, dict[str, float]] = Field(default_factory=dict)
    summaries: dict[str, SummarySection] = Field(default_factory=dict)
    observations: dict[str, ObservationSection] = Field(default_factory=dict)

    @contextmanager
    def placing(self, place: str | None = None) -> Iterator[None]:
        """Say which part of the study file a fault found later belongs to."""
        try:
            yield
        except InputError as error:
            raise InputError(str(error), file=self.file, place=place) from error

    def correlated_pairs(self) -> dict[tuple[str, str], float]:
        return {(a, b): r for a, others in self.correlations.items() for b, r in others.items()}

    def prior(self) -> Prior:
        with self.placing("correlations"):
            return Prior(**self.parameters).correlated(self.correlated_pairs())

    def observed(self, runs: Runs | None = None) -> Observations:
        """The observations, which are tried against any outputs that there are."""
        found = {}
        for name, section in self.observations.items():
            with self.placing(f"observations.{name}"):
                if runs is None or not runs.ok.any():
                    found[name] = section.observed(name)
                    continue
                if name not in runs.outputs.data_vars:
                    raise InputError("is not an output", suggest(name, runs.outputs.data_vars))
                found[name] = section.observed(name, runs.outputs[name])
                found[name].simulated(runs.outputs[name])
        return Observations(**found)

    def misfit(self, runs: Runs) -> Floats | None:
        """Of each run, over the observations that state an error."""
        stated = {name: o for name, o in self.observed(runs).items() if o.error is not None}
        with self.placing("observations"):
            return Observations(**stated).misfit(runs.outputs) if stated and runs.ok.any() else None

    def summarised(self, runs: Runs) -> Runs:
        for name, section in self.summaries.items():
            with self.placing(f"summaries.{name}"):
                runs = runs.summarise(**{name: section.summary()})
        return runs

    def groups(self, runs: Runs, origin: str) -> Groups:
        runs = self.summarised(runs)
        groups = dict(runs.to_groups())
        check = Check(
            "some runs succeed", bool(runs.ok.any()), f"{runs.ok.sum():,} of {len(runs):,} did."
        )
        return groups | {"runs": with_checks(groups["runs"].assign_attrs(origin=origin), [check])}

    def findings(self, runs: Runs) -> list[str]:
        runs = self.summarised(runs)
        self.misfit(runs)
        lines = [f"input {name}: {unknown}" for name, unknown in self.prior().items()]
        for name, output in list(runs.outputs.items())[:20]:
            shape = " × ".join(
                f"{size} {dim}" for dim, size in output.sizes.items() if dim != "run"
            )
            lines.append(f"output {name}: {shape or f'{np.nanmedian(output):.6g}'}")
        for name, observed in self.observed(runs).items():
            given = observed.values.notnull()
            reached = (given & observed.simulated(runs.outputs[name]).notnull().any("run")).sum()
            lines.append(
                f"observations of {name}: {int(given.sum())}, of which {int(reached)} are simulated"
            )
        return lines

    def summary(self, results: Groups) -> dict[str, Any]:
        if "runs" not in results:
            return {}
        runs = Runs.from_groups(results)
        ensemble = {"runs": len(runs), "ok": int(runs.ok.sum()), "failed": runs.reasons()}
        outputs = {
            output.name: np.quantile(output.values[runs.ok], [0.05, 0.5, 0.95]).tolist()
            for output in (scalars(runs) if runs.ok.any() else ())
        }
        if (misfit := self.misfit(runs)) is not None:
            best = runs.inputs.isel(run=np.nanargmin(misfit))
            inputs = {name: value.item() for name, value in best.items()}
            ensemble["closest"] = {"misfit": float(np.nanmin(misfit)), "inputs": inputs}
        return {"ensemble": ensemble | {"outputs": outputs}}

    def report(self, results: Groups) -> Report:
        if "runs" not in results:
            return Report("Study", "")
        runs, origin = Runs.from_groups(results, self.prior()), results["runs"].attrs["origin"]
        return ensemble_report(runs, self.observed(runs), self.misfit(runs), origin)

    def files(self, results: Groups) -> dict[str, str]:
        return {"runs.csv": Runs.from_groups(results).to_csv()} if "runs" in results else {}
