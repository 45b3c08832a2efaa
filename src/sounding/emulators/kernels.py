"""Correlation between points of the unit cube, and its derivatives in the hyperparameters."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from sounding.emulators.shapes import SHAPES, Shape
from sounding.typing import Array, Bools, Floats

_GAUSSIAN = SHAPES["gaussian"]


@dataclass(frozen=True, eq=False)
class Kernel(ABC):
    """`theta` is the log nugget, then a row for each input: log length, warp and any weight.

    A warp c stretches its axis by exp(c (u - ½)), so the length can change from end to end.
    Labels of a `categorical` input are all one unit apart.
    """

    shape: Shape
    categorical: Bools
    theta: Floats

    @cached_property
    def rows(self) -> Floats:
        return self.theta[1:].reshape(len(self.categorical), -1)

    @property
    def nugget(self) -> float:
        return float(np.exp(self.theta[0]))

    @property
    def separable(self) -> bool:
        """Whether it is the product of its `factor`s, which makes its integrals easy."""
        return self.shape == _GAUSSIAN

    def factor(self, axis: int, a: Array, b: Array) -> Array:
        """The correlation along one input."""
        if self.shape == _GAUSSIAN and isinstance(a, np.ndarray) and not self.categorical[axis]:
            return _gaussian(self._place(axis, a)[:, None], self._place(axis, b)[:, None])
        squared = self.gaps(axis, a, b)
        squared *= squared
        return self.shape(squared)

    @abstractmethod
    def __call__(self, a: Array, b: Array) -> Array:
        """The correlation of each row of `a` with each row of `b`, in NumPy or JAX."""

    @abstractmethod
    def slopes(self, points: Floats, correlation: Floats) -> Iterator[Floats]:
        """The derivative of `correlation` in each entry of `rows`."""

    def gaps(self, axis: int, a: Array, b: Array) -> Array:
        """Signed distances along one input, in lengths."""
        if self.categorical[axis]:
            return (a[:, None] != b) * np.exp(-self.rows[axis, 0])
        return self._place(axis, a)[:, None] - self._place(axis, b)

    def _place(self, axis: int, u: Array) -> Array:
        log_length, warp = self.rows[axis, :2]
        return _warped(u, warp) * np.exp(-log_length)

    def _moves(self, axis: int, u: Floats) -> list[Floats]:
        """The derivative of `_place`, times the length, in what follows the length in a row."""
        return [_warp_slope(u, self.rows[axis, 1])]

    def _axis_slopes(self, axis: int, u: Floats, gaps: Floats, pull: Floats) -> Iterator[Floats]:
        """In what sets the gaps, given `pull`, which is minus the derivative in the gaps."""
        yield pull * gaps
        for move in self._moves(axis, u):
            move = move * np.exp(-self.rows[axis, 0])
            change = move - move[:, None]
            change *= pull
            yield change


class Radial(Kernel):
    """k(distance), which favours no direction and so suits oblique features."""

    def __call__(self, a: Array, b: Array) -> Array:
        if self.shape == _GAUSSIAN and isinstance(a, np.ndarray) and not self.categorical.any():
            return _gaussian(self._stretched(a), self._stretched(b))
        return self.shape(self._squared(a, b))

    def slopes(self, points: Floats, correlation: Floats) -> Iterator[Floats]:
        fall = correlation * self.shape.decay(self._squared(points, points))
        for axis, u in enumerate(points.T):
            gaps = self.gaps(axis, u, u)
            yield from self._axis_slopes(axis, u, gaps, fall * gaps)

    def _squared(self, a: Array, b: Array) -> Array:
        if isinstance(a, np.ndarray) and not self.categorical.any():
            return cdist(self._stretched(a), self._stretched(b), "sqeuclidean")
        return sum(self.gaps(axis, a[:, axis], b[:, axis]) ** 2 for axis in range(a.shape[1]))

    def _stretched(self, points: Floats) -> Floats:
        return np.column_stack([self._place(axis, u) for axis, u in enumerate(points.T)])


class Product(Kernel):
    """∏ (1 - wᵢ + wᵢ kᵢ). Small weights make interactions rare, and its integrals factorise."""

    @property
    def separable(self) -> bool:
        return True

    @cached_property
    def weights(self) -> Floats:
        return special.expit(self.rows[:, -1])

    def __call__(self, a: Array, b: Array) -> Array:
        product = self.factor(0, a[:, 0], b[:, 0])
        for axis in range(1, a.shape[1]):
            product *= self.factor(axis, a[:, axis], b[:, axis])
        return product

    def factor(self, axis: int, a: Array, b: Array) -> Array:
        weight, factor = self.weights[axis], super().factor(axis, a, b)
        factor *= weight
        factor += 1 - weight
        return factor

    def slopes(self, points: Floats, correlation: Floats) -> Iterator[Floats]:
        for axis, (u, weight) in enumerate(zip(points.T, self.weights, strict=True)):
            gaps = self.gaps(axis, u, u)
            squared = gaps * gaps
            varying = self.shape(squared)
            others = correlation / (varying + (1 - weight) / weight)
            varying *= others
            pull = gaps * self.shape.decay(squared)
            pull *= varying
            yield from self._axis_slopes(axis, u, gaps, pull)
            varying -= others
            varying *= 1 - weight
            yield varying


class Bent(Product):
    """A product in which an axis may also bend at a knot, as a threshold makes a response do.

    Its rows have the bend's angle and knot after the warp.
    """

    def _place(self, axis: int, u: Array) -> Array:
        log_length, warp, angle, knot = self.rows[axis, :4]
        place = np.cos(angle) * _warped(u, warp) + np.sin(angle) * abs(u - knot)
        return place * np.exp(-log_length)

    def _moves(self, axis: int, u: Floats) -> list[Floats]:
        warp, angle, knot = self.rows[axis, 1:4]
        return [
            np.cos(angle) * _warp_slope(u, warp),
            np.cos(angle) * np.abs(u - knot) - np.sin(angle) * _warped(u, warp),
            np.sin(angle) * np.sign(knot - u),
        ]


FORMS: dict[str, type[Kernel]] = {"product": Product, "radial": Radial, "bent": Bent}


def _gaussian(a: Floats, b: Floats) -> Floats:
    """exp(-|a - b|²) by one matrix product, which takes half the time of forming the gaps."""
    left = np.column_stack([2 * a, -np.einsum("ij,ij->i", a, a), np.ones(len(a))])
    right = np.vstack([b.T, np.ones(len(b)), -np.einsum("ij,ij->i", b, b)])
    exponent = left @ right
    return np.exp(exponent, out=exponent)


def _warped(u: Array, warp: float) -> Array:
    xp = np if isinstance(u, np.ndarray) else u.__array_namespace__()
    return xp.expm1(xp.minimum(warp * (u - 0.5), 100)) / warp if warp else u - 0.5


def _warp_slope(u: Floats, warp: float) -> Floats:
    if abs(warp) < 1e-6:
        return (u - 0.5) ** 2 / 2
    return ((u - 0.5) * np.exp(warp * (u - 0.5)) - _warped(u, warp)) / warp
