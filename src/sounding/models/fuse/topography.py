"""TOPMODEL's log topographic index: 3 plus a gamma variable, cut off at 50."""

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln

from sounding.ensemble.process import Named
from sounding.typing import Array

_LOWEST, _HIGHEST, _BIN = 3.0, 50.0, 0.025
_NEAR, _TERMS, _LEVELS = 5.0, 23, 7  # A series up to _NEAR, then a continued fraction: to 1e-9.


def index_constants(inputs: Named) -> Named:
    """What the fluxes need of the index's distribution, which does not change with the stores."""
    shape, power = inputs["index_shape"], inputs["baseflow_exponent"]
    scale = (inputs["index_mean"] - _LOWEST) / shape
    return {
        "index_scale": scale,
        "index_level": power * jnp.log(_mean_root(shape, scale, power)),
        "index_gamma": gammaln(shape),
    }


def _mean_root(shape: Array, scale: Array, power: Array) -> Array:
    """Λ, the mean of exp(index / power), by Gauss's rule in the index's square root."""
    nodes, weights = np.polynomial.legendre.leggauss(64)
    root = (nodes + 1) / 2
    excess = (_HIGHEST - _LOWEST) * root**2
    log_density = shape * (np.log(excess) - jnp.log(scale)) - excess / scale - gammaln(shape)
    mean = jnp.sum(weights / root * jnp.exp(log_density + (_LOWEST + excess) / power))
    # FUSE defines Λ as a sum over bins, which Sheppard's correction reproduces.
    return mean * (1 + (_BIN / power) ** 2 / 24)


def share_above(index: Array, inputs: Named) -> Array:
    """The share of the catchment with a higher index. Fixed expansions outrun `gammaincc`."""
    shape = inputs["index_shape"]
    x = jnp.maximum((index - _LOWEST) / inputs["index_scale"], 1e-12)
    near, far = jnp.minimum(x, _NEAR), jnp.maximum(x, _NEAR)
    series = denominator = 1.0
    for n in range(_TERMS, 0, -1):
        denominator *= shape + n
        series = denominator + near * series
    fraction = far + 2 * _LEVELS + 1 - shape
    for n in range(_LEVELS, 0, -1):
        fraction = far + (2 * n - 1 - shape) + n * (shape - n) / fraction
    front = jnp.exp(shape * jnp.log(x) - x - inputs["index_gamma"])
    return jnp.where(x < _NEAR, 1 - front * series / (shape * denominator), front / fraction)
