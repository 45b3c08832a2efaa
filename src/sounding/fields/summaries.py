"""What a Laplace posterior says of its fields, of its fit, and of data that it has not seen."""

from collections.abc import Iterable

import numpy as np
import xarray as xr
from scipy import sparse

from sounding.fields.inverse import Fit, InverseProblem
from sounding.fields.laplace import Laplace
from sounding.fields.noise import CorrelatedNoise
from sounding.fields.point_data import PointData
from sounding.fields.scales import scales_of
from sounding.problem.forecast import gaussian_band
from sounding.problem.observations import Observed
from sounding.typing import Floats


def describe_fit(problem: InverseProblem, fit: Fit, widening: Floats) -> xr.Dataset:
    """The fields, the solution and its residuals. `widening` is each error over the stated one."""
    data, label, unknown = problem.data.main, problem.pde.label, problem.unknown
    fields = problem.values(fit.latent) | {unknown: fit.state[unknown]}
    summary = xr.Dataset({name: label(name, values) for name, values in fields.items()})
    for name, field in problem.fields.items():
        departure = np.abs(problem.split(fit.latent)[name] - field.mean).max() / field.sd
        summary[name].attrs |= {"prior": field.describe(), "greatest_departure": departure}
    unit = summary[unknown].attrs["units"]
    residuals, widening = fit.residuals[: data.count], widening[: data.count]
    summary["observed"] = data.labelled(data.values, unit)
    summary["modelled"] = data.labelled(data.values + data.sd * residuals, unit)
    summary["residual"] = data.labelled(residuals / widening, "1")
    error = data.to_nodes(widening * data.sd)[problem.nodal.index]
    summary["whole_error"] = ("node", error, {"units": unit})
    attrs = {"solution": unknown, "error_scale": np.median(widening), "errors": problem.errors}
    return summary.assign_coords(field=list(problem.fields)).assign_attrs(attrs)


def describe_spread(gaussian: Laplace, deviations: Iterable[Floats]) -> xr.Dataset:
    """Each field's standard deviation, and the covariance of the solution's components."""
    problem, here, count, products = gaussian.problem, gaussian.here, 0, 0.0
    mode, nodes = problem.values(here.fit.latent), len(problem.pde.mesh.points)
    squares = dict.fromkeys(mode, 0.0)
    for batch in deviations:
        values = problem.values(here.fit.latent[:, None] + batch)
        squares = {k: squares[k] + np.sum((values[k] - mode[k]) ** 2, axis=0) for k in mode}
        change = problem.equation.space.basis @ here.tangent(batch)
        change = change.reshape(nodes, -1, batch.shape[1])
        count, products = count + batch.shape[1], products + change @ change.mT
    unit = f"({problem.pde.units.get(problem.unknown, '1')})2"
    covariance = ("node", "row", "column"), products / count, {"units": unit}
    found = xr.Dataset({"solution_covariance": covariance})
    for name, total in squares.items():
        spread = problem.pde.label(name, np.sqrt(total / count))
        found[f"{name}_sd"] = spread.assign_attrs(long_name=f"standard deviation of {name}")
    return found


def predictive(
    gaussian: Laplace, observed: Observed, deviations: Iterable[Floats], seed: int
) -> xr.Dataset:
    """A band along `datum`. New data share in the smooth error of the old ones near them."""
    problem, here, noise = gaussian.problem, gaussian.here, gaussian.problem.noise
    new, rng = PointData(problem.unknown, observed, problem.pde), np.random.default_rng([seed, 1])
    changes = here.tangent(np.hstack([*deviations]))
    misses = new.operator @ (problem.equation.space.basis @ changes)
    mean = new.operator @ here.fit.state[problem.unknown].ravel()
    independent = np.full(new.count, here.scale**2)
    if isinstance(noise, CorrelatedNoise):
        shape, scales = noise.shapes[problem.unknown], scales_of(problem.unknown, problem.scales)
        independent = shape.independent(new, scales)
        loading = sparse.diags_array(new.sd) @ shape.loading(new, scales)
        own = slice(loading.shape[1])
        mean -= loading @ noise.smooth(here.fit.residuals)[own]
        # Matheron's rule: a prior draw, corrected by how far it misses the old data.
        fields = noise.field_draws(changes.shape[1], rng)
        missed = noise.draws(changes.shape[1], rng, fields) + problem.data.whitened @ changes
        misses += loading @ (fields - noise.smooth(missed))[own]
    attrs = {"units": problem.pde.units.get(problem.unknown, "1")}
    sources = {"calibration": np.mean(misses**2, axis=1), "observation": independent * new.sd**2}
    band = gaussian_band(xr.DataArray(mean, {"datum": np.arange(new.count)}, attrs=attrs), sources)
    return band.assign(observed=band["mean"].copy(data=new.values))
