"""Calibrating a PDE's fields: the most probable values, and the Laplace posterior about them."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from sounding import progress
from sounding.errors import InputError, suggest
from sounding.fields import figures
from sounding.fields.hessian import Linearisation
from sounding.fields.inverse import Errors, InverseProblem
from sounding.fields.laplace import BATCH, Laplace
from sounding.fields.optimum import Optimum, find_optimum, tuning_of
from sounding.fields.pde import PDE
from sounding.fields.summaries import describe_fit, describe_spread, predictive
from sounding.io.results import Groups
from sounding.problem.checks import Check, checks_of, with_checks
from sounding.problem.observations import Observations, Observed
from sounding.problem.posterior import Posterior
from sounding.problem.prior import Prior
from sounding.typing import Floats

Hessian = Literal["gauss-newton", "full"]

# Maps of standard deviation come from this many exact draws, so they are good to 5 %.
MAP_DRAWS = 200


def laplace(
    pde: PDE,
    prior: Prior,
    observations: Observations,
    *,
    errors: Errors = "independent",
    hessian: Hessian = "gauss-newton",
    eigenpairs: int = 30,
    start: Mapping[str, Any] | None = None,
    iterations: int = 300,
) -> "LaplacePosterior":
    """Search from `start` (by default the prior mean), for at most `iterations` steps.

    With correlated `errors`, the evidence chooses their scales and those that the prior leaves to
    it. With independent ones, the prior is as given and the errors are widened by one factor.
    """
    if hessian not in (names := ("gauss-newton", "full")):
        raise InputError(f"unknown Hessian '{hessian}'", suggest(hessian, names))
    if eigenpairs < 1:
        raise InputError(f"it is {eigenpairs}", "Give 1 or more", place="eigenpairs")
    problem = InverseProblem(pde, prior, observations, errors)
    optimum = find_optimum(problem, problem.latent(start or {}), iterations)
    return LaplacePosterior(problem, optimum, hessian, eigenpairs)


class LaplacePosterior(Posterior):
    """A Gaussian about the most probable fields, whose precision is the cost's Hessian."""

    def __init__(
        self, problem: InverseProblem, optimum: Optimum, hessian: Hessian, eigenpairs: int
    ) -> None:
        problem = problem.rescaled(optimum.tuning.scales)
        self.problem, self.optimum = problem, optimum
        self.hessian, self._rank = hessian, eigenpairs
        self.fit = problem.fit(optimum.latent, optimum.solution)
        self.gaussian = Laplace(Linearisation(problem, self.fit, optimum.scale), hessian == "full")

    @classmethod
    def restore(cls, saved: Groups, pde: PDE, prior: Prior, observations: Observations) -> Self:
        """Take up a saved posterior of the same problem, without searching again."""
        errors: Errors = "correlated" if tuning_of(saved["search"]).scales else "independent"
        problem, summary = InverseProblem(pde, prior, observations, errors), saved["calibration"]
        optimum = Optimum.from_dataset(saved["search"], problem)
        posterior = cls(problem, optimum, summary.attrs["hessian"], summary.sizes.get("mode", 1))
        posterior.checks, posterior._summary = checks_of(summary), summary
        if "eigenvector" in summary:
            vectors = summary["eigenvector"].values
            posterior.eigenpairs = summary["eigenvalue"].values, vectors.reshape(len(vectors), -1).T
        return posterior

    def to_groups(self, draws: int = 20, seed: int = 0) -> Groups:
        search = self.optimum.to_dataset(list(self.problem.fields))
        return {"search": search, **super().to_groups(draws, seed)}

    @property
    def mode(self) -> dict[str, Floats]:
        """The most probable value of each field."""
        return self.problem.values(self.fit.latent)

    @property
    def scales(self) -> dict[str, float]:
        """Those that the evidence chose."""
        return dict(self.problem.scales)

    @property
    def widening(self) -> Floats:
        """Each datum's whole error, over the stated one."""
        return self.optimum.scale * self.problem.noise.sd

    @cached_property
    def eigenpairs(self) -> tuple[Floats, Floats]:
        """How many times the data outweigh the prior, along the directions where they do most."""
        with progress.bar("leading eigenpairs"):
            return self.gaussian.eigenpairs(self._rank)

    @cached_property
    def decrement(self) -> float:
        return self.gaussian.decrement()

    @property
    def misfit(self) -> float:
        """The mean squared residual, over the stated errors where there are any."""
        data = self.problem.data.main
        return data.misfit(self.fit.residuals[: data.count], self.widening[: data.count])

    @cached_property
    def checks(self) -> list[Check]:  # type: ignore[override]
        steps = len(self.optimum.costs) - 1
        detail = f"The Newton decrement is {self.decrement:.2f} at step {steps}; the limit is 1."
        data, tuning = self.problem.data.main, self.optimum.tuning
        fit = data.check(self.fit.residuals[: data.count], self.widening[: data.count])
        checks = [Check("Most probable fields", self.decrement < 1, detail), fit]
        return checks + [tuning.check()] * bool(tuning.scales)

    def deviations(self, draws: int, seed: int) -> Iterator[Floats]:
        """Draws of the latent vector less its mode, as columns, a batch at a time."""
        self.require_converged()
        if draws < 1:
            raise InputError(f"it is {draws}", "Give 1 or more", place="draws")
        rng = np.random.default_rng(seed)
        with progress.bar("posterior draws", draws) as advance:
            for done in range(0, draws, BATCH):
                yield (batch := self.gaussian.deviations(min(BATCH, draws - done), rng))
                advance(batch.shape[1])

    def sample(self, draws: int, seed: int = 0) -> xr.Dataset:
        latent = self.fit.latent[:, None] + np.hstack([*self.deviations(draws, seed)])
        values, label = self.problem.values(latent), self.problem.pde.label
        fields = {name: label(name, rows, "draw") for name, rows in values.items()}
        return xr.Dataset(fields, {"draw": np.arange(draws)})

    def predict(self, observed: Observed, draws: int = 100, seed: int = 0) -> xr.Dataset:
        """The band for other observations of the solution, beside their values."""
        return predictive(self.gaussian, observed, self.deviations(draws, seed), seed)

    def summary(self) -> xr.Dataset:
        """The mode, the fit there and, if it passed its checks, each `_sd` and the eigenpairs."""
        return self._summary

    @cached_property
    def _summary(self) -> xr.Dataset:
        problem = self.problem
        summary = describe_fit(problem, self.fit, self.widening)
        summary["cost"] = ("iteration", self.optimum.costs)
        summary = summary.assign_attrs(
            misfit=self.misfit, decrement=self.decrement, hessian=self.hessian
        )
        summary.update(self.optimum.tuning.to_dataset())
        if self.converged:
            summary.update(describe_spread(self.gaussian, self.deviations(MAP_DRAWS, seed=0)))
            values, vectors = self.eigenpairs
            shapes = vectors.T.reshape(len(values), len(problem.fields), -1)
            summary["eigenvalue"] = ("mode", values)
            summary["eigenvector"] = (("mode", "field", "latent_node"), shapes)
        return with_checks(problem.pde.on_mesh(summary), self.checks)

    @property
    def known_covariance(self) -> Floats | None:
        """Of the solution's components at each node, once `summary` has been made."""
        summary = vars(self).get("_summary", {})
        return summary["solution_covariance"].values if "solution_covariance" in summary else None

    def plot(self) -> Figure:
        """Each field and its standard deviation."""
        return figures.plot_fields(self.summary())

    def plot_fit(self) -> Figure:
        return figures.plot_fit(self.summary())

    def plot_spectrum(self) -> Figure:
        return figures.plot_spectrum(self.summary())
