"""The most probable fields and, in turns with them, the scales that the evidence favours."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import xarray as xr

from sounding import progress
from sounding.errors import InputError
from sounding.fields.evidence import ascend
from sounding.fields.hessian import Linearisation
from sounding.fields.inverse import InverseProblem
from sounding.fields.laplace import Laplace
from sounding.fields.optimise import Search
from sounding.problem.checks import Check
from sounding.threads import serial_blas
from sounding.typing import Floats

# The scales are revised once a step gains less than this share of the cost.
READY = 0.005
# They have settled when a revision moves none by this share, or gains this little log evidence.
SETTLED, NEGLIGIBLE = 0.1, 0.2
# A revision multiplies a scale by at most e to this power, which halves whenever it turns back.
REACH = 1.0
MOST_REVISIONS = 25


@dataclass
class Tuning:
    """The scales, the standard errors of their logarithms, and how their revision stands."""

    scales: dict[str, float] = field(default_factory=dict)
    doubts: list[float] = field(default_factory=list)
    step: list[float] = field(default_factory=list)
    reach: list[float] = field(default_factory=list)
    revisions: int = 0
    settled: bool = True

    def revise(self, search: Search) -> None:
        if search.widening:  # From here on the evidence does that.
            names = [name for name in self.scales if name.endswith((".error", ".discrepancy"))]
            widened = {name: search.scale * self.scales[name] for name in names}
            search.change(search.problem.rescaled(widened))
            search.scale, search.widening = 1.0, False
        problem, reach = search.problem, np.array(self.reach or [REACH] * len(self.scales))
        ascent = ascend(Laplace(Linearisation(problem, search.fit)), reach)
        values = np.array([*problem.scales.values()]) * np.exp(ascent.step)
        self.scales = dict(zip(problem.scales, values.tolist(), strict=True))
        turned = ascent.step * (self.step or 0) < -(SETTLED**2)
        self.reach = np.where(turned, np.abs(ascent.step) / 2, reach).clip(min=SETTLED / 2).tolist()
        self.step, self.doubts = ascent.step.tolist(), ascent.sd.tolist()
        self.settled = bool(np.abs(ascent.step).max() < SETTLED or ascent.gain < NEGLIGIBLE)
        self.revisions += 1
        search.change(problem.rescaled(self.scales))

    def check(self) -> Check:
        moved = np.expm1(np.abs(self.step or [0]).max())
        detail = (
            f"After {self.revisions} revisions, the last of which moved a scale by {moved:.0%}, "
            f"they have {'' if self.settled else 'not '}settled."
        )
        return Check("Scales by evidence", self.settled, detail)

    def to_dataset(self) -> xr.Dataset:
        if not self.revisions:
            return xr.Dataset()
        found = {"scale_value": list(self.scales.values()), "scale_log_sd": self.doubts}
        return xr.Dataset({k: ("scale", v) for k, v in found.items()}, {"scale": list(self.scales)})


@dataclass(frozen=True)
class Optimum:
    """Where the search stopped, the errors' multiplier there, and the cost after each step."""

    latent: Floats
    solution: Floats
    scale: float
    costs: Floats
    tuning: Tuning = field(default_factory=Tuning)

    def to_dataset(self, fields: list[str]) -> xr.Dataset:
        variables = {
            "latent": (("field", "latent_node"), self.latent.reshape(len(fields), -1)),
            "solution": (("node", "component")[: self.solution.ndim], self.solution),
            "cost": ("iteration", self.costs),
        }
        attrs = {"error_scale": self.scale, "tuning": json.dumps(vars(self.tuning))}
        return xr.Dataset(variables, {"field": fields}, attrs)

    @classmethod
    def from_dataset(cls, stored: xr.Dataset, problem: InverseProblem) -> Self:
        fields, tuning = list(problem.fields), tuning_of(stored)
        same = stored["field"].values.tolist() == fields and {*tuning.scales} == {*problem.scales}
        if not same or stored["latent"].size != problem.mean.size:
            raise InputError("the posterior is of another problem", "Give its own mesh and prior")
        latent, solution, costs = (stored[key].values for key in ("latent", "solution", "cost"))
        return cls(latent.ravel(), solution, stored.attrs["error_scale"], costs, tuning)


def tuning_of(search: xr.Dataset) -> Tuning:
    return Tuning(**json.loads(search.attrs.get("tuning", "{}")))


@serial_blas()
def find_optimum(
    problem: InverseProblem,
    start: Floats | Optimum,
    iterations: int,
    keep: Callable[[Optimum], Any] = lambda _: None,
) -> Optimum:
    """`keep` is given the optimum so far after each step, and a search can `start` from that."""
    if isinstance(start, Optimum):
        tuning, costs = Tuning(**vars(start.tuning)), start.costs.tolist()
        scale = start.scale if tuning.revisions else None
        search = Search(problem.rescaled(tuning.scales), start.latent, start.solution, scale)
        costs = costs or [search.fit.cost()]
    else:
        search, tuning = Search(problem, start), Tuning(problem.scales, settled=not problem.free)
        costs = [search.fit.cost()]

    def found() -> Optimum:
        solution = search.fit.state[problem.unknown]
        return Optimum(search.fit.latent, solution, search.scale, np.array(costs), tuning)

    with progress.bar("most probable fields") as advance:
        while len(costs) <= iterations:
            if moved := search.advance():
                costs.append(search.fit.cost())
                misfit = np.mean(search.fit.residuals**2)
                advance(note=f"step {len(costs) - 1}, misfit {misfit:.3g}, gain {search.gain:.3g}")
            if not tuning.settled and tuning.revisions < MOST_REVISIONS:
                slow = search.gain < READY * search.fit.cost(search.scale) and search.damping < 1
                if slow or not moved:
                    tuning.revise(search)
            elif not moved:
                break
            keep(found())
    return found()


@serial_blas()
def refit(problem: InverseProblem, near: Optimum, iterations: int) -> Optimum:
    """Search from the optimum of a similar problem, leaving every scale as it is."""
    search = Search(problem, near.latent, near.solution, near.scale)
    costs = [search.fit.cost()]
    while len(costs) <= iterations and search.advance():
        costs.append(search.fit.cost())
    solution, tuning = search.fit.state[problem.unknown], Tuning(problem.scales)
    return Optimum(search.fit.latent, solution, near.scale, np.array(costs), tuning)
