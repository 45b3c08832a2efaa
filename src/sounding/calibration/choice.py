"""Choosing a method of calibration from what the simulator offers."""

from typing import Any

from sounding.calibration.laplace import laplace
from sounding.errors import InputError
from sounding.fields.pde import PDE
from sounding.problem.observations import Observations
from sounding.problem.posterior import Posterior
from sounding.problem.prior import Prior
from sounding.problem.simulator import Simulator


def calibrate(
    simulator: Simulator, prior: Prior, observations: Observations, **options: Any
) -> Posterior:
    """What the observations say about the prior's unknowns. `options` go to the method."""
    if not isinstance(simulator, PDE):
        raise InputError("only a PDE with unknown fields can be calibrated", "Give one")
    return laplace(simulator, prior, observations, **options)
