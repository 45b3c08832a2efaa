"""Gaussian random fields on a mesh, with a sparse precision."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse, special

from sounding.errors import InputError, suggest
from sounding.fields.elements import QUADRATURE
from sounding.fields.mesh import Mesh
from sounding.fields.scales import Scale
from sounding.fields.space import Space
from sounding.fields.sparse import Factor, SymmetricFactoriser, factor_symmetric
from sounding.typing import Array, Floats

# A positive field departs from the Gaussian one below about this fraction of its mean.
KNEE = 0.1
# The b of ℓ ∂m/∂n + b m = 0 that keeps the variance most even. With b = 0
# it would be doubled there, and be four times as large in a corner.
ROBIN = 0.7


class MaternField:
    """A field of smoothness 1, whose correlation at distance x is (x/ℓ) K₁(x/ℓ).

    `mean` is a number or nodal values. `sd` is the pointwise standard deviation and `length`
    is ℓ; those that `infer` names are first guesses, which calibration replaces by the evidence,
    up to `most_sd`.

    A `positive` field is a softplus of the Gaussian one, which bends only values near zero. The
    precision is L M⁻¹ L with L = δ (M + ℓ² K + b ℓ E), where M is the mass matrix, `lumped` by
    default, K the stiffness matrix and E the mass matrix of the boundary.
    """

    def __init__(
        self,
        mesh: Mesh,
        mean: Array,
        sd: float,
        length: float,
        *,
        positive: bool = False,
        lumped: bool = True,
        infer: Sequence[str] = (),
        most_sd: float = np.inf,
    ) -> None:
        if not (sd > 0 and length > 0):
            raise InputError("a field's sd and length must be positive", "Give such values")
        self.infer = (infer,) if isinstance(infer, str) else tuple(infer)
        for name in set(self.infer) - {*(names := ("sd", "length"))}:
            raise InputError(f"'{name}' cannot be inferred", suggest(name, names))
        self.mesh, self.sd, self.length, self.lumped = mesh, sd, length, lumped
        self.space, self.most_sd = Space.nodal(mesh), max(most_sd, sd)
        self.knee = KNEE * float(np.median(mean)) if positive else None
        self.mean = self.latent(np.full(len(mesh.points), mean, float))

        gradients, pattern = mesh.gradients, self.space.pattern(self.space)
        slopes = np.einsum("cix,cjx,c->ijc", gradients, gradients, mesh.areas)
        self._stiffness = pattern.matrix(slopes)
        products = np.eye(3) / 3 if lumped else (1 + np.eye(3)) / 12
        self.mass = pattern.matrix(products[..., None] * mesh.areas).copy()
        self.mass.eliminate_zeros()
        self.node_areas = self.mass.sum(axis=0)
        self.cell, self.extent = np.sqrt([np.median(self.node_areas), self.node_areas.sum()])
        halves = np.linalg.norm(mesh.normals[mesh.on_boundary], axis=1).repeat(2) / 2
        ends = self.space.index[mesh.boundary_edges].ravel()
        self._edge = sparse.diags_array(1.0 * np.bincount(ends, halves, self.space.size))
        self._factoriser = SymmetricFactoriser()

    @cached_property
    def _root(self) -> sparse.csc_array:
        length, delta = self.length, 1 / (2 * np.sqrt(np.pi) * self.sd * self.length)
        return delta * (self.mass + length**2 * self._stiffness + ROBIN * length * self._edge)

    def rescaled(self, sd: float | None = None, length: float | None = None) -> Self:
        field = copy(self)
        field.sd, field.length = sd or self.sd, length or self.length
        return field

    def __getstate__(self) -> dict[str, Any]:
        """A copy leaves out what depends on the scales, and what cannot be sent to a worker."""
        cached = ("_root", "_root_factor", "_mass_factor", "sparse_precision")
        return {name: value for name, value in vars(self).items() if name not in cached}

    def free_scales(self) -> dict[str, Scale]:
        """The mesh cannot tell a length far below its cells' from a smaller `sd`."""
        bounds = min(self.cell / 2, self.length), max(self.extent, self.length)
        scales = {
            "sd": Scale(self.sd, most=self.most_sd),
            "length": Scale(self.length, 1.0, *bounds),
        }
        return {name: scales[name] for name in self.infer}

    def describe(self) -> str:
        mean = np.median(self.values(self.mean))
        return f"{mean:.3g} ± {self.sd:.3g}, with a length of {self.length:,.0f} m"

    def __repr__(self) -> str:
        return f"MaternField(sd={self.sd:g}, length={self.length:g})"

    def values(self, latent: Floats) -> Floats:
        """Nodal values from the Gaussian ones, which have one for each distinct node."""
        nodal = latent[..., self.space.index]
        return nodal if self.knee is None else self.knee * np.logaddexp(0, nodal / self.knee)

    def latent(self, values: Floats) -> Floats:
        if self.knee is not None:
            if not (values > 0).all():
                raise InputError("a positive field has a value of 0 or less", "Give positive ones")
            values = values + self.knee * np.log(-np.expm1(-values / self.knee))
        return self.space.restrict(values)

    def slopes(self, latent: Floats) -> tuple[Floats, Floats]:
        """The first and second derivatives of the values with respect to the Gaussian ones."""
        if self.knee is None:
            return np.ones_like(latent), np.zeros_like(latent)
        slope = special.expit(latent / self.knee)
        return slope, slope * (1 - slope) / self.knee

    @cached_property
    def _root_factor(self) -> Factor:
        return self._factoriser(sparse.tril(self._root, format="csc"))

    @cached_property
    def _mass_factor(self) -> Factor:
        return factor_symmetric(self.mass)

    @cached_property
    def sparse_precision(self) -> sparse.csc_array:
        """The precision if the mass is lumped, and otherwise close to it."""
        return self._root @ sparse.diags_array(1 / self.node_areas) @ self._root

    def precision(self, columns: Floats) -> Floats:
        if self.lumped:
            return self.sparse_precision @ columns
        return self._root @ self._mass_factor.solve(self._root @ columns)

    def covariance(self, columns: Floats) -> Floats:
        return self._root_factor.solve(self.mass @ self._root_factor.solve(columns))

    @cached_property
    def _mass_root(self) -> sparse.sparray:
        """G such that G Gᵀ = M. Unlumped, it has a column for each quadrature point."""
        if self.lumped:
            return sparse.diags_array(np.sqrt(self.node_areas))
        points = Space.free(np.arange(3 * len(self.mesh.areas)).reshape(3, -1))
        entries = QUADRATURE[2].points[..., None] * np.sqrt(self.mesh.areas / 3)
        return self.space.pattern(points).matrix(entries)

    @property
    def size(self) -> int:
        return self._mass_root.shape[1]

    def deviations(self, normal: Floats) -> Floats:
        """Gaussian departures from the mean, from (size, draws) standard normal numbers."""
        return self._root_factor.solve(self._mass_root @ normal)

    def draws(self, count: int, rng: np.random.Generator) -> Floats:
        return self.deviations(rng.standard_normal((self.size, count)))

    def from_normal(self, normal: Floats) -> Floats:
        return self.values(self.mean + self.deviations(normal.T).T)

    def to_normal(self, values: Floats) -> Floats:
        departures = np.column_stack([self.latent(draw) - self.mean for draw in values])
        return (self._mass_root.T @ self._mass_factor.solve(self._root @ departures)).T
