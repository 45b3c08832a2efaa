"""An ice stream that flows into an embayed shelf, with velocities made from known fields."""

from pathlib import Path

import numpy as np
import xarray as xr

from sounding.fields.kernels import State
from sounding.fields.mesh import Mesh
from sounding.models.ice import Boundary, Climate, Glacier, IceSheet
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
# errors = "correlated"       # slower, with a wider and more honest band
# drag = { mean = 100, sd = 75, length = 3000 }

[forecast]
years = 20
smb = 0.5                     # m of ice a year, or a map's file
deep_melt = 30                # m/yr under the deepest floating ice
# errors = { bed = 50, melt = "30%", smb = "15%" }
# laws = ["budd", "cornford"] # calibrate each in turn, and add their spread to the budget
# samples = 16                # test the band against the nonlinear model

# [l_curve]                   # how the forecast depends on the prior

# [export]
# formats = ["netcdf", "geotiff", "vtk"]
"""


def write(folder: Path) -> None:
    x, y = np.arange(0, LENGTH + 5e3, SPACING), np.arange(WIDTH, -1, -SPACING)
    grid = np.meshgrid(x, y)
    mesh, state = _settled_ice_stream()
    to_grid = mesh.interpolation(np.stack(grid, axis=-1).reshape(-1, 2))
    nodal = [mesh.to_nodes(state["thickness"]), *state["velocity"].T]
    thickness, *truth = ((to_grid @ field).reshape(grid[0].shape) for field in nodal)

    bed = _bed(*grid)
    mask = (thickness > 0) * np.where(917 * thickness > -1027 * bed, 2, 3)
    geometry = _dataset(x, y, {"bed": bed, "thickness": thickness}, "m")
    geometry.assign(mask=(("y", "x"), mask.astype("int8"))).to_netcdf(folder / "geometry.nc")

    error = np.where(mask, 10 + 0.015 * np.hypot(*truth), np.nan)
    vx, vy = truth + error * np.random.default_rng(0).standard_normal(np.shape(truth))
    velocities = {"vx": vx, "vy": vy, "vx_err": error, "vy_err": error}
    _dataset(x, y, velocities, "meter/year").to_netcdf(folder / "velocity.nc")
    (folder / "study.toml").write_text(STUDY, encoding="utf-8")


def _trough(x: Floats, y: Floats) -> Floats:
    """1 along the stream's winding centre line, and 0 on its banks."""
    centre = WIDTH / 2 + 5e3 * np.sin(2 * np.pi * x / LENGTH)
    return np.exp(-(((y - centre) / (13e3 + 0.05 * x)) ** 4))


def _bed(x: Floats, y: Floats) -> Floats:
    return -50 - (450 + x / 300) * _trough(x, y) + 25 * np.sin(x / 7e3) * np.cos(y / 6e3)


def _settled_ice_stream() -> tuple[Mesh, State]:
    """The truth: ice that has had time to near balance with a cold ocean."""
    mesh = Mesh.rectangle((LENGTH, WIDTH), (72, 42))
    x, y = mesh.points.T
    bed, trough = _bed(x, y), _trough(x, y)
    inland = np.maximum(LENGTH - 45e3 * trough - x, 0)
    surface = 90 - x / 3e3 + 700 * (np.sqrt(inland / 60e3 + 0.1) - np.sqrt(0.1))
    thickness = mesh.to_cells(np.minimum(surface - bed, 9 * surface))
    at_sea = (x[mesh.boundary_edges] == LENGTH).all(axis=1)
    boundary = np.where(at_sea, Boundary.FRONT, Boundary.FIXED)
    glacier = Glacier(mesh, bed, thickness, np.column_stack([450 * trough, 0 * x]), boundary)

    sticky_spot = np.exp(-((x - 40e3) ** 2 + (y - 39e3) ** 2) / 6e3**2)
    drag = 170 - 90 * trough + 70 * sticky_spot
    stiffness = 760 - 600 * trough * (1 - trough)
    model = IceSheet(glacier, climate=Climate(smb=0.5, melt=2), drag=drag, stiffness=stiffness)
    return mesh, model.evolve(years=120, time_step=2).end


def _dataset(x: Floats, y: Floats, fields: dict[str, Floats], unit: str) -> xr.Dataset:
    variables = {name: (("y", "x"), values, {"units": unit}) for name, values in fields.items()}
    return xr.Dataset(variables, {"x": ("x", x, {"units": "m"}), "y": ("y", y, {"units": "m"})})
