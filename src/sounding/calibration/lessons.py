"""What recent runs gave, kept small, for a network to learn from."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from sounding.calibration.moves import tilt
from sounding.calibration.target import Target
from sounding.typing import Floats

KEPT = 8192
_PATTERNS, _FOR_PATTERNS = 96, 384


@dataclass
class Lessons:
    """Each of `rows` is a point, its log likelihoods, and its residuals in terms of `patterns`.

    The patterns are (pattern, observation), and each belongs to one output.
    """

    target: Target
    patterns: Floats
    rows: Floats

    @classmethod
    def first(cls, target: Target, points: Floats) -> Self:
        logs, residuals = target.examined(points)
        some = residuals[np.isfinite(logs[:, 0])][:_FOR_PATTERNS]
        blocks = [
            np.linalg.svd(z, full_matrices=False)[2][:_PATTERNS] for _, z in target.by_output(some)
        ]
        patterns = linalg.block_diag(*blocks).astype(np.float32)
        return cls(target, patterns, np.hstack([points, logs, residuals @ patterns.T]))

    def log_likelihoods(self, points: Floats) -> Floats:
        """As the target's, and remembered."""
        logs, residuals = self.target.examined(points)
        learnt = np.hstack([points, logs, residuals @ self.patterns.T])
        self.rows = np.vstack([self.rows[len(learnt) - KEPT :], learnt])
        return logs

    def at(self, weights: Floats, typical: float) -> tuple[Floats, Floats, Floats, Floats]:
        """Points, log likelihoods less a `typical` one, their roots, and how much each matters.

        The roots' squares add up to minus the log likelihood, but for a slowly varying rest.
        """
        size = self.target.size
        points, logs, residuals = np.split(self.rows, [size, size + len(weights)], axis=1)
        total = tilt(logs, weights) - typical
        alive = np.isfinite(total)
        points, total, residuals = points[alive], total[alive], residuals[alive]
        relevance = 1 / (1 + (total.clip(max=0) / (2 + np.sqrt(size))) ** 2)
        relevance /= relevance.sum()
        for (part, own), weight in zip(self.target.by_output(self.patterns), weights, strict=True):
            columns, variance = own.any(axis=1), 1.0
            if part.scale == "integrated":
                variance = relevance @ (residuals[:, columns] ** 2).sum(axis=1) / len(part.rows)
            residuals[:, columns] *= np.sqrt(weight / 2 / variance)
        return points, total, residuals, relevance
