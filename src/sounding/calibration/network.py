"""A small neural network that imitates a log likelihood, as a sum of squares that it predicts."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from sounding.typing import Array, Floats

SQUARES = 48
_WIDTH, _BATCH, _LEAPS = 96, 128, 32


class Network(NamedTuple):
    """log likelihood = rest - |scores + `offset`|², of (point - `centre`) / `spread`.

    It is in single precision, since it only proposes.
    """

    layers: Any
    centre: Array
    spread: Array
    offset: Array

    def predict(self, points: Array) -> tuple[Array, Array]:
        """The log likelihood, less a constant, and the scores."""
        first, second, last, straight = self.layers
        inputs = (points - self.centre) / self.spread
        hidden = jax.nn.silu(_layer(second, jax.nn.silu(_layer(first, inputs))))
        outputs = _layer(last, hidden) + _layer(straight, inputs)
        scores = outputs[..., 1:]
        return 3 * outputs[..., 0] - (scores * (scores + 2 * self.offset)).sum(axis=-1), scores


def _layer(weights: Array, inputs: Array) -> Array:
    return inputs @ weights[1:] + weights[0]


def single(array: Any) -> Floats:
    return np.asarray(array, np.float32)


def trained(
    points: Floats, logs: Floats, scores: Floats, offset: Floats, rows: Array, rng: Any
) -> Network:
    """By Adam, on batches of these `rows`. Many scores teach it far more than one likelihood."""
    size, used = points.shape[1], points[rows[:4096]]
    shapes = [(size, _WIDTH, 0.7), (_WIDTH, _WIDTH, 1), (_WIDTH, SQUARES + 1, 0.3)]
    layers = [
        single(np.vstack([np.zeros(wide), rng.normal(0, gain / np.sqrt(deep), (deep, wide))]))
        for deep, wide, gain in [*shapes, (size, SQUARES + 1, 0)]
    ]
    start = Network(layers, *map(single, (used.mean(axis=0), used.std(axis=0) + 1e-30, offset)))
    data = tuple(map(single, (points, logs, scores)))
    return start._replace(layers=_train(start, data, rows.reshape(-1, _BATCH).astype(np.int32)))


def rows_needed(size: int) -> int:
    return _BATCH * min(400 + 150 * size, 3000)


@jax.jit
def _train(start: Network, data: tuple[Array, ...], batches: Array) -> Any:
    rates = optax.cosine_decay_schedule(1e-2, len(batches))(jnp.arange(len(batches)))
    adam = optax.scale_by_adam()

    def loss(layers: Any, points: Array, logs: Array, scores: Array) -> Array:
        predicted, own = start._replace(layers=layers).predict(points)
        misses = jnp.sqrt(1 + ((own - scores) ** 2).sum(axis=1))
        return optax.huber_loss(predicted, logs).mean() + 10 * misses.mean()

    def step(state: Any, batch: tuple[Array, Array]) -> tuple[Any, None]:
        (layers, moments), (rows, rate) = state, batch
        change, moments = adam.update(jax.grad(loss)(layers, *(a[rows] for a in data)), moments)
        return (jax.tree.map(lambda old, by: old - rate * by, layers, change), moments), None

    first = start.layers, adam.init(start.layers)
    return jax.lax.scan(step, first, (batches, rates.astype(np.float32)))[0][0]


@jax.jit
def log_density(network: Network, points: Array) -> Array:
    return network.predict(points)[0] - (points**2).sum(axis=-1) / 2


@jax.jit
def slopes(network: Network, points: Array) -> Array:
    return jax.grad(lambda points: log_density(network, points).sum())(points)


@jax.jit
def glide(network: Network, points: Array, momenta: Array, root: Array, steps: Array) -> Any:
    """Leapfrog paths on the imitation: where they end, and their gain in -energy."""
    force = partial(slopes, network)

    def leap(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        where, momentum = state
        where += steps / 2 * momentum @ root.T
        momentum += steps * force(where) @ root
        return where + steps / 2 * momentum @ root.T, momentum

    ends, final = jax.lax.fori_loop(0, _LEAPS, leap, (points, momenta))
    kinetic = (momenta**2 - final**2).sum(axis=1) / 2
    return ends, log_density(network, ends) - log_density(network, points) + kinetic
