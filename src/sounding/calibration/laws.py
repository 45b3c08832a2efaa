"""Log densities of independent residuals, summed over the last axis, in NumPy or JAX."""

import numpy as np
from scipy import special

from sounding.typing import Array


def student(z: Array, freedom: Array) -> Array:
    """Student's t, scaled to unit variance."""
    xp, half = z.__array_namespace__(), (freedom + 1) / 2
    constant = _log_gamma(half) - _log_gamma(freedom / 2) - xp.log(np.pi * (freedom - 2)) / 2
    return (constant - half * xp.log1p(z**2 / (freedom - 2))).sum(axis=-1)


def exponential_power(z: Array, beta: Array) -> Array:
    """ω exp(-c |z|^p) with p = 2 / (1 + β), which has unit variance (Box and Tiao)."""
    power, log_c, log_omega = _constants(beta)
    c = z.__array_namespace__().exp(log_c)
    return (z.shape[-1] * log_omega - c * _powers(z, power))[..., 0]


def scale_integrated(z: Array, beta: Array, least: float) -> Array:
    """The same, integrated over a scale σ of prior 1/σ. `least` keeps a perfect fit finite."""
    xp, count = z.__array_namespace__(), z.shape[-1]
    power, log_c, log_omega = _constants(beta)
    total = log_c + xp.log(_powers(z, power) + count * least**power)
    constant = count * log_omega + _log_gamma(count / power) - xp.log(power)
    return (constant - count / power * total)[..., 0]


def draw(law: str, shape: Array, size: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Residuals of unit variance."""
    if law == "student":
        return rng.standard_t(shape, size) * np.sqrt(1 - 2 / shape)
    power, log_c, _ = _constants(shape)
    sizes = (rng.gamma(1 / power, size=size) / np.exp(log_c)) ** (1 / power)
    return sizes * rng.choice([-1, 1], size)


def _powers(z: Array, power: Array) -> Array:
    gaussian = isinstance(power, float) and power == 2
    return (z * z if gaussian else abs(z) ** power).sum(axis=-1, keepdims=True)


def _constants(beta: Array) -> tuple[Array, Array, Array]:
    one, three = _log_gamma((1 + beta) / 2), _log_gamma(3 * (1 + beta) / 2)
    log_omega = three / 2 - 1.5 * one - one.__array_namespace__().log1p(beta)
    return 2 / (1 + beta), (three - one) / (1 + beta), log_omega


def _log_gamma(x: Array) -> Array:
    if isinstance(x, float | np.ndarray):
        return special.gammaln(x)
    from jax.scipy.special import gammaln

    return gammaln(x)
