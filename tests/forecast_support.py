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


FORCING = xr.Dataset({"rain": ("time", RAIN)}, {"time": DAYS})
PRIOR = sd.Prior(kept=sd.Uniform(0.3, 0.99), runoff=sd.Uniform(0.1, 1))
_RIVER = Reservoir(forcing=FORCING)


def twin(seed, errors):
    """What 90 % bands hold of two years, after four are fitted, for a truth from the prior."""
    rng, truth = np.random.default_rng(seed), {k: v[0] for k, v in PRIOR.sample(1, seed).items()}
    noise = 0.25 * red_noise(len(DAYS), 0.6, rng) + 0.15 * red_noise(len(DAYS), 0.97, rng)
    flow = _RIVER(**truth)["flow"] * np.exp(noise)
    past = sd.Observations(flow=sd.Observed(flow.loc[:"2003"], model=errors))
    posterior = sd.calibrate(_RIVER, PRIOR, past, effective=100, seed=seed)
    found = sd.forecast(_RIVER, posterior, period=("2004", "2005"), sums="year", draws=64)
    days, years = found.score({"flow": sd.Observed(flow)}).scores().values()
    held = days["coverage90"], days["coverage90_high"], years["coverage90"]
    return dict(zip(("days", "highest tenth", "annual sums"), held, strict=True))


class RiverModel(Section):
    kind: Literal["river"]
    flow: InputFile
    leaks: tuple[float, ...] = (0.0,)


class RiverStudy(ProcessStudy):
    model: RiverModel
    title: ClassVar[str] = "River"

    def models(self):
        return {f"leak{x:g}": Reservoir(forcing=FORCING, leak=x) for x in self.model.leaks}

    def default_prior(self, model):
        return PRIOR

    def measured(self):
        flow = pd.read_csv(self.model.flow, index_col=0, parse_dates=True)["flow"]
        return {"flow": sd.Observed(flow, model=sd.ErrorModel(transform=0.2))}

    def sampler_options(self):
        return {"effective": 100}

    def warm_up(self):
        return np.timedelta64(30, "D")
