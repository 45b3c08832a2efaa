"""Measurements, and how far a simulator may be expected to miss them."""

from collections.abc import Iterator, Mapping

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from sounding.errors import InputError


class Observed:
    """Measurements of one output, with their coordinates. NaN marks a gap.

    `error` is the measurements' standard deviation; left out, it is inferred. `discrepancy` is the
    standard deviation of the simulator's own departure from reality. Each is a number, or an
    array that broadcasts against the values.
    """

    def __init__(
        self, values: ArrayLike, error: ArrayLike | None = None, discrepancy: ArrayLike = 0.0
    ) -> None:
        self.values = xr.DataArray(values).astype(float)
        self.error = None if error is None else self._spread(error, "error")
        self.discrepancy = self._spread(discrepancy, "discrepancy")

    def _spread(self, sd: ArrayLike, name: str) -> xr.DataArray:
        if isinstance(sd, xr.DataArray):
            sd = sd.broadcast_like(self.values).transpose(*self.values.dims)
        spread = self.values.copy(data=np.broadcast_to(sd, self.values.shape).astype(float))
        if (self.values.notnull() & ~(spread >= 0)).any():
            raise InputError(f"an observation's {name} is negative or missing", "Give 0 or more")
        return spread


class Observations(Mapping[str, Observed]):
    """Measurements, each named after the output that it observes."""

    def __init__(self, **observed: Observed) -> None:
        self._observed = observed

    def __getitem__(self, output: str) -> Observed:
        return self._observed[output]

    def __iter__(self) -> Iterator[str]:
        return iter(self._observed)

    def __len__(self) -> int:
        return len(self._observed)
