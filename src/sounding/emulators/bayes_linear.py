"""Bayes linear adjustment: what data do to expectations and variances, with no distribution."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from sounding.errors import InputError
from sounding.problem.checks import Check
from sounding.typing import Floats

_ROUNDING = 1e-11  # Of the largest eigenvalue of a correlation matrix.


class Beliefs:
    """The expectation of some quantities, and their variance: a matrix, or its diagonal."""

    def __init__(self, mean: ArrayLike, variance: ArrayLike) -> None:
        self.mean, given = np.atleast_1d(np.asarray(mean, float)), np.asarray(variance, float)
        self.variance = given if given.ndim == 2 else np.diag(np.atleast_1d(given))
        size = self.mean.shape[-1]
        if self.variance.shape != (size, size):
            problem = f"a variance of shape {given.shape} does not fit {size} quantities"
            raise InputError(problem, f"Give {size} variances, or a {size} × {size} matrix")
        if not (np.isfinite(self.mean).all() and np.isfinite(self.variance).all()):
            raise InputError("a belief is missing or infinite", "Give finite numbers")

    @property
    def sd(self) -> Floats:
        return np.sqrt(self.variance.diagonal().clip(0))

    @cached_property
    def whitening(self) -> Floats:
        """W with W Var Wᵀ = I, with a row for each direction in which there is any variance."""
        scale = np.where(self.sd > 0, self.sd, 1.0)  # So that units cannot decide the rank.
        correlation = self.variance / np.outer(scale, scale)
        levels, axes = np.linalg.eigh(correlation)
        if levels[0] < -1e-6 or not np.allclose(correlation, correlation.T, atol=1e-6):
            remedy = "Give a symmetric matrix with no negative eigenvalue"
            raise InputError("the variance is not one that any quantities can have", remedy)
        kept = levels > _ROUNDING * levels[-1]
        return (axes[:, kept] / np.sqrt(levels[kept])).T / scale


@dataclass(frozen=True, eq=False)
class Adjustment:
    """Beliefs about B, `before` the data D, adjusted by them. Made by `adjust`."""

    before: Beliefs
    about_data: Beliefs
    link: Floats  # The covariance of B with the whitened data.
    surprise: Floats  # The whitened D - E(D).

    @property
    def gain(self) -> Floats:
        """Cov(B, D) Var(D)⁻¹, with a generalised inverse."""
        return self.link @ self.about_data.whitening

    @property
    def change(self) -> Floats:
        return self.surprise @ self.link.T

    @property
    def expectation(self) -> Floats:
        """E(B) + Cov(B, D) Var(D)⁻¹ (D - E(D))."""
        return self.before.mean + self.change

    @property
    def resolved(self) -> Floats:
        return self.link @ self.link.T

    @property
    def variance(self) -> Floats:
        """Var(B) - Cov(B, D) Var(D)⁻¹ Cov(D, B)."""
        return self.before.variance - self.resolved

    @property
    def after(self) -> Beliefs:
        return Beliefs(self.expectation, self.variance)

    @property
    def resolution(self) -> Floats:
        """The share of each quantity's variance that the data remove."""
        return _ratio(self.resolved.diagonal(), self.before.variance.diagonal())

    @cached_property
    def canonical(self) -> tuple[Floats, Floats]:
        """Resolutions, largest first, and a row of weights on B for each: what is learnt most."""
        white = self.before.whitening @ self.link
        shares, axes = np.linalg.eigh(white @ white.T)
        return shares[::-1].clip(0), (axes.T @ self.before.whitening)[::-1]

    @property
    def standardised_change(self) -> Floats:
        """Each expectation's move, over the standard deviation that the move was to have."""
        return _ratio(self.change, np.sqrt(self.resolved.diagonal()))

    @property
    def bearing(self) -> Floats:
        """The weights on B of the combination whose expectation moved most, for its spread."""
        return self.change @ self.before.whitening.T @ self.before.whitening

    @property
    def size_ratio(self) -> Floats:
        """The largest squared standardised move of any combination, over its expectation."""
        return _ratio((self.bearing * self.change).sum(axis=-1), self.canonical[0].sum())

    @property
    def rank(self) -> int:
        return self.link.shape[1]

    @property
    def discrepancy(self) -> Floats:
        """The data's squared Mahalanobis distance from their expectation, expected to be `rank`."""
        return (self.surprise**2).sum(axis=-1)

    @property
    def discrepancy_ratio(self) -> Floats:
        return self.discrepancy / max(self.rank, 1)

    @property
    def checks(self) -> list[Check]:
        """The three-sigma rule, with the standard deviation √(2 / rank) that normal data give."""
        ratio, limit = float(np.mean(self.discrepancy_ratio)), 1 + 6 / max(self.rank, 1) ** 0.5
        detail = (
            f"Their discrepancy ratio is {ratio:.2f}, where 1 is expected "
            f"and the limit is {limit:.2f}."
        )
        return [Check("the data agree with the beliefs about them", ratio <= limit, detail)]


def adjust(
    beliefs: Beliefs, about_data: Beliefs, covariance: ArrayLike, data: ArrayLike
) -> Adjustment:
    """Adjust `beliefs` by `data`, given the `covariance` (quantity, datum) between the two.

    The data and both means may have leading axes, for many adjustments with the same variances.
    """
    cross, data = np.atleast_2d(np.asarray(covariance, float)), np.atleast_1d(data)
    shape = (len(beliefs.variance), len(about_data.variance))
    if cross.shape != shape or data.shape[-1] != shape[1]:
        problem = f"a covariance of shape {cross.shape} and {data.shape[-1]} data do not fit"
        raise InputError(problem, f"Give a {shape[0]} × {shape[1]} matrix, and {shape[1]} data")
    if not (np.isfinite(data).all() and np.isfinite(cross).all()):
        raise InputError("a datum or a covariance is missing", "Leave that datum out")
    whitening = about_data.whitening.T
    found = Adjustment(beliefs, about_data, cross @ whitening, (data - about_data.mean) @ whitening)
    if (found.resolution > 1 + 1e-4).any():
        raise InputError("the covariance is larger than the variances allow", "Correct one of them")
    return found


def _ratio(above: Floats, below: Floats) -> Floats:
    return above / np.where(below > 0, below, np.inf)
