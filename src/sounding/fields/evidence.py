"""Choosing the scales of the prior and of the errors by the evidence: the data's probability.

With the model linearised, the data are Gaussian with covariance C = J Q⁻¹ Jᵀ + R. For α = C⁻¹ y,
the slope of the log evidence is ½ αᵀ ∂C α less its mean over simulated data, and its curvature is
near the average information ½ (∂C α)ᵀ C⁻¹ (∂C α) of restricted maximum likelihood. All that these
need is a few solves with the posterior's Hessian.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from sounding.fields.laplace import Laplace
from sounding.fields.matern import MaternField
from sounding.fields.sparse import dots
from sounding.typing import Floats

# Simulated data sets. They add 1/PROBES to the variance of the estimates.
PROBES = 8
# In a scale's logarithm, for finite differences of the covariances.
NUDGE = 1e-3


class Ascent(NamedTuple):
    """A Newton `step` in the scales' logarithms, the `gain` that it promises, and their `sd`."""

    step: Floats
    gain: float
    sd: Floats


def slope_and_information(gaussian: Laplace) -> tuple[Floats, Floats]:
    """Of the log evidence, with respect to the logarithm of each free scale."""
    problem, fit, rng = gaussian.problem, gaussian.here.fit, np.random.default_rng(0)
    fields = np.column_stack([fit.latent - problem.mean, problem.prior_draws(PROBES, rng)])
    errors = np.column_stack([-fit.residuals, problem.noise.draws(PROBES, rng)])
    on_fields, on_data = _weights(gaussian, fields, errors)
    before = problem.each(MaternField.covariance, on_fields), problem.noise.covariance(on_data)

    slopes, by_fields, by_errors = [], [], []
    for name, value in problem.scales.items():
        nudged = problem.rescaled({name: value * np.exp(NUDGE)})
        fields, errors = np.zeros_like(on_fields), np.zeros_like(on_data)
        if nudged.noise is problem.noise:
            fields = (nudged.each(MaternField.covariance, on_fields) - before[0]) / NUDGE
        else:
            errors = (nudged.noise.covariance(on_data) - before[1]) / NUDGE
        observed, *simulated = dots(fields, on_fields) + dots(errors, on_data)
        slopes.append((observed - np.mean(simulated)) / 2)
        by_fields.append(fields[:, 0])
        by_errors.append(errors[:, 0])

    fields, errors = np.column_stack(by_fields), np.column_stack(by_errors)
    on_fields, on_data = _weights(gaussian, fields, errors)
    information = fields.T @ on_fields + errors.T @ on_data
    return np.array(slopes), (information + information.T) / 4


def _weights(gaussian: Laplace, fields: Floats, errors: Floats) -> tuple[Floats, Floats]:
    """Jᵀα and α, for the data y = J `fields` + `errors`. The large J `fields` is never formed."""
    here = gaussian.here
    missed = gaussian.solve(here.prior(fields) - here.from_data(errors), 1e-3)
    return here.prior(fields - missed), here.weigh(errors + here.to_data(missed))


def ascend(gaussian: Laplace, reach: Floats) -> Ascent:
    """The best step that keeps each scale within its bounds, and its `reach` of where it is."""
    problem = gaussian.problem
    slope, information = slope_and_information(gaussian)
    now = np.log(list(problem.scales.values()))
    usual, doubt, least, most = np.array([problem.free[name] for name in problem.scales]).T
    curvatures, axes = linalg.eigh(information)
    curvature = axes * curvatures.clip(min=0) @ axes.T + np.diag(doubt**-2)
    slope -= (now - np.log(usual)) / doubt**2

    root = linalg.cholesky(curvature)
    bounds = np.maximum(np.log(least) - now, -reach), np.minimum(np.log(most) - now, reach)
    target = linalg.solve_triangular(root, slope, trans="T")
    step = optimize.lsq_linear(root, target, bounds, method="bvls").x
    gain = float(slope @ step - step @ curvature @ step / 2)
    return Ascent(step, gain, np.sqrt(np.diag(linalg.inv(curvature)) * (1 + 1 / PROBES)))
