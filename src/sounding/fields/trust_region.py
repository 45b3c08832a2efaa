"""The least of a quadratic model within a radius, found in a small growing subspace."""

import numpy as np
from scipy import linalg, optimize

from sounding.fields.sparse import Operator
from sounding.typing import Floats


class TrustRegion:
    """The model g·d + d·Hd/2, for steps whose length is measured by `metric`.

    H may be indefinite. A second radius reuses the subspace, so shortening a step is cheap.
    """

    def __init__(self, gradient: Floats, hessian: Operator, metric: Operator) -> None:
        self._gradient, self._hessian, self._metric = gradient, hessian, metric
        # Rows are orthonormal in the metric, and are kept with their images under H and the metric.
        self._basis = self._curved = self._measured = np.empty((0, len(gradient)))
        self.damping = self.gain = self.length = 0.0

    def __len__(self) -> int:
        return len(self._basis)

    def add(self, direction: Floats) -> None:
        for _ in range(2):
            direction = direction - (self._measured @ direction) @ self._basis
        measured = self._metric(direction)
        norm = np.sqrt(direction @ measured)
        self._basis = np.vstack([self._basis, direction / norm])
        self._measured = np.vstack([self._measured, measured / norm])
        self._curved = np.vstack([self._curved, self._hessian(direction / norm)])

    def step(self, radius: float, precondition: Operator, tolerance: float, limit: int) -> Floats:
        """Grow the subspace until the step is optimal to a relative `tolerance`."""
        if not len(self):
            self.add(precondition(self._gradient))
        while True:
            weights = self._minimise(radius)
            residual = self._gradient + weights @ self._curved
            residual += self.damping * weights @ self._measured
            direction = precondition(residual)
            if residual @ direction <= tolerance**2 * 2 * self.gain or len(self) >= limit:
                return weights @ self._basis
            self.add(direction)

    def _minimise(self, radius: float) -> Floats:
        curvatures, axes = linalg.eigh(self._basis @ self._curved.T)
        slopes = axes.T @ (self._basis @ self._gradient)

        def excess(damping: float) -> float:
            return float(np.linalg.norm(slopes / (curvatures + damping)) - radius)

        least = max(0, -curvatures[0] * (1 + 1e-10))
        most = least + 2 * np.linalg.norm(slopes) / radius
        self.damping = optimize.brentq(excess, least, most) if excess(least) > 0 else least
        weights = -slopes / (curvatures + self.damping)
        self.gain = float(-slopes @ weights - curvatures @ weights**2 / 2)
        self.length = float(np.linalg.norm(weights))
        return axes @ weights
