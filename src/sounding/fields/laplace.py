"""The Gaussian whose precision is the cost's Hessian, with no truncation."""

from functools import cached_property, partial

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from sounding.errors import ComputationError
from sounding.fields.hessian import Linearisation
from sounding.fields.matern import MaternField
from sounding.fields.sparse import (
    NotPositiveDefinite,
    Operator,
    conjugate_gradients,
    dots,
)
from sounding.threads import serial_blas
from sounding.typing import Floats

# Columns solved together: enough to use the cache well, and few enough to bound memory.
BATCH = 25


class Laplace:
    """Over the latent vector, with the Gauss-Newton or the `full` Hessian."""

    def __init__(self, here: Linearisation, full: bool = False) -> None:
        self.here, self.problem, self.full = here, here.problem, full

    @cached_property
    def precondition(self) -> Operator:
        return self.here.preconditioner(self.problem.sparse_precision)

    def solve(self, right: Floats, tolerance: float, second_order: float | None = None) -> Floats:
        """H⁻¹ times each column."""
        weight = self.full if second_order is None else second_order
        hessian = partial(self.here.hessian, second_order=weight)
        batches = np.array_split(right, -(-right.shape[1] // BATCH), axis=1)
        try:
            solved = [
                conjugate_gradients(hessian, self.precondition, b, tolerance) for b in batches
            ]
        except NotPositiveDefinite as error:
            raise ComputationError(f"{error} here. Use the Gauss-Newton Hessian") from error
        return np.hstack(solved)

    def decrement(self) -> float:
        """How far the Gauss-Newton step would still move, in posterior standard deviations."""
        gradient = self.here.gradient[:, None]
        return float(np.sqrt(dots(gradient, self.solve(gradient, 1e-3, second_order=0))[0]))

    def variances(self, gradients: Floats) -> Floats:
        """Of linear functionals, one to a column."""
        return dots(gradients, self.solve(gradients, 1e-5))

    def prior_variances(self, gradients: Floats) -> Floats:
        return dots(gradients, self.problem.each(MaternField.covariance, gradients))

    def deviations(self, draws: int, rng: np.random.Generator) -> Floats:
        """Exact draws about the mode, as columns: perturb the prior and the data, then solve."""
        prior = self.problem.prior_draws(draws, rng)
        noise = self.here.prior(prior) + self.here.data_noise(draws, rng)
        if not self.full:
            return self.solve(noise, 1e-4)
        # The noise has the Gauss-Newton Hessian G as covariance. The mean over θ of
        # (G + (H − G) cos²θ)⁻¹ is (G⁻¹H)^(−1/2) G⁻¹, which turns that into H⁻¹.
        angles = (np.arange(12) + 0.5) * np.pi / 24
        return np.mean([self.solve(noise, 1e-4, np.cos(angle) ** 2) for angle in angles], axis=0)

    @serial_blas()
    def eigenpairs(self, count: int) -> tuple[Floats, Floats]:
        """The leading solutions of H_misfit w = λ Q w, with wᵀ Q w = 1, and w in columns."""
        size = len(self.problem.mean)
        misfit, prior, covariance = (
            LinearOperator((size, size), action, dtype=float)
            for action in (
                partial(self.here.misfit, second_order=self.full),
                self.here.prior,
                partial(self.problem.each, MaternField.covariance),
            )
        )
        start = np.random.default_rng(0).standard_normal(size)
        count = min(count, size - 1)
        values, vectors = eigsh(misfit, count, prior, Minv=covariance, v0=start, tol=1e-8)
        order = np.argsort(-np.abs(values))
        return values[order], vectors[:, order]


def low_rank_variances(prior: Floats, projections: Floats, eigenvalues: Floats) -> Floats:
    """Variances (rank, functional) when only the leading pairs update the prior.

    `projections` holds the product of each eigenvector with each functional's gradient.
    """
    reductions = (eigenvalues / (1 + eigenvalues))[:, None] * projections**2
    return prior - np.cumsum(reductions, axis=0)
