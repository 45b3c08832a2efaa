"""A region in numbers."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from sounding.problem.checks import with_checks

if TYPE_CHECKING:
    from sounding.calibration.matching.region import Region

_SHARES = {"low": 0, "p05": 0.05, "p50": 0.5, "p95": 0.95, "high": 1}


def summary(region: "Region") -> xr.Dataset:
    space = region.cuts.space
    values = pd.DataFrame(dict(space.design(region.cuts.population.points)))
    values = values[space.names].select_dtypes("number").astype(float)
    table = {"mean": values.mean(), "sd": values.std()}
    table |= {name: values.quantile(share) for name, share in _SHARES.items()}
    columns = {name: ("parameter", column.to_numpy()) for name, column in table.items()}
    data = xr.Dataset(columns, {"parameter": np.array(values.columns, str)})
    return with_checks(data.assign_attrs(method="history-matching"), region.checks)


def history(region: "Region") -> pd.DataFrame:
    counts = {"runs": 1, "failed": ~region.runs.ok, "matching": region.matching}
    table = pd.DataFrame(counts).groupby(region.runs.records["wave"].values).sum()
    table = table.loc[1 : len(region.waves)].rename_axis("wave")
    table[["volume", "error"]] = region.cuts.volumes
    return table.assign(targets=[len(wave.targets) for wave in region.waves])
