"""What is assumed of the differences between a simulator and its observations."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from sounding.errors import InputError, suggest
from sounding.problem.distributions import Distribution
from sounding.typing import Array, Floats

LAWS = ("gaussian", "student", "exponential-power")
SCALES = ("auto", "known", "inferred", "integrated")
MEMORIES = ("auto", "independent", "ar1")
_SHAPES = {"student": (2, np.inf), "exponential-power": (-0.9, 1)}


@dataclass(frozen=True)
class ErrorModel:
    """Choices that combine freely. A `Distribution` in place of a number is its prior.

    `shape` is Student's degrees of freedom, or Box and Tiao's β, from 0 (Gaussian) to 1 (Laplace);
    left out, it is inferred. `scale` is the errors' standard deviation, or a factor on stated ones.
    It is multiplied by 1 + `growth` × |simulated| / mean |observed|. `transform` is a Box-Cox
    power, applied after adding `offset`. `memory` is how many values count as one independent one.
    """

    law: str = "gaussian"
    shape: float | Distribution | None = None
    scale: str | Distribution = "auto"
    growth: float | str | Distribution = 0.0
    transform: float = 1.0
    offset: float | None = None
    memory: float | str = "auto"

    def __post_init__(self) -> None:
        _require_choice("law", self.law, LAWS)
        _require_choice("scale", self.scale, SCALES, _within(self.scale, 0, np.inf, Distribution))
        _require_choice("memory", self.memory, MEMORIES, _within(self.memory, 1, np.inf, Real))
        if self.shape is not None and self.law not in _SHAPES:
            raise InputError("a Gaussian has no shape", "Choose another law, or leave it out")
        if self.shape is not None and (
            not _within(self.shape, *_SHAPES[self.law]) or self.shape == 2
        ):
            remedy = (
                "Give over 2 degrees of freedom for student, or -0.9 to 1 for exponential-power"
            )
            raise InputError(f"the shape cannot be {self.shape}", remedy)
        if self.growth != "inferred" and not _within(self.growth, 0, np.inf):
            raise InputError(f"the growth cannot be {self.growth}", 'Give 0 or more, or "inferred"')
        if not _within(self.transform, 0, 1, Real):
            remedy = "Give a power from 0 (the logarithm) to 1 (no transform)"
            raise InputError(f"the transform cannot be {self.transform}", remedy)
        if self.offset is not None and not _within(self.offset, -np.inf, np.inf, Real):
            raise InputError(f"the offset cannot be {self.offset}", "Give a number")
        if self.law == "student" and self.scale == "integrated":
            raise InputError("Student's scale cannot be integrated out", 'Use scale = "inferred"')

    def box_cox(self, values: Floats) -> "BoxCox":
        """The transform for these observations."""
        if self.transform == 1:
            return BoxCox()
        offset = 0.01 * np.nanmean(np.abs(values)) if self.offset is None else self.offset
        if not np.nanmin(values) + offset > 0:
            problem = f"an observation of {np.nanmin(values):g} cannot be transformed"
            raise InputError(problem, "Give an offset that makes every value positive")
        return BoxCox(float(self.transform), float(offset))


@dataclass(frozen=True)
class BoxCox:
    """((value + offset)^power - 1) / power. A power of 1 leaves values as they are."""

    power: float = 1.0
    offset: float = 0.0

    def __call__(self, values: Array) -> Array:
        if self.power == 1:
            return values
        xp = values.__array_namespace__()
        logs = xp.log(xp.maximum(values + self.offset, 1e-300))
        return xp.expm1(self.power * logs) / self.power if self.power else logs

    def slope(self, values: Floats) -> Floats:
        return (values + self.offset) ** (self.power - 1)

    def inverse(self, values: Floats) -> Floats:
        if self.power == 1:
            return values
        if not self.power:
            return np.exp(values) - self.offset
        return np.maximum(1 + self.power * values, 0) ** (1 / self.power) - self.offset


def _within(given: Any, low: float, high: float, kinds: Any = Real | Distribution) -> bool:
    if not isinstance(given, kinds):
        return False
    if isinstance(given, Distribution):
        least, most = given.support()
        return bool(low <= least and most <= high and not given.discrete)
    return bool(low <= given <= high and np.isfinite(given))


def _require_choice(key: str, given: Any, choices: tuple[str, ...], other: bool = False) -> None:
    if not other and given not in choices:
        raise InputError(f"the errors' {key} cannot be '{given}'", suggest(str(given), choices))
