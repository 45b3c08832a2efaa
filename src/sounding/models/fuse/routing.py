"""The delay between the hillslopes and the gauge."""

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erf
from scipy.fft import next_fast_len

from sounding.typing import Array

_MEMORY = 200  # Days, which is ten times the longest delay allowed.


def routed(runoff: Array, delay: Array, step: float) -> Array:
    """Runoff spread by a gamma unit hydrograph of shape 2.5. `delay` and `step` are in days."""
    lags = min(len(runoff), round(_MEMORY / step))
    x = 2.5 * step / delay * np.arange(1, lags + 1)
    arrived = erf(jnp.sqrt(x)) - 2 * jnp.sqrt(x / np.pi) * jnp.exp(-x) * (1 + 2 * x / 3)
    size = next_fast_len(len(runoff) + lags, real=True)
    spectrum = jnp.fft.rfft(runoff, size) * jnp.fft.rfft(jnp.diff(arrived, prepend=0), size)
    return jnp.fft.irfft(spectrum, size)[: len(runoff)]
