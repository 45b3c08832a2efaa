"""JAX in double precision, without touching the user's own settings."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import jax
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata
from jax.flatten_util import ravel_pytree

from sounding.errors import InputError

# With this in XLA_FLAGS, a loop compiles to one kernel. JAX 0.10 otherwise dispatches each small
# operation apart, and takes no such option for one function. Only the command may set it.
WHOLE_LOOPS = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=100000000"


def compiled(
    function: Callable[..., Any],
    static: int = 0,
    options: dict[str, Any] | None = None,
    opaque: bool = False,
) -> Callable[..., Any]:
    """Compile `function` to run in float64 and return NumPy arrays.

    Its first `static` arguments are hashable and are fixed at compile time. JAX arrays must not
    escape, because arithmetic on them drops to float32 outside the scope. An `opaque` result stays
    as it is, which saves copying what only other compiled functions will read.
    """
    jitted = jax.jit(function, static_argnums=range(static), compiler_options=options)

    @wraps(function)
    def call(*args: Any) -> Any:
        with jax.enable_x64(True):
            result = jitted(*args)
        return result if opaque else jax.tree.map(np.asarray, result)

    return call


def as_one_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """What WHOLE_LOOPS does, for one function of floats, with no FFT, sort, matrix or long sum.

    Apply it last, inside `compiled`.
    """
    if jax.__version_info__ >= (0, 11) or jax.default_backend() != "cpu":
        return function

    def tagged(*args: Any) -> Any:
        # One vector, because XLA aborts if such a kernel has an argument that it does not use.
        vector, unravel = ravel_pytree(args)

        def using(vector: Any) -> Any:
            (first, *rest), tree = jax.tree.flatten(function(*unravel(vector)))
            return jax.tree.unflatten(tree, [first + 0 * vector[0], *rest])

        if not vector.size:
            return function(*args)
        (first, *rest), tree = jax.tree.flatten(jax.jit(using)(vector))
        first = set_xla_metadata(first, xla_cpu_small_call="true", inlineable="false")
        return jax.tree.unflatten(tree, [first, *rest])

    return tagged


def try_function(function: Callable[..., Any], what: str, *args: Any) -> Any:
    """Compile and call a user's function, so that a fault in it shows early, as bad input."""
    try:
        return compiled(function)(*args)
    except Exception as error:
        file = getattr(getattr(function, "__code__", None), "co_filename", None)
        problem = f"{what} raised {type(error).__name__}: {str(error).partition(chr(10))[0]}"
        remedy = "Write it with jax.numpy, with the arguments that the docs give"
        raise InputError(problem.rstrip("."), remedy, file=file) from error
