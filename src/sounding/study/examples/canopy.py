"""The published sensitivity experiment, and beside it a retrieval from generated plots."""

from pathlib import Path

import numpy as np
import pandas as pd

from sounding.models.canopy import Canopy, vegetation_prior

_STUDY = """\
# Which inputs of the leaf-canopy model matter, in eight MODIS bands?
# retrieve.toml, beside this file, turns reflectances into leaf area instead.

[model]
kind = "canopy"
bands = "published"                 # or "modis", "sentinel-2", or a list such as ["B04", "B8A"]
leaf_angles = "planophile"          # or erectophile, plagiophile, extremophile, uniform, spherical
sun_zenith = 0                      # degrees; add view_zenith for a directional reflectance

[parameters]                        # these are the defaults
chlorophyll = { low = 0, high = 100, unit = "ug cm-2" }
water_fraction = [0.1, 0.8]         # of the leaf's volume
thickness = { low = 0.01, high = 0.1, unit = "cm" }
lignin = { low = 0.0001, high = 0.006, unit = "g cm-2" }
protein = { low = 0.0001, high = 0.001, unit = "g cm-2" }
lai = { low = 0, high = 8, unit = "m2 m-2" }
soil = [0.3, 1.3]                   # multiplies the spectrum of a dry soil

[ensemble]
runs = 250                          # a Latin hypercube

[emulate]                           # the runs choose the kernel
trend = "constant"
method = "mcmc"

[sensitivity]
"""

_RETRIEVAL = """\
# Leaf area from reflectances.

[model]
kind = "canopy"

[retrieve]
reflectance = "plots.csv"           # or a MOD09A1 .hdf file, a GeoTIFF, or a list of GeoTIFFs
measured = "lai"                    # optional: used only to score the result
# scale = 0.0001                    # for Sentinel-2's whole numbers,
# offset = -0.1                     # and this from processing baseline 04.00
# sun_zenith = 35                   # if the file has no angles

# [parameters]                      # what you know of the vegetation
# lai = [0, 8]
# leaf_angle = [50, 70]             # mean inclination, in degrees
"""


def write(folder: Path) -> None:
    (folder / "study.toml").write_text(_STUDY, "utf-8")
    (folder / "retrieve.toml").write_text(_RETRIEVAL, "utf-8")
    model, truth = (
        Canopy("sentinel-2", sun_zenith=35, view_zenith=0),
        vegetation_prior().sample(100, 7),
    )
    exact = model.reflectance(**truth)
    noisy = exact + (0.005 + 0.05 * exact) * np.random.default_rng(0).standard_normal(exact.shape)
    plots = pd.DataFrame(noisy, columns=list(model.bands)).assign(sun_zenith=35, lai=truth["lai"])
    plots.round(4).to_csv(folder / "plots.csv", index=False)
