"""The prior's inputs as the sampler sees them, and as the emulators do."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from sounding.ensemble.running import columns_of
from sounding.errors import InputError
from sounding.problem.design import Design
from sounding.problem.distributions import Categorical, LogUniform, Uniform
from sounding.problem.prior import Prior
from sounding.typing import Array, Floats

MOST_INPUTS = 40


class Space:
    """Points are the prior's normal scores, and a volume is a share of its probability."""

    def __init__(self, prior: Prior) -> None:
        self.prior = prior
        self.names = [name for name, unknown in prior.items() if unknown.size]
        if prior.size != len(self.names):
            raise InputError("a field cannot be history matched", "Describe it by a few scalars")
        if not 0 < prior.size <= MOST_INPUTS:
            problem = f"history matching takes 1 to {MOST_INPUTS} inputs, not {prior.size}"
            raise InputError(
                problem, "Give some a range, or screen them with `morris` and fix some"
            )
        unknowns = [prior[name] for name in self.names]
        linked = {name for pair in prior.correlations for name in pair}
        self.discrete = np.array([getattr(u, "discrete", False) for u in unknowns])
        self.categorical = np.array([isinstance(u, Categorical) for u in unknowns])
        even = self.discrete | [isinstance(u, Uniform | LogUniform) for u in unknowns]
        self.bounded = even & [name not in linked for name in self.names]

    def design(self, points: Floats) -> Design:
        return Design(self.prior, special.ndtr(points), "random")

    def points(self, inputs: Mapping[Any, Any]) -> Floats:
        columns = columns_of(inputs)
        for name in (name for name in self.names if name not in columns):
            raise InputError(f"input '{name}' is missing", f"Give {', '.join(self.names)}")
        rows = np.empty(len(columns[self.names[0]]))
        normal = self.prior.to_normal({name: columns.get(name, rows) for name in self.prior})
        return normal.clip(-9, 9)

    def allows(self, inputs: Mapping[Any, Any]) -> Array:
        """Whether each row lies where the prior does."""
        ranged = [name for name in self.names if hasattr(self.prior[name], "allows")]
        tests = [self.prior[n].allows(np.asarray(inputs[n])) for n in ranged]  # type: ignore[attr-defined]
        return np.all(tests, axis=0)

    def features(self, points: Floats) -> Floats:
        """What an emulator sees: an input that is even over a range runs from 0 to 1."""
        if not self.discrete.any() or not len(points):
            return np.where(self.bounded, special.ndtr(points), points)
        design = self.design(points)  # All the points that give the same inputs become one.
        points = self.points(design)
        features = np.where(self.bounded, special.ndtr(points), points)
        for axis in np.flatnonzero(self.categorical):
            name = self.names[axis]
            features[:, axis] = self.prior[name].codes(design[name])  # type: ignore[attr-defined]
        return features
