"""The negative log posterior of a PDE's unknown fields."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse

from sounding.errors import InputError, suggest
from sounding.fields.error_shape import ErrorShape
from sounding.fields.matern import MaternField
from sounding.fields.memory import require_memory
from sounding.fields.noise import CorrelatedNoise, Noise
from sounding.fields.pde import PDE
from sounding.fields.point_data import Data
from sounding.fields.scales import Scale, Scales, scales_of
from sounding.fields.sparse import Factor, Pattern, SymmetricFactoriser
from sounding.problem.observations import Observations
from sounding.problem.prior import Prior
from sounding.typing import Floats

Errors = Literal["correlated", "independent"]


@dataclass(frozen=True)
class Fit:
    """The PDE solved at one value of the latent vector.

    `weighted` is R⁻¹ times the `residuals`, and `penalty` is twice the prior's cost.
    """

    latent: Floats
    state: dict[str, Any]
    residuals: Floats
    weighted: Floats
    penalty: float

    @property
    def squares(self) -> float:
        return float(self.residuals @ self.weighted)

    def cost(self, scale: float = 1.0) -> float:
        """J, with the errors multiplied by `scale`."""
        return (self.squares / scale**2 + self.penalty) / 2


class InverseProblem:
    """The latent vector holds the Gaussian values of the prior's fields, one after another.

    `free` describes the scales that the evidence chooses, and `scales` holds their present values.
    With independent errors there are none.
    """

    def __init__(
        self, pde: PDE, prior: Prior, observations: Observations, errors: Errors = "independent"
    ) -> None:
        if errors not in (kinds := ("correlated", "independent")):
            raise InputError(f"it is '{errors}'", suggest(errors, kinds), place="errors")
        self.observations, self.errors = observations, errors
        self.pde, self.equation = pde, pde.steady
        self.unknown, inputs = pde.steady.unknown, pde.steady.physics.inputs
        self.fields: dict[str, MaternField] = {}
        for name, field in prior.items():
            if name not in inputs:
                raise InputError(f"the model has no input '{name}'", suggest(name, inputs))
            if not isinstance(field, MaternField) or field.mesh is not pde.mesh:
                raise InputError("is not a field", "Give a MaternField on its mesh", place=name)
            self.fields[name] = field
        self.data = Data(observations, pde)
        self.bias: Floats = np.zeros(self.data.count)
        require_memory(len(pde.mesh.triangles), errors)
        self.mean = np.concatenate([field.mean for field in self.fields.values()])
        self.nodal = next(iter(self.fields.values())).space
        self.factoriser = SymmetricFactoriser()
        self.free: dict[str, Scale] = {}
        if errors == "correlated":
            unit = MaternField(pde.mesh, 0, 1, 1)
            self._shapes = {name: ErrorShape(part, unit) for name, part in self.data.parts.items()}
            for name, owner in (self._shapes | self.fields).items():
                self.free |= {f"{name}.{k}": scale for k, scale in owner.free_scales().items()}
        elif any(part.correlation for part in self.data.parts.values()):
            raise InputError("independent errors cannot have a correlation", "Leave one out")
        self.scales = {name: scale.usual for name, scale in self.free.items()}
        self.noise = self._noise()

    def _noise(self) -> Noise:
        if self.errors == "independent":
            return Noise(self.data)
        return CorrelatedNoise(self.data, self._shapes, self.scales)

    def rescaled(self, scales: Scales) -> Self:
        """The same problem with some other scales, which may be any field's `sd` and `length`."""
        other = copy(self)
        other.scales = {name: scales.get(name, value) for name, value in self.scales.items()}
        other.fields = {
            name: field.rescaled(**own) if (own := scales_of(name, scales)) else field
            for name, field in self.fields.items()
        }
        if any(scales_of(name, scales) for name in self.data.parts):
            other.noise = other._noise()
        return other

    def with_model(self, pde: PDE, observations: Observations | None = None) -> Self:
        """The same prior and scales, for another model on the same mesh or for other data."""
        other = type(self)(
            pde, Prior(**self.fields), observations or self.observations, self.errors
        )
        return other.rescaled(self.scales)

    def disturbed(self, pde: PDE, fields: Floats, data: Floats) -> Self:
        """With errors in the model, and these added to the prior's mean and to the data."""
        other = self.with_model(pde)
        other.mean, other.bias = self.mean + fields, data
        return other

    def prior_draws(self, count: int, rng: np.random.Generator) -> Floats:
        """Departures of the latent vector from its mean, as columns."""
        return np.vstack([field.draws(count, rng) for field in self.fields.values()])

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
        return self.judge(latent, state)

    def judge(self, latent: Floats, state: dict[str, Any]) -> Fit:
        """The fit of a state that is already solved."""
        departure, residuals = latent - self.mean, self.data.residuals(state[self.unknown])
        residuals -= self.bias
        penalty = departure @ self.each(MaternField.precision, departure)
        return Fit(latent, state, residuals, self.noise.weigh(residuals), float(penalty))

    @property
    def sparse_precision(self) -> sparse.csr_array:
        return sparse.block_diag([f.sparse_precision for f in self.fields.values()], "csr")

    @cached_property
    def mixed_pattern(self) -> Pattern:
        return self.equation.space.pattern(self.nodal)

    @cached_property
    def nodal_pattern(self) -> Pattern:
        return self.nodal.pattern(self.nodal)
