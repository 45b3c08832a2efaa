"""The gradient and Hessian of an inverse problem's cost, and solves with that Hessian.

With A = ∂r/∂u, C = ∂r/∂m, W the data's precision and Q the prior's, the Gauss-Newton Hessian is
H = Q + Cᵀ A⁻¹ W A⁻¹ C. It is dense, but as ρ grows it becomes the Schur complement on m of the
sparse matrix diag(W, Q) + ρ Bᵀ B, where B = diag(A)⁻¹ [A C]. That matrix preconditions conjugate
gradients on H itself, so ρ affects the speed and not the answer. Where errors are correlated, W
is itself a Schur complement, and the sparse matrix gains the rows of their smooth field.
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

        self.slopes, self._bends = problem.each(_slopes, fit.latent).T
        physics, local, known = equation.physics, self._local, self._known
        blocks = [kernels.jacobian(physics, name, local, known) for name in problem.fields]
        self._by_value = sparse.hstack([problem.mixed_pattern.matrix(block) for block in blocks])
        self._coupling = (self._by_value @ sparse.diags_array(self.slopes)).tocsr()

        self._adjoint = self.factor.solve(-data.whitened.T @ fit.weighted / scale**2)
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

    def weigh(self, columns: Floats) -> Floats:
        """R⁻¹ times columns of data, which are in units of their stated errors."""
        return self.problem.noise.weigh(columns) / self.scale**2

    def to_data(self, columns: Floats) -> Floats:
        """J times changes in the latent vector."""
        return self.problem.data.whitened @ self.tangent(columns)

    def from_data(self, columns: Floats) -> Floats:
        """Jᵀ R⁻¹ times columns of data."""
        return self.cotangent(self.problem.data.whitened.T @ self.weigh(columns))

    def data_noise(self, draws: int, rng: np.random.Generator) -> Floats:
        """Columns whose covariance is the misfit's Gauss-Newton Hessian."""
        return self.from_data(self.scale * self.problem.noise.draws(draws, rng))

    def misfit(self, columns: Floats, second_order: float = 0.0) -> Floats:
        """The misfit's Hessian: Gauss-Newton at `second_order` 0, and the full one at 1."""
        change = self.tangent(columns)
        force = self.problem.noise.pull(change) / self.scale**2
        if not second_order:
            return self.cotangent(force)
        by_solution, mixed = self._solution_curvature
        force += second_order * (by_solution @ change + mixed @ columns)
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
        weights, free = self.problem.noise.normal_matrix() / self.scale**2, jacobian.shape[0]
        hidden = weights.shape[0]
        smooth = sparse.csr_array((free, hidden - free))
        rows = sparse.hstack([jacobian, smooth, self._coupling], "csr")
        constraint = sparse.diags_array(1 / jacobian.diagonal()) @ rows
        normal = sparse.tril(constraint.T @ constraint, format="csc")
        blocks = sparse.tril(sparse.block_diag([weights, precision]), format="csc")
        for penalty in PENALTIES:
            rho = penalty * weights.diagonal()[:free].mean()
            factor = self.problem.factoriser(blocks + rho * normal)
            if factor.positive_definite:
                break
        else:
            raise ComputationError("the Hessian is too ill-conditioned to factor")

        def apply(right: Floats) -> Floats:
            padded = np.concatenate([np.zeros((hidden, *right.shape[1:])), right])
            return factor.solve(padded)[hidden:]

        return apply


def _slopes(field: MaternField, latent: Floats) -> Floats:
    return np.column_stack(field.slopes(latent))


def _symmetric(lower: sparse.csc_array) -> sparse.csr_array:
    return (lower + lower.T - sparse.diags_array(lower.diagonal())).tocsr()
