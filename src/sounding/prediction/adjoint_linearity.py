"""Whether nonlinear samples bear a linearised band out, and their own band if they do not."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from scipy import stats

from sounding.problem.forecast import gaussian_band
from sounding.typing import Floats

# The bands differ if the mean moves by this many standard deviations, or that by this share.
SHIFT, STRETCH = 0.25, 0.15
# The chance, at any one time, of taking sampling error for a difference.
RISK = 0.05


def compared(band: xr.Dataset, linear: Floats, samples: Floats) -> xr.Dataset:
    """Regress the samples on the linear predictions, whose mean and variance are known exactly.

    The intercept is then the sampled mean, the slope stretches each source's part of the budget,
    and the residuals add one more. The estimates' own errors are counted in that.
    """
    count, sd = len(samples), band["sd"].values
    x = (linear - band["mean"].values) / np.where(sd > 0, sd, 1)
    dx, dy = x - x.mean(axis=0), samples - samples.mean(axis=0)
    squares = np.where(sd > 0, np.sum(dx**2, axis=0), np.inf)
    slope = np.sum(dx * dy, axis=0) / squares
    scatter = np.sum((dy - slope * dx) ** 2, axis=0) / (count - 2)
    mean = samples.mean(axis=0) - slope * x.mean(axis=0)
    of_mean, of_slope = scatter * (1 / count + x.mean(axis=0) ** 2 / squares), scatter / squares
    stretch = np.divide(slope, sd, where=sd > 0, out=np.zeros_like(sd)) ** 2
    parts = {str(k): stretch * band["variance"].sel(source=k).values for k in band["source"].values}
    parts["nonlinearity"] = scatter + of_mean
    sampled = gaussian_band(band["mean"].copy(data=mean), parts)

    chance = stats.t.isf(RISK / 2, count - 2)
    moved = abs(mean - band["mean"].values) > np.maximum(SHIFT * sd, chance * np.sqrt(of_mean))
    change = np.sqrt(slope**2 + scatter) - sd
    # A band is widened on suspicion, but narrowed only on proof.
    limit = np.maximum(STRETCH * sd, (change < 0) * chance * np.sqrt(of_slope))
    differs = bool(((moved | (abs(change) > limit)) & (sd > 0)).any())
    both = {f"linear_{key}": band[key] for key in ("mean", "sd")}
    both |= {f"sampled_{key}": sampled[key] for key in ("mean", "sd")}
    for name, values in {"samples": samples, "linear_samples": linear}.items():
        both[name] = xr.DataArray(values, dims=("sample", "time"), attrs=band["mean"].attrs)
    if differs:
        band = band.drop_dims("source").assign(dict(sampled.items()))
    return band.assign(both).assign_attrs(band="sampled" if differs else "linear")


def verdict(bands: Mapping[str, xr.Dataset]) -> str:
    name, band = next(iter(bands.items()))
    last = {key: band[key].values[-1] for key in band if str(key).endswith(("_mean", "_sd"))}
    ends = [f"{last[f'{k}_mean']:.3g} ± {last[f'{k}_sd']:.2g}" for k in ("sampled", "linear")]
    found = f"They end at {ends[0]} for {name.replace('_', ' ')}, and the linear band at {ends[1]}."
    differing = [k.replace("_", " ") for k, band in bands.items() if band.attrs["band"] != "linear"]
    if not differing:
        return f"{found} The two agree throughout, so the linear band is given."
    limits = f"{SHIFT} standard deviations in the mean, or {STRETCH:.0%} in width"
    given = f"the sampled band is given for {' and '.join(differing)}"
    return f"{found} At some time they differ by over {limits}, so {given}."
