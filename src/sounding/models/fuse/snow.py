"""Temperature-index snow in elevation bands, after Henn et al. (2015)."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import xarray as xr

from sounding.ensemble.process import Named
from sounding.errors import InputError
from sounding.typing import Array, Floats

SNOWY = 0.03  # The share of precipitation that must fall below freezing for snow to matter.
MAX_BANDS = 100


@dataclass(frozen=True)
class Bands:
    """Each band's height above the forcing's elevation (m), and its area in any unit."""

    heights: tuple[float, ...] = (0.0,)
    areas: tuple[float, ...] = (1.0,)

    def __post_init__(self) -> None:
        sized = 0 < len(self.heights) == len(self.areas) <= MAX_BANDS
        finite = sized and np.isfinite([self.heights, self.areas]).all()
        if not (finite and min(self.areas) >= 0 and sum(self.areas) > 0):
            remedy = f"Give up to {MAX_BANDS} bands, each with a height and a positive area"
            raise InputError("the elevation bands are incomplete", remedy)

    @property
    def shares(self) -> Floats:
        return np.divide(self.areas, sum(self.areas))

    def constants(self, inputs: Named) -> Named:
        """How each band's weather differs. The gradient moves precipitation, and adds none."""
        rise = np.divide(self.heights, 1000)
        wetter = (1 + inputs["precipitation_gradient"] * abs(rise)) ** np.sign(rise)
        return {"catch": wetter / (self.shares @ wetter), "warming": inputs["lapse_rate"] * rise}


def snowpack(
    pack: Array, precipitation: Array, weather: Named, inputs: Named, step: float
) -> tuple[Array, Array]:
    """Each band's snow after a step of `step` days, and the rain and melt that left it, in mm."""
    temperature, fallen = (
        weather["temperature"] + inputs["warming"],
        precipitation * inputs["catch"],
    )
    cold = (inputs["snow_temperature"] - temperature) / jnp.maximum(inputs["sleet_range"], 1e-9)
    snowfall = fallen * jnp.clip(0.5 + cold, 0, 1)
    winter = inputs["winter_melt_share"]
    factor = inputs["melt_factor"] * (winter + (1 - winter) * weather["summer"])
    warmth = jnp.maximum(temperature - inputs["melt_temperature"], 0)
    melt = jnp.minimum(factor * warmth * step, pack + snowfall)
    return pack + snowfall - melt, fallen - snowfall + melt


def summer(forcing: xr.Dataset) -> xr.DataArray:
    """1 at midsummer and 0 at midwinter. Without a latitude, temperatures tell which is which."""
    date = forcing["time"].dt
    leap = date.is_leap_year.astype(int)
    north: Array = np.sin(2 * np.pi * (date.dayofyear - 80 - leap) / (365 + leap))
    side = forcing.attrs.get("latitude")
    if side is None:
        seasons = np.ptp(north.values) > 1
        side = float(xr.cov(north, forcing["temperature"])) if seasons else 1
    return (1 + north * (-1 if side < 0 else 1)) / 2


def snow_share(forcing: xr.Dataset, bands: Bands) -> float:
    """The share of the precipitation that falls below freezing, at a usual lapse rate."""
    if "temperature" not in forcing or not forcing["precipitation"].any():
        return 0.0
    frozen = forcing["temperature"].values[:, None] - 0.0065 * np.array(bands.heights) < 0
    return float(np.average(frozen @ bands.shares, weights=forcing["precipitation"].values))
