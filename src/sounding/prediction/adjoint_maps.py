"""Maps of what a forecast depends on, and of where to measure next."""

import numpy as np
import xarray as xr

from sounding.calibration.laplace import LaplacePosterior
from sounding.fields.influence import Influence
from sounding.typing import Floats


def sensitivity_maps(
    posterior: LaplacePosterior, slopes: Floats, times: xr.DataArray, unit: str
) -> xr.Dataset:
    """Derivatives for each unit of area, which do not depend on the size of the cells."""
    problem, maps = (
        posterior.problem,
        xr.Dataset(coords={"map_time": times.rename(time="map_time")}),
    )
    for name, part in problem.split(slopes).items():
        density = (part.T / problem.fields[name].node_areas)[:, problem.nodal.index]
        units = f"{unit} m-2 ({problem.pde.units.get(name, '1')})-1"
        maps[f"{name}_sensitivity"] = (("map_time", "node"), density, {"units": units})
    return maps


def survey_maps(posterior: LaplacePosterior, influence: Influence, unit: str) -> xr.Dataset:
    """For the last time: the response to each observation, and the worth of a new one at each node.

    The new one measures every component, with an error of its own as large as the data's there.
    It removes the variance cᵀ(S + e²I)⁻¹c, where S is the solution's posterior covariance there,
    and c is its covariance with the quantity.
    """
    problem, here = posterior.problem, posterior.gaussian.here
    data, measured = problem.data.main, problem.pde.units.get(problem.unknown, "1")
    response = influence.on_data[: data.count, -1] / data.sd
    maps = xr.Dataset({"observation_response": data.labelled(response, f"{unit} ({measured})-1")})
    if (spread := posterior.known_covariance) is None:
        return maps
    error = data.to_nodes(posterior.widening[: data.count] * data.sd)[problem.nodal.index]
    shared = problem.equation.space.basis @ here.tangent(influence.shift[:, -1])
    shared = shared.reshape(len(error), -1, 1)
    spread = spread + error[:, None, None] ** 2 * np.eye(data.components)
    removed = np.sum(shared * np.linalg.solve(spread, shared), axis=(1, 2))
    return maps.assign(measurement_worth=("node", removed, {"units": f"({unit})2"}))
