"""A simulator's outputs as plain arrays, which cost far less per run than xarray's."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from sounding.errors import InputError
from sounding.typing import Array, Floats

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class Output:
    """`units` has the output's own under "", and those of its coordinates under their names."""

    values: Floats
    dims: tuple[str, ...] = ()
    coords: dict[str, Array] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)


Outputs: TypeAlias = dict[str, Output]


def as_outputs(returned: Any) -> Outputs:
    """From a mapping, Dataset or DataFrame of outputs, or from one, which is by default `y`."""
    if not isinstance(returned, Mapping) and not hasattr(returned, "columns"):
        returned = {getattr(returned, "name", None) or "y": returned}
    outputs = {str(name): _as_output(str(name), value) for name, value in returned.items()}
    if not outputs:
        raise InputError("there are no outputs")
    return outputs


def _as_output(name: str, value: Any) -> Output:
    if isinstance(value, Output):
        return value
    values = np.ma.filled(value.astype(float), np.nan) if np.ma.isMA(value) else np.asarray(value)
    if values.dtype.kind not in "fiub" or not values.size:
        raise InputError(f"output '{name}' is {value!r:.60}, not real numbers")
    values = values.astype(float)
    if hasattr(value, "dims"):
        labelled = {str(dim): value[dim] for dim in value.dims if dim in value.coords}
        units = {key: part.attrs.get("units") for key, part in ({"": value} | labelled).items()}
        coords = {dim: as_coordinate(axis.values) for dim, axis in labelled.items()}
        dims = tuple(map(str, value.dims))
        return Output(values, dims, coords, {key: str(u) for key, u in units.items() if u})
    if hasattr(value, "iloc") and values.ndim == 1:
        labels = as_coordinate(value.index.values)
        dim = str(value.index.name or ("time" if labels.dtype.kind == "M" else "row"))
        return Output(values, (dim,), {dim: labels})
    return Output(values, tuple(f"{name}_axis{axis}" for axis in range(values.ndim)))


def as_coordinate(labels: Array) -> Array:
    """Numbers, times to the microsecond, or else text, as dates of a 360-day calendar become."""
    labels = np.asarray(labels)
    if labels.dtype.kind in "Mm":
        return labels.astype(f"{labels.dtype.kind}8[us]")
    return labels if labels.dtype.kind in "fiu" else labels.astype(str)


def as_dataset(outputs: Outputs) -> "xr.Dataset":
    """Where two outputs give one dimension different labels, the second gets its own."""
    import xarray as xr

    variables: dict[str, xr.Variable] = {}
    coords: dict[str, xr.Variable] = {}
    axes: dict[str, Array] = {}
    for name, output in outputs.items():
        dims = []
        for dim, size in zip(output.dims, output.values.shape, strict=True):
            labels: Array = output.coords.get(dim, np.arange(size))
            axes.setdefault(dim, labels)
            agrees = dim not in outputs and np.array_equal(axes[dim], labels)
            dims.append(dim if agrees else f"{name}_{dim}")
            if dim in output.coords:
                coords[dims[-1]] = xr.Variable(dims[-1], labels, _attributes(output, dim))
        variables[name] = xr.Variable(dims, output.values, _attributes(output, ""))
    return xr.Dataset(variables, coords)


def _attributes(output: Output, key: str) -> dict[str, str]:
    return {"units": output.units[key]} if key in output.units else {}
