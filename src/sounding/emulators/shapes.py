"""How correlation falls with distance. Each shape is a function of the squared distance r²."""

from dataclasses import dataclass

import numpy as np

from sounding.typing import Array, Floats

_TINY = 1e-30  # Keeps a root's derivative finite where two points coincide.


@dataclass(frozen=True)
class PowerExponential:
    """exp(-rᵖ), which is the Gaussian at p = 2 and the exponential at p = 1."""

    power: float

    def __call__(self, squared: Array) -> Array:
        raised = squared if self.power == 2 else (squared + _TINY) ** (self.power / 2)
        return squared.__array_namespace__().exp(-raised)

    def decay(self, squared: Floats) -> Floats | float:
        """-(dk/dr) / (r k)."""
        return 2.0 if self.power == 2 else self.power * (squared + _TINY) ** (self.power / 2 - 1)


@dataclass(frozen=True)
class Matern:
    """Of smoothness 3/2 or 5/2: paths have one derivative or two."""

    derivatives: int

    def __call__(self, squared: Array) -> Array:
        xp = squared.__array_namespace__()
        r = xp.sqrt(self._stretch * squared + _TINY)
        return xp.exp(-r) * (1 + r if self.derivatives == 1 else 1 + r * (1 + r * (1 / 3)))

    def decay(self, squared: Floats) -> Floats:
        r = np.sqrt(self._stretch * squared)
        return self._stretch / (1 + r if self.derivatives == 1 else 3 + r * r / (1 + r))

    @property
    def _stretch(self) -> int:
        return 4 * self.derivatives + 2


Shape = PowerExponential | Matern

SHAPES: dict[str, Shape] = {
    "gaussian": PowerExponential(2),
    "matern52": Matern(2),
    "matern32": Matern(1),
    "power-exponential": PowerExponential(1.9),
    "exponential": PowerExponential(1),
}
