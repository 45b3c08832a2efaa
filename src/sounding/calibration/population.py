"""All that sequential Monte Carlo knows between two stages, and its checkpoint."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import xarray as xr

from sounding.calibration.lessons import Lessons
from sounding.calibration.moves import KINDS
from sounding.calibration.sources import BATCH, Emulated
from sounding.calibration.target import Target
from sounding.io.results import load_groups, save
from sounding.typing import Floats


@dataclass
class Population:
    """Every step of every chain, as draws from N(0, I) × exp(features @ exponents).

    `points` and `features` are (chain, step, ...). The features are each output's log likelihood,
    and last the log density of the start over that of the prior. `goal` is the exponents to reach.
    """

    points: Floats
    features: Floats
    exponents: Floats
    goal: Floats
    log_weights: Floats | None = None  # Of unequally weighted first draws.
    gains: Floats = field(default_factory=lambda: np.ones((2, KINDS)))
    searching: bool = True  # The goal still follows the best fit's residuals.
    stage: int = 0
    sweeps: int = 0  # Made at the goal, of which every `stride`-th is kept.
    stride: int = 1
    step: float = 0.4  # Of NUTS, which has had so many `divergent` trajectories.
    divergent: int = 0
    stuck: bool = False  # Plain moves have been too slow, so shortcuts learn from the `lessons`.
    lessons: Lessons | None = None

    @classmethod
    def first(cls, points: Floats, features: Floats, log_weights: Floats | None = None) -> Self:
        exponents = np.eye(features.shape[-1])[-1]
        return cls(points, features, exponents, 1 - exponents, log_weights)

    @property
    def arrived(self) -> bool:
        return not self.searching and np.array_equal(self.exponents, self.goal)


class Checkpoint:
    """A file that is taken up again only for the same problem, settings and model."""

    def __init__(self, path: str | Path | None, target: Target, *settings: Any) -> None:
        self._path, self._target = None if path is None else Path(path), target
        parts = [
            (name, part.model, part.transformed.tolist(), part.rows.tolist())
            for name, part in (target.likelihoods.items() if path else ())
        ]
        problem = repr((target.prior, target.prior.correlations, parts, settings))
        self._digest = hashlib.sha256(problem.encode()).hexdigest()

    def save(self, population: Population) -> None:
        if self._path is None:
            return
        state = {k: v for k, v in vars(population).items() if v is not None}
        if lessons := state.pop("lessons", None):
            state |= {"patterns": lessons.patterns, "rows": lessons.rows}
        arrays = {k: v for k, v in state.items() if isinstance(v, np.ndarray)}
        plain = {k: v for k, v in state.items() if k not in arrays}
        counts = [self._target.runs, self._target.failures, self._target.source.reasons]
        data = xr.Dataset(
            {k: ([f"{k}_{axis}" for axis in range(v.ndim)], v) for k, v in arrays.items()},
            attrs={"problem": self._digest, "plain": json.dumps([plain, counts])},
        ).assign_attrs(emulated=int(isinstance(self._target.source, Emulated)))
        save({"checkpoint": data}, self._path)

    def load(self, features: Callable[[Floats], Floats]) -> Population | None:
        if self._path is None or not self._path.exists():
            return None
        data = load_groups(self._path, "checkpoint")["checkpoint"]
        if data.attrs["problem"] != self._digest:
            return None
        plain, counts = json.loads(data.attrs["plain"])
        arrays: dict[str, Any] = {str(name): array.values for name, array in data.items()}
        if "rows" in arrays:
            plain["lessons"] = Lessons(self._target, arrays.pop("patterns"), arrays.pop("rows"))
        population = Population(**plain, **arrays)
        # Whatever has changed in the model, its data or the errors, it shows in the likelihood.
        target, before = self._target, (self._target.runs, self._target.failures)
        again = features(population.points[:BATCH, -1])
        same = np.allclose(again, population.features[:BATCH, -1], rtol=1e-9)
        target.runs, target.failures = counts[:2] if same else before
        target.source.reasons.clear()
        target.source.reasons.update(counts[2] if same else {})
        return population if same else None
