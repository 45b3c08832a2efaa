"""Measured reflectances, of plots or of an image, with their angles and their cloud flags."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import xarray as xr

from sounding.errors import InputError
from sounding.io.maps import File
from sounding.models.canopy.bands import BAND_SETS, band_names
from sounding.models.canopy.layers import Layers, open_layers
from sounding.typing import Array, Floats

_MODIS_SCALE, _MODIS_ANGLE_SCALE = 1e-4, 0.01
_DARKEST, _BRIGHTEST = -0.05, 1.6  # Noise can take a dark pixel below 0, and snow passes 1.


def read_scene(
    files: File | Sequence[File],
    *,
    bands: str | Sequence[str] | Mapping[str, str] | None = None,
    layers: Sequence[str] = (),
    scale: float | None = None,
    offset: float = 0.0,
    sun_zenith: float | str | None = None,
    view_zenith: float | str | None = None,
    relative_azimuth: float | str | None = None,
    mask: str | None = None,
    expected: str | None = None,
    measured: str | None = None,
) -> xr.Dataset:
    """Read a table, a MODIS tile in HDF4, or GeoTIFF files on one grid.

    Bands, angles and flags are found by their usual names. `bands` picks some, or maps them to
    other names, and `layers` names a GeoTIFF's unnamed bands in order. Reflectance is `scale` times
    the value, plus `offset`. An angle is a number of degrees or a name. `mask` names a layer that
    is 0 where pixels are fit to use. `expected` names one of leaf area as known beforehand, as from
    a growth curve, and `measured` one to score against.
    """
    source = open_layers(
        [Path(f) for f in ([files] if isinstance(files, str | PathLike) else files)], layers
    )
    names = _bands(source, bands)
    clear, screening = _clear(source, mask)
    angles = _angles(source, sun_zenith, view_zenith, relative_azimuth)
    known = {"expected": expected, "measured": measured}
    fields = angles | {"clear": clear} | {key: source[name] for key, name in known.items() if name}
    dims, shape = tuple(source.frame.sizes), tuple(source.frame.sizes.values())
    scene = source.frame.assign({k: (dims, np.broadcast_to(v, shape)) for k, v in fields.items()})
    scene["reflectance"] = (*dims, "band"), _reflectance(source, names, scale, offset)
    return scene.assign_coords(band=list(names)).assign_attrs(screening=screening)


def _bands(
    source: Layers, wanted: str | Sequence[str] | Mapping[str, str] | None
) -> dict[str, str]:
    """The name in the file of each band."""
    if isinstance(wanted, Mapping):
        return {band: wanted[band] for band in band_names(list(wanted))}
    if wanted is not None:
        names = band_names(wanted)
    elif any(map(source.called, BAND_SETS["modis"])):
        names = tuple(filter(source.called, BAND_SETS["modis"]))
    else:  # Names such as B02 could be any sensor's, but these are Sentinel-2's alone.
        surely = source.called("B8A") or source.called("B08")
        names = tuple(filter(source.called, BAND_SETS["sentinel-2"] if surely else ()))
    if len(names) < 2:
        problem = f"two or more bands are needed, and it has: {', '.join(source.names)}"
        remedy = 'Say which they are, as in bands = { modis1 = "red", modis2 = "nir" }'
        raise InputError(problem, remedy, file=source.path)
    return {band: source.called(band) or band for band in names}


def _reflectance(
    source: Layers, names: Mapping[str, str], scale: float | None, offset: float
) -> Floats:
    values = np.stack([source[name] for name in names.values()], axis=-1)
    values[(values == 0).all(axis=-1)] = np.nan  # Sentinel-2 marks a gap in this way.
    if scale is None and _typical(values) > _BRIGHTEST and _is_modis(names):
        scale = _MODIS_SCALE
    values *= scale or 1
    values += offset
    if (typical := _typical(values)) > _BRIGHTEST or typical < 0.002:
        remedy = (
            "Set `scale` and `offset` to give fractions, unless the file has its own. Sentinel-2"
            " needs scale = 0.0001, and offset = -0.1 from processing baseline 04.00 (2022)"
        )
        raise InputError(f"its reflectances come to about {typical:.3g}", remedy, file=source.path)
    values[(values < _DARKEST) | (values > _BRIGHTEST)] = np.nan
    return values


def _is_modis(names: Mapping[str, str]) -> bool:
    return all(band.startswith("modis") for band in names)


def _typical(values: Array) -> float:
    positive = np.asarray(values)[np.asarray(values) > 0]
    return float(np.median(positive[:: positive.size // 9973 + 1])) if positive.size else np.nan


def _angles(
    source: Layers, sun: float | str | None, view: float | str | None, azimuth: float | str | None
) -> dict[str, Array]:
    def angle(what: str, given: float | str | None = None) -> Array:
        given = source.called(what) if given is None else given
        return source[given] if isinstance(given, str) else given

    given = {"sun_zenith": sun, "view_zenith": view, "relative_azimuth": azimuth}
    found = {what: angle(what, each) for what, each in given.items()}
    if found["relative_azimuth"] is None and all(
        map(source.called, ("sun_azimuth", "view_azimuth"))
    ):
        found["relative_azimuth"] = angle("view_azimuth") - angle("sun_azimuth")
    if found["view_zenith"] is None or not np.any(found["view_zenith"]):
        found |= {"view_zenith": 0.0, "relative_azimuth": 0.0}
    for what, degrees in found.items():
        if degrees is None:
            remedy = f"Set `{what}` to a number of degrees, or to the name of a column or layer"
            raise InputError(f"it has no {what.replace('_', ' ')}", remedy, file=source.path)
    if np.ndim(found["sun_zenith"]) and _typical(found["sun_zenith"]) > 180:
        found = {what: a * _MODIS_ANGLE_SCALE if np.ndim(a) else a for what, a in found.items()}
    return found


def _clear(source: Layers, mask: str | None) -> tuple[Array, str]:
    """Where the land is clear by every flag that there is, and the names of those flags."""
    tests = {
        source.called("state"): _is_clear_land,
        source.called("scene_class"): lambda kind: np.isin(kind, (4, 5)),  # Plants, or bare.
        mask: lambda masked: masked == 0,
    }
    passed = {name: test(source[name]) for name, test in tests.items() if name}
    return np.all(list(passed.values()), axis=0), ", ".join(passed)


def _is_clear_land(state: Floats) -> Array:
    """MODIS's bits: 0–1 and 10 are cloud, 2 is shadow, 3–5 the kind of surface and 12 snow."""
    return np.nan_to_num(state).astype(np.int32) & 0b1_0100_0011_1111 == 0b1000
