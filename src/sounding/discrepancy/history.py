"""What has been observed, as a linear reading of the outputs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import optimize

from sounding.discrepancy.stack import Stack
from sounding.emulators.bayes_linear import Adjustment, Beliefs, adjust
from sounding.errors import InputError
from sounding.problem.summary import Summary
from sounding.problem.targets import Targets
from sounding.typing import Floats, Ints


def stated(observations: Any) -> Targets:
    """Targets whose errors are known, and which are values of the outputs themselves."""
    targets = Targets.of(observations)
    for name, source, inferred in zip(
        targets.names, targets.sources, targets.inferred, strict=True
    ):
        if inferred:
            remedy = "State it, since it cannot be told from discrepancy"
            raise InputError(f"{name} has no error", remedy)
        if isinstance(source, Summary):
            raise InputError(f"{name} is a summary", "Use `Windows`, or make it an output")
    return targets


@dataclass(frozen=True, eq=False)
class History:
    """Means and covariances that are given to it are of reality, in the order of `stack`."""

    stack: Stack
    targets: Targets

    @cached_property
    def reading(self) -> Floats:
        """(target, value)."""
        reading = self.targets.simulated(self.stack.basis).T
        for row in np.flatnonzero(np.isnan(reading).any(axis=1)):
            problem = f"{self.targets.names[row]} is observed but not simulated"
            raise InputError(problem, "Leave it out, or lengthen the run")
        return reading

    @property
    def places(self) -> Ints:
        """The value nearest to each observation."""
        return np.abs(self.reading).argmax(axis=1)

    @property
    def noise(self) -> Floats:
        return self.targets.error + self.targets.discrepancy

    def misfit(self, mean: Floats) -> Floats:
        return self.targets.values - self.targets.bias - self.reading @ mean

    def variance(self, covariance: Floats) -> Floats:
        """Of the observations."""
        return self.reading @ covariance @ self.reading.T + self.noise

    def adjustment(self, mean: Floats, covariance: Floats) -> Adjustment:
        data = Beliefs(self.reading @ mean + self.targets.bias, self.variance(covariance))
        shared = covariance @ self.reading.T
        return adjust(Beliefs(mean, covariance), data, shared, self.targets.values)

    def new_error(self, level: Floats) -> Floats:
        """That of a new observation: a floor and a share, as in the past. 0 if there was none."""
        error, past = np.zeros(len(level)), np.sqrt(self.noise.diagonal())
        observed = self.stack.names[self.places]
        for name in set(observed):
            rows, own = observed == name, self.stack.names == name
            sizes = np.column_stack([np.ones(rows.sum()), np.abs(self.targets.values[rows])])
            floor, share = optimize.nnls(sizes, past[rows])[0]
            error[own] = floor + share * np.abs(level[own])
        return error
