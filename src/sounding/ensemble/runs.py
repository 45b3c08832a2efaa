"""An ensemble's inputs and outputs."""

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
import xarray as xr

from sounding.ensemble import spreadsheet
from sounding.ensemble.result import OK
from sounding.errors import InputError
from sounding.io.names import original, respelt, storable
from sounding.io.results import Groups, load_groups, save
from sounding.typing import Array, Bools

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from sounding.problem.prior import Prior

_PARTS = ("inputs", "outputs", "records")


@dataclass(frozen=True, eq=False)
class Runs:
    """Three datasets along `run`, and the prior that the design came from, if it is known.

    The outputs of a failed run are NaN. `records` has each run's `status` ("ok" or the reason), the
    end of its `log` if it failed, its `folder` if it has one, and the `seconds` that it took.
    """

    inputs: xr.Dataset
    outputs: xr.Dataset
    records: xr.Dataset
    prior: "Prior | None" = None

    @classmethod
    def of(
        cls,
        inputs: Mapping[str, Array],
        outputs: xr.Dataset,
        records: Mapping[str, Array],
        prior: "Prior | None" = None,
    ) -> Self:
        if "run" in inputs or "run" in outputs.data_vars:
            raise InputError("an input or output is named 'run'", "Rename it, or leave it out")
        labelled = xr.Dataset()
        for name, column in inputs.items():
            unit = getattr(prior and prior.get(name), "unit", "")
            dims = ("run", *(f"{name}_axis{axis}" for axis in range(column.ndim - 1)))
            labelled[name] = (dims, column, {"units": unit} if unit else {})
        return cls(
            labelled, outputs, xr.Dataset({k: ("run", v) for k, v in records.items()}), prior
        )

    @classmethod
    def from_table(cls, path: str | Path, prior: "Prior", outputs: list[str] | None = None) -> Self:
        """Runs made elsewhere: a column for each input, and by default the rest are outputs."""
        return cls.of(*spreadsheet.read(Path(path), prior, outputs), prior)

    def __len__(self) -> int:
        return self.records.sizes["run"]

    def __repr__(self) -> str:
        names = (", ".join(map(str, part.data_vars)) for part in (self.inputs, self.outputs))
        return f"<{len(self)} runs, {self.ok.sum()} ok: {' -> '.join(names)}>"

    @property
    def status(self) -> Array:
        return self.records["status"].values

    @property
    def ok(self) -> Bools:
        return self.status == OK

    def reasons(self) -> dict[str, int]:
        """How many runs failed for each reason, the commonest first."""
        return dict(Counter(map(str, self.status[~self.ok])).most_common())

    def select(self, rows: Array) -> Self:
        """Some of the runs, such as `runs.select(runs.ok)`."""
        parts = {part: getattr(self, part).isel(run=rows, missing_dims="ignore") for part in _PARTS}
        return replace(self, **parts)

    def summarise(self, /, **summaries: Callable[[xr.Dataset], xr.DataArray]) -> Self:
        """These runs with more outputs, each a `Summary` of one that they have."""
        for name in summaries.keys() & self.outputs.variables:
            raise InputError(f"there is already an output '{name}'", "Name the summary otherwise")
        added = {
            name: summary(self.outputs) for name, summary in summaries.items() if self.ok.any()
        }
        runs = replace(self, outputs=self.outputs.assign(added))
        for name, values in added.items():
            if (lost := runs.ok & ~np.isfinite(values.values)).any():
                status = np.where(lost, f"summary '{name}' is not finite", runs.status)
                outputs = runs.outputs.where(xr.DataArray(~lost, dims="run"))
                runs = replace(
                    runs, outputs=outputs, records=runs.records.assign(status=("run", status))
                )
        return runs

    def to_dataframe(self) -> pd.DataFrame:
        """A row for each run: inputs, outputs (a series as `name[label]`), and `status`."""
        return spreadsheet.frame(self.inputs, self.outputs, self.status)

    def to_csv(self) -> str:
        """The table at full precision, in which no text can be taken for a formula."""
        return spreadsheet.text(self.to_dataframe())

    def plot(self) -> "Figure":
        """Outputs against inputs."""
        from sounding.ensemble import figures

        return figures.responses(self)

    def plot_design(self) -> "Figure":
        """Each pair of inputs, with failed runs marked."""
        from sounding.ensemble import figures

        return figures.design(self)

    def to_groups(self) -> Groups:
        groups = {f"runs/{part}": respelt(getattr(self, part), storable) for part in _PARTS}
        return {"runs": xr.Dataset(attrs={"digest": self._digest()})} | groups

    @classmethod
    def from_groups(cls, groups: Groups, prior: "Prior | None" = None) -> Self:
        inputs, outputs, records = (respelt(groups[f"runs/{part}"], original) for part in _PARTS)
        return cls(inputs, outputs, records, prior)

    def save(self, path: str | Path) -> None:
        save(self.to_groups(), path)

    @classmethod
    def load(cls, path: str | Path, prior: "Prior | None" = None) -> Self:
        return cls.from_groups(load_groups(path, "runs"), prior)

    def _digest(self) -> str:
        digest = hashlib.sha256(self.ok.tobytes())
        for name, variable in [*self.inputs.variables.items(), *self.outputs.variables.items()]:
            values = variable.values.astype(str) if variable.dtype == object else variable.values
            digest.update(repr((name, variable.dims, variable.attrs)).encode() + values.tobytes())
        return digest.hexdigest()
