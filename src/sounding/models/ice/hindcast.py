"""Observed thinning, and scores of a forecast's first years against what then happened.

Each band is centred on the most probable run. Its variance is the nonlinear samples' mean squared
departure from that, plus the observations' own.
"""

from functools import partial

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from scipy import sparse, stats

from sounding import plotting
from sounding.errors import InputError
from sounding.fields.atlas import Atlas, signed
from sounding.fields.blocks import squares
from sounding.io.maps import File
from sounding.models.ice.glacier import Glacier
from sounding.models.ice.sampling import read_map
from sounding.problem.forecast import Forecast, gaussian_band
from sounding.problem.observations import Observed
from sounding.problem.scores import compared
from sounding.typing import Floats

NAMES = ("dhdt", "dh_dt", "sec", "tendency_of_land_ice_thickness")
# In m/yr: the error of satellite altimetry, and the most that any ice sheet thins on the whole.
ALTIMETRY, FASTEST = 0.1, 50
# The model's first rate of thinning is out by about this share of the ice that crosses a cell.
DISCREPANCY = 0.01


def read_thinning(
    path: File, glacier: Glacier, *, variable: str | None = None, error: float = ALTIMETRY
) -> Observed:
    """From a map of dh/dt, which is negative where ice thins. Only grounded cells are observed."""
    rate = -read_map(path, glacier, variable=variable, quantity="rate", names=NAMES, gaps=True)
    mesh, used = glacier.mesh, np.isfinite(rate) & (glacier.height_above_flotation > 0)
    if not used.any() or np.median(np.abs(rate[used])) > FASTEST:
        problem = "it has no plausible rate on grounded ice"
        raise InputError(problem, "Check its units, and the region", file=path)
    speed = np.linalg.norm(mesh.to_cells(glacier.velocity), axis=1)
    turnover = speed * glacier.thickness / np.sqrt(mesh.areas)
    coords = {k: ("point", v) for k, v in zip("xy", mesh.centroids[used].T, strict=True)}
    values = xr.DataArray(rate[used], coords, "point", attrs={"units": "m year-1"})
    return Observed(values, error, DISCREPANCY * turnover[used])


def score_thinning(
    glacier: Glacier, forecast: Forecast, observed: Observed, years: float, footprint: float = 10e3
) -> xr.Dataset:
    """The mean rate over the first `years`, averaged over squares of side `footprint`."""
    state, values = _state_at(forecast, years), observed.values
    points = np.column_stack([values["x"], values["y"]])
    cells, square = glacier.mesh.locate(points), squares(observed, footprint)
    weights = sparse.csr_array((glacier.mesh.areas[cells], (square, np.arange(len(cells)))))
    area = weights.sum(axis=1)
    mean = sparse.diags_array(1 / area) @ weights

    def rate(prefix: str) -> Floats:
        lost = state[f"{prefix}thickness_start"] - state[f"{prefix}thickness_at"]
        return mean @ lost.values.T[cells] / years

    error = mean @ (values * 0 if observed.error is None else observed.error).values
    scored = _scored(rate(""), rate("sample_"), error, mean @ values.values)
    x, y = (mean @ points).T
    scored = scored.assign(area=("point", area, {"units": "m2"})).assign_attrs(footprint=footprint)
    return scored.assign_coords(x=("point", x), y=("point", y))


def score_velocity(
    glacier: Glacier, forecast: Forecast, observed: Observed, years: float, discrepancy: Floats
) -> xr.Dataset:
    """The velocity after `years`. `discrepancy`, at the nodes, is the calibration's whole error."""
    state, values = _state_at(forecast, years), observed.values
    at_points = glacier.mesh.interpolation(np.column_stack([values["x"], values["y"]]))
    both = sparse.kron(at_points, sparse.eye_array(2), "csr")
    samples = both @ state["sample_velocity_at"].values.reshape(state.sizes["sample"], -1).T
    stated = (observed.discrepancy if observed.error is None else observed.error).values.ravel()
    error = np.hypot(stated, (at_points @ discrepancy).repeat(2))
    mean = both @ state["velocity_at"].values.ravel()
    scored = _scored(mean, samples, error, values.values.ravel())
    return scored.assign(unchanged=("point", both @ state["velocity_start"].values.ravel()))


def _state_at(forecast: Forecast, years: float) -> xr.Dataset:
    state = forecast.final_state
    if "sample_thickness_at" not in state or not np.isclose(state["state_time"], years).any():
        remedy = f"Forecast with `samples`, and with states_at=[{years:g}]"
        raise InputError("the forecast has no samples of that year", remedy)
    return state.sel(state_time=years, method="nearest")


def _scored(mean: Floats, samples: Floats, error: Floats, observed: Floats) -> xr.Dataset:
    few = (stats.t.ppf(0.95, samples.shape[1]) / stats.norm.ppf(0.95)) ** 2
    spread = few * np.mean((samples - mean[:, None]) ** 2, axis=1)
    centre = xr.DataArray(mean, {"datum": np.arange(len(mean))}, attrs={"units": "m year-1"})
    band = gaussian_band(centre, {"model": spread, "observation": error**2})
    return compared("hindcast", band, Observed(centre.copy(data=observed)))


def plot_thinning(glacier: Glacier, scored: xr.Dataset) -> Figure:
    """Observed and hindcast rates as maps, where the band missed, and one against the other."""
    atlas = Atlas(glacier.mesh.attach(xr.Dataset({"outline": glacier.outline})))
    figure, (*maps, last) = atlas.panels(2, 2)
    side = scored.attrs["footprint"]
    centres = (np.column_stack([scored["x"], scored["y"]]) // side + 0.5) * side
    image = partial(atlas.squares, centres, side)
    observed, mean = scored["observed"].values, scored["mean"].values
    shown = {"observed thinning": observed, "hindcast thinning": mean}
    style = signed(observed, decades=1)
    for axis, (title, values) in zip(maps, shown.items(), strict=False):
        atlas.draw(axis, image(values), title, "m year-1", **style)
    misses = image((mean - observed) / scored["sd"].values)
    style = {"cmap": "RdBu_r", "vmin": -4, "vmax": 4}
    atlas.draw(maps[2], misses, "hindcast less observed", "standard deviations", **style)
    last.axline((0, 0), slope=1, linestyle=":", color=plotting.GREY)
    last.plot(observed, mean, ".", color=plotting.BLUE, alpha=0.4)
    last.set(xlabel="observed thinning (m/year)", ylabel="hindcast thinning (m/year)")
    return figure
