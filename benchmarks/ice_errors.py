"""Does the band on Amundsen hold? SOUNDING_DATA names the folder of real data.

python benchmarks/ice_errors.py CASE [ELEMENTS ...] [--independent]

The cases are products, sparser, blocks, thinning, prior and meshes.
"""

import os
import sys
import tempfile
import time
from itertools import combinations
from pathlib import Path

import numpy as np
import xarray as xr
from scipy import ndimage

import sounding as sd
from sounding.fields.blocks import chosen, held_out, squares
from sounding.models import ice

ICE = Path(os.environ["SOUNDING_DATA"]).resolve() / "data/ice"
GEOMETRY, MOSAIC, ANNUAL, FORCING = (
    ICE / f"amundsen_{name}.nc" for name in ("geometry", "velocity", "velocity_annual", "forcing")
)
ERRORS = "independent" if "--independent" in sys.argv else "correlated"


def calibrated(name, glacier, observations):
    start = time.process_time()
    smb = ice.read_map(FORCING, glacier, variable="smb", quantity="rate")
    model = ice.IceSheet(glacier, climate=ice.Climate(smb=smb))
    posterior = sd.calibrate(model, model.prior(), observations, errors=ERRORS, eigenpairs=1)
    scales = ", ".join(f"{key} {value:.3g}" for key, value in posterior.scales.items())
    print(
        f"{name}: {len(glacier.thickness)} triangles, {len(posterior.optimum.costs)} steps,",
        end=" ",
    )
    print(f"{time.process_time() - start:.0f} CPU s, misfit {posterior.misfit:.2f}; {scales}")
    return model, posterior


def outlook(name, glacier, observations):
    model, posterior = calibrated(name, glacier, observations)
    forecast = sd.forecast(model, posterior, years=40, every=10, maps_at=[40], errors=ice.Errors())
    last = forecast["sea_level"].isel(time=-1)
    found = {key: last[key].item() for key in ("mean", "calibration_sd", "prior_sd", "sd")}
    parts = np.sqrt(last["variance"]).to_series().to_dict()
    print("   ", ", ".join(f"{k} {v:.3f}" for k, v in (found | parts).items()), flush=True)
    print("    calibration sd by decade:", forecast["sea_level"]["calibration_sd"].values.round(3))
    return found["mean"], found["calibration_sd"]


def products(elements):
    """Each product supplies the observations, and the velocities on the fixed boundaries too."""
    mosaic, annual = xr.load_dataset(MOSAIC), xr.load_dataset(ANNUAL)
    known = mosaic["vx"].notnull() & annual["vx"].sel(year=[2014, 2016]).notnull().all("year")
    shared = known.copy(data=ndimage.binary_fill_holes(known)).astype("int8").rename("shared")
    found = {}
    with tempfile.TemporaryDirectory() as scratch:
        shared.drop_attrs(deep=False).to_netcdf(region := Path(scratch) / "shared.nc")
        options = {"elements": elements, "region": region, "mesh_velocity": MOSAIC}
        for year in (None, 2014, 2016):
            inputs = ice.read_glacier(GEOMETRY, ANNUAL if year else MOSAIC, year=year, **options)
            found[year or "mosaic"] = outlook(year or "mosaic", *inputs)
    for (first, (a, a_sd)), (second, (b, b_sd)) in combinations(found.items(), 2):
        print(f"{first} and {second}: {abs(a - b) / np.hypot(a_sd, b_sd):.2f} combined sd apart")


def sparser(elements):
    glacier, observations = ice.read_glacier(GEOMETRY, MOSAIC, elements=elements)
    observed = observations["velocity"]
    x, y = (np.unique(observed.values[axis], return_inverse=True)[1] for axis in "xy")
    _, whole = outlook("all", glacier, observations)
    few = sd.Observations(velocity=chosen(observed, (x % 2 == 0) & (y % 2 == 0)))
    print(f"σ changes by {outlook('one in four', glacier, few)[1] / whole - 1:+.1%}")


def blocks(elements):
    glacier, observations = ice.read_glacier(GEOMETRY, MOSAIC, elements=elements)
    observed = observations["velocity"]
    hidden = held_out(observed, share=0.2, block=20e3)
    kept = sd.Observations(velocity=chosen(observed, ~hidden))
    band = calibrated("four blocks in five", glacier, kept)[1].predict(chosen(observed, hidden))
    inside = ((band["p05"] <= band["observed"]) & (band["observed"] <= band["p95"])).values
    fast = np.linalg.norm(observed.values[hidden], axis=1).repeat(2) > 500
    print(f"90 % bands cover {inside.mean():.1%}; {inside[fast].mean():.1%} above 500 m/yr")


def thinning(elements):
    """Fit it in half of the blocks, and score the first ten years' mean in the others."""
    glacier, observations = ice.read_glacier(GEOMETRY, MOSAIC, elements=elements)
    observed = ice.read_thinning(FORCING, glacier)
    hidden = held_out(observed, share=0.5, block=20e3)
    unseen = chosen(observed, hidden)
    cells = glacier.mesh.locate(np.column_stack([unseen.values["x"], unseen.values["y"]]))
    square, areas = squares(unseen, 10e3), glacier.mesh.areas[cells]
    both = sd.Observations(**observations, thinning=chosen(observed, ~hidden))
    for name, data in {"velocity alone": observations, "with thinning": both}.items():
        model, posterior = calibrated(name, glacier, data)
        posterior.require_converged()
        rate = (glacier.thickness - model.evolve(10, 0.25, **posterior.mode).end["thickness"]) / 10
        misses = np.bincount(square, areas * (rate[cells] - unseen.values.values))
        misses /= np.bincount(square, areas)
        print(f"    RMSE {np.sqrt(np.mean(misses**2)):.3f} m/yr in {len(misses)} squares")


def prior(elements):
    def measure(found):
        band = sd.forecast(found.problem.pde, found, years=40, every=40)["sea_level"]
        return {key: band[key].values[-1] for key in ("mean", "sd")}

    _, posterior = calibrated("mosaic", *ice.read_glacier(GEOMETRY, MOSAIC, elements=elements))
    print(sd.l_curve(posterior, measure=measure).table.to_dataframe())


def meshes(elements):
    outlook("mosaic", *ice.read_glacier(GEOMETRY, MOSAIC, elements=elements))


if __name__ == "__main__":
    for size in [int(word) for word in sys.argv[2:] if word.isdigit()] or [25_000]:
        globals()[sys.argv[1]](size)
