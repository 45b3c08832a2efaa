"""What gridded files and lists of points have in common: named variables with units."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from pyproj import CRS

from sounding.errors import InputError, suggest
from sounding.io.grids import Box
from sounding.io.units import EXAMPLES, Quantity, conversion
from sounding.typing import Array, Floats

# Products use these for "no data" whether or not their attributes say so.
_SENTINELS = (-32767, 32767, -9999)
_DEFAULT_FILL_ABOVE = 1e30


class Source(ABC):
    """A file of named variables with positions on a map.

    `variables` holds the attributes of each, with its type on disk under "dtype".
    """

    path: Path
    crs: CRS | None
    box: Box
    variables: Mapping[str, Mapping[str, Any]]
    # Formats with no customary place for units are taken to be in ours.
    needs_units = True

    @abstractmethod
    def values(self, name: str, box: Box) -> Floats:
        """One variable in and around a box, as stored, with NaN in its gaps."""

    def find(self, names: Iterable[str], what: str) -> str:
        """The first of `names` that the file has, by name or by CF standard name."""
        wanted = list(names)
        for name in wanted:
            for found, attrs in self.variables.items():
                if name.lower() in (found.lower(), attrs.get("standard_name")):
                    return name if name in self.variables else found
        problem = f"no variable holds {what} (looked for {', '.join(wanted)})"
        raise InputError(problem, suggest(wanted[0], self.variables), file=self.path)

    def factor(self, name: str, quantity: Quantity, density: float = 917.0) -> float:
        """What converts a variable to metres, years and pascals."""
        units = str(self.variables[name].get("units") or "")
        if not units and not self.needs_units:
            return 1.0
        return unit_factor(units, quantity, self.path, name, density)

    def overlap(self, box: Box, what: str) -> Box:
        """The part of a box, described as `what`, that the file covers."""
        shared = self.box.overlap(box)
        if shared is None:
            problem = f"it covers {self.box}, which does not overlap {what} ({box})"
            remedy = "Give files and a region of the same place, in metres of the same projection"
            raise InputError(problem, remedy, file=self.path)
        return shared


def unit_factor(
    units: str, quantity: Quantity, path: Path, name: str, density: float = 917.0
) -> float:
    """As `conversion`, but refusing what it does not know. A length with no units is in metres."""
    factor = conversion(units or ("m" if quantity == "length" else ""), quantity, density)
    if factor is None:
        problem = f"'{units}' are unknown units for a {quantity}" if units else "it has no units"
        remedy = f"Give it units such as {EXAMPLES[quantity]}"
        raise InputError(problem, remedy, file=path, place=f"variable {name}")
    return factor


def with_gaps(stored: Array) -> Floats:
    """Floating-point values, with NaN wherever the stored ones mean "no data"."""
    values = np.array(stored, np.result_type(stored.dtype, np.float32))
    values[np.isin(values, _SENTINELS) | (np.abs(values) > _DEFAULT_FILL_ABOVE)] = np.nan
    return values


def existing(path: str | Path) -> Path:
    if not Path(path).is_file():
        raise InputError("there is no such file", "Check the path", file=path)
    return Path(path)


def open_netcdf(path: str | Path) -> xr.Dataset:
    """Open a file without reading its fields."""
    file = existing(path)
    try:
        return xr.open_dataset(
            file, engine="netcdf4", decode_times=False, decode_timedelta=False, cache=False
        )
    except (OSError, ValueError) as error:
        remedy = "Check that it is the right file, and that it was downloaded whole"
        raise InputError("it is not a readable NetCDF file", remedy, file=path) from error


def describe(variable: xr.DataArray) -> dict[str, Any]:
    """A NetCDF variable's attributes, and its type on disk unless it is packed."""
    packed = "scale_factor" in variable.encoding
    return {**variable.attrs, "dtype": variable.dtype if packed else variable.encoding["dtype"]}
