"""The model whose inputs are in doubt."""

from abc import ABC, abstractmethod
from typing import Any

import xarray as xr


class Simulator(ABC):
    """Named inputs to labelled outputs.

    Subclasses offer more, such as a sparse residual, and that picks the default method.
    """

    @abstractmethod
    def __call__(self, **inputs: Any) -> xr.Dataset:
        """Run once."""
