"""The network: an LSTM branch and a fully connected branch, joined by one hidden layer."""

from typing import TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from sounding.hybrid.features import Rows
from sounding.typing import Array

Memory: TypeAlias = tuple[Array, Array]

_LONGEST_MEMORY = 60  # In steps, before training.


class Network(eqx.Module):
    """It gives a gain for each lever, and the correction is their weighted sum."""

    cell: eqx.nn.LSTMCell
    dense: eqx.nn.Linear
    join: eqx.nn.Linear
    gains: eqx.nn.Linear

    def __init__(self, sizes: tuple[int, ...], width: int) -> None:
        history, dynamic, static, levers = sizes
        key = jax.random.key(0)  # Only the shapes are kept: `committee` draws the weights.
        self.cell = eqx.nn.LSTMCell(history, width, key=key)
        self.dense = eqx.nn.Linear(dynamic + static, width, key=key)
        self.join = eqx.nn.Linear(2 * width, 2 * width, key=key)
        self.gains = eqx.nn.Linear(2 * width, levers, key=key)

    def __call__(self, rows: Rows, memory: Memory) -> tuple[Array, Memory]:
        def remember(memory: Memory, now: Array) -> tuple[Memory, Array]:
            memory = self.cell(now, memory)
            return memory, memory[0]

        memory, recalled = jax.lax.scan(remember, memory, rows.history)
        features = jnp.tanh(jax.vmap(self.dense)(jnp.hstack([rows.dynamic, rows.static])))
        joined = jnp.tanh(jax.vmap(self.join)(jnp.hstack([recalled, features])))
        return (jax.vmap(self.gains)(joined) * rows.levers).sum(axis=1), memory

    def blank(self, *batch: int) -> Memory:
        return (np.zeros((*batch, self.cell.hidden_size), np.float32),) * 2


def committee(
    sizes: tuple[int, ...], width: int, members: int, rng: np.random.Generator
) -> Network:
    """Untrained networks, stacked on the first axis of every weight. Each corrects nothing.

    NumPy draws the weights, since JAX would take longer to compile that than to train them.
    """

    def drawn(like: Array) -> Array:
        reach = like.shape[-1] ** -0.5
        return rng.uniform(-reach, reach, (members, *like.shape)).astype(np.float32)

    networks = jax.tree.map(drawn, eqx.filter_eval_shape(Network, sizes, width))
    # Each unit starts as a running mean over its own span of time, from short to long.
    slowness = np.linspace(-1, np.log(_LONGEST_MEMORY), width)
    networks.cell.bias[:] = np.concatenate([-slowness / 2, slowness, np.zeros(2 * width)])
    networks.gains.weight[:] = networks.gains.bias[:] = 0
    return networks


@jax.jit
def consult(members: Network, rows: Rows, memory: Memory) -> tuple[Array, Memory]:
    """Each member's corrections over several series, and its memory at the end of each."""
    return jax.vmap(lambda member, memory: jax.vmap(member)(rows, memory))(members, memory)
