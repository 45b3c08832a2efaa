"""Runs of functions whose answers are known."""

import numpy as np
import xarray as xr

import sounding as sd

CUBE = sd.Prior(a=sd.Uniform(0, 1), b=sd.Uniform(0, 1), c=sd.Uniform(0, 1))
CIRCLE = sd.Prior(**dict.fromkeys("abc", sd.Uniform(-np.pi, np.pi)))
TIMES = np.linspace(0, 1, 21)


def runs_of(function, prior, count, seed=0):
    """`function` takes columns. A run whose output is NaN has failed."""
    design = prior.design(count, seed=seed)
    values = np.asarray(function(**design), dtype=float)
    status = np.where(np.isnan(values.reshape(count, -1)).all(axis=1), "crashed", "ok")
    coords = {"time": TIMES} if values.ndim == 2 else {}
    outputs = xr.Dataset({"y": (("run", "time")[: values.ndim], values)}, coords)
    return sd.Runs.of(design, outputs, {"status": status}, prior)


def smooth(a, b, c):
    return np.sin(3 * a) + b * c


def fading(a, b, c):
    """A series that passes from a to b."""
    return np.multiply.outer(a, 1 - TIMES) + np.multiply.outer(2 * b, TIMES)


def ishigami(a, b, c):
    return np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2


_A, _B, _AC = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.08 * np.pi**8 / 225
ISHIGAMI = {
    "first": np.array([_A, _B, 0]) / (_A + _B + _AC),
    "total": np.array([_A + _AC, _B, _AC]) / (_A + _B + _AC),
}


def median(result, kind):
    return result["y"][kind].sel(quantile=0.5).values


def width(result, kind):
    return np.ptp(result["y"][kind].values, axis=0)
