"""Labelled outputs as one vector, and back."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import xarray as xr

from sounding.errors import InputError
from sounding.problem.period import time_of
from sounding.typing import Array, Floats

MOST_VALUES = 3000


@dataclass(frozen=True, eq=False)
class Stack:
    """The values of the outputs of `template`, one run, laid end to end."""

    template: xr.Dataset

    @classmethod
    def of(cls, outputs: xr.Dataset) -> Self:
        stack = cls(outputs[sorted(map(str, outputs))].isel(run=0, drop=True))
        if len(stack) > MOST_VALUES:
            problem = f"{len(stack):,} output values are too many for a covariance"
            raise InputError(problem, f"Use windows, or fewer outputs, to leave {MOST_VALUES:,}")
        for name in (name for name, output in stack.template.items() if output.isnull().any()):
            raise InputError(f"output '{name}' has gaps", "Return only the values that exist")
        return stack

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def names(self) -> Array:
        """The output that each value belongs to."""
        return np.repeat(list(self.template), [output.size for output in self.template.values()])

    @cached_property
    def times(self) -> Floats:
        """In days, for dates. NaN where an output does not vary in time."""
        parts = []
        for output in self.template.values():
            time = time_of(output)
            if time is not None and time.dtype.kind == "M":
                time = (time - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
            parts.append(xr.full_like(output, np.nan) if time is None else time + 0 * output)
        pairs = zip(parts, self.template.values(), strict=True)
        return np.concatenate([part.transpose(*o.dims).values.ravel() for part, o in pairs])

    def require_same(self, other: "Stack") -> None:
        for name in {*self.template, *other.template}:
            own, theirs = self.template.get(name), other.template.get(name)
            if (
                own is None
                or theirs is None
                or not xr.zeros_like(own).equals(xr.zeros_like(theirs))
            ):
                problem = f"the runs do not all have the same output '{name}'"
                raise InputError(problem, "Use one model, with the same windows, throughout")

    def flat(self, outputs: xr.Dataset) -> Floats:
        """(run, value)."""
        self.require_same(Stack(outputs.isel(run=0, drop=True)))
        return np.hstack([outputs[n].values.reshape(len(outputs[n]), -1) for n in self.template])

    def labelled(self, values: Floats, *leading: str) -> xr.Dataset:
        arrays = {}
        for name, own in self.template.items():
            part = values[..., self.names == name].reshape(values.shape[:-1] + own.shape)
            arrays[name] = xr.DataArray(part, own.coords, (*leading, *own.dims), attrs=own.attrs)
        return xr.Dataset(arrays)

    @property
    def basis(self) -> xr.Dataset:
        """A run for each value, in which it alone is 1. Anything linear in it gives a matrix."""
        return self.labelled(np.eye(len(self)), "run")


def shrunk_covariance(errors: Floats) -> Floats:
    """Of rows about zero, with correlations shrunk by as much of them as is sampling noise.

    This is Schäfer and Strimmer's estimate. Chance correlations would pass for knowledge.
    """
    count, sd = len(errors), np.sqrt(np.mean(errors**2, axis=0))
    scaled = errors / np.where(sd > 0, sd, 1)
    correlation, others = scaled.T @ scaled / count, ~np.eye(len(sd), dtype=bool)
    noise = ((scaled**2).T @ scaled**2 / count - correlation**2) / max(count - 1, 1)
    share = min(1, noise[others].sum() / max((correlation[others] ** 2).sum(), 1e-300))
    return correlation * np.where(others, 1 - share, 1) * np.outer(sd, sd)
