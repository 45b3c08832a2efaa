"""The canopy's Sobol indices by brute force: Gauss quadrature over all seven inputs at once."""

from functools import reduce

import numpy as np

from sounding.models.canopy import Canopy, published_prior

NODES = {
    "chlorophyll": 19,
    "water_fraction": 5,
    "thickness": 6,
    "lignin": 4,
    "protein": 3,
    "lai": 21,
    "soil": 4,
}


def brute_force(extra=0):
    """Indices by (band, input, kind). `extra` nodes for each input show whether they converge."""
    model, prior, points, weights = Canopy(), published_prior(), [], []
    for name, count in NODES.items():
        (x, w), (low, high) = np.polynomial.legendre.leggauss(count + extra), prior[name].support()
        points.append(low + (high - low) * (x + 1) / 2)
        weights.append(w / 2)
    grid = model.reflectance(**dict(zip(NODES, np.ix_(*points), strict=True)))
    mass, indices = reduce(np.multiply, np.ix_(*weights)), {}
    for band, y in zip(model.bands, np.moveaxis(grid, -1, 0), strict=True):
        y = y - (mass * y).sum()

        def explained(averaged, y=y):
            means = (mass * y).sum(averaged, keepdims=True) / mass.sum(averaged, keepdims=True)
            return (mass * means**2).sum() / (mass * y**2).sum()

        for axis, name in enumerate(NODES):
            indices[band, name, "first"] = explained(tuple(set(range(y.ndim)) - {axis}))
            indices[band, name, "total"] = 1 - explained(axis)
    return indices


def compared(found, exact):
    """The share of indices above 0.005 that lie in their intervals, and the worst error of all."""
    low, median, high = np.transpose([found[band][name][kind] for band, name, kind in exact])
    truth = np.array(list(exact.values()))
    return ((low <= truth) & (truth <= high))[truth > 0.005].mean(), np.abs(median - truth).max()
