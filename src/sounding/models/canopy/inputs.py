"""The canopy's inputs: their limits, and two priors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import stats

from sounding.errors import InputError, suggest
from sounding.problem.distributions import LogNormal, Normal, Truncated, Uniform
from sounding.problem.prior import Prior

# Where the physics and its numerics hold, and the unit.
LIMITS = {
    "chlorophyll": (0, 200, "ug cm-2"),
    "water_fraction": (0, 1, "1"),
    "thickness": (0.002, 0.2, "cm"),
    "lignin": (0, 0.05, "g cm-2"),
    "protein": (0, 0.02, "g cm-2"),
    "lai": (0, 15, "m2 m-2"),
    "soil": (0, 1.9, "1"),
    "soil_wetness": (0, 1, "1"),
    "leaf_angle": (5, 85, "degree"),
    "clumping": (0.1, 2.5, "1"),
    "haze": (0, 0.5, "1"),
}
OPTIONAL = ("soil_wetness", "leaf_angle", "clumping", "haze")


def published_prior(**changes: Any) -> Prior:
    """The seven independent uniform inputs of the sensitivity experiment."""
    ranges = {
        "chlorophyll": (0, 100),
        "water_fraction": (0.1, 0.8),
        "thickness": (0.01, 0.1),
        "lignin": (0.0001, 0.006),
        "protein": (0.0001, 0.001),
        "lai": (0, 8),
        "soil": (0.3, 1.3),
    }
    uniform = {name: Uniform(*ends, unit=LIMITS[name][2]) for name, ends in ranges.items()}
    return Prior(**uniform | changes)


def vegetation_prior(**changes: Any) -> Prior:
    """Green vegetation of unknown kind. Its leaves vary as LOPEX93's do."""
    unknowns = {
        # Every share of the ground that the leaves might hide, 1 − exp(−lai / 2), is as likely.
        "lai": Truncated(stats.expon(scale=2), 0, 8),
        "clumping": Truncated(LogNormal(1, 1.4), 0.4, 2.5),
        "haze": Truncated(LogNormal(0.005, 4), 0, 0.2),
        "leaf_angle": Truncated(Normal(40, 12), 15, 80),
        "chlorophyll": Truncated(Normal(47, 17), 5, 110),
        "soil": Uniform(0.3, 1.5),
        "soil_wetness": Uniform(0, 1),
        "thickness": Truncated(LogNormal(0.017, 1.55), 0.005, 0.1),
        "lignin": Truncated(LogNormal(0.0012, 1.9), 0, 0.01),
        "water_fraction": Truncated(Normal(0.6, 0.14), 0.2, 0.95),
        "protein": Truncated(LogNormal(0.0009, 1.4), 0, 0.005),
    }
    return Prior(**unknowns | changes)


def within_limits(prior: Prior) -> Prior:
    """Refuse a prior whose tails go where the model cannot."""
    require_valid(
        {name: u.from_normal(np.array([[-6.0], [6.0]])[:, : u.size]) for name, u in prior.items()}
    )
    return prior


def require_valid(inputs: Mapping[str, Any]) -> None:
    for name, values in inputs.items():
        if name not in LIMITS:
            raise InputError(f"the canopy has no input '{name}'", suggest(name, LIMITS))
        low, high, unit = LIMITS[name]
        given = np.ravel(values)
        if given.dtype.kind not in "fiu":
            raise InputError(f"{name} is not a number", f"Give one from {low} to {high}")
        if (outside := given[~((low <= given) & (given <= high))]).size:
            remedy = f"Bound it within {low} to {high} {'' if unit == '1' else unit}".strip()
            raise InputError(f"{name} reaches {outside[0]:g}", remedy)
    if absent := [name for name in LIMITS if name not in inputs and name not in OPTIONAL]:
        raise InputError(f"the canopy lacks {', '.join(absent)}", "Give all of its seven inputs")
