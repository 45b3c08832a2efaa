"""Sensitivity indices with their uncertainty, however they were found."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from sounding.errors import InputError, suggest
from sounding.io.results import Groups, load_groups, save
from sounding.problem.checks import Check, checks_of, with_checks
from sounding.typing import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LEVELS = (0.025, 0.25, 0.5, 0.75, 0.975)
INTERVAL = [0.025, 0.5, 0.975]
KINDS = ("first", "total", "shapley")


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Mapping[str, xr.Dataset]):
    """A dataset for each output that varies, with indices along `quantile` and `input`.

    `caveats` are sentences that a reader of the indices must know.
    """

    outputs: dict[str, xr.Dataset]
    method: str
    checks: Sequence[Check] = ()
    caveats: Sequence[str] = ()

    def __getitem__(self, name: str) -> xr.Dataset:
        return self.outputs[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.outputs)

    def __len__(self) -> int:
        return len(self.outputs)

    def __repr__(self) -> str:
        failures = [f"Failed: {c.name}. {c.detail}" for c in self.checks if not c.passed]
        table = self.to_dataframe().to_string(float_format="{:.4f}".format)
        return "\n".join([self.method, table, *failures, *self.caveats])

    def summary(self) -> dict[str, dict[str, dict[str, Any]]]:
        """By output, input and kind of index: its 2.5 % point, median and 97.5 % point."""
        return {name: _summary(data) for name, data in self.items()}

    def to_dataframe(self) -> pd.DataFrame:
        rows = {
            (output, name): {
                f"{kind} {level}".strip(): value
                for kind in KINDS
                for level, value in zip(("2.5 %", "", "97.5 %"), found.get(kind, ()), strict=False)
            }
            | {key: value for key, value in found.items() if key not in KINDS}
            for output, inputs in self.summary().items()
            for name, found in inputs.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index")

    def plot(self) -> "Figure":
        """Box plots of each input's indices, for each output."""
        from sounding.sensitivity import figures

        return figures.boxes(self)

    def plot_effects(self) -> "Figure":
        """All main effects on one axis, for each output that is one number."""
        from sounding.sensitivity import figures

        return figures.effects(self)

    def plot_series(self, output: str) -> "Figure":
        """First-order and total indices along a series."""
        from sounding.sensitivity import figures

        if output not in self.series:
            raise InputError(
                f"'{output}' has no indices along a series", suggest(output, self.series)
            )
        return figures.series(self[output])

    @property
    def series(self) -> list[str]:
        return [n for n, data in self.items() if "first_each" in data and data.first_each.ndim == 3]

    def to_groups(self) -> Groups:
        texts = {"outputs": json.dumps([*self]), "caveats": json.dumps(self.caveats)}
        head = with_checks(xr.Dataset(attrs=texts | {"method": self.method}), self.checks)
        parts = {f"sensitivity/output{k}": data for k, data in enumerate(self.values())}
        return {"sensitivity": head} | parts

    @classmethod
    def from_groups(cls, groups: Groups) -> Self:
        head = groups["sensitivity"]
        names, caveats = json.loads(head.attrs["outputs"]), json.loads(head.attrs["caveats"])
        outputs = {name: groups[f"sensitivity/output{k}"] for k, name in enumerate(names)}
        return cls(outputs, head.attrs["method"], checks_of(head), caveats)

    def save(self, path: str | Path) -> None:
        save(self.to_groups(), path)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return cls.from_groups(load_groups(path, "sensitivity"))


def from_variances(variances: Floats, inputs: list[str]) -> xr.Dataset:
    """Draws of indices, from those of the whole variance, first-order, total and any pairs'."""
    count, shares = len(inputs), (variances[:, 1:] / variances[:, :1]).clip(0, 1)
    first, total, pairs = np.split(shares, [count, 2 * count], axis=1)
    data = xr.Dataset(
        {"first": (("draw", "input"), first), "total": (("draw", "input"), total)},
        {"input": inputs},
    )
    if not pairs.size:
        return data
    second = np.zeros((len(shares), count, count))
    second[:, *np.triu_indices(count, 1)] = pairs
    second = second + second.mT
    return data.assign(second=(("draw", "input", "other"), second)).assign_coords(other=inputs)


def summarised(draws: xr.Dataset) -> xr.Dataset:
    return draws.quantile(LEVELS, "draw", skipna=False)


def by_element(quantiles: Floats, output: xr.DataArray) -> xr.Dataset:
    """Label (quantile, first-order then total, element) indices with an output's coordinates."""
    coords = {key: value for key, value in output.coords.items() if "run" not in value.dims}
    dims = ("quantile", "input", *output.dims[1:])
    first, total = np.split(quantiles.reshape(len(LEVELS), -1, *output.shape[1:]), 2, axis=1)
    return xr.Dataset({"first_each": (dims, first), "total_each": (dims, total)}, coords)


def _summary(data: xr.Dataset) -> dict[str, dict[str, Any]]:
    data = data.sel(quantile=INTERVAL)
    kinds = [kind for kind in (*KINDS, "inclusion") if kind in data]
    return {
        name: {kind: data[kind].values[..., position].tolist() for kind in kinds}
        for position, name in enumerate(data["input"].values.tolist())
    }
