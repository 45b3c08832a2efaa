"""Choosing how to push a posterior through a simulator."""

import inspect
from collections.abc import Mapping
from typing import Any

from sounding.calibration.laplace import LaplacePosterior
from sounding.errors import InputError, suggest
from sounding.fields.pde import PDE
from sounding.prediction.adjoint import adjoint_forecast
from sounding.prediction.propagation import propagate
from sounding.problem.forecast import Forecast
from sounding.problem.posterior import Posterior
from sounding.problem.prior import Prior


def forecast(
    simulator: Any, posterior: Posterior | Mapping[str, Posterior], **options: Any
) -> Forecast:
    """The simulator's quantities through time, with their bands. `options` go to the method.

    Several structures are combined if simulators and posteriors are both given by name.
    """
    if isinstance(simulator, PDE):
        if not isinstance(posterior, LaplacePosterior):
            raise InputError("a PDE is forecast from its Laplace posterior", "Give that")
        return adjoint_forecast(simulator, posterior, **options)
    known = list(inspect.signature(propagate).parameters)[2:]
    for key in options.keys() - known:
        raise InputError(f"a forecast has no option '{key}'", suggest(key, known))
    simulators, posteriors = _by_name(simulator), _by_name(posterior)
    if not simulators or simulators.keys() != posteriors.keys():
        raise InputError("the simulators and posteriors do not pair up", "Give them the same names")
    return propagate(simulators, posteriors, **options)


def _by_name(given: Any) -> Mapping[str, Any]:
    return given if isinstance(given, Mapping) and not isinstance(given, Prior) else {"": given}
