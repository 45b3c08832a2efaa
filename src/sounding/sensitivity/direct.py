"""Sobol indices of a quick model, by the estimators of Saltelli (2010) and Jansen (1999)."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from sounding import progress
from sounding.problem.prior import Prior
from sounding.sensitivity import replicates
from sounding.sensitivity.indices import LEVELS, by_element
from sounding.typing import Floats


def direct_indices(
    model: Callable[..., Any], prior: Prior, samples: int, seed: int
) -> dict[str, xr.Dataset] | None:
    """None if a run fails, because leaving out its pairs would bias the indices."""
    names = replicates.uncertain_inputs(prior)
    variances = defaultdict(list)
    with progress.bar("indices", replicates.REPLICATES) as advance:
        for normal in replicates.normal_replicates(2 * len(names), samples, seed):
            a, b = np.split(normal, 2, axis=1)
            mixed = [np.where(swapped, b, a) for swapped in np.eye(len(names), dtype=bool)]
            columns = prior.from_normal(np.vstack([a, b, *mixed]))
            runs, outputs = replicates.outputs_at(model, columns, len(names) + 2)
            if not runs.ok.all():
                return None
            for name, values in outputs.items():
                variances[name].append(_variances(values))
            advance()
    return {
        name: _labelled(np.array(parts), names, runs.outputs[name])
        for name, parts in variances.items()
        if np.nansum(parts) > 0
    }


def _variances(values: Floats) -> Floats:
    """The whole variance, then each first-order one, then each total."""
    values = values - values[0, 0]  # So that a constant has no variance at all.
    a, b, mixed = values[0], values[1], values[2:]
    change = mixed - a
    first = ((b - values[:2].mean(axis=(0, 1))) * change).mean(axis=1)
    return np.vstack([values[:2].var(axis=(0, 1)), first, (change**2).mean(axis=1) / 2])


def _labelled(variances: Floats, names: list[str], output: xr.DataArray) -> xr.Dataset:
    whole = replicates.quantiles(*replicates.ratios(np.nansum(variances, axis=2)))
    first, total = np.split(whole, 2, axis=1)
    dims, coords = ("quantile", "input"), {"quantile": list(LEVELS), "input": names}
    data = xr.Dataset({"first": (dims, first), "total": (dims, total)}, coords)
    if output.ndim == 1:
        return data
    return data.merge(by_element(replicates.quantiles(*replicates.ratios(variances)), output))
