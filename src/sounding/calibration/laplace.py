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
from sounding.fields.inverse import InverseProblem
from sounding.fields.laplace import BATCH, Laplace
from sounding.fields.optimise import Optimum, find_optimum
from sounding.fields.pde import PDE
from sounding.io.results import Groups
from sounding.problem.checks import Check, checks_of, with_checks
from sounding.problem.observations import Observations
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
    hessian: Hessian = "gauss-newton",
    eigenpairs: int = 30,
    start: Mapping[str, Any] | None = None,
    iterations: int = 300,
) -> "LaplacePosterior":
    """Search from `start` (by default the prior mean), for at most `iterations` steps."""
    if hessian not in (names := ("gauss-newton", "full")):
        raise InputError(f"unknown Hessian '{hessian}'", suggest(hessian, names))
    if eigenpairs < 1:
        raise InputError(f"it is {eigenpairs}", "Give 1 or more", place="eigenpairs")
    problem = InverseProblem(pde, prior, observations)
    optimum = find_optimum(problem, problem.latent(start or {}), iterations)
    return LaplacePosterior(problem, optimum, hessian, eigenpairs)


class LaplacePosterior(Posterior):
    """A Gaussian about the most probable fields, whose precision is the cost's Hessian."""

    def __init__(
        self, problem: InverseProblem, optimum: Optimum, hessian: Hessian, eigenpairs: int
    ) -> None:
        self.problem, self.optimum = problem, optimum
        self.hessian, self._rank = hessian, eigenpairs
        self.fit = problem.fit(optimum.latent, optimum.solution)
        self.gaussian = Laplace(Linearisation(problem, self.fit, optimum.scale), hessian == "full")

    @classmethod
    def restore(cls, saved: Groups, pde: PDE, prior: Prior, observations: Observations) -> Self:
        """Take up a saved posterior of the same problem, without searching again."""
        problem, summary = InverseProblem(pde, prior, observations), saved["calibration"]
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
        return self.problem.data.misfit(self.fit.residuals, self.optimum.scale)

    @cached_property
    def checks(self) -> list[Check]:  # type: ignore[override]
        steps = len(self.optimum.costs) - 1
        detail = f"The Newton decrement is {self.decrement:.2f} at step {steps}; the limit is 1."
        fit = self.problem.data.check(self.fit.residuals, self.optimum.scale)
        return [Check("Most probable fields", self.decrement < 1, detail), fit]

    def _batches(self, draws: int, seed: int) -> Iterator[dict[str, Floats]]:
        self.require_converged()
        if draws < 1:
            raise InputError(f"it is {draws}", "Give 1 or more", place="draws")
        rng = np.random.default_rng(seed)
        with progress.bar("posterior draws", draws) as advance:
            for done in range(0, draws, BATCH):
                deviations = self.gaussian.deviations(min(BATCH, draws - done), rng)
                yield self.problem.values(self.fit.latent[:, None] + deviations)
                advance(deviations.shape[1])

    def sample(self, draws: int, seed: int = 0) -> xr.Dataset:
        batches, label = list(self._batches(draws, seed)), self.problem.pde.label
        fields = {
            k: label(k, np.vstack([batch[k] for batch in batches]), "draw") for k in self.mode
        }
        return xr.Dataset(fields, {"draw": np.arange(draws)})

    def summary(self) -> xr.Dataset:
        """The mode, the fit there and, if it passed its checks, each `_sd` and the eigenpairs."""
        return self._summary

    @cached_property
    def _summary(self) -> xr.Dataset:
        problem, fit, data = self.problem, self.fit, self.problem.data
        fields = self.mode | {problem.unknown: fit.state[problem.unknown]}
        summary = xr.Dataset({name: problem.pde.label(name, v) for name, v in fields.items()})
        for name, field in problem.fields.items():
            departure = np.abs(problem.split(fit.latent)[name] - field.mean).max() / field.sd
            summary[name].attrs |= {"prior": field.describe(), "greatest_departure": departure}
        unit = summary[problem.unknown].attrs["units"]
        summary["observed"] = data.labelled(data.values, unit)
        summary["modelled"] = data.labelled(data.values + data.sd * fit.residuals, unit)
        summary["residual"] = data.labelled(fit.residuals / self.optimum.scale, "1")
        summary["cost"] = ("iteration", self.optimum.costs)
        summary = summary.assign_coords(field=list(self.mode)).assign_attrs(
            solution=problem.unknown,
            misfit=self.misfit,
            decrement=self.decrement,
            error_scale=self.optimum.scale,
            hessian=self.hessian,
        )
        if self.converged:
            summary.update(self._uncertainty())
        return with_checks(problem.pde.on_mesh(summary), self.checks)

    def _uncertainty(self) -> xr.Dataset:
        mode, (values, vectors) = self.mode, self.eigenpairs
        shapes = vectors.T.reshape(len(values), len(mode), -1)
        found = xr.Dataset({"eigenvalue": ("mode", values)})
        found["eigenvector"] = (("mode", "field", "latent_node"), shapes)
        squares = dict.fromkeys(mode, 0.0)
        for batch in self._batches(MAP_DRAWS, seed=0):
            squares = {k: squares[k] + np.sum((batch[k] - mode[k]) ** 2, axis=0) for k in mode}
        for name, total in squares.items():
            spread = self.problem.pde.label(name, np.sqrt(total / MAP_DRAWS))
            found[f"{name}_sd"] = spread.assign_attrs(long_name=f"standard deviation of {name}")
        return found

    def plot(self) -> Figure:
        """Each field and its standard deviation."""
        return figures.plot_fields(self.summary())

    def plot_fit(self) -> Figure:
        return figures.plot_fit(self.summary())

    def plot_spectrum(self) -> Figure:
        return figures.plot_spectrum(self.summary())
