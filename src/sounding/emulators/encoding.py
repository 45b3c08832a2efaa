"""Named inputs as points of the unit cube."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sounding.ensemble.diagnosis import varied_inputs
from sounding.ensemble.running import columns_of
from sounding.ensemble.runs import Runs
from sounding.errors import InputError, suggest
from sounding.problem.distributions import Categorical, Distribution
from sounding.typing import Array, Bools, Floats


@dataclass(frozen=True)
class Axis:
    """Numbers from `low` to `high`, perhaps on a log scale; or else `choices`, by position."""

    low: float = 0.0
    high: float = 1.0
    log: bool = False
    choices: list[Any] | None = None

    @classmethod
    def of(cls, values: Array, unknown: object) -> Self:
        if isinstance(unknown, Categorical):
            return cls(choices=np.array(unknown.choices).tolist())
        if values.dtype.kind not in "fiu":
            return cls(choices=sorted(set(values.tolist())))
        return cls(float(values.min()), float(values.max()), _skewed(unknown, values))

    def __call__(self, values: Array) -> Array:
        if self.choices:
            return Categorical(self.choices).codes(values).astype(float)
        if self.log:
            xp = values.__array_namespace__()
            return xp.log(values / self.low) / np.log(self.high / self.low)
        return (values - self.low) / (self.high - self.low)


@dataclass(frozen=True)
class Encoding:
    """An axis for each input that varies among the runs, and the value of each that does not."""

    axes: dict[str, Axis]
    fixed: dict[str, Any]

    @classmethod
    def of(cls, runs: Runs) -> Self:
        columns = {str(name): column.values for name, column in runs.inputs.items()}
        for name in (name for name, column in columns.items() if column.ndim > 1):
            raise InputError(f"input '{name}' is a field", "Describe it by a few scalar inputs")
        if not (varied := varied_inputs(runs)):
            raise InputError("no input varies among the runs", "Give at least one a range")
        axes = {
            name: Axis.of(columns.pop(name), runs.prior and runs.prior.get(name)) for name in varied
        }
        return cls(axes, {name: column[:1].tolist()[0] for name, column in columns.items()})

    @property
    def categorical(self) -> Bools:
        return np.array([bool(axis.choices) for axis in self.axes.values()])

    def points(self, inputs: Any) -> Floats:
        """A row for each run. Inputs are matched by name, and fixed ones may be left out."""
        columns = columns_of(inputs)
        for name, column in columns.items():
            if name not in self.axes and name not in self.fixed:
                raise InputError(f"'{name}' is not an input", suggest(name, self.axes))
            if name in self.fixed and (column != self.fixed[name]).any():
                problem = f"'{name}' is {self.fixed[name]} in every run, so its effect is unknown"
                raise InputError(problem, "Leave it at that value, or add runs in which it varies")
        for name, axis in self.axes.items():
            if name not in columns:
                raise InputError(f"input '{name}' is missing", f"Give {', '.join(self.axes)}")
            column = columns[name]
            if column.ndim > 1 or not (axis.choices or column.dtype.kind in "fiu"):
                raise InputError(f"input '{name}' is not a number in every row", "Correct it")
            if axis.log and column[row := column.argmin()] <= 0:
                problem = f"input '{name}' is {column[row]:g} in row {row + 1}"
                raise InputError(problem, "Give a positive number, as its prior does")
        return np.column_stack([axis(columns[name]) for name, axis in self.axes.items()])


def _skewed(unknown: object, values: Array) -> bool:
    """Whether a distribution is positive, and much more even in its logarithm."""
    if not isinstance(unknown, Distribution) or unknown.discrete:
        return False
    low, middle, high = unknown.from_normal(np.array([[-2.0], [0.0], [2.0]]))
    positive = unknown.support()[0] >= 0 and values.min() > 0
    return bool(positive and high - middle > 2 * (middle - low) and middle**2 < 3 * low * high)
