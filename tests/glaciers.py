"""Small glaciers, and observations of them, that several tests share."""

import numpy as np
import xarray as xr
from scipy import stats

import sounding as sd
from sounding.models.ice import Boundary, Glacier


def jittered(size, squares, seed=0):
    """A rectangle whose inner nodes are moved, so that no symmetry hides an error."""
    mesh = sd.Mesh.rectangle(size, squares)
    shift = np.random.default_rng(seed).uniform(-0.2, 0.2, mesh.points.shape)
    shift[mesh.boundary_edges] = 0
    return sd.Mesh(mesh.points + shift * np.divide(size, squares), mesh.triangles)


def channel_boundary(mesh, end=Boundary.FRONT):
    """Fixed at x = 0, with free-slip walls."""
    x = mesh.points[mesh.boundary_edges, 0]
    kinds = [(x == 0).all(axis=1), (x == x.max()).all(axis=1)]
    return np.select(kinds, [Boundary.FIXED, end], Boundary.FREE_SLIP)


def marine_stream():
    """A stream that goes afloat, with a slanting grounding line and a front."""
    mesh = jittered((40e3, 16e3), (12, 5))
    x, y = mesh.points.T
    bed = -450 - 0.004 * x + 60 * np.cos(y / 4e3)
    thickness = mesh.to_cells(1000 - 0.014 * x)
    return Glacier(mesh, bed, thickness, [300.0, 0.0], channel_boundary(mesh))


def at_points(points, values, error, name="velocity"):
    coords = {"x": ("point", points[:, 0]), "y": ("point", points[:, 1])}
    labelled = xr.DataArray(values, coords, ("point", "component")[: values.ndim])
    return sd.Observations(**{name: sd.Observed(labelled, error)})


def synthetic(model, truth, noise, rng, count=150):
    """Points on the mesh, and the model's solution there with independent noise."""
    points = rng.uniform(0.01, 0.99, (count, 2)) * model.mesh.points.max(axis=0)
    exact = model.mesh.interpolation(points) @ model(**truth)[model.steady.unknown].values
    return points, exact + noise * rng.standard_normal(exact.shape)


def draw(prior, seed):
    return {name: values[0] for name, values in prior.sample(1, seed).items()}


def covers(errors, risk=1e-3):
    """Whether standardised errors pass for standard normal. Sound code fails at about `risk`."""
    inside = stats.binomtest(int(np.sum(np.abs(errors) < 1.96)), len(errors), 0.95)
    low, high = stats.chi2.interval(1 - risk, len(errors))
    return inside.pvalue > risk and low < errors @ errors < high


def order(sizes, errors):
    """The slope of a log-log fit."""
    return np.polyfit(np.log(sizes), np.log(errors), 1)[0]
