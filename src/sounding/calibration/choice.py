"""Choosing a method of calibration from what the simulator offers."""

from typing import Any

from sounding.calibration.laplace import laplace
from sounding.errors import InputError, suggest
from sounding.fields.pde import PDE
from sounding.problem.observations import Observations
from sounding.problem.posterior import Posterior
from sounding.problem.prior import Prior
from sounding.problem.simulator import Simulator

METHODS = ("auto", "variational")


def calibrate(
    simulator: Simulator,
    prior: Prior,
    observations: Observations,
    method: str = "auto",
    **options: Any,
) -> Posterior:
    """What the observations say about the prior's unknowns. `options` go to the method."""
    if method not in METHODS:
        raise InputError(f"unknown method '{method}'", suggest(method, METHODS))
    if not isinstance(simulator, PDE):
        raise InputError("only a PDE with unknown fields can be calibrated", "Give one")
    return laplace(simulator, prior, observations, **options)
