"""Opening spatial data, in the format that the file's suffix names."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from pyproj import CRS

from sounding.errors import InputError
from sounding.io.geotiff import GeoTiff
from sounding.io.netcdf import NetcdfRaster
from sounding.io.points import NetcdfPoints, PointList, TablePoints, lists_points
from sounding.io.rasters import Raster
from sounding.io.sources import existing, open_netcdf

File: TypeAlias = str | PathLike[str]

_GEOTIFF = (".tif", ".tiff")
_TABLE = (".csv", ".tsv", ".txt", ".dat", ".xlsx")


@contextmanager
def open_raster(file: File) -> Iterator[Raster]:
    path = Path(file)
    if path.suffix.lower() in _GEOTIFF:
        yield GeoTiff([path])
    else:
        with open_netcdf(path) as dataset:
            yield NetcdfRaster(dataset, path)


@contextmanager
def open_source(
    files: File | Sequence[File], crs: CRS | None, bands: Sequence[str]
) -> Iterator[Raster | PointList]:
    """A grid or a list of points. Degrees are projected to `crs`; `bands` names unnamed bands."""
    paths = [Path(file) for file in ([files] if isinstance(files, str | PathLike) else files)]
    if paths and all(path.suffix.lower() in _GEOTIFF for path in paths):
        yield GeoTiff(paths, bands)
    elif len(paths) != 1:
        raise InputError(f"{len(paths)} files were given", "Give one file, or only GeoTIFF files")
    elif paths[0].suffix.lower() in _TABLE:
        yield TablePoints(existing(paths[0]), crs)
    else:
        with open_netcdf(paths[0]) as dataset:
            listed = lists_points(dataset)
            yield (
                NetcdfPoints(dataset, paths[0], crs) if listed else NetcdfRaster(dataset, paths[0])
            )
