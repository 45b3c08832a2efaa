"""The [emulate], [sensitivity] and [predict] sections."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import NonNegativeInt, PositiveInt

from sounding.emulators.settings import Settings
from sounding.ensemble.spreadsheet import input_column
from sounding.io.tables import cell_error, numbers_in, read_table
from sounding.problem.prior import Prior
from sounding.study.schema import InputFile, Section
from sounding.typing import Array


class EmulateSection(Section):
    outputs: list[str] | None = None
    kernel: str = Settings.kernel
    form: str = Settings.form
    power: float | None = Settings.power
    trend: str = Settings.trend
    nugget: float | None = Settings.nugget
    warp: bool = Settings.warp
    method: str = Settings.method
    seed: NonNegativeInt = Settings.seed

    def choices(self) -> dict[str, Any]:
        return self.model_dump(exclude={"outputs"})

    def settings(self) -> Settings:
        return Settings(**self.choices())


class SensitivitySection(Section):
    method: Literal["emulator", "first-order", "direct", "morris", "adjoint"] | None = None
    samples: PositiveInt | None = None
    select: bool = False
    seed: NonNegativeInt = 0


class PredictSection(Section):
    inputs: InputFile

    def columns(self, prior: Prior) -> dict[str, Array]:
        """The inputs, matched by name and in the file's order. Other columns are ignored."""
        table = read_table(self.inputs)
        return {name: _column(table, name, unknown) for name, unknown in prior.items()}


def _column(table: pd.DataFrame, name: str, unknown: Any) -> Array:
    """Unlike a run, a prediction may lie outside a continuous input's range."""
    if unknown.discrete:
        return input_column(table, name, unknown)
    column = numbers_in(table, name)
    for line in column.index[~np.isfinite(column)]:
        raise cell_error(table, line, name, "is empty or not finite", "Give a number")
    return column.to_numpy()
