"""Refusing numbers that no catchment has: they are in another unit, or are a code for a gap."""

import pandas as pd
import xarray as xr

from sounding.errors import InputError
from sounding.models.fuse.forcing import when

_WETTEST = 2000  # Millimetres in a step of a day or less. No gauge has caught as much.
_DEMANDS = 0.05, 25  # Millimetres a day, as the mean of a year.
_MOST_OF_A_YEAR = 300  # Days.


def require_plausible_weather(weather: xr.Dataset, step: float) -> None:
    _require_below(weather["precipitation"], _WETTEST)
    demand = float(weather["potential_evaporation"].mean()) / step
    yearly = weather.sizes["time"] * step >= _MOST_OF_A_YEAR
    if demand > _DEMANDS[1] or (yearly and 0 < demand < _DEMANDS[0]):
        remedy = "Give it as a depth, and state the unit under `units` unless that is mm a step"
        raise InputError(f"potential evaporation averages {demand:.3g} mm a day", remedy)


def require_plausible_flow(flow: xr.DataArray, precipitation: xr.DataArray, step: float) -> None:
    """A wrong unit shows in every year, which a wet or a dry year does not."""
    years = pd.DataFrame({"flow": flow, "rain": precipitation, "days": step}).dropna()
    totals = years.groupby(flow["time"].dt.year.values[years.index]).sum()
    flowing = (totals["flow"] > 100) & (totals["days"] >= _MOST_OF_A_YEAR)
    ratios = (totals["flow"] / totals["rain"])[(totals["rain"] > 100) | flowing]
    if ratios.min() > 2.5 or ratios.max() < 1e-4:
        remedy = 'State the units of both, as in units = { flow = "m3/s" }, and check `area`'
        raise InputError(f"the flow is {ratios.median():.3g} times the precipitation", remedy)
    _require_below(flow, min(max(float(precipitation.mean()) * 365 / step, 200), _WETTEST))


def _require_below(series: xr.DataArray, most: float) -> None:
    for value in series[series > most][:1]:
        problem = f"{series.name} is {float(value):,.0f} mm on {when(value['time'].values[()])}"
        raise InputError(problem, "Check its unit. If it stands for a gap, leave the cell empty")
