"""Metropolis moves of many chains at once, which need no derivatives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from sounding.calibration.mixture import Mixture
from sounding.typing import Floats, Ints

if TYPE_CHECKING:
    from sounding.calibration.shortcut import Shortcut

# The plain kinds of move: a Crank-Nicolson step of some size, or else differential evolution,
# with a multiple of the usual jump and the share of the coordinates that it changes.
_SIZES, _JUMPS, _SHARES = np.array(
    [
        (1.0, 0, 0),
        (0.8, 0, 0),
        (0.55, 0, 0),
        (0.25, 0, 0),
        (0, 0.4, 1),
        (0, 0.06, 1),
        (0, 0.7, 0.1),
    ]
).T
PLAIN = len(_SIZES)
KINDS = PLAIN + 4  # The rest are shortcuts.
_RAREST = 0.015


@dataclass(frozen=True)
class Guide:
    """What half of the chains have learnt, for the other half to move by.

    Were a chain's own past in its guide, it would be pushed away from where it has been.
    """

    mixture: Mixture
    archive: Floats

    def propose(
        self, points: Floats, kinds: Ints, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """New points, and the log of the ratio of proposal densities, backward over forward."""
        stepped, before = self.mixture.step(points, _SIZES[kinds], rng)
        one, other = self.archive[rng.integers(len(self.archive), size=(2, len(points)))]
        lots = rng.random(points.shape)
        changed = lots <= np.maximum(_SHARES[kinds], lots.min(axis=1))[:, None]
        jump = _JUMPS[kinds] * 2.38 / np.sqrt(2 * changed.sum(axis=1))
        jump *= rng.uniform(0.5, 1.5, len(jump))
        evolved = points + changed * (one - other) * jump[:, None]
        steps = _SIZES[kinds] > 0
        ratio = np.where(steps, before - self.mixture.log_density(stepped), 0)
        return np.where(steps[:, None], stepped, evolved), ratio


def guides(first: Floats, second: Floats) -> list[Guide]:
    """For each half of the chains, from equally weighted points of each."""
    pairs = ((second, first), (first, second))
    return [Guide(Mixture.fitted(theirs, ours), theirs) for theirs, ours in pairs]


@dataclass
class Mover:
    """Moves for the density N(0, I) × exp(features @ exponents).

    `gains` holds how far each kind of move has gone and how often it was tried. Kinds are chosen
    by the gains as they stood at the start, so that the chains stay Markov.
    """

    features: Callable[[Floats], Floats]
    exponents: Floats
    guides: list[Guide]
    gains: Floats
    rng: np.random.Generator
    shortcut: "Shortcut | None" = None

    def __post_init__(self) -> None:
        merit = (self.gains[0] / self.gains[1] + 1e-12)[: KINDS if self.shortcut else PLAIN] ** 2
        self._chances = np.cumsum(_RAREST + (1 - len(merit) * _RAREST) * merit / merit.sum())
        self._spread = np.vstack([guide.archive for guide in self.guides]).std(axis=0) + 1e-100
        self.gains = self.gains / 2

    def __call__(self, points: Floats, features: Floats) -> tuple[Floats, Floats]:
        kinds = np.searchsorted(self._chances[:-1], self.rng.random(len(points)))
        trial, ratio = self._propose(points, kinds)
        found = self.features(trial)
        ratio += self.log_density(trial, found) - self.log_density(points, features)
        chance = np.nan_to_num(np.exp(np.minimum(ratio, 0)))
        # Not the square of the distance, or rare long leaps would crowd out all other moves.
        distance = np.linalg.norm((trial - points) / self._spread, axis=1)
        self.gains += [np.bincount(kinds, w, KINDS) for w in (chance * distance**1.5, None)]
        accepted = (self.rng.random(len(points)) < chance)[:, None]
        return np.where(accepted, trial, points), np.where(accepted, found, features)

    @property
    def learnt(self) -> dict[str, Any]:
        """The fields of a `Population` that the next mover starts from."""
        return {"gains": self.gains}

    def _propose(self, points: Floats, kinds: Ints) -> tuple[Floats, Floats]:
        halves = zip(self.guides, np.split(points, 2), np.split(kinds % PLAIN, 2), strict=True)
        proposals = [guide.propose(some, chosen, self.rng) for guide, some, chosen in halves]
        trial, ratio = map(np.concatenate, zip(*proposals, strict=True))
        if self.shortcut:
            far, far_ratio = self.shortcut.propose(points, np.maximum(kinds - PLAIN, 0))
            taken = kinds >= PLAIN
            trial[taken], ratio[taken] = far[taken], far_ratio[taken]
        return trial, ratio

    def log_density(self, points: Floats, features: Floats) -> Floats:
        return tilt(features, self.exponents) - np.vecdot(points, points) / 2


def tilt(features: Floats, exponents: Floats) -> Floats:
    """features @ exponents, which is -inf for a failed run whatever the exponents."""
    failed = np.isinf(features[..., 0])
    return np.where(failed, -np.inf, np.where(failed[..., None], 0, features) @ exponents)
