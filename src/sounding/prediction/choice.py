"""Choosing how to push a posterior through a simulator."""

from typing import Any

from sounding.calibration.laplace import LaplacePosterior
from sounding.errors import InputError
from sounding.fields.pde import PDE
from sounding.prediction.adjoint import adjoint_forecast
from sounding.problem.forecast import Forecast
from sounding.problem.posterior import Posterior
from sounding.problem.simulator import Simulator


def forecast(simulator: Simulator, posterior: Posterior, **options: Any) -> Forecast:
    """The simulator's quantities through time, with their bands. `options` go to the method."""
    if not (isinstance(simulator, PDE) and isinstance(posterior, LaplacePosterior)):
        raise InputError("only a PDE's Laplace posterior can be forecast", "Give both")
    return adjoint_forecast(simulator, posterior, **options)
