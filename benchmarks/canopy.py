"""Accuracy and speed of the canopy model and its retrieval.

python benchmarks/canopy.py [solver] [leaves] [prosail] [wheat] [speed] [demo] [tile]

With no names it runs them all. Real data are under SOUNDING_DATA, and `prosail` needs that package.
"""

import json
import os
import resource
import subprocess
import sys
import time
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import rasterio
from scipy import stats

import sounding as sd
from sounding.models.canopy import (
    Canopy,
    published_prior,
    read_scene,
    retrieve,
    stand,
    vegetation_prior,
)
from sounding.models.canopy.angles import ellipsoidal_shares, named_shares
from sounding.models.canopy.bands import BAND_SETS
from sounding.models.canopy.leaf import slab

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from canopy_indices import brute_force, compared
from lopex import Lopex


def data(path=""):
    return Path(os.environ["SOUNDING_DATA"]) / path


def solver():
    table = sd.read_table(data("reference/leaf-canopy-values/isotropic_slab.csv"))
    found = slab(table["albedo"].to_numpy(), table["optical_thickness"].to_numpy())
    print(f"slab: worst error {np.abs(found - table[['r_normal', 't_normal']].values.T).max():.1e}")
    table, errors = sd.read_table(data("reference/leaf-canopy-values/bilambertian_canopy.csv")), []
    for (name, zenith), rows in table.groupby(["leaf_angles", "sun_zenith_deg"]):
        cases = rows[["leaf_r", "leaf_t", "soil_r", "lai"]].to_numpy().T[:, None]
        found = stand.reflectance(stand.Stand(*cases, named_shares(name)), stand.geometry(zenith))
        errors += list(found.ravel() - rows["reflectance"])
    print(f"canopy: worst error {np.abs(errors).max():.1e}")


def leaves():
    r, t = Lopex(data()).held_out_rmse(BAND_SETS["published"])
    print(f"leaves of species left out: RMSE {r:.4f} in reflectance, {t:.4f} in transmittance")


def prosail():
    """4SAIL with the same leaves, soil and ellipsoidal leaf angles, and no hot spot."""
    from prosail import run_sail

    r, t, soil = np.array([[0.05, 0.46], [0.02, 0.48], [0.15, 0.25]])  # Red and near infrared.
    ours, theirs = [], []
    angles = product(
        (30.0, 57.0, 70.0), (0.5, 2.0, 5.0), (20.0, 50.0), (0.0, 35.0), (0.0, 90.0, 180.0)
    )
    for mean, lai, *directions in angles:
        leaves = ellipsoidal_shares(np.array([mean]))
        case = stand.Stand(r[:, None], t[:, None], soil[:, None], np.array([[lai]]), leaves)
        ours.append(stand.reflectance(case, stand.geometry(*directions)).ravel())
        theirs.append(run_sail(r, t, lai, mean, 0.0, *directions, typelidf=2, rsoil0=soil))
    gaps = np.subtract(ours, theirs)
    for band, gap in zip(("red", "near infrared"), gaps.T, strict=True):
        sizes = f"mean {gap.mean():.4f}, RMS {rms(gap):.4f}, worst {np.abs(gap).max():.4f}"
        print(f"less 4SAIL, {band}, in {len(gap)} cases: {sizes}")


def score(name, found, table):
    miss, old = found["lai_mean"] - found["measured"], table["image_date"].values < "2020"
    inside = found["measured"].between(found["lai_p05"], found["lai_p95"])
    print(
        f"wheat, {name}: RMSE {rms(miss):.3f} ({rms(miss[old]):.2f} in 2019, {rms(miss[~old]):.2f}"
        f" in 2022), coverage {inside.mean():.3f}, {miss.count()} plots"
    )


def rms(values):
    return np.sqrt(np.mean(values**2))


def wheat():
    path = data("data/vegetation/wheat_sentinel2_lai.csv")
    table, scene = sd.read_table(path), read_scene(path, measured="lai_measured")
    farms = [(table["site"] == farm).to_numpy() for farm in table["site"].unique()]
    score("defaults", retrieve(scene).to_dataframe(), table)

    # The defaults were chosen with these plots in view, so each farm here gets the others' choice.
    spreads = [sd.Uniform(0, 8), *(sd.Truncated(stats.expon(scale=s), 0, 8) for s in (4, 2))]
    angles = [sd.Truncated(sd.Normal(mean, 12), 15, 80) for mean in (40, 57)]
    priors = [vegetation_prior(lai=lai, leaf_angle=a) for lai, a in product(spreads, angles)]
    tried = [retrieve(scene, prior).to_dataframe() for prior in priors]
    chosen = [
        min(tried, key=lambda found: rms((found["lai_mean"] - found["measured"])[~out]))[out]
        for out in farms
    ]
    score("prior chosen on the other farms", pd.concat(chosen).sort_index(), table)

    day = pd.to_datetime(table["image_date"]).dt.day_of_year.to_numpy()
    logs, parts = np.log(table["lai_measured"].to_numpy()), []

    def curve(used):
        return np.polynomial.Polynomial.fit(day[used], logs[used], 2)(day)

    for out in farms:
        # How far a curve misses a farm that it has not seen, judged among the other three.
        misses = [(logs - curve(~out & ~other))[other & ~out] for other in farms]
        farm = scene.assign(expected=("line", np.exp(curve(~out)))).isel(line=out)
        factor = np.exp(rms(np.concatenate(misses)))
        parts.append(retrieve(farm, expected_factor=factor).to_dataframe())
    found = pd.concat(parts).sort_values("line", ignore_index=True)
    score("growth curve from the other farms", found, table)


def speed():
    model, inputs = Canopy(), published_prior().sample(100_000)
    model.reflectance(**published_prior().sample(1))
    start = time.process_time()
    model.reflectance(**inputs)
    print(f"speed: {100_000 / (time.process_time() - start):,.0f} eight-band runs a CPU second")


def timed(folder, *words):
    start = time.monotonic()
    subprocess.run([sys.executable, "-m", "sounding", *words], cwd=folder, check=True)
    return time.monotonic() - start


def demo():
    with TemporaryDirectory() as folder:
        print(f"demo: {timed(folder, 'demo', 'canopy'):.0f} s")
        found = json.loads(next(Path(folder).rglob("summary.json")).read_text())["sensitivity"]
    inside, worst = compared(found, brute_force())
    print(f"demo: intervals hold {inside:.0%} of the indices above 0.005; worst error {worst:.4f}")


def tile(side=2400):
    """The real pixels, repeated and all clear, under the angles of a whole swath."""
    with rasterio.open(data("data/vegetation/MOD09A1_2017193_h18v04.tif")) as file:
        layers, profile, names, scales = file.read(), file.profile, file.descriptions, file.scales
    layers = np.pad(layers, [(0, 0), *[(0, side - n) for n in layers.shape[1:]]], mode="wrap")
    layers[7], layers[8] = np.meshgrid(np.linspace(2000, 4000, side), np.linspace(1, 6000, side))
    layers[10] = 0b1000
    with TemporaryDirectory() as folder:
        size = {"width": side, "height": side, "interleave": "band"}
        with rasterio.open(Path(folder, "tile.tif"), "w", **dict(profile) | size) as file:
            file.write(layers)
            file.descriptions, file.scales = names, scales
        study = '[model]\nkind = "canopy"\n[retrieve]\nreflectance = "tile.tif"\n'
        Path(folder, "study.toml").write_text(study)
        seconds = timed(folder, "run", "study.toml")
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"tile: {seconds:.0f} s, {used.ru_maxrss / 1e6:.1f} GB")


if __name__ == "__main__":
    parts = {f.__name__: f for f in (solver, leaves, prosail, wheat, speed, demo, tile)}
    for name in sys.argv[1:] or parts:
        parts[name]()
