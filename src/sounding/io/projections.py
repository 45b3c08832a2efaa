"""Map projections: finding a file's, comparing two, and the scale of the map."""

from pathlib import Path

import numpy as np
import xarray as xr
from pyproj import CRS, Proj
from pyproj.exceptions import CRSError

from sounding.errors import InputError
from sounding.typing import Floats

# Codes and full descriptions come before CF's parameters, which some products give only in part.
_DESCRIPTIONS = ("spatial_epsg", "epsg_code", "crs_wkt", "spatial_ref", "proj4text", "proj4", "crs")

# Products that name no datum are on this one, whatever ellipsoid they quote.
_WGS84 = {"horizontal_datum_name": "World Geodetic System 1984"}

# Ellipsoids in common use differ by a few parts in 100,000; other parameters by far more.
_SAME_WITHIN = 2e-4


def projection_of(dataset: xr.Dataset, path: Path) -> CRS | None:
    """The projection that a NetCDF file declares, if it declares one."""
    for attrs in [*(variable.attrs for variable in dataset.variables.values()), dataset.attrs]:
        described = [attrs[key] for key in _DESCRIPTIONS if key in attrs]
        try:
            if described:
                return CRS(str(described[0]).removeprefix("+init=").removesuffix(".0"))
            if "grid_mapping_name" in attrs:
                return CRS.from_cf(attrs if "earth_radius" in attrs else _WGS84 | attrs)
        except (CRSError, KeyError) as error:
            remedy = "Give its grid mapping a `crs_wkt` or `spatial_epsg` attribute"
            problem = f"the projection cannot be read ({error})"
            raise InputError(problem, remedy, file=path) from error
    return None


def require_same(crs: CRS | None, reference: CRS | None, near: Floats, path: Path) -> None:
    """Refuse a projection that puts the point `near` elsewhere than the reference does.

    A file that declares none is taken to share the other's.
    """
    if crs is None or reference is None:
        return
    points = near + np.array([[0.0, 0.0], [1e5, 1e5]])
    moved = project(np.column_stack(Proj(reference)(points[:, 0], points[:, 1], inverse=True)), crs)
    if not np.abs(moved - points).max() <= _SAME_WITHIN * np.abs(points).max():
        problem = f"its projection ({_name(crs)}) differs from the geometry's ({_name(reference)})"
        raise InputError(problem, "Reproject it, for example with gdalwarp", file=path)


def project(degrees: Floats, crs: CRS) -> Floats:
    """Rows of (longitude, latitude) as rows of (x, y)."""
    return np.column_stack(Proj(crs)(*degrees.T))


def map_scale(crs: CRS | None, points: Floats) -> Floats:
    """Length on the map over length on the ground."""
    if crs is None:
        return np.ones(len(points))
    projection = Proj(crs)
    degrees = projection(points[:, 0], points[:, 1], inverse=True)
    return np.sqrt(projection.get_factors(*degrees).areal_scale)


def _name(crs: CRS) -> str:
    if crs.to_string().startswith("EPSG:") or crs.coordinate_operation is None:
        return crs.to_string()
    parameters = [f"{p.name.lower()} {p.value:g}" for p in crs.coordinate_operation.params]
    return ", ".join([crs.coordinate_operation.method_name, *parameters[:2]])
