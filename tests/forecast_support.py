"""A river small enough to calibrate in a second, as a function and as a built-in kind."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import pandas as pd
import xarray as xr
from scipy.signal import lfilter

import sounding as sd
from sounding.study.kinds.process import ProcessStudy
from sounding.study.schema import InputFile, Section

DAYS = pd.date_range("2000-01-01", "2005-12-31", name="time")
RAIN = np.random.default_rng(1).exponential(6, len(DAYS))
RAIN *= np.random.default_rng(2).random(len(DAYS)) < 0.35


def red_noise(size, kept, rng):
    return lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.standard_normal(size + 500))[500:]


def true_flow(seed=0):
    """A reservoir that keeps 0.8 a day and yields 0.6, seen through log-normal red noise."""
    noise = red_noise(len(DAYS), 0.7, np.random.default_rng(seed))
    return pd.Series(lfilter([0.6 * 0.2], [1, -0.8], RAIN + 0.1) * np.exp(0.25 * noise), DAYS)


@dataclass(frozen=True, eq=False, kw_only=True)
class Reservoir(sd.Process):
    """With `leak`, a share of the rain passes straight through, which the true river's does not."""

    leak: float = 0.0
    outputs: tuple[str, ...] = ("flow",)
    units: ClassVar = {"flow": "mm day-1"}
    defaults: ClassVar = {"kept": 0.8, "runoff": 0.6}

    def start(self, inputs, forcing):
        return {"flow": 0.0 * inputs["kept"]}

    def step(self, inputs, state, weather):
        inflow = inputs["runoff"] * (weather["rain"] + 0.1)
        slow = inputs["kept"] * state["flow"] + (1 - inputs["kept"]) * inflow
        return {"flow": slow}, {"flow": (1 - self.leak) * slow + self.leak * inflow}


class RiverModel(Section):
    kind: Literal["river"]
    flow: InputFile
    leaks: tuple[float, ...] = (0.0,)


class RiverStudy(ProcessStudy):
    model: RiverModel
    title: ClassVar[str] = "River"

    def models(self):
        forcing = xr.Dataset({"rain": ("time", RAIN)}, {"time": DAYS})
        return {f"leak{x:g}": Reservoir(forcing=forcing, leak=x) for x in self.model.leaks}

    def default_prior(self, model):
        return sd.Prior(kept=sd.Uniform(0.3, 0.99), runoff=sd.Uniform(0.1, 1))

    def measured(self):
        flow = pd.read_csv(self.model.flow, index_col=0, parse_dates=True)["flow"]
        return {"flow": sd.Observed(flow, model=sd.ErrorModel(transform=0.2))}

    def sampler_options(self):
        return {"effective": 100}

    def warm_up(self):
        return np.timedelta64(30, "D")
