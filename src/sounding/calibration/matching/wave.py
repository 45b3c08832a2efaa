"""One wave's emulators, and the cut that they make."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from sounding.calibration.matching.settings import Settings
from sounding.calibration.matching.space import Space
from sounding.calibration.matching.surrogate import Surrogate
from sounding.calibration.matching.tolerance import Tolerance
from sounding.problem.targets import Targets
from sounding.typing import Bools, Floats

_JOINT_FALSE_ALARMS = 0.005
_BLOCK = 2000  # Covariance matrices held at once.


class Comparison(NamedTuple):
    """An emulator against its target. All but `miss` are standard deviations."""

    miss: Floats
    emulator: Floats
    discrepancy: Floats
    noise: Floats
    allowed: Floats  # All of them together, but for the emulator's.


@dataclass(frozen=True, eq=False)
class Wave:
    """A surrogate for each of `targets`, most selective first, on features times `frame`.

    `dropped` names the targets whose emulators could not be repaired.
    """

    space: Space
    settings: Settings
    cutoff: float
    targets: Targets
    surrogates: tuple[Surrogate, ...]
    origin: Floats
    frame: Floats
    dropped: tuple[str, ...] = ()

    @cached_property
    def tolerance(self) -> Tolerance:
        return Tolerance(self.targets, self.space, self.cutoff)

    def revised(self, targets: Targets, settings: Settings) -> Self:
        """The same emulators, against those of `targets` that they emulate."""
        own = [t for t, name in enumerate(self.targets.names) if name in targets.names]
        return replace(
            self,
            settings=settings,
            cutoff=settings.cutoff_for(len(targets)),
            targets=targets.select([targets.names.index(self.targets.names[t]) for t in own]),
            surrogates=tuple(self.surrogates[t] for t in own),
        )

    def predict(self, features: Floats) -> tuple[Floats, Floats]:
        """The mean and standard deviation, each (point, target)."""
        pairs = zip(self.surrogates, self.targets.values, strict=True)
        found = np.array([s.predict((features - self.origin) @ self.frame, z) for s, z in pairs])
        return found[:, 0].T, found[:, 1].T

    def compare(self, features: Floats, target: int, beyond: float = 0.0) -> Comparison:
        """The emulator's deviation is left at 0 where the miss is not `beyond` so many others."""
        surrogate, points = self.surrogates[target], (features - self.origin) @ self.frame
        aim, discrepancy = self.tolerance.at(features, target)
        mean, sd = np.zeros((2, len(points)))
        noise, far = surrogate.noise(points) + sd, np.ones(len(points), bool)
        allowed = np.sqrt(self.tolerance.error[target, target] + discrepancy**2 + noise**2)
        if beyond:
            mean[:] = surrogate.centre(points)
            far = np.abs(aim - mean) > beyond * allowed
        mean[far], sd[far] = surrogate.predict(points[far], aim[far])
        return Comparison(aim - mean, sd, discrepancy, noise, allowed)

    def comparisons(self, features: Floats) -> Comparison:
        """Each part is (point, target)."""
        parts = np.zeros((len(Comparison._fields), len(features), len(self.targets)))
        for target in range(len(self.targets)):
            parts[..., target] = self.compare(features, target)
        return Comparison(*parts)

    def each(self, found: Comparison) -> Floats:
        """|z - E f(x)| over the standard deviation of everything that separates the two.

        Across a region's edge an emulator's error is no fresh draw, but the same for every point.
        So `caution` is a correlation between it and the rest, and 0 gives the usual measure.
        """
        linked = 2 * self.settings.caution * found.emulator * found.allowed
        return np.abs(found.miss) / np.sqrt(found.emulator**2 + found.allowed**2 + linked)

    def level(self, features: Floats) -> Floats:
        """The implausibility over the cutoff, so that a point is ruled out above 1."""
        return self.combined(self.comparisons(features))

    def combined(self, found: Comparison) -> Floats:
        if len(self.targets) < self.settings.nth:
            return np.zeros(len(found.miss))
        level = np.sort(self.each(found), axis=1)[:, -self.settings.nth] / self.cutoff
        return np.maximum(level, self.joint_level(found)) if self.settings.multivariate else level

    def keeps(self, features: Floats, level: float = 1.0) -> Bools:
        """As `level` would say, but a point is tested no further once it is ruled out."""
        alive, strikes = np.arange(len(features)), np.zeros(len(features), int)
        limit, missed = level * self.cutoff, 1.0
        for target in range(len(self.targets)):
            if len(alive):
                # Once few points are being lost, most can pass on the emulator's mean alone.
                found = self.compare(features[alive], target, limit if missed < 0.3 else 0)
                strikes[alive] += (struck := ~(self.each(found) <= limit))
                missed = struck.mean()
                alive = alive[strikes[alive] < self.settings.nth]
        if self.settings.multivariate and len(alive):
            alive = alive[self.level(features[alive]) <= level]
        kept = np.zeros(len(features), bool)
        kept[alive] = True
        return kept

    def joint(self, found: Comparison) -> tuple[Floats, Floats]:
        """The misses' squared Mahalanobis distance, and their covariance's log determinant."""
        results, identity = np.empty((2, len(found.miss))), np.eye(len(self.targets))
        for rows in (slice(s, s + _BLOCK) for s in range(0, len(found.miss), _BLOCK)):
            miss, emulator, discrepancy, noise, allowed = (part[rows] for part in found)
            covariance = self.tolerance.error + _scaled(self.tolerance.correlation, discrepancy)
            covariance += _scaled(self._error_correlation, emulator)
            covariance += _scaled(identity, np.hypot(noise, 1e-4 * allowed))
            solved = np.linalg.solve(covariance, miss[..., None])[..., 0]
            results[:, rows] = np.vecdot(miss, solved), np.linalg.slogdet(covariance)[1]
        return results[0], results[1]

    def joint_level(self, found: Comparison) -> Floats:
        limit = special.chdtri(len(self.targets), _JOINT_FALSE_ALARMS)
        return np.sqrt(self.joint(found)[0] / limit)

    @cached_property
    def _error_correlation(self) -> Floats:
        """Between the emulators' errors, shrunk by as much as the runs leave it in doubt."""
        errors = np.array(np.broadcast_arrays(*(s.errors for s in self.surrogates)))
        errors /= np.linalg.norm(errors, axis=1, keepdims=True).clip(1e-300)
        doubt = max(len(errors) / sum(errors.shape), 0.2)
        correlation = (1 - doubt) * errors @ errors.T
        np.fill_diagonal(correlation, 1)
        return correlation


def _scaled(correlation: Floats, sd: Floats) -> Floats:
    return correlation * sd[:, :, None] * sd[:, None, :]
