"""What is believed about TEM's inputs before a tower is seen. The ranges are Sounding's own."""

from collections.abc import Mapping

import numpy as np

from sounding.errors import InputError
from sounding.problem.distributions import Distribution, LogNormal, Normal, Truncated, Uniform
from sounding.problem.prior import Prior, Unknown

# These describe a place, not a kind of vegetation, so sites calibrated together do not share them.
LOCAL = ("vegetation_carbon_0", "soil_carbon_0", "rootz")

_SHARES = "texture minleaf moistopt soil_lag diffuse drought_gpp drought_decay"
_POSITIVE = (
    "cmax ki kc cfall kdc rhq10 lcclnc nmax nfall cneven cnsoil c2nmin kn1 kn2 rootz kleafc "
    "evaporation_scale vegetation_carbon_0 soil_carbon_0 vegetation_cn_0 soil_cn_0"
)


def require_possible(name: str, unknown: Unknown) -> None:
    """Refuse a prior with more than a thousandth of its weight where the equations mean nothing."""
    low, high = unknown.from_normal(np.repeat([[-3.09], [3.09]], unknown.size, axis=1))
    if name in _SHARES.split() and not 0 <= low <= high <= 1:
        raise InputError("is a share", "Keep its range within 0 and 1")
    if name in _POSITIVE.split() and low <= 0:
        raise InputError("must be positive", "Keep its range above 0")


def default_prior(vegetation: str, defaults: Mapping[str, float], nitrogen: bool = True) -> Prior:
    def times(name: str, shift: float, factor: float, unit: str = "") -> Distribution:
        return LogNormal(shift * defaults[name], factor, unit=unit)

    def plus(name: str, shift: float, sd: float, unit: str = "") -> Distribution:
        return Normal(defaults[name] + shift, sd, unit=unit)

    evergreen = vegetation in ("conifer", "boreal")
    coolest_optimum = defaults["toptmin"] - 8
    unknowns = {
        "cmax": times("cmax", 1, 1.5, "g C m-2 month-1"),
        "ki": LogNormal(100, 2, unit="cal cm-2 day-1"),
        "kc": LogNormal(300, 1.6, unit="ppm"),
        "tmin": Truncated(plus("tmin", -3, 2.5, "degC"), high=coolest_optimum - 1),
        "toptmin": Truncated(
            plus("toptmin", -1, 2.5, "degC"), coolest_optimum, defaults["toptmax"]
        ),
        "aleaf": Truncated(Normal(0.65 if evergreen else 1.25, 0.4), low=0),
        "bleaf": Uniform(0, 0.9),
        "cleaf": plus("cleaf", -0.1, 0.25),
        "minleaf": Uniform(0.2, 0.8) if evergreen else Uniform(0.01, 0.3),
        "krb": plus("krb", 0, 0.5),
        "kdc": times("kdc", 1, 2, "month-1"),
        "rhq10": LogNormal(2, 1.35),
        "moistopt": Uniform(0.3, 0.7, unit="m3 m-3"),
        "rootz": times("rootz", 1, 1.5, "m"),
        "vegetation_carbon_0": times("vegetation_carbon_0", 1, 1.3, "g C m-2"),
        "soil_carbon_0": times("soil_carbon_0", 1, 1.5, "g C m-2"),
    }
    if nitrogen:  # The published values balance an old stand. One that still grows needs more.
        unknowns["nmax"] = times("nmax", 3, 1.6, "g N m-2 month-1")
        unknowns["nup"] = times("nup", 0.7, 1.5)
        unknowns["available_nitrogen_0"] = LogNormal(2.5, 2, unit="g N m-2")
    # Broadleaf trees wait for far more warmth than a thaw before they come into leaf.
    thaw = (6, 4) if vegetation == "deciduous" else (0, 2)
    added = {
        "soil_lag": Uniform(0, 1, unit="month"),
        "thaw_temperature": Normal(*thaw, unit="degC"),
        "evaporation_scale": LogNormal(0.7, 1.3),
        "diffuse": Uniform(0, 1),
        "ageing": Uniform(0, 1.5),
        "drought_gpp": Uniform(0, 1),
        "drought_decay": Uniform(0, 1),
    }
    return Prior(**unknowns, **{name: law for name, law in added.items() if name in defaults})
