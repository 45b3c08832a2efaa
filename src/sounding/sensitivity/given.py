"""First-order indices from any ensemble, with no emulator and no special design."""

import numpy as np
import xarray as xr
from scipy import stats

from sounding.ensemble.diagnosis import as_numbers, varied_inputs
from sounding.ensemble.runs import Runs
from sounding.errors import InputError
from sounding.sensitivity import replicates
from sounding.sensitivity.caveats import failures
from sounding.sensitivity.indices import LEVELS, Sensitivity
from sounding.typing import Array, Floats, Ints

_LEAST_RUNS, _GROUPS = 50, 20


def first_order(runs: Runs) -> Sensitivity:
    """Var(E[y | x]) / Var(y) over the runs as they are, from means in slices of each input."""
    good = runs.select(runs.ok)
    if len(good) < _LEAST_RUNS:
        remedy = f"Give at least {_LEAST_RUNS}, or use an emulator"
        raise InputError(f"{len(good)} good runs are too few to slice", remedy)
    if not (names := varied_inputs(good)):
        raise InputError("no input varies among the runs", "Give at least one a range")
    slices = [_slices(good.inputs[name].values) for name in names]
    groups = np.random.default_rng(0).permutation(len(good)) % _GROUPS
    outputs = {}
    for name, output in good.outputs.items():
        values = output.values.reshape(len(good), -1)
        if (values := np.nan_to_num(values - values[0])).any():
            # The last group is empty, so it gives the estimate from all the runs.
            kept = (groups != group for group in range(_GROUPS + 1))
            *without, whole = ([_explained(s[k], values[k]) for s in slices] for k in kept)
            first = replicates.quantiles(np.array(whole), np.array(without))
            coords = {"quantile": list(LEVELS), "input": names}
            outputs[str(name)] = xr.Dataset({"first": (tuple(coords), first)}, coords)
    caveats = [f"{text} The indices describe only the others." for text in failures(runs)]
    return Sensitivity(outputs, f"First-order indices from {len(good):,} runs.", (), caveats)


def _slices(values: Array) -> Ints:
    codes, count = np.unique(as_numbers(values), return_inverse=True)[1], int(len(values) ** 0.5)
    if values.dtype.kind not in "fiu" or codes.max() < count:
        return codes
    return (stats.rankdata(codes, "min") - 1).astype(int) * count // len(codes)


def _explained(slices: Ints, values: Floats) -> float:
    """The adjusted R², which takes out what slices would explain by chance."""
    counts = np.bincount(slices)
    sums = np.zeros((len(counts), values.shape[1]))
    np.add.at(sums, slices, values)
    residuals = values - sums[slices] / counts[slices, None]
    within = (residuals**2).sum() / max(len(values) - np.count_nonzero(counts), 1)
    whole = values.var(axis=0, ddof=1).sum()
    return float(1 - within / whole) if whole else 0.0
