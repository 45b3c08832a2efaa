"""The negative log posterior of a PDE's unknown fields."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from sounding.errors import InputError, suggest
from sounding.fields.matern import MaternField
from sounding.fields.pde import PDE
from sounding.fields.point_data import PointData
from sounding.fields.sparse import Factor, Pattern, SymmetricFactoriser
from sounding.problem.observations import Observations
from sounding.problem.prior import Prior
from sounding.typing import Floats


@dataclass(frozen=True)
class Fit:
    """The PDE solved at one value of the latent vector. `penalty` is twice the prior's cost."""

    latent: Floats
    state: dict[str, Any]
    residuals: Floats
    penalty: float

    def cost(self, scale: float = 1.0) -> float:
        """J, with the errors multiplied by `scale`."""
        return float(self.residuals @ self.residuals / scale**2 + self.penalty) / 2


class InverseProblem:
    """The latent vector holds the Gaussian values of the prior's fields, one after another."""

    def __init__(self, pde: PDE, prior: Prior, observations: Observations) -> None:
        self.pde, self.equation = pde, pde.steady
        self.unknown, inputs = pde.steady.unknown, pde.steady.physics.inputs
        self.fields: dict[str, MaternField] = {}
        for name, field in prior.items():
            if name not in inputs:
                raise InputError(f"the model has no input '{name}'", suggest(name, inputs))
            if not isinstance(field, MaternField) or field.mesh is not pde.mesh:
                raise InputError("is not a field", "Give a MaternField on its mesh", place=name)
            self.fields[name] = field
        if list(observations) != [self.unknown]:
            raise InputError(f"only '{self.unknown}' can be observed", "Give just that")
        self.data = PointData(observations[self.unknown], pde.mesh, self.equation.space)
        self.mean = np.concatenate([field.mean for field in self.fields.values()])
        self.nodal = next(iter(self.fields.values())).space
        self.factoriser = SymmetricFactoriser()

    def split(self, latent: Floats) -> dict[str, Floats]:
        return dict(zip(self.fields, np.split(latent, len(self.fields)), strict=True))

    def each(self, method: Callable[[MaternField, Floats], Floats], columns: Floats) -> Floats:
        """Apply a method of the prior to each field's part."""
        parts = self.split(columns)
        return np.concatenate([method(field, parts[name]) for name, field in self.fields.items()])

    def values(self, latent: Floats) -> dict[str, Floats]:
        """Nodal values of each field. Several latent vectors go in as columns, and out as rows."""
        return {name: self.fields[name].values(part.T) for name, part in self.split(latent).items()}

    def latent(self, values: Mapping[str, Any]) -> Floats:
        """The inverse of `values`. A field that is left out takes its prior mean."""
        state = self.pde.with_inputs(values)
        parts = [f.latent(state[k]) if k in values else f.mean for k, f in self.fields.items()]
        return np.concatenate(parts)

    def fit(
        self,
        latent: Floats,
        guess: Floats | None = None,
        factor: Factor | None = None,
        tolerance: float = 1e-9,
    ) -> Fit:
        state = self.pde.with_inputs(self.values(latent))
        state[self.unknown], _ = self.equation.solve(state, tolerance, guess, factor)
        departure = latent - self.mean
        penalty = departure @ self.each(MaternField.precision, departure)
        return Fit(latent, state, self.data.residuals(state[self.unknown]), float(penalty))

    @cached_property
    def sparse_precision(self) -> sparse.csr_array:
        return sparse.block_diag([f.sparse_precision for f in self.fields.values()], "csr")

    @cached_property
    def mixed_pattern(self) -> Pattern:
        return self.equation.space.pattern(self.nodal)

    @cached_property
    def nodal_pattern(self) -> Pattern:
        return self.nodal.pattern(self.nodal)
