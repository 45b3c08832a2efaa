"""How well a forecast did, on observations that it had not seen."""

from statistics import NormalDist

import numpy as np
import xarray as xr

from sounding.problem.observations import Observed
from sounding.problem.period import time_of
from sounding.typing import Array, Floats

# The midpoints of 50 equally likely slices, so that a mean over them is an integral.
LEVELS = np.arange(1, 100, 2) / 100
_LEAST_FOR_A_TENTH = 50
_LEAST_FOR_A_MONTH = 3  # Years in which it was observed.


def quantiles_of(band: xr.Dataset) -> xr.DataArray:
    """At `LEVELS`, along a first axis named `draw`. A band that has none is Gaussian."""
    if (given := band.get("quantiles")) is not None:
        return given.drop_vars([given.dims[0]]).rename({given.dims[0]: "draw"})
    scores = xr.DataArray([NormalDist().inv_cdf(level) for level in LEVELS], dims="draw")
    return scores * band["sd"] + band["mean"]


def compared(
    name: str, band: xr.Dataset, observed: Observed, past: Observed | None = None
) -> xr.Dataset:
    """The band at each observation that it reaches, and what climatology would have said."""
    values = observed.values
    keys = [key for key in ("mean", "sd", "p05", "p95", "model_mean") if key in band]
    found = {key: observed.simulated(band[key].rename(name)) for key in keys}
    used = (values.notnull() & found["mean"].notnull()).values
    data = xr.Dataset({k: ("point", v.values[used]) for k, v in found.items()})
    data["observed"] = ("point", values.values[used], band["mean"].attrs)
    if (time := time_of(values)) is not None:
        data["time"] = ("point", time.broadcast_like(values).transpose(*values.dims).values[used])
    quantiles = observed.simulated(quantiles_of(band).rename(name)).values[:, used]
    data["crps"] = ("point", crps(quantiles, data["observed"].values))
    # Tied quantiles, as of a dry river, all count as reaching an observation that equals them.
    half = len(LEVELS) // 2
    held = (quantiles[:half] <= values.values[used]) & (
        values.values[used] <= quantiles[::-1][:half]
    )
    data["held"] = (("interval", "point"), held)
    if past is not None and past.values.ndim == 1 and past.values.count() > 1:
        usual = climatology(past.values, data["time"].values if "time" in data else used[used])
        data["climatology"] = ("point", usual[0])
        data["climatology_crps"] = ("point", crps(usual[1:], data["observed"].values))
    return data.assign_coords(interval=1 - 2 * LEVELS[:half])


def climatology(past: xr.DataArray, times: Array) -> Floats:
    """The mean and then the quantiles of past values: in the same calendar month, if enough are."""
    known = past.isel({past.dims[0]: past.notnull().values})

    def describe(values: Floats) -> Floats:
        return np.r_[values.mean(), np.quantile(values, LEVELS)][:, None]

    usual, when = np.tile(describe(known.values), len(times)), time_of(known)
    if when is not None and when.dtype.kind == times.dtype.kind == "M":
        seen, wanted = (t.astype("M8[M]").astype(int) for t in (when.values, times))
        for month in range(12):
            if len(np.unique(seen[same := seen % 12 == month])) >= _LEAST_FOR_A_MONTH:
                usual[:, wanted % 12 == month] = describe(known.values[same])
    return usual


def crps(quantiles: Floats, observed: Floats) -> Floats:
    """The continuous ranked probability score, which is twice the mean quantile loss."""
    miss = observed - quantiles
    return 2 * np.mean(miss * (LEVELS[:, None] - (miss < 0)), axis=0)


def rmse(predicted: Floats, observed: Floats) -> float:
    return float(np.sqrt(np.mean((predicted - observed) ** 2)))


def nse(predicted: Floats, observed: Floats) -> float | None:
    """Nash and Sutcliffe's efficiency. Observations that do not vary have none."""
    return float(1 - rmse(predicted, observed) ** 2 / observed.var()) if np.ptp(observed) else None


def kge(predicted: Floats, observed: Floats) -> float | None:
    """The efficiency of Gupta, Kling and others (2009): correlation, spread and bias together."""
    if not (np.ptp(observed) and np.ptp(predicted) and observed.mean()):
        return None
    correlation = np.corrcoef(predicted, observed)[0, 1]
    ratios = np.array([predicted.std() / observed.std(), predicted.mean() / observed.mean()])
    return float(1 - np.linalg.norm(np.r_[correlation, ratios] - 1))


def highest_tenth(data: xr.Dataset) -> xr.Dataset | None:
    """Chosen by the forecast: choosing by what was observed would fault a perfect one."""
    enough = data.sizes["point"] >= _LEAST_FOR_A_TENTH
    return data.isel(point=(data["mean"] >= data["mean"].quantile(0.9)).values) if enough else None


def scores_of(data: xr.Dataset) -> dict[str, float | None]:
    """From what `compared` gives."""
    mean, observed = data["mean"].values, data["observed"].values
    scores = {
        "count": len(observed),
        "rmse": rmse(mean, observed),
        "bias": float(np.mean(mean - observed)),
        "nse": nse(mean, observed),
        "kge": kge(mean, observed),
        "crps": float(data["crps"].mean()),
        "coverage90": _coverage(data),
    }
    if (high := highest_tenth(data)) is not None:
        scores["coverage90_high"] = _coverage(high)
    if "model_mean" in data:
        scores["model_rmse"] = rmse(data["model_mean"].values, observed)
    if "climatology" in data:
        scores["climatology_rmse"] = rmse(data["climatology"].values, observed)
        scores["climatology_nse"] = nse(data["climatology"].values, observed)
        scores["climatology_crps"] = float(data["climatology_crps"].mean())
    return scores


def _coverage(data: xr.Dataset) -> float:
    return float(((data["p05"] <= data["observed"]) & (data["observed"] <= data["p95"])).mean())
