"""A linear reservoir: the simplest process."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

import sounding as sd

DAYS = np.arange(30)


@dataclass(frozen=True, eq=False, kw_only=True)
class Reservoir(sd.Process):
    outputs: tuple[str, ...] = ("store",)
    units = {"store": "mm"}  # noqa: RUF012
    defaults = {"kept": 0.9, "first": 5.0}  # noqa: RUF012

    def start(self, inputs, forcing):
        return {"store": inputs["first"]}

    def step(self, inputs, state, weather):
        state = {"store": inputs["kept"] * state["store"] + weather["rain"]}
        return state, state


def reservoir(rain=1.0):
    time = np.datetime64("2000-01-01", "ns") + DAYS * np.timedelta64(1, "D")
    return Reservoir(forcing=xr.Dataset({"rain": ("time", np.full(30, rain))}, {"time": time}))
