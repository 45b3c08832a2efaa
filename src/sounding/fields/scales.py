"""Positive numbers, such as a prior's length, that the evidence chooses."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

# By names such as "drag.length".
Scales: TypeAlias = Mapping[str, float]


class Scale(NamedTuple):
    """It is believed to be near `usual`, with a standard deviation of `doubt` in its logarithm."""

    usual: float
    doubt: float = 1.0
    least: float = 1e-300
    most: float = np.inf


def scales_of(owner: str, scales: Scales) -> dict[str, float]:
    """Those of one field or set of observations, by their short names."""
    prefix = f"{owner}."
    return {k.removeprefix(prefix): v for k, v in scales.items() if k.startswith(prefix)}
