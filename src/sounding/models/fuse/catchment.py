"""A catchment's weather and flow, read from its files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from sounding.errors import InputError, naming, suggest
from sounding.io.tables import cell_error, numbers_in
from sounding.models.fuse import columns as names
from sounding.models.fuse.evaporation import oudin
from sounding.models.fuse.files import beside, read_bands, read_series
from sounding.models.fuse.forcing import require_complete, step_of, unit_of, when
from sounding.models.fuse.plausibility import require_plausible_flow, require_plausible_weather
from sounding.models.fuse.snow import Bands
from sounding.models.fuse.zeros import false_zeros

Zeros = Literal["auto", "real", "missing"]


@dataclass(frozen=True)
class Catchment:
    """`flow` lies on the forcing's times, with NaN for gaps, and is all gaps if none was given.

    `notes` say how the files were read, and `caveats` what was estimated or left out.
    """

    forcing: xr.Dataset
    flow: xr.DataArray
    bands: Bands
    notes: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()
    dates: Mapping[str, Any] = field(default_factory=dict)  # Of the caveats about some flows.


def read_catchment(
    forcing: str | Path,
    *,
    flow: str | Path | None = None,
    bands: str | Path | None = None,
    **choices: Any,
) -> Catchment:
    """Read a CAMELS or FUSE file, or a table, with water in mm a step. The choices are:

    - `area`: in km², for a flow given as a volume.
    - `latitude`: in degrees north, to estimate potential evaporation where there is none.
    - `columns` and `units`: for any variable that the usual names and units would get wrong.
    - `zeros`: whether flows of 0 are "real" or "missing". By default each spell is judged.
    """
    path, reader = Path(forcing), _Reader(**choices)
    table = read_series(path, reader.columns.get("time"))
    with naming(path):
        weather = reader.weather(table)
    if not flow and not names.find("flow", table, reader.columns):
        flow = beside(path, "streamflow_qc.txt")
    if flow:
        table = read_series(Path(flow), reader.columns.get("time"))
    with naming(flow or path):
        measured = reader.flow(table, weather, required=bool(flow))
    if bands := bands or beside(path, "elev_bands.txt", "elev_bands.nc"):
        reader.notes.append(f"Elevation bands come from {Path(bands).name}.")
    zones = read_bands(bands) if bands else Bands()
    notes, caveats = tuple(reader.notes), tuple(reader.caveats)
    return Catchment(weather, measured, zones, notes, caveats, reader.dates)


@dataclass(kw_only=True)
class _Reader:
    area: float | None = None
    latitude: float | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    zeros: Zeros = "auto"

    def __post_init__(self) -> None:
        names.require_variables([*self.columns, *self.units])
        if self.zeros not in ("auto", "real", "missing"):
            raise InputError(f"zeros cannot be '{self.zeros}'", "Give auto, real or missing")
        if self.area is not None and not self.area > 0:
            raise InputError(f"an area cannot be {self.area}", "Give it in km2")
        self.notes: list[str] = []
        self.caveats: list[str] = []
        self.dates: dict[str, Any] = {}
        self._area_given = self.area is not None

    def weather(self, table: pd.DataFrame) -> xr.Dataset:
        time = table["start"].to_numpy("datetime64[ns]")
        self.step = step_of(time)
        self.area = self.area or table.attrs.get("area")
        latitude = table.attrs.get("latitude") if self.latitude is None else self.latitude
        if latitude is not None and not abs(latitude) <= 90:
            raise InputError(f"a latitude cannot be {latitude}", "Give it in degrees north")
        rain = self._values(table, "precipitation", required=True)
        temperature = self._temperature(table)
        demand = self._values(table, "potential_evaporation")
        if estimated := demand is None:
            demand = self._estimated(time, temperature, latitude)
        water = {"units": unit_of(self.step)}
        series = {
            "precipitation": ("time", rain, water),
            "potential_evaporation": ("time", self._without_dew(demand), water),
        }
        if temperature is not None:
            series["temperature"] = ("time", temperature, {"units": "degC"})
        place = {} if latitude is None else {"latitude": latitude}
        # Records of flow often start earlier, or end later, than those of the weather beside them.
        known = np.flatnonzero(np.isfinite(rain + demand))
        span = slice(known[0], known[-1] + 1) if len(known) else slice(None)
        weather = xr.Dataset(series, {"time": time}, place).isel(time=span)
        require_complete(weather, ["temperature"] if estimated else [])
        require_plausible_weather(weather, self.step)
        return weather

    def _values(self, table: pd.DataFrame, variable: str, required: bool = False) -> Any:
        column = names.find(variable, table, self.columns)
        if column is None and (required or variable in self.columns):
            wanted, headers = self.columns.get(variable, variable), table.columns.drop("start")
            remedy = f'Name it, as in columns = {{ {variable} = "NAME" }}. '
            raise InputError(f"has no column '{wanted}'", remedy + suggest(wanted, headers))
        if column is None or (not required and table[column.header].isna().all()):
            return None
        below = (table.attrs["units"].get(column.header) or "").strip("()[]-")
        usual = "" if "temperature" in variable else table.attrs.get("rate", "")
        unit = self.units.get(variable) or column.unit or below or usual
        if variable == "flow" and self._area_given and not unit:
            remedy = 'State it, as in units = { flow = "m3/s" }, or "mm" for a depth in each step'
            raise InputError(f"there is an area, but '{column.header}' has no unit", remedy)
        numbers = numbers_in(table, column.header).to_numpy(float)
        if np.isinf(numbers).any():
            line = table.index[np.isinf(numbers)][0]
            raise cell_error(table, line, column.header, "is infinite", "Give a number, or none")
        values = names.standard(variable, numbers, unit, self.step, self.area)
        assumed = "degC" if "temperature" in variable else "mm a step"
        self.notes.append(
            f"{variable.replace('_', ' ').capitalize()} is '{column.header}' of "
            f"{Path(table.attrs['file']).name}, {f'in {unit}' if unit else f'taken as {assumed}'}."
        )
        return values

    def _temperature(self, table: pd.DataFrame) -> Any:
        mean = self._values(table, "temperature")
        if mean is None:
            high, low = (self._values(table, f"{end}_temperature") for end in ("highest", "lowest"))
            mean = None if high is None or low is None else (high + low) / 2
        if mean is not None and np.nanmean(mean) > 35:
            remedy = 'State its unit, as in units = { temperature = "K" }, or "F"'
            raise InputError(f"the mean temperature is {np.nanmean(mean):.0f} degC", remedy)
        return mean

    def _estimated(self, time: Any, temperature: Any, latitude: float | None) -> Any:
        if temperature is None or latitude is None:
            lacking = "a temperature" if temperature is None else "`latitude`"
            remedy = f"Name its column under `columns`, or give {lacking} to have it estimated"
            raise InputError("has no potential evaporation", remedy)
        self.caveats.append(
            "The forcing has no potential evaporation, so it is estimated from temperature and "
            "latitude by Oudin's formula."
        )
        return oudin(time, temperature, latitude, self.step)

    def _without_dew(self, demand: Any) -> Any:
        """Energy-balance formulas go a little below zero in winter and at night."""
        if np.nanmean(demand) < 0:
            raise InputError("potential evaporation is mostly negative", "Change its sign")
        dew = (demand < 0) & (demand > -2)
        if dew.any():
            self.notes.append(f"{dew.sum():,} small negative evaporations count as none.")
        return np.where(dew, 0, demand)

    def flow(self, table: pd.DataFrame, weather: xr.Dataset, required: bool) -> xr.DataArray:
        rain, values = weather["precipitation"], self._values(table, "flow", required)
        flow = xr.DataArray(np.nan, rain.coords, name="flow", attrs=rain.attrs)
        if values is None:
            return flow
        spacing = table["start"].diff().min() / pd.Timedelta(days=1)
        flow.data = pd.Series(values, table["start"]).reindex(weather.indexes["time"]).to_numpy()
        if spacing != self.step or flow.isnull().all():
            remedy = "Give flows for the forcing's own steps and dates"
            raise InputError("its flows do not line up with the forcing", remedy)
        flow = self._without(flow, flow.values < 0, "are negative")
        if self.zeros != "real":
            judged = self.zeros == "auto"
            gaps = false_zeros(flow.values, rain.values, self.step) if judged else flow.values == 0
            why = 'although the river did not run dry (set zeros = "real" if it did)'
            flow = self._without(flow, gaps, f"are 0 {why}" if judged else "are 0")
        require_plausible_flow(flow, rain, self.step)
        return flow

    def _without(self, flow: xr.DataArray, gaps: Any, reason: str) -> xr.DataArray:
        if gaps.any():
            first, last = map(when, flow["time"].values[gaps][[0, -1]])
            self.caveats.append(
                f"{gaps.sum():,} flows between {first} and {last} {reason}. "
                "They count as missing, and are neither fitted nor scored."
            )
            self.dates[self.caveats[-1]] = flow["time"].values[gaps]
        return flow.where(~gaps)
