"""Beliefs adjusted by data, with a vague prior on the coefficients of a trend."""

from functools import cached_property
from itertools import combinations_with_replacement, pairwise

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from sounding.typing import Array, Bools, Floats, Ints

TRENDS = {"constant": 0, "linear": 1, "quadratic": 2}


def trend_powers(degree: int, categorical: Bools) -> Ints:
    """The power of each input in each monomial up to `degree`. Labels take no part."""
    terms = (
        term
        for order in range(degree + 1)
        for term in combinations_with_replacement(np.flatnonzero(~categorical), order)
    )
    return np.array([np.bincount(np.array(t, int), minlength=len(categorical)) for t in terms])


def monomials(points: Array, powers: Ints) -> Array:
    xp = points.__array_namespace__()
    columns = [xp.ones(len(points)) for _ in powers]
    for term, axis in zip(*np.nonzero(powers), strict=True):
        columns[term] *= (2 * points[:, axis] - 1) ** int(powers[term, axis])
    return xp.stack(columns, axis=1)


class Kriging:
    """Data with covariance σ² `correlation` about `trend` β, where σ² is estimated.

    Anything linear in the process can be adjusted, be it a value or an integral: `cross` is its
    correlation with the data, and `trend` is what it makes of each term of the trend.
    """

    def __init__(self, correlation: Floats, trend: Floats, values: Floats) -> None:
        self._root = linalg.cholesky(correlation, lower=True, check_finite=False)
        self._span, self._triangle = np.linalg.qr(self._whiten(trend))
        white = self._whiten(values)
        fitted = self._span.T @ white
        residual = white - self._span @ fitted
        self.freedom = len(values) - trend.shape[1]
        self.variance = max(float(residual @ residual) / self.freedom, 1e-100)
        self.coefficients = np.linalg.solve(self._triangle, fitted)
        self.weights = self._whiten(residual, "T")

    @property
    def cost(self) -> float:
        """Minus the log restricted likelihood, with σ² integrated out, up to a constant."""
        diagonal = np.append(self._root.diagonal(), self._triangle.diagonal())
        return float(np.log(np.abs(diagonal)).sum() + self.freedom / 2 * np.log(self.variance))

    @cached_property
    def precision(self) -> Floats:
        """The inverse correlation of the data, once the trend is projected out."""
        lower = lapack.dpotri(self._root, lower=True)[0]
        inverse = lower + lower.T
        np.fill_diagonal(inverse, lower.diagonal())
        spanned = self._whiten(self._span, "T")
        inverse -= spanned @ spanned.T
        return np.ascontiguousarray(inverse)

    def mean(self, cross: Array, trend: Array) -> Array:
        return trend @ self.coefficients + cross @ self.weights

    def marginal(self, prior: Array, cross: Array, trend: Array) -> Array:
        """Adjusted variances, over σ²."""
        xp, (resolved, added) = cross.__array_namespace__(), self._parts(cross, trend)
        return xp.maximum(prior - xp.einsum("ij,ij->i", resolved, resolved), 0) + (added**2).sum(1)

    def joint(self, prior: Floats, cross: Floats, trend: Floats) -> Floats:
        """The adjusted covariance, over σ²."""
        resolved, added = self._parts(cross, trend)
        return prior - resolved @ resolved.T + added @ added.T

    def _parts(self, cross: Array, trend: Array) -> tuple[Array, Array]:
        """Roots of what the data resolve, and of what doubt about the trend adds."""
        strips = [cross[:, : len(strip)] @ strip for strip in self._strips]
        resolved = cross.__array_namespace__().concatenate(strips, axis=1)
        return resolved, trend @ np.linalg.inv(self._triangle) - resolved @ self._span

    @cached_property
    def _strips(self) -> list[Floats]:
        """The transposed inverse root, in strips of columns without the zeros below them.

        SciPy's triangular product would skip more zeros, but lets no other thread run.
        """
        inverse = lapack.dtrtri(self._root, lower=True)[0].T
        edges = np.unique(np.linspace(0, len(inverse), 5).astype(int))
        return [inverse[:end, start:end].copy() for start, end in pairwise(edges)]

    def _whiten(self, values: Floats, trans: str = "N") -> Floats:
        return linalg.solve_triangular(self._root, values, trans, lower=True, check_finite=False)


def pivoted_root(covariance: Floats) -> tuple[Floats, Ints]:
    """R with R Rᵀ = `covariance`, which may be singular, and the order in which R is triangular."""
    diagonal = covariance.diagonal().clip(0)
    for tolerance in diagonal.max() * np.logspace(-12, -1, 12):
        factor, pivots, rank, _ = lapack.dpstrf(covariance, tolerance, lower=True)
        root = np.tril(factor)[np.argsort(pivots), :rank]
        # A pivot that is only rounding blows its column up, so then the factor must stop sooner.
        if ((root**2).sum(axis=1) <= diagonal + 100 * tolerance).all():
            break
    return root, pivots[:rank] - 1


def normal_draws(covariance: Floats, draws: int, rng: np.random.Generator) -> Floats:
    root, _ = pivoted_root(covariance)
    return rng.standard_normal((draws, root.shape[1])) @ root.T
