"""The Terrestrial Ecosystem Model: monthly carbon, nitrogen and water."""

from sounding.io.flux import read_flux
from sounding.models.tem.equilibrium import equilibrium
from sounding.models.tem.model import TEM
from sounding.models.tem.towers import observations_of
from sounding.models.tem.weather import forcing_of

__all__ = ["TEM", "equilibrium", "forcing_of", "observations_of", "read_flux"]
