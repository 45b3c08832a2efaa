"""Outputs at the coordinates where they were observed."""

from collections.abc import Hashable
from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from sounding.errors import InputError, suggest
from sounding.typing import Array

# Coordinates closer than this share of a step are the same, which forgives printing in float32.
_SAME = 1e-3


def align(output: xr.DataArray, observed: xr.DataArray, interpolate: bool = False) -> xr.DataArray:
    """`output` on the dimensions of `observed`, after its own `run` or `draw`.

    A grid may be observed on a grid, or at points whose coordinates share one dimension.
    """
    axes = [dim for dim in output.dims if dim not in ("run", "chain", "draw")]
    for axis, wanted in _targets(output, axes, observed).items():
        output = _along(output, axis, wanted, interpolate)
    output = output.expand_dims({d: n for d, n in observed.sizes.items() if d not in output.dims})
    return output.transpose(..., *observed.dims).assign_coords(observed.coords)


class Stencil(NamedTuple):
    """`align`, worked out once: each observation as a weighted sum of a flattened output's values.

    Both arrays are (term, observation). Weights are NaN beyond the output's span.
    """

    places: Array
    weights: Array

    @classmethod
    def of(cls, output: xr.DataArray, observed: xr.DataArray, interpolate: bool = False) -> Self:
        places = np.zeros((1, observed.size), int)
        weights = np.ones(places.shape)
        for axis in output.dims:
            order = np.argsort(output[axis].values)
            ranks = xr.zeros_like(output, float) + xr.Variable(axis, np.argsort(order))
            where = align(ranks.rename(output.name), observed, interpolate).values.ravel()
            low, share = np.divmod(np.nan_to_num(where), 1)
            sides = [(low, np.where(np.isnan(where), np.nan, 1 - share))]
            sides += [(low + (share > 0), share)] if share.any() else []
            size = output.sizes[axis]
            places = np.vstack([places * size + order[rank.astype(int)] for rank, _ in sides])
            weights = np.vstack([weights * weight for _, weight in sides])
        return cls(places, weights)

    def __call__(self, flat: Array) -> Array:
        """Along the last axis, in NumPy or JAX."""
        taken = flat.__array_namespace__().take(flat, self.places, axis=-1)
        return taken[..., 0, :] if len(self.places) == 1 else (taken * self.weights).sum(axis=-2)


def _targets(
    output: xr.DataArray, axes: list[Hashable], observed: xr.DataArray
) -> dict[Hashable, xr.Variable | tuple[Hashable, ...]]:
    """For each axis of the output, the labels that were observed, or else a dimension to match."""
    if all(axis in observed.coords for axis in axes):
        return {axis: observed[axis].variable for axis in axes}
    if len(axes) == observed.ndim == len(observed.indexes) == 1:
        labels = observed[observed.dims[0]].values
        if axes[0] not in output.coords and not np.array_equal(labels, output[axes[0]]):
            # Or else day 1 would be matched with position 1, which is the second value.
            problem = f"'{output.name}' has no coordinate to match '{observed.dims[0]}' with"
            remedy = "Name the output file's `coordinate`, or return a labelled Series"
            raise InputError(problem, remedy)
        return {axes[0]: observed[observed.dims[0]].variable}
    if not observed.coords and observed.shape == tuple(output.sizes[axis] for axis in axes):
        names = axes if set(axes) == set(observed.dims) else observed.dims
        return {axis: (name,) for axis, name in zip(axes, names, strict=True)}
    problem = (
        f"'{output.name}' varies along {', '.join(map(str, axes))}, and its observations do not"
    )
    raise InputError(problem, "Give them those coordinates, or observe a summary")


def _along(
    output: xr.DataArray,
    axis: Hashable,
    wanted: xr.Variable | tuple[Hashable, ...],
    interpolate: bool,
) -> xr.DataArray:
    labels, bare = output[axis].values, output.drop_vars([axis], errors="ignore")
    if isinstance(wanted, tuple):
        return bare.isel({axis: xr.Variable(wanted, np.arange(len(labels)))})
    where = _positions(labels, np.ravel(wanted.values), axis, output.name)
    nearest = np.round(where)
    between = np.abs(where - nearest) > _SAME
    if between.any() and not interpolate:
        problem = f"'{output.name}' has no value at {axis} = {np.ravel(wanted.values)[between][0]}"
        raise InputError(problem, "Observe it at its own coordinates, or ask to interpolate")
    place = xr.Variable(wanted.dims, np.where(between, where, nearest).reshape(wanted.shape))
    known, order = place.fillna(0), np.argsort(labels)
    low, high = (
        bare.isel({axis: xr.Variable(wanted.dims, order[step(known.values).astype(int)])})
        for step in (np.floor, np.ceil)
    )
    return (low + (high - low) * (place % 1)).rename(output.name)


def _positions(labels: Array, wanted: Array, axis: Hashable, name: Hashable) -> Array:
    """Fractional positions among the sorted labels; NaN beyond their ends."""
    labels = np.sort(labels)
    if not (labels[1:] > labels[:-1]).all():
        problem = f"'{name}' has a repeated or missing {axis}"
        raise InputError(problem, "Write each value once, with its own coordinate")
    if _sort_of(labels) != _sort_of(wanted):
        problem = (
            f"'{name}' has {_sort_of(labels)} for {axis}, but is observed at {_sort_of(wanted)}"
        )
        raise InputError(problem, "Use the same for both")
    if _sort_of(labels) == "labels":
        for label in np.setdiff1d(wanted, labels):
            raise InputError(f"'{name}' has no {axis} '{label}'", suggest(str(label), labels))
        return np.searchsorted(labels, wanted).astype(float)
    if _sort_of(labels) == "dates":
        labels, wanted = (
            (times - labels[0]) / np.timedelta64(1, "s") for times in (labels, wanted)
        )
    labels = labels.astype(float)
    margin = _SAME * np.diff(labels).min(initial=np.ptp(labels))
    inside = (labels[0] - margin <= wanted) & (wanted <= labels[-1] + margin)
    return np.where(inside, np.interp(wanted, labels, np.arange(len(labels))), np.nan)


def _sort_of(labels: Array) -> str:
    return {"M": "dates", "f": "numbers", "i": "numbers", "u": "numbers"}.get(
        labels.dtype.kind, "labels"
    )
