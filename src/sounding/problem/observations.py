"""Measurements, and how far a simulator may be expected to miss them."""

import re
from collections.abc import Iterator, Mapping
from copy import copy
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy import linalg
from scipy.spatial.distance import cdist

from sounding.errors import InputError, suggest
from sounding.problem.alignment import align
from sounding.problem.error_model import ErrorModel
from sounding.typing import Array, Floats

MAX_CORRELATED = 15_000
_RELATIVE = re.compile(r"\s*(\d*\.?\d+)\s*%\s*(?:\+\s*(\d*\.?\d+(?:[eE][-+]?\d+)?)\s*)?")


class Observed:
    """Measurements of one output, with their coordinates. NaN marks a gap.

    `error` is the measurements' standard deviation; left out, it is inferred. `discrepancy` is the
    standard deviation of the simulator's own departure from reality. Each is a number, or an
    array that broadcasts against the values, or a share of them such as "5%" or "5% + 0.1".

    `correlation` is that of the errors: a matrix, or the distance along the coordinates (in days,
    for dates) over which it falls to 1/e. `interpolate` allows values between an output's own.
    `model` says what else is assumed of the errors.
    """

    def __init__(
        self,
        values: ArrayLike,
        error: ArrayLike | None = None,
        discrepancy: ArrayLike = 0.0,
        *,
        correlation: ArrayLike | None = None,
        interpolate: bool = False,
        model: ErrorModel | None = None,
    ) -> None:
        try:
            self.values = xr.DataArray(values).astype(float)
        except (TypeError, ValueError) as fault:
            raise InputError("an observation is not a number", "Give NaN for a gap") from fault
        if np.isinf(self.values).any():
            raise InputError("an observation is infinite", "Give a number, or NaN for a gap")
        self.error = None if error is None else self._spread(error, "error")
        self.discrepancy = self._spread(discrepancy, "discrepancy")
        self.correlation = None if correlation is None else self._correlation(correlation)
        self.interpolate, self.model = interpolate, model or ErrorModel()
        if self.model.scale == "known" and error is None:
            raise InputError("the errors' scale is known but not stated", "Give an error")
        if self.model.memory == "ar1" and (correlation is not None or self.values.ndim != 1):
            remedy = "Give one series, and no other correlation"
            raise InputError('memory = "ar1" does not fit these observations', remedy)

    def where(self, keep: ArrayLike) -> Self:
        """A copy with a gap wherever `keep` is false."""
        observed = copy(self)
        observed.values = self.values.where(keep)
        return observed

    def simulated(self, output: xr.DataArray) -> xr.DataArray:
        """An output at these coordinates, keeping any `run`. It is NaN beyond the output's span."""
        return align(output, self.values, self.interpolate)

    def standardised(self, output: xr.DataArray) -> Floats:
        """Residuals on the last axis, independent and of unit variance if the errors are right.

        Gaps are left out, as are observations that the output does not reach in any run.
        """
        simulated = self.simulated(output).values
        runs = simulated.shape[: simulated.ndim - self.values.ndim]
        residuals = (self.values.values - simulated).reshape(-1, self.values.size)
        used = np.isfinite(residuals).any(axis=0)
        if not used.any():
            problem = f"no observation of '{output.name}' lies where it is simulated"
            raise InputError(problem, "Check the coordinates and their units")
        return self._whiten(residuals[:, used], used).reshape(*runs, -1)

    def covariance(self, used: Array = None) -> Floats:
        """Of error plus discrepancy, between the flattened values in `used`; by default, all."""
        used = self.values.notnull().values.ravel() if used is None else used
        correlations = self.correlations(used)
        error, discrepancy = self._deviations(used)
        return np.outer(error, error) * correlations + np.diag(discrepancy**2)

    def _whiten(self, residuals: Floats, used: Array) -> Floats:
        sd = np.hypot(*self._deviations(used))
        if not sd.all():
            raise InputError("an observation's error is 0", 'Add a floor, as in "5% + 0.1"')
        if self.correlation is None:
            return residuals / sd
        factor = lower_factor(self.covariance(used))
        return linalg.solve_triangular(factor, residuals.T, lower=True, check_finite=False).T

    def _deviations(self, used: Array) -> tuple[Floats, Floats]:
        if self.error is None:
            raise InputError("the observations state no error", "Give one")
        return self.error.values.ravel()[used], self.discrepancy.values.ravel()[used]

    def _correlation(self, given: ArrayLike) -> Floats:
        value, size = np.asarray(given, dtype=float), self.values.size
        if (
            value.shape == (size, size)
            and np.allclose(value, value.T)
            and np.allclose(value.diagonal(), 1)
        ):
            return value
        ordered = all(map(is_ordered, self._axes()))
        if value.ndim == 0 and value > 0 and self.values.ndim and ordered:
            return value
        remedy = (
            f"Give a positive distance along a coordinate, or a symmetric {size} × {size} matrix"
        )
        raise InputError("the errors' correlation does not fit the values", remedy)

    def correlations(self, used: Array) -> Floats:
        """Of the errors alone, between the flattened values in `used`."""
        if used.sum() > MAX_CORRELATED:
            problem = f"{used.sum():,} observations are too many to correlate"
            raise InputError(problem, f"Average or thin them to {MAX_CORRELATED:,}")
        if self.correlation is None:
            return np.eye(used.sum())
        if self.correlation.ndim:
            return self.correlation[np.ix_(used, used)]
        grids = (axis.broadcast_like(self.values).values.ravel() for axis in self._axes())
        points = np.column_stack([_as_distance(grid[used]) for grid in grids])
        return np.exp(-cdist(points, points) / self.correlation)

    def _axes(self) -> list[xr.DataArray]:
        """What distance is measured along: for scattered points, each of their coordinates."""
        values = self.values
        places = [axis for axis in values.coords.values() if axis.ndim and is_ordered(axis)]
        indexed = [values[dim] for dim in values.dims]
        return places if places and not any(map(is_ordered, values.indexes.values())) else indexed

    def _spread(self, sd: ArrayLike, name: str) -> xr.DataArray:
        if isinstance(sd, str):
            if not (found := _RELATIVE.fullmatch(sd)):
                raise InputError(
                    f"'{sd}' is not a valid {name}", 'Give a number, "5%" or "5% + 0.1"'
                )
            sd = abs(self.values) * float(found[1]) / 100 + float(found[2] or 0)
        if isinstance(sd, pd.Series) and len(self.values.indexes) == self.values.ndim == 1:
            sd = sd.reindex(self.values.indexes[self.values.dims[0]])
        if isinstance(sd, xr.DataArray):
            sd = sd.broadcast_like(self.values).transpose(*self.values.dims)
        try:
            spread = self.values.copy(data=np.broadcast_to(sd, self.values.shape).astype(float))
        except (TypeError, ValueError) as fault:
            problem = f"the {name} does not fit {self.values.size:,} observations"
            raise InputError(problem, "Give one number, or one for each") from fault
        if (self.values.notnull() & ~(spread >= 0)).any():
            raise InputError(f"an observation's {name} is negative or missing", "Give 0 or more")
        return spread


def lower_factor(covariance: Floats) -> Floats:
    try:
        return linalg.cholesky(covariance, lower=True)
    except linalg.LinAlgError:
        remedy = "Remove repeated coordinates, or correct the matrix"
        raise InputError("the errors' correlation is not positive definite", remedy) from None


def is_ordered(axis: Array) -> bool:
    return axis.dtype.kind in "fiuM"


def _as_distance(axis: Array) -> Floats:
    return (axis - axis[0]) / np.timedelta64(1, "D") if axis.dtype.kind == "M" else axis


class Observations(Mapping[str, Observed]):
    """Measurements, each named after the output that it observes."""

    def __init__(self, /, **observed: Observed) -> None:
        for name in (name for name, given in observed.items() if not isinstance(given, Observed)):
            problem = f"'{name}' is observed by a {type(observed[name]).__name__}"
            raise InputError(problem, "Give Observed(values, error)")
        self._observed = observed

    def __getitem__(self, output: str) -> Observed:
        return self._observed[output]

    def __iter__(self) -> Iterator[str]:
        return iter(self._observed)

    def __len__(self) -> int:
        return len(self._observed)

    def misfit(self, outputs: xr.Dataset) -> Floats:
        """For each run, the mean squared residual over the stated errors; NaN for a failed run."""
        for name in self:
            if name not in outputs:
                raise InputError(f"there is no output '{name}'", suggest(name, outputs.data_vars))
        residuals = [observed.standardised(outputs[name]) for name, observed in self.items()]
        return np.mean(np.concatenate(residuals, axis=-1) ** 2, axis=-1)
