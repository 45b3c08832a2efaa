"""What a tower says about TEM, with each measurement counted once."""

from collections.abc import Collection

import xarray as xr

from sounding.errors import InputError
from sounding.io.flux import require
from sounding.io.flux_columns import CARBON
from sounding.problem.error_model import ErrorModel
from sounding.problem.observations import Observations, Observed

FLUXES = (*CARBON, "et")
# A model's errors last for a season, return each year, and are shared between the fluxes.
ERRORS = ErrorModel(memory=4)


def independent(available: Collection[str]) -> list[str]:
    """The fluxes to fit. A tower measures NEE, and infers one split of it, which is two numbers."""
    carbon = [name for name in CARBON if name in available][:2]
    return carbon + ["et"] * ("et" in available)


def require_independent(fitted: Collection[str], remedy: str = "Fit two of them") -> None:
    if set(CARBON) <= set(fitted):
        problem = "gpp, reco and nee are not three measurements, since nee = reco - gpp"
        raise InputError(problem, remedy)


def observations_of(tower: xr.Dataset, fit: Collection[str] | None = None) -> Observations:
    """By default NEE, GPP and evapotranspiration, as far as the tower has them."""
    fit = fit or independent([name for name in FLUXES if name in tower and tower[name].count()])
    require(tower, list(fit) or ["nee"])
    require_independent(fit)
    return Observations(**{name: Observed(tower[name], model=ERRORS) for name in fit})
