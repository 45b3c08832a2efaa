"""Fields for other programs: on a regular grid as NetCDF or GeoTIFF, or on the mesh as VTK."""

from collections.abc import Iterator
from importlib.util import find_spec
from os import PathLike
from pathlib import Path

import meshio
import numpy as np
import xarray as xr
from pyproj import CRS

from sounding.errors import InputError, suggest
from sounding.fields.mesh import Mesh
from sounding.io.atomic import atomic

SUFFIXES = (".nc", ".tif", ".tiff", ".vtu")
MOST_PIXELS, USUAL_PIXELS = 25_000_000, 2_000_000


def export(
    dataset: xr.Dataset, path: str | PathLike[str], spacing: float | None = None, crs: str = ""
) -> None:
    """Write every field of a dataset that holds its mesh, in the format that the suffix names.

    A grid's `spacing` is by default near the finest cells'. `crs` is by default the dataset's own.
    """
    path, suffix = Path(path), Path(path).suffix.lower()
    require_writer(path)
    if "cell_nodes" not in dataset:
        raise InputError("the dataset has no mesh", "Give a posterior's summary, or a forecast's")
    with atomic(path) as scratch:
        if suffix == ".vtu":
            return _write_vtk(dataset, scratch)
        grid = on_grid(dataset, spacing, crs or dataset.attrs.get("crs", ""))
        if suffix == ".nc":
            packed = {name: {"zlib": True, "complevel": 1} for name in grid if grid[name].ndim}
            grid.to_netcdf(scratch, encoding=packed | {k: {"_FillValue": None} for k in "xy"})
        else:
            _write_geotiff(grid, scratch)


def require_writer(path: Path) -> None:
    if (suffix := path.suffix.lower()) not in SUFFIXES:
        raise InputError("its suffix names no format", suggest(suffix, SUFFIXES), file=path)
    if suffix.startswith(".tif") and find_spec("rasterio") is None:
        remedy = "Install it with: pip install 'sounding[geotiff]'"
        raise InputError("writing GeoTIFF needs rasterio", remedy, file=path)


def layers(dataset: xr.Dataset) -> Iterator[tuple[str, xr.DataArray]]:
    """Each field as maps of one number, with any other dimension's labels added to its name."""
    for name, field in dataset.data_vars.items():
        others = [dim for dim in field.dims if dim not in ("node", "cell")]
        if "mesh" not in field.attrs:
            continue
        for place in np.ndindex(*(field.sizes[dim] for dim in others)):
            at = dict(zip(others, place, strict=True))
            labels = [
                "xy"[i] if dim == "component" else field[dim].values[i] for dim, i in at.items()
            ]
            words = [x if isinstance(x, str) else f"{x:g}" for x in labels]
            yield "_".join([str(name), *words]), field.isel(at)


def grid_axes(mesh: Mesh, spacing: float | None) -> tuple[float, np.ndarray, np.ndarray]:
    """The spacing, and the centres of cells whose edges are multiples of it. y falls."""
    (left, bottom), (right, top) = mesh.points.min(axis=0), mesh.points.max(axis=0)
    area = (right - left) * (top - bottom)
    if spacing is None:
        finest = max(np.percentile(mesh.areas, 5), area / USUAL_PIXELS) ** 0.5
        spacing = float(f"{finest:.1g}")
    if not (
        0 < spacing <= min(right - left, top - bottom) / 2 and area <= MOST_PIXELS * spacing**2
    ):
        remedy = f"Give metres, for a grid of 2 by 2 to {MOST_PIXELS:,} cells"
        raise InputError(f"it is {spacing:g}", remedy, place="spacing")
    x = np.arange(np.floor(left / spacing), np.ceil(right / spacing)) + 0.5
    y = np.arange(np.floor(bottom / spacing), np.ceil(top / spacing)) + 0.5
    return spacing, x * spacing, y[::-1] * spacing


def on_grid(dataset: xr.Dataset, spacing: float | None = None, crs: str = "") -> xr.Dataset:
    """The fields at the centres of a CF grid, with NaN off the mesh."""
    mesh = Mesh.from_dataset(dataset)
    spacing, x, y = grid_axes(mesh, spacing)
    points = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
    cells, from_nodes = mesh.locate(points), mesh.interpolation(points)
    grid = xr.Dataset(attrs={"Conventions": "CF-1.11"})
    for name, axis in (("x", x), ("y", y)):
        attrs = {"standard_name": f"projection_{name}_coordinate", "units": "m"}
        grid[name] = (name, axis, attrs | {"axis": name.upper()})
    for name, field in layers(dataset):
        values = from_nodes @ field.values if "node" in field.dims else field.values[cells]
        pixels = np.where(cells < 0, np.nan, values).astype("float32").reshape(len(y), len(x))
        attrs = {k: v for k, v in field.attrs.items() if k in ("units", "long_name")}
        grid[name] = (("y", "x"), pixels, attrs | ({"grid_mapping": "mapping"} if crs else {}))
    return grid.assign(mapping=((), 0, CRS(crs).to_cf())) if crs else grid


def _write_geotiff(grid: xr.Dataset, path: Path) -> None:
    import rasterio

    (left, right), top = grid["x"].values[:2], grid["y"].values[0]
    step, bands = right - left, [field for field in grid.values() if field.ndim]
    place = rasterio.Affine(step, 0, left - step / 2, 0, -step, top + step / 2)
    crs = grid["mapping"].attrs["crs_wkt"] if "mapping" in grid else None
    shape = grid.sizes["x"], grid.sizes["y"], len(bands)
    options = {"nodata": np.nan, "compress": "deflate", "interleave": "band"}
    with rasterio.open(path, "w", "GTiff", *shape, crs, place, "float32", **options) as file:
        file.write(np.array(bands))
        file.descriptions = [band.name for band in bands]
        file.units = [band.attrs.get("units", "") for band in bands]


def _write_vtk(dataset: xr.Dataset, path: Path) -> None:
    mesh, fields = Mesh.from_dataset(dataset), dict(layers(dataset))
    on_nodes = {name: field.values for name, field in fields.items() if "node" in field.dims}
    on_cells = {name: [field.values] for name, field in fields.items() if "cell" in field.dims}
    points = np.column_stack([mesh.points, np.zeros(len(mesh.points))])
    meshio.Mesh(points, [("triangle", mesh.triangles)], on_nodes, on_cells).write(path, "vtu")
