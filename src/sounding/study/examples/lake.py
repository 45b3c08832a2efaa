"""A lake that a storm fills and a weir drains."""

import numpy as np
import pandas as pd

CATCHMENT = 80e6  # m2
DAM = 2.0  # m above the weir


def lake(area: float, width: float, runoff: float) -> dict[str, pd.Series]:
    """Hourly outflow (m3/s), from the lake's area (km2), its weir's width (m) and runoff."""
    level, outflow = 0.0, []
    for rain in np.loadtxt("rain.txt"):
        inflow = runoff * CATCHMENT * rain / 1000 / 3600
        for _ in range(60):
            level += 60 * (inflow - 1.7 * width * level**1.5) / (area * 1e6)
        if level > DAM:
            raise ValueError("the lake overtops its dam")
        outflow.append(1.7 * width * level**1.5)
    return {"outflow": pd.Series(outflow, pd.RangeIndex(1, len(outflow) + 1, name="hour"))}
