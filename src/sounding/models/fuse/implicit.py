"""Implicit Euler for a few stores, held as scalars so that many runs vectorise well."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp

from sounding.typing import Array

Vector: TypeAlias = list[Array]
Function: TypeAlias = Callable[[Vector], Vector]

TOLERANCE = 1e-6  # mm, in the balance of any store, before a last step that squares it.
_BOLD_STEPS = 12  # Newton's own, which nearly always suffice.
_MOST_STEPS = 200


class _Search(NamedTuple):
    steps: Array
    point: Vector
    error: Array
    change: Vector


def implicit_euler(rates: Function, old: Vector, duration: float, bends: Vector) -> Vector:
    """The stores at which new = old + duration · rates(new); NaN if they cannot be found.

    `bends` are the levels at which each store's own rate has an inflection. Derivatives come from
    the implicit function theorem, and never pass through the iterations.
    """

    def residual(new: Vector) -> Vector:
        return [
            s - before - duration * r for s, before, r in zip(new, old, rates(new), strict=True)
        ]

    newton = partial(_newton, bends=jax.lax.stop_gradient(bends))
    return jax.lax.custom_root(residual, old, newton, _solve_linear)


def _newton(residual: Function, start: Vector, bends: Vector) -> Vector:
    def unfinished(search: _Search) -> Array:
        return (search.error > TOLERANCE) & (search.steps < _MOST_STEPS)

    def improve(search: _Search) -> _Search:
        point = [s - change for s, change in zip(search.point, search.change, strict=True)]
        imbalance = residual(point)
        change = list(map(_limited, point, _solve_linear(residual, imbalance, point), bends))
        damping = jnp.where(search.steps < _BOLD_STEPS, 1, _damping(change, search.change))
        return _Search(search.steps + 1, point, _size(imbalance), [damping * c for c in change])

    zero = jnp.zeros_like(start[0])
    first = _Search(jnp.int32(0), start, zero + jnp.inf, [zero] * len(start))
    found = jax.lax.while_loop(unfinished, improve, first)
    last = zip(found.point, found.change, strict=True)
    return [jnp.where(found.error <= TOLERANCE, store - change, jnp.nan) for store, change in last]


def _size(vector: Vector) -> Array:
    return reduce(jnp.maximum, map(jnp.abs, vector))


def _damping(change: Vector, previous: Vector) -> Array:
    """Steps halve at each reversal, which closes in on a kink as bisection would."""
    reverses = sum(a * b for a, b in zip(change, previous, strict=True)) < 0
    return jnp.minimum(
        1, jnp.where(reverses, 0.5, 1.2) * _size(previous) / (_size(change) + 1e-300)
    )


def _limited(store: Array, change: Array, bend: Array) -> Array:
    """Stop at an inflection, from which Newton's method converges without overshooting."""
    crosses = (store - bend) * (store - change - bend) < -(TOLERANCE**2)
    return jnp.where(crosses, store - bend, change)


def _solve_linear(function: Function, target: Vector, at: Vector | None = None) -> Vector:
    """Solve with the Jacobian. One store is varied at a time, so JAX skips what it cannot reach."""
    at = at or [jnp.zeros_like(entry) for entry in target]

    def column(j: int) -> Vector:
        def varied(store: Array) -> Vector:
            return function([*at[:j], store, *at[j + 1 :]])

        return jax.jvp(varied, (at[j],), (jnp.ones_like(at[j]),))[1]

    return _eliminate(list(zip(*map(column, range(len(at))), target, strict=True)))


def _eliminate(rows: Sequence[Sequence[Array]]) -> Vector:
    """Gauss's method, unrolled. Water only moves between stores, so no pivoting is needed."""
    if not rows:
        return []
    (pivot, *first), *others = rows
    inverse = 1 / pivot
    first = [entry * inverse for entry in first]
    rest = _eliminate(
        [[b - lead * a for a, b in zip(first, row, strict=True)] for lead, *row in others]
    )
    return [first[-1] - sum(a * x for a, x in zip(first, rest, strict=False)), *rest]
