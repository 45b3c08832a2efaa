"""Sliding laws: the basal stress (Pa) from drag α, speed (m/yr) and effective pressure (Pa).

Any function of the same form is a law. It must be written with `jax.numpy`, and must not fall as
the speed rises.
"""

from collections.abc import Callable

import numpy as np

from sounding.errors import InputError, suggest
from sounding.precision import try_function
from sounding.typing import Array

SlidingLaw = Callable[[Array, Array, Array], Array]


def linear(drag: Array, speed: Array, pressure: Array) -> Array:
    """τ = α² u"""
    return drag**2 * speed


def weertman(drag: Array, speed: Array, pressure: Array) -> Array:
    """τ = α² u^(1/3)"""
    return drag**2 * speed ** (1 / 3)


def budd(drag: Array, speed: Array, pressure: Array) -> Array:
    """τ = α² (N u)^(1/3)"""
    return drag**2 * (pressure * speed) ** (1 / 3)


def cornford(drag: Array, speed: Array, pressure: Array) -> Array:
    """Weertman's stress where that is small, and never more than Coulomb's limit N/2."""
    coulomb = pressure / 2
    return drag**2 * coulomb * (speed / (drag**6 * speed + coulomb**3)) ** (1 / 3)


LAWS: dict[str, SlidingLaw] = {law.__name__: law for law in (linear, weertman, budd, cornford)}

DRAG_UNITS: dict[SlidingLaw, str] = {
    linear: "Pa^(1/2) (m/year)^(-1/2)",
    weertman: "Pa^(1/2) (m/year)^(-1/6)",
    budd: "Pa^(1/3) (m/year)^(-1/6)",
    cornford: "Pa^(1/2) (m/year)^(-1/6)",
}


def sliding_law(law: str | SlidingLaw) -> SlidingLaw:
    """A built-in law by name, or a user's own once it has been tried."""
    if isinstance(law, str):
        if law not in LAWS:
            raise InputError(f"unknown sliding law '{law}'", suggest(law, LAWS))
        return LAWS[law]
    speed = np.geomspace(0.1, 1e4, 50)
    stress = try_function(law, "the sliding law", 100 + 0 * speed, speed, 1e6 + 0 * speed)
    if np.shape(stress) != speed.shape or not (np.diff(stress, prepend=0) >= -1e-9 * stress).all():
        remedy = "Return a stress for each speed, which is positive and never falls as that rises"
        raise InputError("the sliding law cannot be solved", remedy)
    return law
