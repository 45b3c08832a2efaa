"""Local sensitivity, from a simulator's tangent-linear and adjoint models."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import jax
import numpy as np
import pandas as pd
import xarray as xr

from sounding.ensemble.process import Disturbance, Process
from sounding.errors import InputError, suggest
from sounding.io.results import Groups, save
from sounding.precision import compiled
from sounding.problem.distributions import Distribution
from sounding.problem.period import Period
from sounding.problem.prior import Prior
from sounding.problem.simulator import Linearisable
from sounding.sensitivity.gradient_check import require_derivatives
from sounding.typing import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Derivatives:
    """Each output's `slope` in each `input`, taken at these `inputs`.

    `effect` is that times the input's prior standard deviation. A `Process` adds `forcing`: the
    slope of the output's mean over the period, in each `step` of each forcing `series`.
    """

    outputs: dict[str, xr.Dataset]
    inputs: dict[str, Any]

    def __getitem__(self, name: str) -> xr.Dataset:
        if name not in self.outputs:
            raise InputError(f"no output '{name}'", suggest(name, self.outputs))
        return self.outputs[name]

    def __repr__(self) -> str:
        return self.ranking().to_string(float_format="{:.3g}".format)

    def ranking(self) -> pd.DataFrame:
        """The root mean square of each input's effect on each output, largest share first."""
        squares = {
            name: (data["effect"] ** 2).mean(set(data["effect"].dims) - {"input"}).to_series()
            for name, data in self.outputs.items()
        }
        table = pd.DataFrame(squares) ** 0.5
        return table.loc[(table / table.sum()).sum(axis=1).sort_values(ascending=False).index]

    def plot(self, output: str | None = None) -> "Figure":
        from sounding.sensitivity.adjoint_figures import derivatives_figure

        name = output or next(iter(self.outputs))
        return derivatives_figure(name, self[name], self.ranking()[name])

    def to_groups(self) -> Groups:
        texts = {"outputs": json.dumps([*self.outputs]), "inputs": json.dumps(self.inputs)}
        parts = {f"derivatives/output{k}": data for k, data in enumerate(self.outputs.values())}
        return {"derivatives": xr.Dataset(attrs=texts)} | parts

    @classmethod
    def from_groups(cls, groups: Groups) -> Self:
        names, inputs = (json.loads(groups["derivatives"].attrs[k]) for k in ("outputs", "inputs"))
        return cls({name: groups[f"derivatives/output{k}"] for k, name in enumerate(names)}, inputs)

    def save(self, path: str | Path) -> None:
        save(self.to_groups(), path)


def derivatives(
    simulator: Linearisable,
    prior: Prior,
    at: Mapping[str, Any] | None = None,
    period: Any = None,
) -> Derivatives:
    """At the prior's medians, or the values that `at` gives, such as a posterior's `best`."""
    require_derivatives(simulator)
    middle = prior.from_normal(np.zeros((1, prior.size)))
    for name in (name for name in at or () if name not in prior):
        raise InputError(f"'{name}' is not in the prior", suggest(name, prior))
    inputs = {name: column[0].tolist() for name, column in middle.items()} | {**(at or {})}
    names = [n for n, u in prior.items() if isinstance(u, Distribution) and not u.discrete]
    if not names:
        raise InputError("no input is a continuous scalar", "Give at least one a range")
    inputs |= {name: float(inputs[name]) for name in names}
    draws, base = prior.design(4096, "sobol"), simulator(**inputs)
    spread = xr.DataArray([np.std(draws[name]) for name in names], {"input": names})
    tangents = [simulator.jvp(inputs, {n: float(n == name) for n in names}) for name in names]
    span, outputs = period and Period.of(period), {}
    for name in map(str, base):
        output = base[name]
        slope = xr.concat([output.copy(data=tangent[name]) for tangent in tangents], "input")
        slope = slope.assign_coords(input=names)
        slope = span.select(slope) if span and "time" in slope.dims else slope
        effect = (slope * spread).assign_attrs(output.attrs)
        outputs[name] = xr.Dataset({"slope": slope.drop_attrs(), "effect": effect})
    if isinstance(simulator, Process):
        for name, slopes in _forcing_slopes(simulator, inputs, span).items():
            outputs[name]["forcing"] = slopes
    return Derivatives(outputs, inputs)


def _forcing_slopes(
    model: Process, inputs: Mapping[str, Any], period: Period | None
) -> dict[str, xr.DataArray]:
    """One reverse sweep for each output gives its slope in every step of every series."""
    counted = period.contains(model.time) if period else np.ones(len(model.time), bool)
    if not counted.any():
        raise InputError("the period lies outside the forcing", "Correct it")
    series = {
        str(k): v.values for k, v in model.forcing.items() if v.dtype.kind == "f" and v.ndim == 1
    }
    if not series:  # As with several sites, whose forcing is a table.
        return {}

    def means(forcing: dict[str, Array]) -> dict[str, Array]:
        outputs = model.trace(inputs, Disturbance(forcing=forcing))
        return {name: output[counted].mean() for name, output in outputs.items()}

    coords = {"series": list(series), "step": model.forcing["time"].values}
    return {
        name: xr.DataArray([slopes[key] for key in series], coords)
        for name, slopes in compiled(jax.jacrev(means))(series).items()
    }
