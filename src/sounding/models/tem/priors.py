"""What is believed about TEM's inputs before a tower is seen. The ranges are Sounding's own."""

from collections.abc import Mapping

from sounding.problem.distributions import Distribution, LogNormal, Normal, Truncated, Uniform
from sounding.problem.prior import Prior

# These describe a place, not a kind of vegetation, so sites calibrated together do not share them.
LOCAL = ("vegetation_carbon_0", "soil_carbon_0", "rootz")


def default_prior(vegetation: str, defaults: Mapping[str, float], nitrogen: bool = True) -> Prior:
    def around(name: str, factor: float, unit: str = "") -> Distribution:
        return LogNormal(defaults[name], factor, unit=unit)

    def near(name: str, sd: float, low: float, high: float, unit: str = "") -> Distribution:
        return Truncated(Normal(defaults[name], sd, unit=unit), low, high)

    evergreen = vegetation in ("conifer", "boreal")
    # Broadleaf trees wait for far more warmth than a thaw before they come into leaf.
    latest_thaw = 12 if vegetation == "deciduous" else 5
    unknowns = {
        "cmax": around("cmax", 1.5, "g C m-2 month-1"),
        "ki": LogNormal(100, 2, unit="cal cm-2 day-1"),
        "kc": LogNormal(300, 1.6, unit="ppm"),
        "tmin": Uniform(-12, 5, unit="degC"),
        "toptmin": near("toptmin", 3, 6, 22, "degC"),
        "aleaf": Uniform(0.1, 2),
        "bleaf": Uniform(0, 0.9),
        "cleaf": Uniform(-0.8, 0.6),
        "minleaf": Uniform(0.2, 0.8) if evergreen else Uniform(0.01, 0.3),
        "krb": Normal(defaults["krb"], 0.6),
        "cfall": around("cfall", 1.5, "month-1"),
        "kdc": around("kdc", 2, "month-1"),
        "rhq10": Uniform(1, 3.5),
        "moistopt": Uniform(0.2, 0.8, unit="m3 m-3"),
        "rootz": Uniform(0.2, 3, unit="m"),
        "vegetation_carbon_0": around("vegetation_carbon_0", 1.5, "g C m-2"),
        "soil_carbon_0": around("soil_carbon_0", 1.5, "g C m-2"),
    }
    if nitrogen:
        unknowns["nmax"] = LogNormal(2 * defaults["nmax"], 1.8, unit="g N m-2 month-1")
        unknowns["nup"] = Uniform(0.25 * defaults["nup"], 1.5 * defaults["nup"])
        unknowns["available_nitrogen_0"] = LogNormal(2.5, 2, unit="g N m-2")
    added = {
        "soil_lag": Uniform(0, 1, unit="month"),
        "thaw_temperature": Uniform(-6, latest_thaw, unit="degC"),
        "evaporation_scale": Uniform(0.3, 1.3),
        "diffuse": Uniform(0, 1),
        "ageing": Uniform(0, 1.5),
        "drought_gpp": Uniform(0, 1),
        "drought_decay": Uniform(0, 1),
    }
    return Prior(**unknowns, **{name: law for name, law in added.items() if name in defaults})
