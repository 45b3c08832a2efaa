"""What a process model itself says will become of a residual."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from sounding.ensemble.process import Named, Process
from sounding.typing import Array

_DAMPING = 0.1  # Keeps the state still on steps when the output barely depends on it.


def restarted(model: Process, quantity: str, inputs: Named, residuals: Array, lead: Array) -> Array:
    """How much each step changes, if the state `lead` steps before is moved to meet its residual.

    A dry spell may keep a residual that a storm wipes out, which no fixed decay can know. The
    change is NaN if the quantity is not made step by step.
    """
    given = model.derived({**model.defaults, **inputs})
    forcing = {str(name): jnp.asarray(series.values) for name, series in model.forcing.items()}
    first, unravel = ravel_pytree(jax.tree.map(jnp.asarray, model.start(given, forcing)))

    def advance(state: Array, step: Array) -> tuple[Array, Array]:
        weather = {name: series[step] for name, series in forcing.items()}
        after, terms = model.step(given, unravel(state), weather)
        value = jnp.asarray(terms.get(quantity, jnp.nan), float)
        return ravel_pytree(after)[0], value if value.ndim == 0 else jnp.asarray(jnp.nan)

    def recorded(state: Array, step: Array) -> tuple[Array, Any]:
        after, value = advance(state, step)
        return after, (state, value)

    def running_mean(series: Array) -> Array:
        return (series.cumsum(axis=0).T / (steps + 1)).T

    def rerun(origin: Array, state: Array) -> Array:
        state = ravel_pytree(model.admissible(given, unravel(state)))[0]
        state = jax.lax.fori_loop(0, lead, lambda k, now: advance(now, origin + k)[0], state)
        return advance(state, origin + lead)[1]

    steps = jnp.arange(len(residuals))
    states, plain = jax.lax.scan(recorded, first, steps)[1]
    slopes = jnp.nan_to_num(jax.vmap(jax.jacfwd(lambda *at: advance(*at)[1]))(states, steps))
    # Each store takes a share by how much it has varied so far, as in a Kalman update.
    shares = slopes * jnp.maximum(running_mean(states**2) - running_mean(states) ** 2, 0)
    reach = (shares * slopes).sum(axis=1)
    gains = jnp.nan_to_num(shares / (reach + _DAMPING * running_mean(reach))[:, None])
    origins = jnp.maximum(steps - lead, 0)
    change = jax.vmap(rerun)(origins, states[origins] + residuals[:, None] * gains[origins]) - plain
    return jnp.where(steps < lead, 0, change)
