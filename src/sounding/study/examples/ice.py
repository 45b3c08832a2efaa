"""An ice stream that flows into an embayed shelf, with velocities made from known fields."""

from pathlib import Path

import numpy as np
import xarray as xr

from sounding.fields.mesh import Mesh
from sounding.models.ice import Boundary, Glacier, IceSheet
from sounding.typing import Floats

LENGTH, WIDTH, SPACING = 120e3, 70e3, 1e3

STUDY = """\
# An ice stream and its shelf. The data are generated; point the paths at your own.
[model]
kind = "ice"
geometry = "geometry.nc"      # BedMachine's layout; a `domain` variable limits the region
velocity = "velocity.nc"      # ITS_LIVE's or MEaSUREs' layout, GeoTIFF, or a table of points
elements = 3000               # about this many triangles
# region = [0, 120e3, 0, 70e3]  # xmin, xmax, ymin, ymax; or a polygon, or a mask file
# sliding = "weertman"        # or linear, budd, cornford, or "file.py:name"

[calibrate]
# fields = ["drag", "stiffness"]
# drag = { mean = 100, sd = 75, length = 3000 }

[forecast]
years = 20
smb = 0.5                     # m of ice a year, or a map's file
deep_melt = 30                # m/yr under the deepest floating ice
"""


def write(folder: Path) -> None:
    x, y = np.arange(0, LENGTH + 5e3, SPACING), np.arange(WIDTH, -1, -SPACING)
    grid = np.meshgrid(x, y)
    bed, thickness = _geometry(*grid)
    ice = grid[0] <= LENGTH
    mask = ice * np.where(917 * thickness > -1027 * bed, 2, 3)
    lengths = {"bed": bed, "thickness": thickness * ice}
    _dataset(x, y, lengths, "m").assign(mask=(("y", "x"), mask.astype("int8"))).to_netcdf(
        folder / "geometry.nc"
    )

    rng = np.random.default_rng(0)
    truth = _velocity(np.stack(grid, axis=-1).reshape(-1, 2)).T.reshape(2, *ice.shape)
    error = np.where(ice, 4 + 0.01 * np.hypot(*truth), np.nan)
    vx, vy = truth + error * rng.standard_normal(truth.shape)
    velocities = {"vx": vx, "vy": vy, "vx_err": error, "vy_err": error}
    _dataset(x, y, velocities, "meter/year").to_netcdf(folder / "velocity.nc")
    (folder / "study.toml").write_text(STUDY, encoding="utf-8")


def _trough(x: Floats, y: Floats) -> Floats:
    """1 along the stream's winding centre line, and 0 on its banks."""
    centre = WIDTH / 2 + 5e3 * np.sin(2 * np.pi * x / LENGTH)
    return np.exp(-(((y - centre) / (11e3 + 0.06 * x)) ** 4))


def _geometry(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The bed and the thickness."""
    trough = _trough(x, y)
    bed = -200 - 550 * trough + 30 * np.sin(x / 7e3) * np.cos(y / 6e3)
    inland = np.maximum(LENGTH - 40e3 * trough - x, 0)
    surface = 45 + 45 * (1 - x / LENGTH) + 900 * (np.sqrt(inland / 60e3 + 0.1) - np.sqrt(0.1))
    return bed, np.minimum(surface - bed, surface / (1 - 917 / 1027))


def _velocity(points: Floats) -> Floats:
    """The true velocity, from a mesh other than the one that the study makes."""
    mesh = Mesh.rectangle((LENGTH, WIDTH), (90, 52))
    x, y = mesh.points.T
    bed, thickness = _geometry(x, y)
    at_sea = (x[mesh.boundary_edges] == LENGTH).all(axis=1)
    boundary = np.where(at_sea, Boundary.FRONT, Boundary.FIXED)
    trough = _trough(x, y)
    inflow = np.column_stack([200 * trough, 0 * x])
    glacier = Glacier(mesh, bed, mesh.to_cells(thickness), inflow, boundary)
    sticky_spot = np.exp(-((x - 45e3) ** 2 + (y - 38e3) ** 2) / 5e3**2)
    drag = 200 - 105 * trough + 70 * sticky_spot
    stiffness = 740 - 500 * trough * (1 - trough)
    velocity = IceSheet(glacier, drag=drag, stiffness=stiffness)()["velocity"].values
    return mesh.interpolation(points) @ velocity


def _dataset(x: Floats, y: Floats, fields: dict[str, Floats], unit: str) -> xr.Dataset:
    variables = {name: (("y", "x"), values, {"units": unit}) for name, values in fields.items()}
    return xr.Dataset(variables, {"x": ("x", x, {"units": "m"}), "y": ("y", y, {"units": "m"})})
