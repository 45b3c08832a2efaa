"""The gradient and Hessian of an inverse problem's cost, and solves with that Hessian.

With A = ∂r/∂u, C = ∂r/∂m, W the data's precision and Q the prior's, the Gauss-Newton Hessian is
H = Q + Cᵀ A⁻¹ W A⁻¹ C. It is dense, but as ρ grows it becomes the Schur complement on m of the
sparse matrix diag(W, Q) + ρ Bᵀ B, where B = diag(A)⁻¹ [A C]. That matrix preconditions conjugate
gradients on H itself, so ρ affects the speed and not the answer.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from scipy import sparse

from sounding.errors import ComputationError
from sounding.fields import kernels
from sounding.fields.inverse import Fit, InverseProblem
from sounding.fields.matern import MaternField
from sounding.fields.sparse import Operator
from sounding.typing import Floats

# ρ over the data's mean precision: as high as rounding allows, so lower ones are tried in turn.
PENALTIES = (1e10, 1e8, 1e6, 1e4)


class Linearisation:
    """Derivatives at `fit`, with the errors multiplied by `scale`. Operators act on columns."""

    def __init__(self, problem: InverseProblem, fit: Fit, scale: float = 1.0) -> None:
        self.problem, self.fit, self.scale = problem, fit, scale
        equation, data = problem.equation, problem.data
        self._local, self._known = equation.prepare(fit.state)
        self._lower = equation.jacobian(self._local, self._known)
        self.factor = equation.factor(self._lower)
        self._weights = data.precision / scale**2

        self.slopes, self._bends = problem.each(_slopes, fit.latent).T
        physics, local, known = equation.physics, self._local, self._known
        blocks = [kernels.jacobian(physics, name, local, known) for name in problem.fields]
        self._by_value = sparse.hstack([problem.mixed_pattern.matrix(block) for block in blocks])
        self._coupling = (self._by_value @ sparse.diags_array(self.slopes)).tocsr()

        self._adjoint = self.factor.solve(-data.whitened.T @ fit.residuals / scale**2)
        self._pull = self._by_value.T @ self._adjoint
        self.gradient = self.slopes * self._pull + self.prior(fit.latent - problem.mean)

    def prior(self, columns: Floats) -> Floats:
        return self.problem.each(MaternField.precision, columns)

    def tangent(self, columns: Floats) -> Floats:
        """The change in the solution's free values that a change in the latent vector makes."""
        return self.factor.solve(-(self._coupling @ columns))

    def cotangent(self, columns: Floats) -> Floats:
        """The transpose of `tangent`."""
        return -(self._coupling.T @ self.factor.solve(columns))

    def sensitivity(self, cotangent: Mapping[str, Floats]) -> Floats:
        """Total derivatives with respect to the fields' values, from partial ones of the state."""
        problem = self.problem
        direct = np.concatenate([problem.nodal.basis.T @ cotangent[k] for k in problem.fields])
        right = problem.equation.space.basis.T @ cotangent[problem.unknown].ravel()
        return direct - self._by_value.T @ self.factor.solve(right)

    def data_noise(self, normal: Floats) -> Floats:
        """Columns whose covariance is the misfit's Gauss-Newton Hessian, from (data, draws)."""
        return self.cotangent(self.problem.data.whitened.T @ normal / self.scale)

    def misfit(self, columns: Floats, second_order: float = 0.0) -> Floats:
        """The misfit's Hessian: Gauss-Newton at `second_order` 0, and the full one at 1."""
        change = self.tangent(columns)
        if not second_order:
            return self.cotangent(self._weights @ change)
        by_solution, mixed = self._solution_curvature
        force = self._weights @ change + second_order * (by_solution @ change + mixed @ columns)
        direct = mixed.T @ change + self.field_curvature @ columns
        return self.cotangent(force) + second_order * direct

    def hessian(self, columns: Floats, second_order: float = 0.0) -> Floats:
        return self.misfit(columns, second_order) + self.prior(columns)

    def _curvature(self, name: str, rows: tuple[str, ...]) -> kernels.Local:
        equation = self.problem.equation
        adjoint = kernels.split((equation.space.basis @ self._adjoint)[equation.space.stencil])
        return kernels.curvature(equation.physics, name, rows, self._local, self._known, adjoint)

    @cached_property
    def _field_columns(self) -> list[kernels.Local]:
        rows = (self.problem.unknown, *self.problem.fields)
        return [self._curvature(name, rows) for name in self.problem.fields]

    @cached_property
    def field_curvature(self) -> sparse.csr_array:
        """The second derivatives of adjoint · residual with respect to the latent vector."""
        names, pattern, columns = (
            self.problem.fields,
            self.problem.nodal_pattern,
            self._field_columns,
        )
        by_value = sparse.block_array([[pattern.matrix(c[row]) for c in columns] for row in names])
        slopes = sparse.diags_array(self.slopes)
        return slopes @ by_value.tocsr() @ slopes + sparse.diags_array(self._bends * self._pull)

    @cached_property
    def _solution_curvature(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        problem, unknown = self.problem, self.problem.unknown
        lower = problem.equation.pattern.matrix(self._curvature(unknown, (unknown,))[unknown])
        mixed = sparse.hstack(
            [problem.mixed_pattern.matrix(c[unknown]) for c in self._field_columns]
        )
        return _symmetric(lower), (mixed @ sparse.diags_array(self.slopes)).tocsr()

    def preconditioner(self, precision: sparse.sparray) -> Operator:
        """Nearly the inverse of the Gauss-Newton Hessian, with `precision` in place of Q."""
        jacobian = _symmetric(self._lower)
        rows = sparse.hstack([jacobian, self._coupling], "csr")
        constraint = sparse.diags_array(1 / jacobian.diagonal()) @ rows
        normal = sparse.tril(constraint.T @ constraint, format="csc")
        blocks = sparse.tril(sparse.block_diag([self._weights, precision]), format="csc")
        free = jacobian.shape[0]
        for penalty in PENALTIES:
            rho = penalty * self._weights.diagonal().mean()
            factor = self.problem.factoriser(blocks + rho * normal)
            if factor.positive_definite:
                break
        else:
            raise ComputationError("the Hessian is too ill-conditioned to factor")

        return lambda g: factor.solve(np.concatenate([np.zeros((free, *g.shape[1:])), g]))[free:]


def _slopes(field: MaternField, latent: Floats) -> Floats:
    return np.column_stack(field.slopes(latent))


def _symmetric(lower: sparse.csc_array) -> sparse.csr_array:
    return (lower + lower.T - sparse.diags_array(lower.diagonal())).tocsr()
