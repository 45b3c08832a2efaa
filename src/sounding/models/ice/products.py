"""Which variables of a velocity product hold the components and the errors, for which year."""

import re
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

import numpy as np
import xarray as xr

from sounding.errors import InputError
from sounding.io.netcdf import NetcdfRaster
from sounding.io.sources import Source

ErrorChoice: TypeAlias = str | tuple[str, str] | float | None
S = TypeVar("S", bound=Source)

# What the unnamed bands of GeoTIFF files are taken to hold.
BANDS = ("vx", "vy", "vx_error", "vy_error")

_COMPONENTS = [
    ("vx", "land_ice_surface_x_velocity", "land_ice_x_velocity"),
    ("vy", "land_ice_surface_y_velocity", "land_ice_y_velocity"),
]
# In order of preference. A pair is for the components; a single name is the error's magnitude.
_ERRORS = [
    ("vx_err", "vy_err"),
    ("vx_error", "vy_error"),
    ("errx", "erry"),
    ("stdx", "stdy"),
    ("vx_std", "vy_std"),
    ("ex", "ey"),
    ("v_err",),
    ("v_error",),
    ("err",),
    ("error",),
]
_TIMES_COUNT = re.compile(r"(.+?)\s*\*\s*sqrt\((\w+)\)")


@dataclass(frozen=True)
class Layout:
    """`errors` has no name, one for a magnitude, or two. They are multiplied by √`count`."""

    components: tuple[str, str]
    errors: tuple[str, ...] = ()
    count: str | None = None
    constant: float | None = None

    @property
    def error_source(self) -> str:
        if self.constant is not None:
            return f"a constant {self.constant:g} m/yr"
        scaling = " / √2" * (len(self.errors) == 1) + (f" × √{self.count}" if self.count else "")
        return " and ".join(self.errors) + scaling or "none stated"


def choose(source: S, error: ErrorChoice, year: int | None) -> tuple[S, Layout]:
    """One epoch of a file, and the variables to read from it."""
    suffix = _year_suffix(source, year)
    x, y = (
        source.find([name + suffix for name in names], f"the velocity along {axis}")
        for axis, names in zip("xy", _COMPONENTS, strict=True)
    )
    if not suffix:
        source = _epoch(source, x, year)
    if isinstance(error, int | float):
        if not 0 < error < np.inf:
            raise InputError(f"it is {error}", "Give a positive number of m/yr", place="error")
        return source, Layout((x, y), constant=float(error))
    scaled = _TIMES_COUNT.fullmatch(error.strip()) if isinstance(error, str) else None
    count = source.find([scaled[2]], "the count") if scaled else None
    return source, Layout((x, y), _errors(source, scaled[1] if scaled else error, suffix), count)


def _errors(source: Source, choice: str | tuple[str, str] | None, suffix: str) -> tuple[str, ...]:
    if choice is None:
        options = _ERRORS
    elif isinstance(choice, str):
        stem = choice.lower()
        pairs = [names for names in _ERRORS if stem in names]
        options = [(f"{stem}x", f"{stem}y"), (f"vx_{stem}", f"vy_{stem}"), *pairs, (stem,)]
    elif len(choice) != 2:
        raise InputError(
            f"it is {choice}", "Give one variable, or one for x and one for y", place="error"
        )
    else:
        options = [tuple(name.lower() for name in choice)]
    found = {name.lower().removesuffix(suffix) for name in source.variables}
    for names in options:
        if found & set(names):
            return tuple(source.find([name + suffix, name], "an error") for name in names)
    if choice is None:
        return ()
    remedy = f"Give a number of m/yr, or choose from: {', '.join(source.variables)}"
    raise InputError(f"no variable holds the error {choice!r}", remedy, file=source.path)


def is_series(source: Source) -> bool:
    """Whether a file holds the maps of several years."""
    if len(_named_years(source)) > 1:
        return True
    fields = [name for name in source.variables if name.lower() == "vx"]
    return isinstance(source, NetcdfRaster) and any(
        size > 1 for name in fields for size in source.layers(name).values()
    )


def _named_years(source: Source) -> list[int]:
    """Some files have no time axis, but variables such as vx2012."""
    return [int(name[2:]) for name in source.variables if re.fullmatch(r"(?i)vx\d{4}", name)]


def _year_suffix(source: Source, year: int | None) -> str:
    years = _named_years(source)
    return str(years[_pick(source, years, year)]) if years else ""


def _epoch(source: S, name: str, year: int | None) -> S:
    if not isinstance(source, NetcdfRaster) or not source.layers(name):
        if year is not None:
            problem = f"it holds a single undated map, so `year` ({year}) cannot pick one"
            raise InputError(problem, "Leave `year` out", file=source.path)
        return source
    dim, size = next(iter(source.layers(name).items()))
    if size == 1 and year is None:
        return source
    return source.layer(dim, _pick(source, _years(source, dim), year))


def _years(source: NetcdfRaster, dim: str) -> list[int]:
    """The year in which each epoch starts."""
    names = [n for n in ("YEAR1", "year", "time", dim) if n in source.dataset.variables]
    if not names:
        problem, remedy = f"its layers along {dim} have no dates", "Add a `year` variable"
        raise InputError(problem, remedy, file=source.path)
    dates = source.dataset[names[0]]
    if " since " in dates.attrs.get("units", ""):
        dates = xr.decode_cf(xr.Dataset({"dates": dates.variable}))["dates"].dt.year
    return [int(year) for year in dates.values]


def _pick(source: Source, years: list[int], year: int | None) -> int:
    if year is None and len(years) == 1:
        return 0
    if year is not None and years.count(year) == 1:
        return years.index(year)
    if year in years:
        problem = f"{years.count(year)} of its epochs start in {year}"
        raise InputError(problem, "Save the one you want to a file of its own", file=source.path)
    problem = "it holds several years" if year is None else f"it has no map for {year}"
    remedy = f"Set `year` to one of {', '.join(map(str, years))}"
    raise InputError(problem, remedy, file=source.path)
