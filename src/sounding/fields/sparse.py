"""Sparse assembly, direct factors and conjugate gradients. Only this file knows the solver."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
import rslab
from scipy import sparse

from sounding.errors import ComputationError
from sounding.threads import serial_blas, usable_cores
from sounding.typing import Array, Floats, Ints

Operator = Callable[[Floats], Floats]

# The solver gains little past four threads. It reads no limit from the environment itself.
_LIMITS = [os.environ.get(f"{pool}_NUM_THREADS", "") for pool in ("OMP", "RAYON")]
THREADS = min(4, usable_cores(), *(int(n) for n in _LIMITS if n.isdigit() and int(n)))
# With fewer unknowns than this, threads spend longer waiting than working.
THREADED = 10_000


class Pattern:
    """Where each entry of many small matrices lands in one sparse matrix, worked out once."""

    def __init__(self, rows: Ints, columns: Ints, weights: Floats, shape: tuple[int, int]) -> None:
        used = np.flatnonzero(weights)
        keys = (columns.astype(np.int64) * shape[0] + rows).ravel()[used]
        order = np.argsort(keys, kind="stable")
        keys, used = keys[order], used[order]
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        layout = (weights.ravel()[used], used, np.append(starts, len(used)))
        self._sum = sparse.csr_array(layout, (len(starts), weights.size))
        column, row = np.divmod(keys[starts], shape[0])
        self._indices = row.astype(np.int32)
        self._indptr = np.searchsorted(column, np.arange(shape[1] + 1)).astype(np.int32)
        self._shape = shape

    def matrix(self, entries: Array) -> sparse.csc_array:
        layout = (self._sum @ np.ravel(entries), self._indices, self._indptr)
        return sparse.csc_array(layout, self._shape)


class Factor:
    """A factored matrix. Right-hand sides are vectors, or the columns of a matrix."""

    def __init__(self, factorise: Callable[[], Any], symmetric: bool) -> None:
        try:
            self._handle, self._symmetric = factorise(), symmetric
        except (RuntimeError, ValueError) as error:
            raise ComputationError(f"a matrix is singular or not finite ({error})") from error

    def solve(self, right: Floats) -> Floats:
        right = np.ascontiguousarray(right)
        if right.ndim == 1 or right.shape[1] == 1:
            return self._handle.solve(right.ravel()).reshape(right.shape)
        return self._handle.solve_many(right)

    def solve_transposed(self, right: Floats) -> Floats:
        if self._symmetric:
            return self.solve(right)
        columns = np.ascontiguousarray(right.reshape(len(right), -1).T)
        return np.array([self._handle.solve_transpose(c) for c in columns]).T.reshape(right.shape)

    @property
    def positive_definite(self) -> bool:
        return bool(self._handle.inertia[0] == self._handle.n)


class SymmetricFactoriser:
    """Factors symmetric matrices, given by their lower triangles, with one shared ordering."""

    def __init__(self) -> None:
        self._pattern: sparse.csc_array | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()  # An ordering cannot be sent to another process.

    def __call__(self, lower: sparse.csc_array) -> Factor:
        if rslab.threads() != (threads := THREADS if lower.shape[0] >= THREADED else 1):
            rslab.set_threads(threads)
        # SciPy drops entries that happen to be zero. Adding an imaginary pattern puts them back.
        padded = lower if self._pattern is None else lower + self._pattern
        if self._pattern is None or padded.nnz > self._pattern.nnz:
            padded.sort_indices()
            layout = (np.full(padded.nnz, 1j), padded.indices, padded.indptr)
            self._pattern = sparse.csc_array(layout, padded.shape)
            self._analysis = rslab.analyze(abs(self._pattern), path="ldlt", ordering="metis")
        padded.sort_indices()
        values = np.ascontiguousarray(padded.data.real)
        return Factor(lambda: self._analysis.factor(values), symmetric=True)


def factor_symmetric(matrix: sparse.sparray) -> Factor:
    return SymmetricFactoriser()(sparse.tril(matrix, format="csc"))


def factor_general(matrix: sparse.csc_array) -> Factor:
    """LU factors. An upwind matrix is nearly triangular once its zeros go, and KLU finds that."""
    pruned = matrix.copy()
    pruned.eliminate_zeros()
    return Factor(lambda: rslab.klu(pruned), symmetric=False)


class NotPositiveDefinite(ComputationError):
    """Conjugate gradients met a direction of negative curvature."""


@serial_blas()
def conjugate_gradients(
    multiply: Operator, precondition: Operator, right: Floats, tolerance: float, limit: int = 500
) -> Floats:
    """Solve for every column of `right` at once.

    `tolerance` is relative, in the preconditioner's norm; rightᵀ x is then good to its square.
    """
    solution, residual = np.zeros_like(right), right.copy()
    direction = precondition(residual)
    size = dots(residual, direction)
    goal = tolerance**2 * size
    for _ in range(limit):
        active = size > goal
        if not active.any():
            return solution
        image = multiply(direction)
        curvature = dots(direction, image)
        if (curvature[active] <= 0).any():
            raise NotPositiveDefinite("the Hessian is not positive definite")
        step = np.divide(size, curvature, where=active, out=np.zeros_like(size))
        solution += step * direction
        residual -= step * image
        preconditioned = precondition(residual)
        previous, size = size, dots(residual, preconditioned)
        kept = np.divide(size, previous, where=active, out=np.zeros_like(size))
        direction = preconditioned + kept * direction
    raise ComputationError(f"conjugate gradients did not converge in {limit} iterations")


def dots(left: Floats, right: Floats) -> Floats:
    """The dot product of each pair of columns."""
    return np.einsum("ij,ij->j", left, right)
