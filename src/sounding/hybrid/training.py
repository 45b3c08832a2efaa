"""Training a committee of networks, each blind to one fold of the observations."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from sounding import progress
from sounding.errors import ComputationError, InputError
from sounding.hybrid.features import Rows
from sounding.hybrid.network import Memory, Network, committee, consult
from sounding.typing import Array, Floats

CHUNK = 48  # Steps through which gradients flow. The memory itself passes from chunk to chunk.
BATCH = 16  # Chunks in an update.
ROUND = 30  # Updates between refreshes of the memory.
_HUBER = 0.25  # Errors beyond this, in those of the anchor, count only linearly.
_CHANGES = 0.3  # The weight of step-to-step changes in the loss, beside that of levels.
_LIMITS = {
    "width": (1, 128),
    "folds": (3, 10),
    "updates": (ROUND, 100_000),
    "learning_rate": (1e-6, 1),
    "jitter": (0, 10),
}


@dataclass(frozen=True)
class Settings:
    """The committee has a member for each fold and each `jitter`.

    That is the noise added to the standardised inputs, against learning whole years by heart. Much
    suits a site whose sensors drift, and little a clean one, so by default there are some of each.
    """

    width: int = 16
    folds: int = 5
    updates: int | None = None  # By default, ten times the root of the number of observations.
    learning_rate: float = 0.01
    jitter: Sequence[float] = (0.3, 1.0)

    def __post_init__(self) -> None:
        if np.ndim(self.jitter) != 1 or not 1 <= len(self.jitter) <= 4:
            raise InputError(f"jitter = {self.jitter} is not allowed", "List one to four numbers")
        for name, (low, high) in _LIMITS.items():
            value = getattr(self, name)
            if value is not None and not low <= np.min(value) <= np.max(value) <= high:
                raise InputError(f"{name} = {value} is not allowed", f"Give {low:g} to {high:g}")

    @property
    def members(self) -> int:
        return self.folds * len(self.jitter)


class Lesson(NamedTuple):
    """A site's inputs, and the corrections that would have been right."""

    rows: Rows
    wanted: Array  # In units of the anchor's error.
    fold: Array  # Of each observation; -1 where there is none.


class _Batch(NamedTuple):
    rows: Rows
    wanted: Array
    taught: Array
    memory: Memory


class _Learner(NamedTuple):
    network: Network
    average: Network  # Of recent weights. It is steadier than the last, and is the one kept.
    optimiser: Any


@contextmanager
def _single_precision() -> Iterator[None]:
    """Float32 whatever the user's settings, and all of its digits on a GPU."""
    with jax.enable_x64(False), jax.default_matmul_precision("highest"):
        yield


@_single_precision()
def corrections(members: Network, rows: Rows) -> Floats:
    """Each member's correction at each step of a whole record."""
    blank = members.blank(len(members.gains.weight), 1)
    return np.asarray(consult(members, Rows(*(part[None] for part in rows)), blank)[0], float)[:, 0]


def blind_corrections(members: Network, lesson: Lesson, folds: int) -> Floats:
    """At each step, the mean correction of the members that never saw its fold."""
    steps = np.arange(len(lesson.fold))
    by_fold = corrections(members, lesson.rows).reshape(-1, folds, len(steps)).mean(axis=0)
    return by_fold[lesson.fold, steps]


@_single_precision()
def fit(lessons: Sequence[Lesson], settings: Settings, seed: int) -> Network:
    """Train on JAX's default device. All chance comes from NumPy, so it is the same on any."""
    pieces = [_chunked(lesson) for lesson in lessons]
    continues = np.concatenate([np.arange(len(piece.fold)) > 0 for piece in pieces])[:, None]
    chunks = jax.tree.map(lambda *parts: np.concatenate(parts), *pieces)
    rng = np.random.default_rng(seed)
    sizes = tuple(part.shape[-1] for part in chunks.rows)
    networks = committee(sizes, settings.width, settings.members, rng)
    learners = _begin(networks)
    memory = networks.blank(settings.members, len(continues))
    both = (chunks.fold[:, 1:] >= 0) & (chunks.fold[:, :-1] >= 0)
    pace = np.sqrt(np.mean(np.diff(chunks.wanted)[both] ** 2)) if both.any() else 1.0
    rounds = round((settings.updates or 10 * np.sqrt((chunks.fold >= 0).sum())) / ROUND)
    with progress.bar("training", rounds) as advance:
        for _ in range(rounds):
            batches = _batches(chunks, memory, settings, rng)
            learners = _round(learners, batches, settings.learning_rate, max(float(pace), 1e-3))
            ends = consult(learners.average, chunks.rows, memory)[1]
            memory = jax.tree.map(lambda end: continues * np.roll(np.asarray(end), 1, 1), ends)
            advance()
    trained = jax.tree.map(np.asarray, learners.average)
    if not all(np.isfinite(weights).all() for weights in jax.tree.leaves(trained)):
        raise ComputationError("training diverged. Lower the learning rate.")
    return trained


def _chunked(lesson: Lesson) -> Lesson:
    seen = np.flatnonzero(lesson.fold >= 0)
    steps = np.arange(seen[0], seen[-1] + 1)
    chunks = np.pad(steps, (0, -len(steps) % CHUNK), mode="edge").reshape(-1, CHUNK)
    rows, wanted, fold = jax.tree.map(lambda series: series[chunks], lesson)
    fold.flat[len(steps) :] = -1
    return Lesson(rows, np.where(fold < 0, 0, wanted).astype(np.float32), fold)


def _batches(
    chunks: Lesson, memory: Memory, settings: Settings, rng: np.random.Generator
) -> _Batch:
    """A round's lessons, with the axes member, update, chunk and step."""
    member = np.arange(settings.members)[:, None, None]
    jitter = np.array(settings.jitter, np.float32)[member // settings.folds, None, None]
    taught = (chunks.fold >= 0) & (chunks.fold != member % settings.folds)
    chosen = np.array([rng.choice(np.flatnonzero(own.any(1)), (ROUND, BATCH)) for own in taught])

    def shaken(part: Array) -> Array:
        # One offset for a whole chunk, since an LSTM would average away one for each step.
        return part + jitter * rng.standard_normal((*chosen.shape, 1, part.shape[-1]), np.float32)

    rows = Rows(*(part[chosen] for part in chunks.rows))
    rows = rows._replace(history=shaken(rows.history), dynamic=shaken(rows.dynamic))
    starts = jax.tree.map(lambda part: part[member, chosen], memory)
    return _Batch(rows, chunks.wanted[chosen], taught[member, chosen], starts)


def _optimiser(rate: float) -> optax.GradientTransformation:
    return optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(rate, weight_decay=0.1))


def _loss(network: Network, batch: _Batch, pace: float) -> Array:
    """Robust, because storms are missed by gauges and sensors shift from year to year."""

    def huber(error: Array) -> Array:
        return jnp.mean(jnp.sqrt(_HUBER**2 + error**2))

    error = batch.taught * (jax.vmap(network)(batch.rows, batch.memory)[0] - batch.wanted)
    change = batch.taught[:, 1:] * batch.taught[:, :-1] * jnp.diff(error) / pace
    return huber(error) + _CHANGES * huber(change)


@jax.jit
def _begin(networks: Network) -> _Learner:
    return _Learner(networks, networks, jax.vmap(_optimiser(1).init)(networks))


@jax.jit
def _round(learners: _Learner, batches: _Batch, rate: float, pace: float) -> _Learner:
    def update(learner: _Learner, batch: _Batch) -> tuple[_Learner, None]:
        network, average, state = learner
        gradient = jax.grad(_loss)(network, batch, pace)
        change, state = _optimiser(rate).update(gradient, state, network)
        network = optax.apply_updates(network, change)
        return _Learner(network, optax.incremental_update(network, average, 0.03), state), None

    return jax.vmap(lambda learner, own: jax.lax.scan(update, learner, own)[0])(learners, batches)
