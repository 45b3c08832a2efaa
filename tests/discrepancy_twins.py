"""A linear reservoir under wrongly measured rain, whose discrepancy is known exactly."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from matching_support import exact_volume
from scipy import linalg, signal

import sounding as sd
from sounding.calibration.matching.driver import in_waves

DAYS, PAST, WINDOW = np.arange(240.0), 160, 10
SIZE, MEMORY, ERROR = 0.3, 5.0, "2%"
_rng = np.random.default_rng(7)
RAIN = _rng.exponential(6, len(DAYS)) * (_rng.random(len(DAYS)) < 0.4) + 0.1
FORCING = xr.Dataset({"rain": ("time", RAIN)}, {"time": DAYS})
PRIOR = sd.Prior(kept=sd.Uniform(0.6, 0.95), share=sd.Uniform(0.2, 1))
SOURCES = {"rain": sd.ForcingNoise("rain", SIZE, MEMORY)}
WINDOWS = sd.Windows(WINDOW)
LOG_COVARIANCE = SIZE**2 * np.exp(-np.abs(DAYS[:, None] - DAYS) / MEMORY)


def flow(kept, share, rain):
    return signal.lfilter([share * (1 - kept)], [1, -kept], rain)


def river(kept, share, rain):
    series = np.array([flow(*run) for run in zip(kept, share, rain, strict=True)])
    return {"flow": xr.DataArray(series, {"time": DAYS}, ("run", "time"), attrs={"units": "mm"})}


def model(windows=WINDOWS):
    return sd.perturbable(sd.Function(river, batch=256), FORCING, windows)


def planted_covariance(kept, share):
    """Of the windows' means, which are linear in the log-normal multipliers."""
    response = linalg.toeplitz(share * (1 - kept) * kept**DAYS, 0 * DAYS) * RAIN
    means = response.reshape(-1, WINDOW, len(DAYS)).mean(axis=1)
    return means @ np.expm1(LOG_COVARIANCE) @ means.T


def world(seed, external=0.0):
    """True inputs, and the past and future observations of a river that had other rain."""
    rng, truth = np.random.default_rng([1, seed]), PRIOR.sample(1, seed + 1000)
    logs = np.linalg.cholesky(LOG_COVARIANCE) @ rng.standard_normal(len(DAYS)) - SIZE**2 / 2
    real = flow(truth["kept"][0], truth["share"][0], RAIN * np.exp(logs)).reshape(-1, WINDOW)
    starts = DAYS[::WINDOW]
    memory = np.linalg.cholesky(np.exp(-np.abs(starts[:, None] - starts) / 30))
    departure = 1 + external * memory @ rng.standard_normal(len(starts))
    seen = {}
    for name, values in {"flow_max": real.max(axis=1), "flow_mean": real.mean(axis=1)}.items():
        noisy = values * departure * (1 + 0.02 * rng.standard_normal(len(starts)))
        seen[name] = xr.DataArray(noisy, {"time": starts})
    past = {name: sd.Observed(v[starts < PAST], ERROR) for name, v in seen.items()}
    return truth, past, {name: v[starts >= PAST] for name, v in seen.items()}


class Twin(NamedTuple):
    survived: bool
    volume: float
    errors: np.ndarray  # Standardised, of every held-out mean and peak.
    checked: bool
    exact_volume: float


def twin(seed, discrepancy=True, external=0.0):
    """One whole analysis. Any `external` discrepancy is planted, and has to be estimated."""
    (truth, past, future), host = world(seed, external), model()
    told = sd.External() if external else sd.External(0)
    measured = sd.MeasuredTargets(host, past, SOURCES, told, seed=seed) if discrepancy else None
    start = sd.Region.of(PRIOR, past, runs=40, waves=2, seed=seed)
    region = in_waves(start, lambda design: sd.evaluate(host, design), None, measured)
    acceptable, found = PRIOR if region.empty else region, None
    if discrepancy and not region.empty:
        found = sd.internal_discrepancy(host, region.propose(6), SOURCES, repeats=40, seed=seed)
    forecast = sd.bayes_linear_forecast(
        host, acceptable, past, found, told, period=(PAST, None), draws=200, seed=seed
    )
    errors = [(future[k] - forecast[k]["mean"]) / forecast[k]["sd"] for k in future]
    checked = all(check.passed for check in forecast.checks)
    exact = exact_volume(region, sd.evaluate(host, PRIOR.design(256, "sobol")))
    return Twin(bool(region.contains(truth)[0]), region.volume, np.ravel(errors), checked, exact)
