"""[observations.OUTPUT] and [summaries.NAME]."""

from datetime import date, datetime
from typing import Any, Self

import pandas as pd
import xarray as xr
from pydantic import model_validator

from sounding.io.dates import dates_in
from sounding.io.tables import cell_error, column_in, numbers_in, read_table
from sounding.problem.observations import Observed
from sounding.problem.summary import Summary
from sounding.study.schema import InputFile, Section


class ObservationSection(Section):
    value: float | list[float] | None = None
    file: InputFile | None = None
    column: str | None = None
    coordinate: str | list[str] | None = None
    day_first: bool | None = None
    error: float | str | None = None
    discrepancy: float | str = 0.0
    correlation: float | None = None
    interpolate: bool = False

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.value is None) == (self.file is None):
            raise ValueError("give either a value or a file")
        if self.file is None and (self.column or self.coordinate):
            raise ValueError("column and coordinate need a file. Give one, or remove them")
        return self

    def observed(self, output: str, dated: bool = False) -> Observed:
        """`dated` says that the output's coordinate is a date, as 20010131 then is too."""
        values: Any = self.value
        spreads: list[Any] = [self.error, self.discrepancy]
        if self.file:
            table = read_table(self.file)
            coords = {
                name: ("observation", v) for name, v in self._coordinates(table, dated).items()
            }
            column = numbers_in(table, self.column or output).to_numpy()
            values = xr.DataArray(column, coords, "observation")
            if len(coords) == 1:
                values = values.swap_dims(observation=next(iter(coords)))
            spreads = [_column_or(spread, table) for spread in spreads]
        return Observed(
            values, *spreads, correlation=self.correlation, interpolate=self.interpolate
        )

    def _coordinates(self, table: pd.DataFrame, dated: bool) -> dict[str, Any]:
        names = [self.coordinate] if isinstance(self.coordinate, str) else self.coordinate
        if names is None:
            names = [name for name in table if name.lower() in ("time", "date", "timestamp")][:1]
        return {name: self._coordinate(table, name, dated and len(names) == 1) for name in names}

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
