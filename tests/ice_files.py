"""Small files in the layouts of the ice products, all of one glacier that is known exactly.

Going along x it has 20 km of grounded ice, 12 km of shelf, and then the sea, with an iceberg.
Rock lies along its top edge and in a nunatak. Positions (s, t) are metres from its corner.
"""

import numpy as np
import rasterio
import xarray as xr
from pyproj import CRS

from sounding.models.ice.inputs import read_glacier

CORNER = np.array([-1_600_000.0, -500_000.0])
LENGTH, WIDTH = 40_000, 20_000
GROUNDING_LINE, FRONT, WALL = 20_000, 32_000, 18_000
NUNATAK, NUNATAK_RADIUS = (9_000, 9_000), 2_000
ICEBERG = (36_500, 9_000)
FLOATS = 917 / 1027

SOUTH = {
    "grid_mapping_name": "polar_stereographic",
    "latitude_of_projection_origin": -90.0,
    "standard_parallel": -71.0,
    "straight_vertical_longitude_from_pole": 0.0,
    "false_easting": 0.0,
    "false_northing": 0.0,
    "semi_major_axis": 6378273.0,
    "inverse_flattening": 298.27940504282,
}
# ITS_LIVE's lacks the standard parallel, and has the ellipsoid in kilometres.
ITS_LIVE_SOUTH = {
    "grid_mapping_name": "polar_stereographic",
    "latitude_of_projection_origin": -90.0,
    "scale_factor_at_projection_origin": 1.0,
    "semi_major_axis": 6378.137,
    "spatial_epsg": 3031.0,
}
NORTH = CRS(3413).to_cf()
MEANINGS = "ocean ice_free_land grounded_ice floating_ice lake_vostok"
SPEED = {"units": "meter/year"}


def local(points):
    return (np.asarray(points) - CORNER).T


def on_map(positions):
    return CORNER + np.array(positions)


def box(smin, smax, tmin, tmax):
    return tuple(np.repeat(CORNER, 2) + np.array([smin, smax, tmin, tmax]))


def thickness(s, t):
    return 900 - 0.015 * s + 0 * t


def bed(s, t):
    return (
        -FLOATS * thickness(GROUNDING_LINE, t)
        - 0.01 * (s - GROUNDING_LINE)
        - 0.02 * (s > 2e4) * (s - 2e4)
    )


def mask(s, t):
    codes = np.select([s < GROUNDING_LINE, s < FRONT], [2, 3], 0)
    codes[np.hypot(s - ICEBERG[0], t - ICEBERG[1]) < 2_000] = 3
    codes[(t > WALL) | (np.hypot(s - NUNATAK[0], t - NUNATAK[1]) < NUNATAK_RADIUS)] = 1
    return codes


def velocity(s, t):
    return np.stack([100 + 0.02 * s + 0.003 * t, -40 + 0.005 * t - 0.001 * s], axis=-1)


def lattice(spacing, margin=0):
    """An empty dataset with y falling, and the position of each of its cells."""
    s = np.arange(spacing / 2 - margin, LENGTH + margin, spacing)
    t = np.arange(spacing / 2 - margin, WIDTH + margin, spacing)[::-1]
    axes = {"x": ("x", s + CORNER[0], {"units": "m"}), "y": ("y", t + CORNER[1], {"units": "m"})}
    return xr.Dataset(coords=axes), *np.meshgrid(s, t)


def add(dataset, fields, attrs, **encoding):
    for name, values in fields.items():
        dataset[name] = xr.Variable(("y", "x"), np.array(values), attrs, encoding)


def bedmachine():
    data, s, t = lattice(500)
    data = data.assign_coords(x=data.x.astype("int32"), y=data.y.astype("int32"))
    codes = mask(s, t)
    ice = np.where(codes >= 2, thickness(s, t), 0)
    level = np.where(codes == 1, 500, bed(s, t))
    surface = np.maximum(level + ice, (1 - FLOATS) * ice)
    heights = {"bed": level, "thickness": ice, "surface": surface, "firn": 0 * ice}
    add(data, heights, {"units": "meters"}, dtype="float32", _FillValue=-9999)
    flags = {"flag_values": np.arange(5, dtype="int8"), "flag_meanings": MEANINGS}
    add(data, {"mask": codes.astype("int8")}, flags)
    data["mapping"] = ((), np.bytes_(b"m"), SOUTH)
    # A cropped file keeps the whole continent's corner.
    whole = {"xmin": -3333000, "ymax": 3333000, "spacing": 500, "proj4": "+init=epsg:3031"}
    densities = {"ice_density (kg m-3)": 917.0, "sea_water_density (kg m-3)": 1027.0}
    return data.assign_attrs(whole | densities)


def surveyed(spacing, gap):
    """A lattice, and both components with `gap` off the ice and in a patch on it."""
    data, s, t = lattice(spacing, margin=1_800)
    unseen = (mask(s, t) < 2) | (np.hypot(s - 15_000, t - 5_000) < 1_500)
    vx, vy = (np.where(unseen, gap, part) for part in np.moveaxis(velocity(s, t), -1, 0))
    return data, vx, vy, lambda value, fill=gap: np.where(unseen, fill, float(value))


def its_live_original():
    data, vx, vy, constant = surveyed(240, -32767)
    fields = {"vx": vx, "vy": vy, "vx_err": constant(3), "vy_err": constant(4)}
    add(
        data,
        fields | {"v": constant(9), "v_err": constant(9)},
        SPEED,
        dtype="float32",
        _FillValue=None,
    )
    add(data, {"count": constant(25, 0), "dt": constant(9)}, {"units": "days"})
    return data.assign(Polar_Stereographic=((), 0, ITS_LIVE_SOUTH))


def its_live_nsidc():
    data, vx, vy, constant = surveyed(240, np.nan)
    add(data, {"vx": vx, "vy": vy}, SPEED, dtype="int16", _FillValue=-32767)
    add(data, {"vx_err": constant(3), "vy_err": constant(4)}, SPEED, dtype="float32", _FillValue=0)
    add(data, {"count": constant(25)}, {}, dtype="uint16", _FillValue=0)
    return data.assign(mapping=((), 0, ITS_LIVE_SOUTH))


def its_live_v2():
    data, vx, vy, constant = surveyed(120, np.nan)
    add(data, {"vx": vx, "vy": vy}, SPEED, dtype="float32", _FillValue=-32767)
    errors = {"vx_error": constant(3, 32767), "vy_error": constant(4, 32767)}
    whole = {name: values.astype("uint16") for name, values in errors.items()}
    add(data, whole, SPEED | {"missing_value": np.uint16(32767)})
    data["sensor_flag"] = (("sensor", "y", "x"), np.zeros((2, *vx.shape), "uint8"))
    return data.assign(mapping=((), 0, CRS(3031).to_cf()))


def measures():
    data, vx, vy, constant = surveyed(450, 0)
    errors = {"ERRX": constant(3), "ERRY": constant(4), "STDX": constant(6), "STDY": constant(8)}
    add(data, {"VX": vx, "VY": vy} | errors, SPEED, dtype="float32")
    add(data, {"CNT": constant(4), "lat": constant(-75.0), "lon": constant(-107.0)}, {})
    wgs84 = {"semi_major_axis": 6378137.0, "inverse_flattening": 298.257223563}
    return data.set_coords(["lat", "lon"]).assign(coord_system=((), np.bytes_(b"c"), SOUTH | wgs84))


def measures_first_release():
    data, vx, vy, constant = surveyed(450, 0)
    add(data, {"vx": vx, "vy": vy, "err": constant(5)}, SPEED, dtype="float32")
    corner = {"xmin": f" {data.x.values[0]} m", "ymax": f"{data.y.values[0]} m", "spacing": "450m"}
    return data.drop_vars(["x", "y"]).rename_dims(x="nx", y="ny").assign_attrs(corner)


def measures_by_year(rows_follow_axis=True):
    """The Amundsen Sea series, with a rising `yaxis` whichever way the rows run."""
    data, vx, vy, constant = surveyed(450, np.nan)
    fields = {"vx2012": vx, "vy2012": vy, "err2012": constant(5)}
    add(data, fields | {"vx1996": vx / 2, "vy1996": vy / 2}, SPEED, _FillValue=-999.0)
    axes = {"xaxis": ("nx", data.x.values), "yaxis": ("ny", data.y.values[::-1])}
    data = data.sortby("y") if rows_follow_axis else data
    return data.drop_vars(["x", "y"]).rename_dims(x="nx", y="ny").assign(axes)


def measures_series():
    maps = measures()[["VX", "VY", "ERRX", "ERRY"]].reset_coords(drop=True)
    series = xr.concat([maps.copy(data={n: v / 2 for n, v in maps.items()}), maps], "z")
    return series.assign(YEAR1=("z", [1996, 2012]), YEAR2=("z", [1997, 2013]))


def scattered():
    """A table of velocities at random places, off the ice as well as on it."""
    points = CORNER + np.random.default_rng(0).uniform(0, [LENGTH, WIDTH], (600, 2))
    (x, y), (vx, vy) = points.T, velocity(*local(points)).T
    columns = {"x": x, "y": y, "vx": vx, "vy": vy, "vx_err": 3 + 0 * x, "vy_err": 4 + 0 * x}
    units = {name: {"units": "m" if len(name) == 1 else "m/yr"} for name in columns}
    return xr.Dataset({name: ("point", values, units[name]) for name, values in columns.items()})


def save(dataset, path):
    dataset.to_netcdf(path)
    return path


def save_geotiff(path, bands, like, crs="EPSG:3031"):
    """Write arrays on the lattice of the dataset `like`."""
    x, y = like.x.values, like.y.values
    step = x[1] - x[0]
    place = rasterio.Affine(step, 0, x[0] - step / 2, 0, -step, y[0] + step / 2)
    shape = {"width": x.size, "height": y.size, "count": len(bands), "dtype": "float32"}
    with rasterio.open(path, "w", "GTiff", crs=crs, transform=place, nodata=-1e9, **shape) as file:
        file.write(np.nan_to_num(np.stack(bands), nan=-1e9).astype("float32"))
    return path


def read(folder, geometry=None, velocities=None, **options):
    """Save datasets, by default BedMachine and MEaSUREs, and read them back."""
    geometry = save(bedmachine() if geometry is None else geometry, folder / "geometry.nc")
    if velocities is None or isinstance(velocities, xr.Dataset):
        velocities = save(measures() if velocities is None else velocities, folder / "velocity.nc")
    if not options.keys() & {"elements", "resolution", "mesh"}:
        options["elements"] = 800
    glacier, observations = read_glacier(geometry, velocities, **options)
    return glacier, observations["velocity"]
