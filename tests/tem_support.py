"""The four towers, the equilibria expected at them, and twin experiments for TEM."""

from functools import cache
from typing import NamedTuple

import numpy as np

import sounding as sd
from sounding.models.tem import TEM, equilibrium, forcing_of, read_flux
from sounding.study.examples.tem import weather


class Tower(NamedTuple):
    files: str
    vegetation: str
    texture: float
    years: tuple[int, int, int]  # The first, the last of calibration, and the last.

    def paths(self, data):
        return [data.resolve() / "data" / "flux" / name for name in self.files.split()]


_FLUXNET = "FLX_{}_FLUXNET2015_SUBSET_{}_1-4.csv".format
_HOWLAND = "US-Ho1_monthly_climate.csv US-Ho1_daily_carbon_uptake.csv"
TOWERS = {
    "US-Ho1": Tower(_HOWLAND, "conifer", 0.45, (1996, 2007, 2013)),
    "US-Ha1": Tower(_FLUXNET("US-Ha1", "MM_1991-2012"), "deciduous", 0.35, (1992, 2005, 2012)),
    "US-MMS": Tower(_FLUXNET("US-MMS", "DD_1999-2014"), "deciduous", 0.65, (1999, 2009, 2014)),
    "US-Var": Tower(_FLUXNET("US-Var", "DD_2000-2014"), "grassland", 0.70, (2001, 2009, 2014)),
}

# From a separate implementation of the published equations: annual sums, then pools.
_SUMS = ("potential_gpp", "gpp", "npp", "nitrogen_uptake", "pet", "et")
_POOLS = ("vegetation_carbon", "soil_carbon", "available_nitrogen")
EQUILIBRIA = {
    site: dict(zip(_SUMS + _POOLS, values, strict=True))
    for site, values in {
        "US-Ha1": (1881, 1416, 680, 8.38, 669, 667, 16282, 8094, 2.15),
        "US-Ho1": (1230, 899, 457, 3.59, 579, 577, 10630, 7531, 1.24),
        "US-MMS": (2173, 1861, 1038, 12.81, 995, 934, 24870, 10642, 1.30),
        "US-Var": (1588, 611, 279, 4.84, 1456, 431, 440, 3341, 0.38),
    }.items()
}


def balance(data, site):
    tower = TOWERS[site]
    first, last, _ = tower.years
    months = read_flux(tower.paths(data)).sel(time=slice(str(first), str(last)))
    model = TEM(
        forcing=forcing_of(months, co2=369.5 + 1.9 * (first - 2000)),
        vegetation=tower.vegetation,
        texture=tower.texture,
        extended=False,
        freeze_thaw=False,
        substeps=16,
    )
    year = equilibrium(model)
    sums = {name: float(year[name] @ year["days"]) for name in _SUMS}
    return sums | {name: float(year[name][-1]) for name in _POOLS}


@cache
def forest(years):
    """One model for many tests, so that it compiles once."""
    return TEM(forcing=forcing_of(weather(years)), vegetation="deciduous")


def twin(seed, years, unknowns=None):
    """A truth from the prior, seen with known, independent errors."""
    model, rng = forest(years), np.random.default_rng([seed, 1])
    prior = sd.Prior(**{k: v for k, v in model.prior().items() if not unknowns or k in unknowns})
    truth = {name: float(values[0]) for name, values in prior.sample(1, seed).items()}
    exact, errors = model(**truth), {"nee": 0.8, "gpp": 1.0, "et": 0.3}
    noisy = {n: exact[n] + sd_ * rng.standard_normal(12 * years) for n, sd_ in errors.items()}
    observations = {name: sd.Observed(noisy[name], errors[name]) for name in errors}
    return model, prior, truth, sd.Observations(**observations)
