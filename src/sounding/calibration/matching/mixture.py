"""Gaussian mixtures that follow a region's shape, however thin, curved or broken it is."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from sounding.typing import Floats, Ints

_MOST_COMPONENTS = 32
_SWEEPS = 4
_WIDENING = 1.1  # A proposal must reach the edges.


@dataclass(frozen=True, eq=False)
class Mixture:
    weights: Floats
    centres: Floats
    roots: Floats

    @classmethod
    def fitted(cls, points: Floats, others: Floats) -> Self:
        """Split every component in two, for as long as that explains the `others` better."""
        labels = np.zeros(len(points), int)
        best = trial = cls._of(points, labels)
        scores = [best.log_density(others).mean()]
        # One split may not help, as in a ring, where two do.
        while len(scores) - np.argmax(scores) < 3 and 2 ** len(scores) <= _MOST_COMPONENTS:
            labels = trial._halved(points, labels)
            for _ in range(_SWEEPS):
                trial = cls._of(points, labels)
                labels = trial._logs(points).argmax(axis=0)
            scores.append(trial.log_density(others).mean())
            best = trial if scores[-1] == max(scores) else best
        return best

    @classmethod
    def _of(cls, points: Floats, labels: Ints) -> Self:
        axes, counts = points.shape[1], np.bincount(labels)
        kept = np.flatnonzero(counts >= min(2 * axes + 4, counts.max()))
        parts = [points[labels == label] for label in kept]
        centres, roots = np.array([part.mean(axis=0) for part in parts]), []
        for part, centre in zip(parts, centres, strict=True):
            covariance = (part - centre).T @ (part - centre) / max(len(part) - axes, 1)
            roots.append(np.linalg.cholesky(covariance * (1 + 1e-13 * np.eye(axes)) + _floor(axes)))
        return cls(counts[kept] / counts[kept].sum(), centres, _WIDENING * np.array(roots))

    def _halved(self, points: Floats, labels: Ints) -> Ints:
        """Cut each component across its longest axis."""
        longest = np.linalg.svd(self.roots)[0][:, :, 0]
        return 2 * labels + (np.vecdot(points - self.centres[labels], longest[labels]) > 0)

    @cached_property
    def _inverses(self) -> Floats:
        return np.linalg.inv(self.roots)

    def _whitened(self, points: Floats) -> Floats:
        return (points - self.centres[:, None]) @ self._inverses.mT

    def _logs(self, points: Floats) -> Floats:
        """(component, point): the log of weight times density."""
        white = self._whitened(points)
        heights = np.log(self.weights) - np.log(self.roots.diagonal(0, 1, 2)).sum(axis=1)
        return heights[:, None] - 0.5 * np.einsum("kij,kij->ki", white, white)

    def log_density(self, points: Floats) -> Floats:
        logs = self._logs(points)
        return (top := logs.max(axis=0)) + np.log(np.exp(logs - top).sum(axis=0))

    def step(self, points: Floats, size: Floats, jump: Floats, rng: np.random.Generator) -> Floats:
        """A move that is reversible for the mixture. At `size` 1 it forgets where it started.

        A point takes a Crank-Nicolson step within one of its components, and with chance `jump`
        is then carried to the like place in any other.
        """
        logs = self._logs(points)
        totals = np.exp(logs - logs.max(axis=0)).cumsum(axis=0)
        own = (totals < totals[-1] * rng.random(len(points))).sum(axis=0)
        white = np.einsum("ijk,ik->ij", self._inverses[own], points - self.centres[own])
        white = np.sqrt(1 - size**2)[:, None] * white + size[:, None] * rng.normal(size=white.shape)
        other = rng.choice(len(self.weights), len(points), p=self.weights)
        new = np.where(rng.random(len(points)) < jump, other, own)
        return self.centres[new] + np.einsum("ijk,ik->ij", self.roots[new], white)


def _floor(axes: int) -> Floats:
    """Keeps a covariance definite when its points coincide."""
    return 1e-28 * np.eye(axes)
