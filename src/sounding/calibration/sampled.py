"""A posterior that is known by its draws."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr

from sounding.calibration import fit
from sounding.calibration.diagnostics import Diagnosis
from sounding.calibration.evidence import Evidence
from sounding.calibration.likelihood import Likelihood, Simulated
from sounding.calibration.summaries import labelled, tabulated
from sounding.calibration.target import Target
from sounding.emulators.emulator import Emulator
from sounding.errors import InputError
from sounding.io.names import original, respelt, storable
from sounding.io.results import Groups, load_groups
from sounding.problem.checks import Check, checks_of, with_checks
from sounding.problem.observations import Observations
from sounding.problem.posterior import Posterior
from sounding.problem.residuals import Residuals
from sounding.typing import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SIMULATIONS = 127  # With the best draw, two batches.
_PRIOR_DRAWS = 2000
_FACTS = ("inputs", "method", "reason", "misfit", "weights", "runs", "failures", "reasons", "best")


@dataclass(frozen=True, eq=False, repr=False)
class SampledPosterior(Posterior):
    """`draws` (chain, draw) hold the simulator's `inputs` and the error models' unknowns.

    By output, `weights` are the powers of the likelihoods, `fits` hold what was observed and the
    mean simulation, and `residuals` can draw new observations. Of the simulator's `runs`,
    `failures` gave no likelihood, for these `reasons`. `best` is the likeliest draw's inputs.
    """

    draws: xr.Dataset
    prior_draws: xr.Dataset
    table: xr.Dataset
    fits: dict[str, xr.Dataset]
    residuals: dict[str, Residuals]
    inputs: list[str]
    method: str
    misfit: float
    weights: dict[str, float]
    runs: int
    failures: int
    reasons: dict[str, int]
    best: dict[str, Any]
    evidence: Evidence | None = None
    reason: str = "it was asked for"
    emulator: Emulator | None = None
    laplace: xr.Dataset | None = None  # The approximation that a variational method began with.

    @classmethod
    def of(
        cls,
        target: Target,
        normal: Floats,
        weights: Floats,
        checks: list[Check],
        *,
        method: str,
        log_likelihood: Floats | None = None,
        evidence: Evidence | None = None,
        diagnosis: Diagnosis | None = None,
    ) -> Self:
        """From (chain, draw, coordinate) draws. A few of them are simulated, for the residuals."""
        flat = normal.reshape(-1, target.size)
        some = flat[np.linspace(0, len(flat) - 1, SIMULATIONS).astype(int)]
        if log_likelihood is None:
            flat, log_likelihood = some, target.log_likelihoods(some) @ weights
        best = flat[[np.argmax(log_likelihood)]]
        simulated, z = target.simulate(some), target.standardised(best)[0]
        ran = np.isfinite(np.hstack(list(simulated.values()))).all(axis=1)
        simulated = {name: runs[ran] for name, runs in simulated.items()}
        values, parts = target.prior.from_normal(some[ran]), target.likelihoods.items()
        draws = labelled(target.prior, normal)
        rng = np.random.default_rng(0)
        prior_draws = labelled(target.prior, rng.standard_normal((1, _PRIOR_DRAWS, target.size)))
        emulator = target.simulator if isinstance(target.simulator, Emulator) else None
        checks = [
            *checks,
            *fit.fit_checks(target, z, weights),
            *(emulator.checks if emulator else []),
        ]
        fits, powers = {}, dict(zip(target.likelihoods, map(float, weights), strict=True))
        for name, part in parts:
            pair = {"observed": part.values, "simulated": simulated[name].mean(axis=0)}
            unit = target.source.example[name].attrs
            fits[name] = xr.Dataset(
                {k: part.laid_out(v).assign_attrs(unit) for k, v in pair.items()}
            )
        return cls(
            draws,
            prior_draws,
            with_checks(tabulated(target.prior, draws, prior_draws, diagnosis), checks),
            fits,
            {n: fit.residual_model(part, simulated[n], values, powers[n]) for n, part in parts},
            inputs=list(target.inputs),
            method=method,
            misfit=fit.misfit(target, simulated, z),
            weights=powers,
            runs=target.runs,
            failures=target.failures,
            reasons=target.reasons(),
            best={
                name: column[0].tolist()
                for name, column in target.inputs.from_normal(best[:, : target.inputs.size]).items()
            },
            evidence=evidence,
            emulator=emulator,
        )

    def __repr__(self) -> str:
        verdict = "" if self.converged else ", which failed its checks"
        return f"<posterior of {', '.join(self.inputs)} by {self.method}{verdict}>"

    @property
    def checks(self) -> list[Check]:
        return checks_of(self.table)

    def sample(self, draws: int, seed: int = 0) -> xr.Dataset:
        """Of the simulator's inputs. None is repeated until all have been used."""
        chains, length = self.draws.sizes["chain"], self.draws.sizes["draw"]
        rows = np.resize(np.random.default_rng(seed).permutation(chains * length), draws)
        chain, draw = (xr.Variable("draw", index) for index in np.divmod(rows, length))
        return self.draws[self.inputs].drop_vars(["chain", "draw"]).isel(chain=chain, draw=draw)

    def summary(self) -> xr.Dataset:
        """A row for each `parameter`, or for each choice of a categorical one."""
        return self.table

    def log_likelihood(self, observations: Observations, outputs: xr.Dataset) -> Floats:
        """Of any observations, for each `run` of some outputs, tempered as this fit was.

        The error models' unknowns are held at their medians. It is NaN for a failed run.
        """
        total = np.zeros(outputs.sizes["run"])
        for name, observed in observations.items():
            output = outputs[name].transpose("run", ...)
            part = Likelihood(observed, output.mean("run"))
            values = {key: np.median(self.draws[key])[None] for key in part.unknowns}
            simulated = Simulated(output.values.reshape(len(total), -1))
            total += self.weights[name] * part(simulated, values)
        return total

    def plot(self) -> "Figure":
        """Each unknown's prior against its posterior."""
        from sounding.calibration import figures

        return figures.marginals(self)

    def plot_pairs(self, names: list[str] | None = None) -> "Figure":
        """Draws of each pair; by default, among the six unknowns that trade off most."""
        from sounding.calibration import figures

        return figures.pairs(self, names)

    def plot_residuals(self) -> "Figure":
        """For each output: the fit, and the residuals' spread, shape and autocorrelation."""
        from sounding.calibration import figures

        return figures.residuals(self)

    def to_groups(self, draws: int = 20, seed: int = 0) -> Groups:
        """Every draw, in ArviZ's layout. If a check failed, they are not named `posterior`."""
        facts = {key: getattr(self, key) for key in (*_FACTS, "evidence")}
        facts["outputs"] = list(self.fits)
        groups = {
            "calibration": self.table.assign_attrs(facts=json.dumps(facts)),
            "posterior" if self.converged else "unconverged": self.draws,
            "prior": self.prior_draws,
        } | ({} if self.laplace is None else {"laplace": self.laplace})
        for name, data in self.fits.items():
            groups[f"fits/{storable(name)}"] = data
            groups[f"residuals/{storable(name)}"] = self.residuals[name].to_dataset()
        return {name: respelt(data, storable) for name, data in groups.items()}

    @classmethod
    def from_groups(cls, groups: Mapping[str, xr.Dataset]) -> Self:
        def read(name: str) -> xr.Dataset:
            return respelt(groups[name], original)

        table = read("calibration").copy()
        facts = json.loads(table.attrs.pop("facts"))
        stored = {name: storable(name) for name in facts["outputs"]}
        return cls(
            read("posterior" if "posterior" in groups else "unconverged"),
            read("prior"),
            table,
            {name: read(f"fits/{key}") for name, key in stored.items()},
            {
                name: Residuals.from_dataset(read(f"residuals/{key}"))
                for name, key in stored.items()
            },
            laplace=read("laplace") if "laplace" in groups else None,
            evidence=facts["evidence"] and Evidence(*facts["evidence"]),
            **{key: facts[key] for key in _FACTS},
        )

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """From `save`, or from a study's results."""
        groups = load_groups(path)
        if "facts" not in groups.get("calibration", xr.Dataset()).attrs:
            raise InputError("holds no sampled posterior", "Give a file with one", file=path)
        return cls.from_groups(groups)
