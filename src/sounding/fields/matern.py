"""Gaussian random fields on a mesh, with a sparse precision."""

from functools import cached_property

import numpy as np
from scipy import sparse, special

from sounding.errors import InputError
from sounding.fields.elements import QUADRATURE
from sounding.fields.mesh import Mesh
from sounding.fields.space import Space
from sounding.fields.sparse import Factor, factor_symmetric
from sounding.typing import Array, Floats

# A positive field departs from the Gaussian one below about this fraction of its mean.
KNEE = 0.1


class MaternField:
    """A field of smoothness 1, whose correlation at distance x is (x/ℓ) K₁(x/ℓ).

    `mean` is a number or nodal values. `sd` is the pointwise standard deviation away from
    boundaries, and `length` is ℓ. A `positive` field is a softplus of the Gaussian one, which
    bends only values near zero. The precision is L M⁻¹ L with L = δ M + γ K, where M is the mass
    matrix, `lumped` by default, and K the stiffness matrix.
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
    ) -> None:
        if not (sd > 0 and length > 0):
            raise InputError("a field's sd and length must be positive", "Give such values")
        self.mesh, self.sd, self.length, self.lumped = mesh, sd, length, lumped
        self.space = Space.nodal(mesh)
        self.knee = KNEE * float(np.median(mean)) if positive else None
        self.mean = self.latent(np.full(len(mesh.points), mean, float))

        gradients, pattern = mesh.gradients, self.space.pattern(self.space)
        stiffness = pattern.matrix(np.einsum("cix,cjx,c->ijc", gradients, gradients, mesh.areas))
        products = np.eye(3) / 3 if lumped else (1 + np.eye(3)) / 12
        self.mass = pattern.matrix(products[..., None] * mesh.areas).copy()
        self.mass.eliminate_zeros()
        self.node_areas = self.mass.sum(axis=0)
        delta = 1 / (2 * np.sqrt(np.pi) * sd * length)
        self._root = delta * (self.mass + length**2 * stiffness)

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
        return factor_symmetric(self._root)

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

    def from_normal(self, normal: Floats) -> Floats:
        return self.values(self.mean + self.deviations(normal.T).T)

    def to_normal(self, values: Floats) -> Floats:
        departures = np.column_stack([self.latent(draw) - self.mean for draw in values])
        return (self._mass_root.T @ self._mass_factor.solve(self._root @ departures)).T
