"""Potential evaporation from temperature and latitude, by the formula of Oudin et al. (2005)."""

import numpy as np
import pandas as pd

from sounding.typing import Array, Floats

_SOLAR_CONSTANT = 118.08  # MJ m-2 day-1
_LATENT_HEAT = 2.45  # MJ kg-1


def oudin(time: Array, temperature: Floats, latitude: float, step: float) -> Floats:
    """In mm a step of `step` days. Within a day it follows the sun, taking `time` as local."""
    starts = pd.DatetimeIndex(time)
    daily = pd.Series(temperature, starts).groupby(starts.normalize()).transform("mean").to_numpy()
    return sunshine(starts, latitude, step) / _LATENT_HEAT * np.maximum(daily + 5, 0) / 100


def sunshine(starts: pd.DatetimeIndex, latitude: float, step: float) -> Floats:
    """Radiation at the top of the atmosphere in each step, in MJ m-2."""
    year, north = 2 * np.pi * starts.day_of_year.to_numpy() / 365, np.radians(latitude)
    declination = 0.409 * np.sin(year - 1.39)
    steady, swinging = np.sin(north) * np.sin(declination), np.cos(north) * np.cos(declination)
    sunset = np.arccos(np.clip(-steady / swinging, -1, 1))

    def since_noon(days: Floats) -> Floats:
        whole, part = np.divmod(days, 1)
        angle = np.clip(2 * np.pi * (part - 0.5), -sunset, sunset)
        full_day = 2 * (steady * sunset + swinging * np.sin(sunset))
        return whole * full_day + steady * angle + swinging * np.sin(angle)

    clock = ((starts - starts.normalize()) / pd.Timedelta(days=1)).to_numpy()
    received = np.maximum(since_noon(clock + step) - since_noon(clock), 0) / (2 * np.pi)
    return _SOLAR_CONSTANT * (1 + 0.033 * np.cos(year)) * received
