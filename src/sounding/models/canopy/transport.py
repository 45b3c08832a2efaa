"""Radiative transfer through a uniform layer, by discrete ordinates. Leaves and canopies share it.

The unknowns are the fluxes f⁺ (down) and f⁻ (up) in each of a few streams:

    ±df±/dx = −E f± + S f± + B f∓

for extinction E, forward scattering S and back scattering B. Matrices have their stream axes
first, so that a batch of tiny problems is solved with whole-array arithmetic, NumPy's or JAX's.
"""

from functools import reduce
from typing import NamedTuple

import jax
import numpy as np

from sounding.typing import Array, Floats


class Streams(NamedTuple):
    """Gauss directions, then the sun's beam, then perhaps the sensor's line of sight.

    The beam catches no scattered light, so its weight is 0. The line of sight only probes the
    light, so it `carries` none, and it is weighted so that its flux is a reflectance factor.
    """

    cosines: Floats
    weights: Floats
    carries: Floats
    beam: Floats

    @property
    def diffuse(self) -> Array:
        """A unit flux of the same radiance in every direction."""
        return 2 * self.weights * self.cosines


def streams(nodes: int, sun: float = 1.0, view: float | None = None) -> Streams:
    """`nodes` Gauss directions in each hemisphere. `sun` and `view` are cosines of zeniths."""
    points, weights = np.polynomial.legendre.leggauss(nodes)
    rows: list[tuple[float, ...]] = [
        ((x + 1) / 2, w / 2, 1, 0) for x, w in zip(points, weights, strict=True)
    ]
    rows += [(sun, 0, 1, 1)] + ([] if view is None else [(view, 1 / (2 * view), 0, 0)])
    return Streams(*np.array(rows).T)


def layer(
    rays: Streams, extinction: Array, forward: Array, backward: Array, depth: Array, doublings: int
) -> tuple[Array, Array]:
    """Reflected and transmitted fluxes (stream, source, ...), for the beam and diffuse light.

    `extinction` is (stream, ...). `forward` and `backward` are the scattering functions
    Γ (to, from, ...), in μ dI/dx + G I = 2 ∫ Γ I dμ'. The slant optical depth of any stream
    may reach about 2 ** (2 × doublings + 1).
    """
    cases = (..., *[None] * depth.ndim)
    identity = np.eye(len(rays.cosines))[cases]
    coupling = 2 * (rays.weights[:, None] * rays.carries / rays.cosines)[cases]
    loss = identity * extinction / rays.cosines[cases]
    # The sum u and difference v of f⁺ and f⁻ obey u' = −P v and v' = −Q u.
    p, q = loss - coupling * (forward - backward), loss - coupling * (forward + backward)
    v_over_u, u_over_v = _half_layer(p, q, depth / 2, doublings)
    sources = (rays.beam[:, None] * np.array([1, 0]) + rays.diffuse[:, None] * np.array([0, 1]))[
        cases
    ]
    # Lit alike from both sides, v vanishes in the middle. Lit oppositely, u does.
    even = _times(_inverse(identity + v_over_u), sources)
    odd = _times(_inverse(identity + u_over_v), sources)
    return even - odd, even + odd - sources


def total(rays: Streams, fluxes: Array) -> Array:
    """The flux through a hemisphere."""
    return sum(carries * flux for carries, flux in zip(rays.carries, fluxes, strict=True))


def _half_layer(p: Array, q: Array, depth: Array, doublings: int) -> tuple[Array, Array]:
    """Q F and F P, for F = tanh(depth √PQ) / √PQ: a Padé approximant in a thin layer, doubled.

    Doubling F itself would amplify rounding errors, but doubling this pair does not.
    """
    identity, thin = _identity(p), depth / 2**doublings
    ratio = thin * (identity + 5 * _inverse(identity + 0.4 * thin**2 * _times(p, q))) / 6
    qf, fp = _times(q, ratio), _times(ratio, p)
    for _ in range(doublings):
        growth = 2 * _inverse(identity + _times(fp, qf))
        qf, fp = _times(qf, growth), _times(growth, fp)
    return qf, fp


def _times(left: Array, right: Array) -> Array:
    return sum(left[:, k, None] * right[None, k] for k in range(len(right)))


def _inverse(matrix: Array) -> Array:
    """Gauss–Jordan in place. These matrices have strong diagonals, so they need no pivoting."""
    identity = matrix.__array_namespace__().asarray(_identity(matrix))

    def eliminated(m: Array, k: Array) -> Array:
        return m - (m[:, k] - identity[k])[:, None] * ((m[k] + identity[k]) / m[k, k])

    if isinstance(matrix, np.ndarray):
        return reduce(eliminated, range(len(matrix)), matrix)
    # As a loop it compiles and runs twice as fast as it does unrolled.
    return jax.lax.fori_loop(0, len(matrix), lambda k, m: eliminated(m, k), matrix)


def _identity(like: Array) -> Floats:
    return np.expand_dims(np.eye(len(like)), tuple(range(2, like.ndim)))
