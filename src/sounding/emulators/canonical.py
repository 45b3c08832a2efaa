"""The runs as an emulator takes them."""

import numpy as np

from sounding.ensemble.diagnosis import as_numbers
from sounding.ensemble.runs import Runs


def canonical(runs: Runs, most: int) -> Runs:
    """Up to `most` of the runs, sorted so that a table's order cannot change a result.

    Exact copies are dropped: a copy would predict its twin, and flatter the cross-validation.
    """
    inputs = [as_numbers(column.values) for column in runs.inputs.values() if column.ndim == 1]
    outputs = [np.nansum(y.values, axis=tuple(range(1, y.ndim))) for y in runs.outputs.values()]
    _, rows = np.unique(np.column_stack([*inputs, *outputs, runs.ok]), axis=0, return_index=True)
    return runs.select(rows[np.sort(np.random.default_rng(0).permutation(len(rows))[:most])])
