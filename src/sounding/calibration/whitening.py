"""Making correlated residuals independent, along their last axis, in NumPy or JAX.

Each function also returns half the log determinant of the correlation that it removes.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy import linalg

from sounding.problem.observations import lower_factor
from sounding.typing import Array, Floats

Whitening: TypeAlias = Callable[[Array], tuple[Array, Array]]


def independent(residuals: Array) -> tuple[Array, Array]:
    return residuals, 0.0


def autoregressive(kept: Array) -> Whitening:
    """`kept` is each residual's correlation with the one before it."""
    xp = kept.__array_namespace__()
    fresh = xp.sqrt(1 - kept**2)

    def whiten(residuals: Array) -> tuple[Array, Array]:
        innovations = (residuals[..., 1:] - kept * residuals[..., :-1]) / fresh
        parts = [residuals[..., :1], innovations]
        return residuals.__array_namespace__().concatenate(parts, -1), xp.log(fresh).sum(axis=-1)

    return whiten


def dense(correlation: Floats) -> Whitening:
    factor = lower_factor(correlation)
    inverse = linalg.solve_triangular(factor, np.eye(len(factor)), lower=True).T
    half_log_determinant = np.log(factor.diagonal()).sum()
    return lambda residuals: (residuals @ inverse, half_log_determinant)


def low_rank(residuals: Array, loadings: Array) -> tuple[Array, Array]:
    """For a covariance of I + UᵀU, where U is `loadings`, by Andrews's (1968) square root."""
    xp, one = loadings.__array_namespace__(), np.eye(loadings.shape[-2])
    gram = loadings @ loadings.mT
    # The ridge survives rounding when the patterns are huge and nearly alike.
    factor = xp.linalg.cholesky(gram + one * (1 + 1e-13 * gram))
    along = xp.linalg.solve(factor, loadings @ residuals[..., None])
    removed = loadings.mT @ xp.linalg.solve((factor + one).mT, along)
    return residuals - removed[..., 0], xp.log(xp.linalg.diagonal(factor)).sum(axis=-1)
