"""HDF-EOS grids in HDF4 files, as MODIS land products come. Reading them needs the `hdf4` extra."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from pyproj import CRS

from sounding.errors import InputError
from sounding.io.rasters import Raster
from sounding.io.sources import existing
from sounding.typing import Array


class Hdf4Grid(Raster):
    """A file with one sinusoidal grid."""

    needs_units = False

    def __init__(self, path: Path) -> None:
        self.path = path
        with _opened(path) as file:
            self._locate(file.attributes().get("StructMetadata.0", ""))
            self.variables = {
                name: file.select(name).attributes() | {"dtype": np.dtype(float)}
                for name, (_, shape, *_) in file.datasets().items()
                if tuple(shape) == (self.y.size, self.x.size)
            }

    def _locate(self, description: str) -> None:
        if re.findall(r"\bProjection=(\w+)", description) != ["GCTP_SNSOID"]:
            remedy = "Give a tile such as MOD09A1, or convert this to GeoTIFF"
            raise InputError("it does not hold one sinusoidal grid", remedy, file=self.path)
        fields = dict(re.findall(r"(\w+)=\(?([-+\d.,eE]+)", description))
        (left, top), (right, bottom), (radius, *_) = (
            map(float, fields[key].split(","))
            for key in ("UpperLeftPointMtrs", "LowerRightMtrs", "ProjParams")
        )
        self.crs = CRS(f"+proj=sinu +R={radius} +units=m")
        self._set_axes(
            np.linspace(left, right, 2 * int(fields["XDim"]) + 1)[1::2],
            np.linspace(top, bottom, 2 * int(fields["YDim"]) + 1)[1::2],
        )

    def _block(self, name: str, rows: slice, columns: slice) -> Array:
        attrs = self.variables[name]
        with _opened(self.path) as file:
            stored = file.select(name)[rows, columns]
        # HDF4 takes the offset away before scaling, unlike NetCDF.
        exact = stored.astype(np.result_type(stored.dtype, np.float32))
        values = (exact - attrs.get("add_offset", 0)) * attrs.get("scale_factor", 1)
        return np.where(stored == attrs.get("_FillValue"), np.nan, values)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    if find_spec("pyhdf") is None:
        remedy = "Install it with: pip install 'sounding[hdf4]'"
        raise InputError("reading HDF4 needs pyhdf", remedy, file=path)
    from pyhdf.SD import SD, HDF4Error

    name = str(existing(path))
    try:
        file = SD(name)
        try:
            yield file
        finally:
            file.end()
    except HDF4Error as error:
        remedy = "Check that it is the right file, and that it was downloaded whole"
        raise InputError("it is not a readable HDF4 file", remedy, file=path) from error
