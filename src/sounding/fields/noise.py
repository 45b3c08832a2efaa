"""The covariance of the data's errors: an independent part, and a smooth field on the mesh.

It is R = N + G Σ Gᵀ, where N is diagonal, Σ is a Matérn covariance and G takes the field to the
points. R is dense, but Woodbury's identity applies its inverse with one sparse factor. Everything
here is in units of the stated errors.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from scipy import sparse

from sounding.fields.error_shape import ErrorShape
from sounding.fields.matern import MaternField
from sounding.fields.point_data import Data
from sounding.fields.scales import Scales, scales_of
from sounding.fields.sparse import Factor, SymmetricFactoriser
from sounding.typing import Floats


class Noise:
    """Independent errors, as stated."""

    def __init__(self, data: Data) -> None:
        self.data = data
        self.sd = np.ones(data.count)
        self.precision = (data.whitened.T @ data.whitened).tocsr()

    def weigh(self, columns: Floats) -> Floats:
        """R⁻¹ times each column."""
        return columns

    def covariance(self, columns: Floats) -> Floats:
        return columns

    def pull(self, changes: Floats) -> Floats:
        """Pᵀ R⁻¹ P times changes in the solution, where P takes those to the data."""
        return self.precision @ changes

    def normal_matrix(self) -> sparse.sparray:
        """A sparse matrix whose Schur complement on its leading block is `pull`."""
        return self.precision

    def draws(self, count: int, rng: np.random.Generator) -> Floats:
        return rng.standard_normal((self.data.count, count))


class CorrelatedNoise(Noise):
    """Each of the error and the discrepancy is widened, and split between the two parts."""

    def __init__(self, data: Data, shapes: Mapping[str, ErrorShape], scales: Scales) -> None:
        self.data, self.shapes, self._factoriser = data, shapes, SymmetricFactoriser()
        self.fields: list[MaternField] = []
        variances, loadings, totals = [], [], []
        for name, part in data.parts.items():
            shape, own = shapes[name], scales_of(name, scales)
            variances.append(shape.independent(part, own))
            loadings.append(shape.loading(part, own))
            totals.append(variances[-1] + loadings[-1].sum(axis=1) ** 2)
            self.fields += [shape.field(own)] * part.components
        self.variance, self.sd = np.concatenate(variances), np.sqrt(np.concatenate(totals))
        self.loading = sparse.block_diag(loadings, "csr")

    @cached_property
    def _weighted(self) -> sparse.csr_array:
        return sparse.diags_array(1 / self.variance) @ self.loading

    @cached_property
    def precision(self) -> sparse.csr_array:  # type: ignore[override]
        whitened = self.data.whitened
        return (whitened.T @ sparse.diags_array(1 / self.variance) @ whitened).tocsr()

    @cached_property
    def _coupling(self) -> sparse.csr_array:
        return (self.data.whitened.T @ self._weighted).tocsr()

    @cached_property
    def _inner(self) -> sparse.csr_array:
        prior = sparse.block_diag([field.sparse_precision for field in self.fields], "csr")
        return prior + self.loading.T @ self._weighted

    @cached_property
    def _factor(self) -> Factor:
        return self._factoriser(sparse.tril(self._inner, format="csc"))

    def smooth(self, residuals: Floats) -> Floats:
        """The likeliest smooth fields, given the errors that were made."""
        return self._factor.solve(self._weighted.T @ residuals)

    def weigh(self, columns: Floats) -> Floats:
        return (columns.T / self.variance).T - self._weighted @ self.smooth(columns)

    def field_covariance(self, columns: Floats) -> Floats:
        parts = zip(self.fields, np.split(columns, len(self.fields)), strict=True)
        return np.concatenate([field.covariance(part) for field, part in parts])

    def covariance(self, columns: Floats) -> Floats:
        shared = self.loading @ self.field_covariance(self.loading.T @ columns)
        return (columns.T * self.variance).T + shared

    def pull(self, changes: Floats) -> Floats:
        absorbed = self._coupling @ self._factor.solve(self._coupling.T @ changes)
        return self.precision @ changes - absorbed

    def normal_matrix(self) -> sparse.sparray:
        blocks = [[self.precision, self._coupling], [self._coupling.T, self._inner]]
        return sparse.block_array(blocks)

    def field_draws(self, count: int, rng: np.random.Generator) -> Floats:
        return np.vstack([field.draws(count, rng) for field in self.fields])

    def draws(self, count: int, rng: np.random.Generator, fields: Floats | None = None) -> Floats:
        """Of the errors, whose smooth `fields` may be given."""
        smooth = self.loading @ (self.field_draws(count, rng) if fields is None else fields)
        return np.sqrt(self.variance)[:, None] * super().draws(count, rng) + smooth
