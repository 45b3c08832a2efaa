"""One Gaussian process, conditioned on one number from each run."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from sounding.emulators.kernels import Kernel
from sounding.emulators.kriging import Kriging, monomials
from sounding.typing import Array, Floats, Ints

_JITTER = 2e-15  # For each run, because rounding in a Cholesky factor grows with their number.


@dataclass(frozen=True, eq=False)
class Process:
    """`powers` defines the trend. Every variance is widened by `inflation`."""

    kernel: Kernel
    points: Floats
    values: Floats
    powers: Ints
    inflation: float = 1.0

    def at(self, theta: Floats) -> Self:
        return replace(self, kernel=replace(self.kernel, theta=theta))

    def on(self, rows: Array) -> Self:
        return replace(self, points=self.points[rows], values=self.values[rows])

    @property
    def nugget(self) -> float:
        return self.kernel.nugget + _JITTER * len(self.points)

    @cached_property
    def correlation(self) -> Floats:
        rows = max(1, 2**16 // len(self.points))  # Small blocks stay in the processor's cache.
        starts = range(0, len(self.points), rows)
        return np.vstack([self.kernel(self.points[s : s + rows], self.points) for s in starts])

    @cached_property
    def kriging(self) -> Kriging:
        noisy = self.correlation.copy()
        noisy.flat[:: len(noisy) + 1] += self.nugget
        return Kriging(noisy, monomials(self.points, self.powers), self.values)

    @property
    def variance(self) -> float:
        return self.kriging.variance * self.inflation

    @property
    def noise(self) -> float:
        """The variance of a run about the smooth response."""
        return self.variance * self.nugget

    def mean(self, points: Array) -> Array:
        return self.kriging.mean(*self._links(points))

    def predict(self, points: Array) -> tuple[Array, Array]:
        """The mean and variance of a new run at each point, in NumPy or JAX."""
        links = self._links(points)
        spread = self.variance * self.kriging.marginal(1.0, *links)
        return self.kriging.mean(*links), spread + self.noise

    def covariance(self, points: Floats) -> Floats:
        """Of the smooth response, without the noise."""
        return self.variance * self.kriging.joint(self.kernel(points, points), *self._links(points))

    def slopes(self) -> Iterator[Floats]:
        """The derivative of the runs' correlation in each hyperparameter."""
        yield self.kernel.nugget * np.eye(len(self.points))
        yield from self.kernel.slopes(self.points, self.correlation)

    def _links(self, points: Array) -> tuple[Array, Array]:
        return self.kernel(points, self.points), monomials(points, self.powers)
