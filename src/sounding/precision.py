"""JAX in double precision, without touching the user's own settings."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import jax
import numpy as np


def compiled(function: Callable[..., Any], static: int = 0) -> Callable[..., Any]:
    """Compile `function` to run in float64 and return NumPy arrays.

    Its first `static` arguments are hashable and are fixed at compile time. JAX arrays must not
    escape, because arithmetic on them drops to float32 outside the scope.
    """
    jitted = jax.jit(function, static_argnums=range(static))

    @wraps(function)
    def call(*args: Any) -> Any:
        with jax.enable_x64(True):
            return jax.tree.map(np.asarray, jitted(*args))

    return call
