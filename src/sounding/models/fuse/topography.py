"""TOPMODEL's log topographic index: 3 plus a gamma variable, cut off at 50."""

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln

from sounding.ensemble.process import Named
from sounding.typing import Array

_LOWEST, _HIGHEST, _BIN = 3.0, 50.0, 0.025
_TERMS, _FAR = 72, 30.0  # The series is good to 1e-8 for shapes up to 5, and past _FAR it is 1.


def index_constants(inputs: Named) -> Named:
    """What the fluxes need of the index's distribution, which does not change with the stores."""
    shape, power = inputs["index_shape"], inputs["baseflow_exponent"]
    scale = (inputs["index_mean"] - _LOWEST) / shape
    return {
        "index_scale": scale,
        "index_level": power * jnp.log(_mean_root(shape, scale, power)),
        "index_series": jnp.exp(-gammaln(shape + np.arange(_TERMS, 0, -1))),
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
    """The share of the catchment with a higher index. A fixed series outruns `gammainc`."""
    x = jnp.clip((index - _LOWEST) / inputs["index_scale"], 1e-12, _FAR)
    series = 0.0
    for coefficient in inputs["index_series"]:
        series = series * x + coefficient
    return 1 - jnp.exp(inputs["index_shape"] * jnp.log(x) - x) * series
