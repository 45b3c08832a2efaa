"""[observations.OUTPUT] and [summaries.NAME]."""

from dataclasses import fields, replace
from datetime import date, datetime
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from pydantic import AfterValidator, model_validator

from sounding.errors import InputError
from sounding.io.dates import dates_in
from sounding.io.output_files import TIME_NAMES
from sounding.io.tables import cell_error, column_in, numbers_in, read_table
from sounding.problem.error_model import ErrorModel
from sounding.problem.observations import Observed
from sounding.problem.summary import Summary
from sounding.study.schema import InputFile, Section
from sounding.study.sections.parameters import unknown_of


def _setting(given: Any) -> Any:
    return unknown_of(given) if isinstance(given, list | dict) else given


# A word, a number, or a prior written as under [parameters].
Setting = Annotated[Any, AfterValidator(_setting)]


class ObservationSection(Section):
    value: float | list[float] | None = None
    interval: tuple[float, float] | None = None
    file: InputFile | None = None
    column: str | None = None
    coordinate: str | list[str] | None = None
    day_first: bool | None = None
    missing: float | list[float] = -9999
    error: float | str | None = None
    discrepancy: float | str = 0.0
    correlation: float | None = None
    interpolate: bool = False
    use: bool | None = None
    law: str | None = None
    shape: Setting = None
    scale: Setting = None
    growth: Setting = None
    transform: float | None = None
    offset: float | None = None
    memory: float | str | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.value is not None and self.file is not None:
            raise ValueError("give either a value or a file")
        if self.interval and self.model_fields_set & {"value", "file", "error"}:
            raise ValueError("an interval takes the place of value, file and error. Remove them")
        if self.interval and not self.interval[0] < self.interval[1]:
            raise ValueError("the interval is empty. Give its lower end first")
        if self.file is None and (self.column or self.coordinate):
            raise ValueError("column and coordinate need a file. Give one, or remove them")
        return self

    def observed(
        self, output: str, simulated: xr.DataArray | None = None, default: Observed | None = None
    ) -> Observed:
        """`simulated` shows which columns to align on, and whether 20010131 is a date.

        `default` is what a built-in model read, and gives whatever the keys do not.
        """
        keys = self.model_fields_set & {field.name for field in fields(ErrorModel)}
        model = replace(
            default.model if default else ErrorModel(), **{k: getattr(self, k) for k in keys}
        )
        if self.interval:  # Its ends lie three standard deviations from its middle.
            low, high = self.interval
            return Observed((low + high) / 2, (high - low) / 6, self.discrepancy, model=model)
        if self.value is None and self.file is None:
            return self._changed(default, model)
        axes = [] if simulated is None else [simulated[dim] for dim in simulated.dims[1:]]
        values: Any = self.value
        spreads: list[Any] = [self.error, self.discrepancy]
        if self.file:
            table = read_table(self.file, missing=np.ravel(self.missing).tolist())
            coords = {
                name: ("observation", v) for name, v in self._coordinates(table, axes).items()
            }
            column = numbers_in(table, self.column or output).to_numpy()
            values = xr.DataArray(column, coords, "observation")
            if len(coords) == 1:
                values = values.swap_dims(observation=next(iter(coords)))
            spreads = [_column_or(spread, table) for spread in spreads]
        return Observed(
            values,
            *spreads,
            correlation=self.correlation,
            interpolate=self.interpolate,
            model=model,
        )

    def _changed(self, default: Observed | None, model: ErrorModel) -> Observed:
        if default is None:
            raise InputError("give either a value or a file")
        given = {
            key: getattr(self if key in self.model_fields_set else default, key)
            for key in ("error", "discrepancy", "correlation", "interpolate")
        }
        return Observed(default.values, **given, model=model)

    def _coordinates(self, table: pd.DataFrame, axes: list[xr.DataArray]) -> dict[str, Any]:
        names = [self.coordinate] if isinstance(self.coordinate, str) else self.coordinate
        if names is None:
            columns = {name.lower() for name in table}
            names = [str(axis.name) for axis in axes if str(axis.name).lower() in columns]
            names = names or [name for name in table if name.lower() in TIME_NAMES][:1]
        dated = {axis.name for axis in axes if axis.dtype.kind == "M"}
        alone = len(names) == 1 and bool(dated)
        return {name: self._coordinate(table, name, alone or name in dated) for name in names}

    def _coordinate(self, table: pd.DataFrame, name: str, dated: bool) -> Any:
        column = column_in(table, name)
        for line in column.index[column.isna()]:
            raise cell_error(table, line, name, "is empty", "Fill it in, or remove the row")
        text = column.dtype.kind != "f"
        if dated or (text and column.str.match(r"\d.*[-/. ].*[-/. ]|\d{4}-\d\d$").any()):
            return dates_in(table, name, self.day_first).to_numpy()
        return column.to_numpy(str if text else float)


def _column_or(spread: float | str | None, table: pd.DataFrame) -> Any:
    named = isinstance(spread, str) and (spread in table or "%" not in spread)
    return numbers_in(table, str(spread)).to_numpy() if named else spread


class SummarySection(Section):
    output: str
    statistic: str = "mean"
    window: tuple[float | datetime | date, float | datetime | date] | None = None

    @model_validator(mode="after")
    def _known_statistic(self) -> Self:
        self.summary()
        return self

    def summary(self) -> Summary:
        return Summary(self.output, self.statistic, self.window)
