"""The columns of a table or the bands of a raster, found by the names that products give them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr

from sounding.errors import InputError, suggest
from sounding.io.geotiff import GeoTiff
from sounding.io.hdf4 import Hdf4Grid
from sounding.io.tables import numbers_in, read_table
from sounding.models.canopy.bands import BAND_SETS
from sounding.typing import Floats

# A Sentinel-2 tile at 20 m has 30 million.
MOST_PIXELS = 32_000_000

# What products call each layer. A name may have more before or after, as a file's name does.
_CALLED = {
    "sun_zenith": "sun_zenith|solar_?zenith|szen|sza",
    "view_zenith": "view_?zenith|sensor_?zenith|vzen|vza",
    "relative_azimuth": "relative_?azimuth|raz|raa",
    "sun_azimuth": "sun_azimuth|solar_?azimuth|saa",
    "view_azimuth": "view_?azimuth|sensor_?azimuth|vaa",
    "state": "state_500m|state_?qa|state_flags",
    "scene_class": "scl|scene_class",
    **{f"modis{n}": f"modis{n}|sur_refl_b0?{n}" for n in (1, 2, 3, 4, 5, 6, 7, 13, 15, 16)},
    **{name: name.replace("0", "0?") for name in BAND_SETS["sentinel-2"]},
}


@dataclass(frozen=True)
class Layers:
    """`read` gives one by name, and `frame` holds only their coordinates."""

    path: Path
    names: Sequence[str]
    read: Callable[[str], Floats]
    frame: xr.Dataset

    def called(self, what: str) -> str | None:
        pattern = re.compile(rf"(?<![a-z\d])({_CALLED[what]})(?![a-z\d])", re.IGNORECASE)
        found = [name for name in self.names if pattern.search(name)]
        found = [name for name in found if pattern.fullmatch(name)] or found
        if len(found) > 1:
            remedy = "Give one of them, or name the one to use"
            raise InputError(f"{' and '.join(found)} could each be {what}", remedy, file=self.path)
        return found[0] if found else None

    def __getitem__(self, name: str) -> Floats:
        if name not in self.names:
            raise InputError(
                f"has nothing named '{name}'", suggest(name, self.names), file=self.path
            )
        return self.read(name).astype(np.float32, copy=False)


def open_layers(paths: Sequence[Path], layers: Sequence[str]) -> Layers:
    suffixes = {path.suffix.lower() for path in paths}
    raster: GeoTiff | Hdf4Grid
    if paths and suffixes <= {".tif", ".tiff"}:
        raster = GeoTiff(paths, layers or [path.stem for path in paths])
    elif len(paths) != 1:
        raise InputError(f"{len(paths)} files were given", "Give one file, or only GeoTIFF files")
    elif suffixes == {".hdf"}:
        raster = Hdf4Grid(paths[0])
    else:
        table = read_table(paths[0])
        frame = xr.Dataset(coords={"line": table.index.to_numpy()})
        return Layers(paths[0], list(table), lambda n: numbers_in(table, n).to_numpy(), frame)
    if (pixels := raster.x.size * raster.y.size) > MOST_PIXELS:
        problem = f"it has {pixels:,} pixels, and the limit is {MOST_PIXELS:,}"
        raise InputError(problem, "Crop or coarsen it, for example with gdalwarp", file=paths[0])
    axes = {
        name: (name, np.sort(at), {"units": "m", "standard_name": f"projection_{name}_coordinate"})
        for name, at in (("y", raster.y), ("x", raster.x))
    }
    frame = xr.Dataset(coords=axes | ({"crs": ((), 0, raster.crs.to_cf())} if raster.crs else {}))
    return Layers(paths[0], list(raster.variables), lambda n: raster.values(n, raster.box), frame)
