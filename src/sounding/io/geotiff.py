"""GeoTIFF files. Reading them needs the `geotiff` extra."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from pyproj import CRS

from sounding.errors import InputError
from sounding.io.rasters import Raster
from sounding.io.sources import existing
from sounding.typing import Array


class GeoTiff(Raster):
    """The bands of one or more files on the same grid.

    A band is named by its description, or else by the next of `names`, or else by its number.
    """

    needs_units = False

    def __init__(self, paths: Sequence[Path], names: Sequence[str] = ()) -> None:
        self.path = paths[0]
        self._bands: dict[str, tuple[Path, int]] = {}
        self.variables: dict[str, dict[str, Any]] = {}
        with _open(self.path) as first:
            self._locate(first)
            grid = (first.transform, first.shape, first.crs)
        for path in paths:
            with _open(path) as file:
                if (file.transform, file.shape, file.crs) != grid:
                    problem = f"its grid differs from that of {self.path.name}"
                    raise InputError(problem, "Give files on one grid", file=path)
                self._list_bands(file, path, names)

    def _locate(self, file: Any) -> None:
        self.crs = CRS(file.crs.to_wkt()) if file.crs else None
        place = file.transform
        if place.b or place.d or place.is_identity or (self.crs and self.crs.is_geographic):
            problem = "its grid does not lie along the axes of a map projection"
            raise InputError(problem, "Reproject it, for example with gdalwarp", file=self.path)
        columns, rows = np.arange(file.width) + 0.5, np.arange(file.height) + 0.5
        self._set_axes(place.c + place.a * columns, place.f + place.e * rows)

    def _list_bands(self, file: Any, path: Path, names: Sequence[str]) -> None:
        for index, description in enumerate(file.descriptions):
            count = len(self._bands)
            name = names[count] if count < len(names) else f"band{count + 1}"
            name = description if description and description not in self._bands else name
            units = file.units[index] or file.tags(index + 1).get("units")
            dtype = file.dtypes[index] if file.scales[index] == 1 else float
            self._bands[name] = (path, index)
            self.variables[name] = {"units": units, "dtype": np.dtype(dtype)}

    def _block(self, name: str, rows: slice, columns: slice) -> Array:
        path, index = self._bands[name]
        window = ((rows.start, rows.stop), (columns.start, columns.stop))
        with _open(path) as file:
            try:
                band = file.read(index + 1, window=window, masked=True)
            except OSError as error:
                raise InputError("it is damaged", "Download it again", file=path) from error
            return band.astype("float32").filled(np.nan) * file.scales[index] + file.offsets[index]


def _open(path: Path) -> Any:
    if find_spec("rasterio") is None:
        remedy = "Install it with: pip install 'sounding[geotiff]'"
        raise InputError("reading GeoTIFF needs rasterio", remedy, file=path)
    import rasterio

    try:
        return rasterio.open(existing(path), driver="GTiff")
    except OSError as error:
        remedy = "Check that it is the right file, and that it was downloaded whole"
        raise InputError("it is not a readable GeoTIFF file", remedy, file=path) from error
