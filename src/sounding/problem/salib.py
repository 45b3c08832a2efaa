"""SALib's problem dictionaries."""

from collections.abc import Callable, Mapping
from math import exp
from typing import Any

from scipy import stats

from sounding.errors import InputError, suggest
from sounding.problem import distributions as laws


def _triangular(*bounds: float) -> laws.Distribution:
    start, end, peak = bounds if len(bounds) == 3 else (0, *bounds)
    return laws.Distribution(stats.triang(peak, start, end - start))


# Each takes the numbers that SALib keeps under "bounds", in its order.
_FAMILIES: dict[str, Callable[..., laws.Distribution]] = {
    "unif": laws.Uniform,
    "logunif": laws.LogUniform,
    "norm": laws.Normal,
    "lognorm": lambda mean, sd: laws.LogNormal(exp(mean), exp(sd)),
    "truncnorm": lambda low, high, mean, sd: laws.Truncated(laws.Normal(mean, sd), low, high),
    "triang": _triangular,
    "weibull": lambda k, scale, start=0: laws.Distribution(stats.weibull_min(k, start, scale)),
}


def unknowns_of(problem: Mapping[str, Any]) -> dict[str, laws.Distribution]:
    names, bounds = list(problem.get("names", ())), list(problem.get("bounds", ()))
    families = ["unif"] * len(names) if problem.get("dists") is None else problem["dists"]
    if not 0 < len(set(names)) == len(names) == len(bounds) == len(families):
        remedy = "Give distinct 'names', with one entry of 'bounds' (and of 'dists') for each"
        raise InputError("this is not a SALib problem", remedy)
    return {row[0]: _unknown(*row) for row in zip(names, families, bounds, strict=True)}


def _unknown(name: str, family: str, numbers: Any) -> laws.Distribution:
    if family not in _FAMILIES:
        raise InputError(f"unknown distribution '{family}'", suggest(family, _FAMILIES), place=name)
    try:
        return _FAMILIES[family](*numbers)
    except (TypeError, ValueError) as error:
        problem = f"{numbers} are not the bounds of a '{family}'"
        raise InputError(problem, "See SALib's documentation", place=name) from error
