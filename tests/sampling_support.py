"""Twin experiments for the samplers."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from scipy import signal, stats

import sounding as sd

TIMES = np.array([0.2, 0.5, 1.0, 2.0, 4.0])
_NOISE = 0.15
_TOGETHER = {"smc": 1, "resampling": 1, "nuts": 8}  # NUTS compiles for each set of data.


def _decays(**inputs):
    copies = range(len(inputs) // 2)
    return {f"y{n}": inputs[f"size{n}"] * jnp.exp(-inputs[f"rate{n}"] * TIMES) for n in copies}


DECAYS = sd.JaxFunction(_decays)


def ranks(method, trials, understated=1):
    """Simulation-based calibration: (trial, quantity) shares of the draws below the truth.

    The last quantity is the misfit, which shows a sampler that ignores the data.
    """
    rng, copies, found = np.random.default_rng(0), range(_TOGETHER[method]), []
    laws = {"size": sd.Uniform(0.5, 3), "rate": sd.LogNormal(0.7, 2)}
    prior = sd.Prior(**{f"{name}{n}": law for n in copies for name, law in laws.items()})

    def curves(values, n):
        size, rate = (np.ravel(values[f"{name}{n}"]) for name in laws)
        return size, rate, size[:, None] * np.exp(-rate[:, None] * TIMES)

    for trial in range(trials // len(copies)):
        truth = prior.sample(1, seed=1000 + trial)
        data = [rng.normal(curves(truth, n)[2][0], _NOISE) for n in copies]
        observed = {f"y{n}": sd.Observed(data[n], _NOISE / understated) for n in copies}
        # Half of the ensembles are small enough to collapse.
        options = {"ensemble": (1200, 6000)[trial % 2]} if method == "resampling" else {}
        draws = sd.calibrate(
            DECAYS, prior, sd.Observations(**observed), method, seed=trial, effective=100, **options
        ).draws
        for n in copies:
            true, drawn = (
                np.array([size, rate, ((y - data[n]) ** 2).sum(axis=1)])
                for size, rate, y in (curves(truth, n), curves(draws, n))
            )
            found.append((drawn < true).mean(axis=1))
    return np.array(found)


def uniformity(shares):
    """The smallest p-value among tests of each quantity's ranks, and of their extremeness."""
    views = [*shares.T, *np.abs(2 * shares.T - 1)]
    return min(stats.kstest(view, "uniform").pvalue for view in views)


DAYS = pd.date_range("2001-01-01", periods=1000)
_SHAPES = np.array([np.ones(1000), np.sin(np.arange(1000) / 58), np.linspace(-1, 1, 1000)])


class Seasons(sd.Traceable):
    """A level, a yearly swing and a trend."""

    def trace(self, inputs):
        return {
            "y": sum(inputs[name] * row for name, row in zip(SEASONS_PRIOR, _SHAPES, strict=True))
        }

    def __call__(self, **inputs):
        return xr.Dataset({"y": ("time", self.trace(inputs)["y"])}, {"time": DAYS})

    jvp = vjp = None


SEASONS_PRIOR = sd.Prior(level=sd.Normal(5, 1), swing=sd.Normal(0, 1), trend=sd.Normal(0, 1))
SEASONS = Seasons()


def red_noise(memory, rng, size=1000):
    """Of unit variance."""
    white = rng.normal(size=size + 500)
    return np.sqrt(1 - memory**2) * signal.lfilter([1], [1, -memory], white)[500:]


def coverage(trials, memory, model, error=None):
    """The shares of 90 % intervals that hold each true input, and new observations."""
    rng, inside, band = np.random.default_rng(0), [], []
    for trial in range(trials):
        truth = {name: value[0] for name, value in SEASONS_PRIOR.sample(1, 1000 + trial).items()}
        old, new = (SEASONS(**truth)["y"] + 0.3 * red_noise(memory, rng) for _ in range(2))
        observations = sd.Observations(y=sd.Observed(old, error, model=model))
        posterior = sd.calibrate(SEASONS, SEASONS_PRIOR, observations, seed=trial, effective=50)
        table, true = posterior.summary(), np.array(list(truth.values()))
        inside.append((table["p05"].values < true) & (true < table["p95"].values))
        simulated = posterior.sample(200).to_dataarray().values.T @ _SHAPES
        simulated = xr.DataArray(simulated, {"time": DAYS}, ("draw", "time"))
        low, high = np.quantile(posterior.residuals["y"].draw(simulated, trial), [0.05, 0.95], 0)
        band.append(((low < new.values) & (new.values < high)).mean())
    return np.mean(inside, axis=0), np.mean(band)
