"""The order in which observations lie, whatever the order in which they were written."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr
from scipy.spatial import KDTree

from sounding.problem.observations import is_ordered
from sounding.typing import Floats

_MEMBERS = ("run", "chain", "draw")
_SPARSEST = 50  # Cells of a grid, for each value in it.
_BREAK = 10  # Usual steps.


def series_axis(values: xr.DataArray) -> Hashable | None:
    """The dimension of dates, or else the first one that has an order."""
    axes = [values[dim] for dim in values.dims if dim not in _MEMBERS and values.sizes[dim] > 1]
    ordered = _best_first(axes)
    return ordered[0].name if ordered else None


def positions(values: xr.DataArray, axis: Hashable) -> Floats:
    """A coordinate as numbers: days, for dates."""
    labels = values[axis].values
    if labels.dtype.kind == "M":
        return (labels - labels.min()) / np.timedelta64(1, "D")
    return labels.astype(float)


def usual_step(places: Floats) -> float:
    steps = np.diff(np.unique(places))
    return float(np.median(steps)) if len(steps) else 1.0


def mean_step(series: xr.DataArray) -> float:
    """From one known value to the next along the first axis, but for long breaks in the record."""
    places = positions(series, series.dims[0])
    columns = series.notnull().values.reshape(len(places), -1).T
    steps = np.concatenate([np.diff(places[known]) for known in columns])
    moved = steps[steps > 0]
    return float(steps[steps <= _BREAK * np.median(moved)].mean()) if len(moved) else 1.0


def arranged(values: xr.DataArray) -> xr.DataArray:
    """With neighbours side by side, and any series along the first axis."""
    values = _gathered(values) if values.ndim == 1 else values
    values = values.sortby([dim for dim, index in values.indexes.items() if is_ordered(index)])
    return values if (axis := series_axis(values)) is None else values.transpose(axis, ...)


def _gathered(points: xr.DataArray) -> xr.DataArray:
    """A table's rows as a series for each place, or else along a path that keeps near ones near."""
    axes = [axis for axis in points.coords.values() if axis.ndim]
    indexed = points.dims[0] in points.indexes and is_ordered(points[points.dims[0]])
    if indexed or not (ordered := _best_first(axes)):
        return points
    along = ordered[0]
    if len(axes) == 1:
        return xr.DataArray(points.values, [(along.name, along.values)])
    ranks = np.column_stack([pd.factorize(axis.values, sort=True)[0] for axis in axes])
    steps, rows = np.unique(along.values, return_inverse=True)
    others = ranks[:, [axis.name != along.name for axis in axes]]
    places, columns = np.unique(others, axis=0, return_inverse=True)
    repeats = len(np.unique(ranks, axis=0)) < points.size
    if repeats or 2 * len(places) > points.size or len(steps) * len(places) > _SPARSEST * len(rows):
        apart = np.where([is_ordered(axis) for axis in axes], 1, 2 * len(rows))
        path = KDTree(ranks / (ranks.max(axis=0) + 1) * apart, leafsize=1).indices
        return xr.DataArray(points.values[path])
    grid = np.full((len(steps), len(places)), np.nan)
    grid[rows, columns.ravel()] = points.values
    return xr.DataArray(grid, {along.name: steps}, (along.name, f"{along.name}_place"))


def _best_first(axes: list[xr.DataArray]) -> list[xr.DataArray]:
    return sorted(filter(is_ordered, axes), key=lambda axis: axis.dtype.kind != "M")
