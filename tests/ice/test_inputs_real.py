"""Real products, against the figures in their own descriptions, and files of their real size."""

import subprocess
import sys

import ice_files as files
import netCDF4
import numpy as np
import pytest
import xarray as xr
from pyproj import Proj

from sounding.errors import InputError
from sounding.fields.polishing import angles
from sounding.models.ice.glacier import Boundary
from sounding.models.ice.inputs import read_glacier, read_map


def above_flotation(glacier):
    bed = glacier.bed[glacier.mesh.triangles].mean(axis=1)
    return glacier.thickness + bed.clip(max=0) * glacier.water_density / glacier.ice_density


def test_amundsen(data):
    geometry, velocity, forcing = (
        data / f"data/ice/amundsen_{name}.nc" for name in ("geometry", "velocity", "forcing")
    )
    glacier, observations = read_glacier(geometry, velocity)
    areas, observed = glacier.mesh.areas, observations["velocity"]
    assert 24_000 <= len(areas) <= 25_200
    assert np.degrees(angles(glacier.mesh.points[glacier.mesh.triangles]).min()) > 15
    assert areas.sum() == pytest.approx(52_415 * 1500**2, rel=0.005)
    assert areas[above_flotation(glacier) < 0].sum() == pytest.approx(4_129 * 1500**2, rel=0.05)
    assert areas @ above_flotation(glacier).clip(min=0) == pytest.approx(98_130e9, rel=0.005)
    assert observed.values.sizes["point"] == pytest.approx(52_350, rel=0.005)
    assert observed.error.median() * np.sqrt(2) == pytest.approx(10.8, abs=0.05)
    balance = read_map(forcing, glacier, variable="smb", quantity="rate")
    assert areas @ balance * 917 == pytest.approx(74e12, rel=0.01)


def test_larsen_c(data):
    glacier, observations = read_glacier(
        data / "data/ice/larsenc_geometry.nc", data / "data/ice/larsenc_velocity.nc", elements=5000
    )
    assert glacier.mesh.areas.sum() == pytest.approx(35_296e6, rel=0.005)
    assert (above_flotation(glacier) < 0).all()
    assert observations["velocity"].error is None
    # Ice leaves through the front, and on balance enters through the edges that were cut.
    speed = glacier.velocity[glacier.mesh.boundary_edges].mean(axis=1)
    outflow = (speed * glacier.mesh.normals[glacier.mesh.on_boundary]).sum(axis=1)
    assert outflow[glacier.boundary == Boundary.FIXED].sum() < 0
    assert np.mean(outflow[glacier.boundary == Boundary.FRONT] > 0) > 0.9


def test_bedmachine_greenland(data, tmp_path):
    path = data / "data/ice/bedmachine_greenland_v6_sample.nc"
    sample = xr.load_dataset(path)
    flow = xr.ones_like(sample.bed).assign_attrs(units="m/yr")
    velocity = xr.Dataset({"vx": flow, "vy": flow, "mapping": ((), 0, files.NORTH)})
    glacier, _ = read_glacier(path, files.save(velocity, tmp_path / "velocity.nc"), elements=5000)
    assert glacier.water_density == 1023
    assert Proj(glacier.crs)(-38.2, 66.4) == pytest.approx(Proj(3413)(-38.2, 66.4))
    volume = float(sample.thickness.where(sample.mask >= 2).sum()) * 150**2
    assert glacier.mesh.areas @ glacier.thickness == pytest.approx(volume, rel=0.01)
    assert {Boundary.FRONT, Boundary.LAND, Boundary.FIXED} == set(glacier.boundary)


BASIN = (-1_650_000, -1_250_000, -660_000, -220_000)


def continent(path, first, shape, spacing, fields):
    """A full-sized grid in which only the chunks round the basin are written."""
    with netCDF4.Dataset(path, "w") as file:
        x, y = (
            start + step * np.arange(n)
            for start, step, n in zip(first, (spacing, -spacing), shape, strict=True)
        )
        for name, axis in (("x", x), ("y", y)):
            file.createDimension(name, axis.size)
            file.createVariable(name, "f8", name)[:] = axis
        rows, columns = (
            np.flatnonzero(abs(y + 440e3) < 230e3),
            np.flatnonzero(abs(x + 1450e3) < 210e3),
        )
        for name, (units, profile) in fields.items():
            variable = file.createVariable(name, "f4", ("y", "x"), "zlib", 1, chunksizes=(500, 500))
            variable.units = units
            values = np.tile(profile(x[columns] - BASIN[0]).astype("f4"), (rows.size, 1))
            variable[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] = values
    return path


@pytest.fixture(scope="module")
def antarctica(tmp_path_factory):
    folder = tmp_path_factory.mktemp("antarctica")
    geometry = {
        "bed": ("m", lambda s: s / 500 - 900),
        "thickness": ("m", lambda s: 500 + s / 200),
        "mask": ("1", lambda s: np.select([s < 20e3, s < 60e3], [0, 3], 2)),
    }
    velocity = dict.fromkeys(
        ["vx", "vy", "vx_error", "vy_error"], ("m/yr", lambda s: 500 - s / 1e3)
    )
    return (
        continent(folder / "bed.nc", (-3333000, 3333000), (13333, 13333), 500, geometry),
        continent(folder / "flow.nc", (-2678287.5, 2259727.5), (45792, 36784), 120, velocity),
    )


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory that Linux records")
def test_a_basin_is_cut_from_a_continent_in_under_a_gigabyte(antarctica):
    script = f"""
import sys
from sounding.models.ice.inputs import read_glacier
glacier, _ = read_glacier(*sys.argv[1:], region={BASIN}, elements=5000)
print(glacier.mesh.areas.sum(), open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    output = subprocess.check_output([sys.executable, "-c", script, *antarctica], text=True)
    area, kilobytes = map(float, output.split())
    assert area == pytest.approx(380e3 * 440e3, rel=0.002)
    assert kilobytes * 1024 < 1e9


def test_a_whole_continent_is_refused(antarctica):
    with pytest.raises(InputError, match=r"bed.nc: .*the limit is.*smaller `region`"):
        read_glacier(*antarctica)
