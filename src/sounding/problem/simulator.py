"""The model whose inputs are in doubt."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from sounding.typing import Array

if TYPE_CHECKING:  # Workers that run a program never need xarray.
    import xarray as xr


class Simulator(ABC):
    """Named inputs to labelled outputs.

    Subclasses offer more, such as a sparse residual, and that picks the default method.
    """

    @abstractmethod
    def __call__(self, **inputs: Any) -> "xr.Dataset":
        """Run once."""


class Linearisable(Simulator):
    """A simulator with derivatives, whether or not JAX can trace it."""

    @abstractmethod
    def jvp(self, inputs: Mapping[str, Any], change: Mapping[str, Array]) -> dict[str, Array]:
        """The change in each output, to first order, for a change in some of the inputs."""

    @abstractmethod
    def vjp(self, inputs: Mapping[str, Any], weights: Mapping[str, Array]) -> dict[str, Array]:
        """The gradient, with respect to each input, of a weighted sum of some of the outputs."""


class Traceable(Linearisable):
    """A simulator that JAX can trace, so that a method can compile it into its own loops."""

    @abstractmethod
    def trace(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """One run's outputs as bare arrays, laid out as a call labels them."""
