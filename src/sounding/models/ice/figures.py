"""How a forecast leaves the ice."""

from dataclasses import replace

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from sounding.fields.atlas import Atlas, signed
from sounding.models.ice.glacier import Glacier
from sounding.problem.forecast import Forecast
from sounding.typing import Floats


def plot_change(glacier: Glacier, forecast: Forecast) -> Figure:
    """The change in thickness and speed, with the final grounding line in black."""
    end = forecast.final_state
    later = replace(glacier, thickness=end["thickness"].values)
    atlas = Atlas(end.assign(outline=glacier.outline))
    figure, axes = atlas.panels(1, 2)
    speed, start = (_speed(velocity) for velocity in (end["velocity"], end["velocity_start"]))
    changes = {
        ("change in thickness", "m"): later.thickness - glacier.thickness,
        ("change in speed", "m year-1"): speed - start,
    }
    for axis, ((title, unit), change) in zip(axes, changes.items(), strict=True):
        image = atlas.image(change)
        atlas.draw(axis, image, title, unit, **signed(image, decades=1))
        atlas.contour(axis, later.outline.values, colors="black", linewidths=0.6)
    return figure


def _speed(velocity: xr.DataArray) -> Floats:
    return np.linalg.norm(velocity.values, axis=1)
