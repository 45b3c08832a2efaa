"""Every derivative of a PDE's physics, taken by JAX one cell at a time."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp

from sounding.precision import compiled
from sounding.typing import Array

State: TypeAlias = Mapping[str, Any]
Local: TypeAlias = dict[str, Any]

# These kernels are plain loops, which run no faster for a longer compilation.
_QUICKLY: dict[str, Any] = {"xla_cpu_parallel_codegen_split_count": 1}
if jax.__version_info__ < (0, 11):  # Later releases drop the older, quicker code generator.
    _QUICKLY["xla_cpu_use_fusion_emitters"] = False
_compiled = partial(compiled, options=_QUICKLY)


class Physics:
    """The residual of one equation on each cell. Instances are hashable, to share compiled code.

    The equation determines the field `unknown`. `inputs` are the nodal fields that can be
    calibrated. Where it is `convex`, the residual is the gradient of a convex energy.
    Tolerances are relative to the unknown, or to `small` if that is larger.
    """

    unknown: str
    inputs: tuple[str, ...] = ()
    convex: bool = True
    small: float = 0.0

    def prepare(self, state: State) -> Any:
        """Whatever does not change during a solve. In `state` the unknown has its old value."""
        return state

    def residual(self, local: Local, known: Any) -> Any:
        """Lists of rows, from the unknown and inputs on the stencil and what `prepare` returned.

        A vector field has one list for each component.
        """
        raise TypeError(f"{type(self).__name__} must define `residual`")


def shift_of(physics: Physics) -> str:
    return f"{physics.unknown}_shift"


def split(array: Array) -> Any:
    """Nested lists of rows."""
    return array if array.ndim == 1 else [split(part) for part in array]


def _take(flat: Array, stencil: Array) -> Any:
    return jax.tree.map(lambda positions: flat[positions], split(stencil))


def _local(physics: Physics, stencil: Array, field: Array, state: State) -> Local:
    inputs = {name: state["elements"].gather(state[name]) for name in physics.inputs}
    return inputs | {physics.unknown: _take(field.ravel(), stencil)}


def _columns(function: Callable[[Local], Any], local: Local, name: str) -> Any:
    """Derivatives along each local value of `name`. Cells are independent, so all go at once."""
    values, layout = jax.tree.flatten(local[name])

    def along(unit: Array) -> Any:
        direction = [jnp.full_like(values[0], entry) for entry in unit]
        return jax.jvp(
            lambda *x: function(local | {name: jax.tree.unflatten(layout, x)}), values, direction
        )[1]

    return jax.vmap(along)(jnp.eye(len(values)))


@partial(_compiled, static=1, opaque=True)
def prepare(physics: Physics, stencil: Array, state: State) -> tuple[Local, Any]:
    return _local(physics, stencil, state[physics.unknown], state), physics.prepare(state)


@partial(_compiled, static=1)
def residual(physics: Physics, local: Local, known: Any) -> Array:
    return physics.residual(local, known)


@partial(_compiled, static=2)
def jacobian(physics: Physics, name: str, local: Local, known: Any) -> Array:
    return _columns(lambda values: physics.residual(values, known), local, name)


@partial(_compiled, static=3)
def curvature(
    physics: Physics, name: str, rows: tuple[str, ...], local: Local, known: Any, adjoint: Any
) -> Local:
    """Second derivatives of adjoint · residual, with columns for `name`."""

    def slope(values: Local) -> Local:
        full = jax.vjp(lambda x: physics.residual(x, known), values)[1](adjoint)[0]
        return {row: full[row] for row in rows}

    return _columns(slope, local, name)


@partial(_compiled, static=2, opaque=True)
def linearise(
    physics: Physics, names: tuple[str, ...], stencil: Array, field: Array, state: State
) -> Any:
    """The map from a cotangent of the residual to those of the fields `names` in `state`."""

    def at(varied: State) -> Array:
        merged, shift = {**state, **varied}, shift_of(physics)
        moved = field + (varied[shift] - state[shift]) if shift in varied else field
        return physics.residual(_local(physics, stencil, moved, merged), physics.prepare(merged))

    return jax.vjp(at, {name: state[name] for name in names})[1]


@_compiled
def pull_back(linearised: Any, stencil: Array, adjoint: Array) -> State:
    return linearised(_take(adjoint, stencil))[0]
