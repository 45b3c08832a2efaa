"""The published parameters of TEM 4.3.8 for four vegetation types, under TEM's own names."""

from typing import Literal, TypeAlias, get_args

import numpy as np

from sounding.errors import InputError, suggest
from sounding.typing import Array

Vegetation: TypeAlias = Literal["deciduous", "conifer", "grassland", "boreal"]
VEGETATION: tuple[Vegetation, ...] = get_args(Vegetation)

# One column for each type. A pair is the intercept and slope of a line in the soil's texture.
_BY_TYPE: dict[str, list[Array]] = {
    "cmax": [(1202.93, 204.252), (661.09, 148.453), (615.73, 697.59), (542.90, 129.563)],
    "tmin": [0, -1, 0, -8],
    "toptmin": [17, 17, 13, 14.2],
    "toptmax": [30.9, 30, 32.7, 22.4],
    "tmax": [34, 34, 38, 29],
    "cov": [-0.000328, -0.000452, -0.016209, -0.000567],
    "leafmxc": [222.2, 482, 43.1, 287],
    "sla": [0.0077, 0.0077, 0.0072, 0.0077],
    "minleaf": [0.02, 0.5, 0.1, 0.5],
    "aleaf": [0.83298, 0.41624, 0.44366, 0.42893],
    "bleaf": [0.35204, 0.35159, 0.65196, 0.33295],
    "cleaf": [-0.07540, 0.28739, 0.00976, 0.32228],
    "unleaf12": [0.5, 0.5, 0.1, 0.5],
    "kra": [-8.06e-5, -8.06e-5, -5.87e-4, -8.06e-5],
    "krb": [-5.2539, -5.7503, -3.898, -5.387],
    "cfall": [0.003483, 0.003590, 0.052910, 0.002037],
    "kdc": [(0.00590, -0.00345), (0.00443, -0.00262), (0.00689, -0.00555), (0.00206, -0.00107)],
    "lcclnc": [81.25, 128.11, 57.14, 95.65],
    "nmax": [(57.115, -4.700), (25.168, -2.793), (28.673, -2.067), (115.289, 18.562)],
    "nfall": [0.017903, 0.011370, 0.02766, 0.007975],
    "nup": [(7.824, -2.300), (9.086, -2.678), (27.719, -15.755), (28.949, -10.837)],
    "cneven": [65.00, 89.17, 54.29, 52.38],
    "c2na": [0, 0, 56.806, 0],
    "c2nb": [420.27, 403.57, 0.118, 375],
    "c2nmin": [420.27, 403.57, 30, 375],
    "cnsoil": [20.63, 23.86, 11.12, 29.73],
    "vegetation_carbon_0": [
        (13611.461, 5336.443), (9928.935, 3732.698), (222.848, 261.785), (7798.754, 3284.880),
    ],
    "soil_carbon_0": [
        (5942.420, 4260.572), (5914.007, 4243.415), (2485.192, 2796.573), (9481.605, 4234.525),
    ],
    "structural_nitrogen_0": [(33.058, 12.875), (24.808, 9.307), (7.412, 8.713), (20.796, 8.800)],
    "labile_nitrogen_0": [(1.331, 0.148), (0.533, 0.123), (0.139, 0.107), (0.678, 0.223)],
    "soil_nitrogen_0": [
        (288.046, 206.525), (247.859, 177.850), (223.485, 251.498), (318.921, 142.435),
    ],
    "available_nitrogen_0": [(3.828, -4.208), (2.897, -3.236), (3.575, -4.013), (1.011, -1.069)],
}  # fmt: skip
# Past this texture, `nmax` follows a second line.
_NMAX_ON_FINE_SOIL = {
    "deciduous": (0.459, (51.968, 6.525)),
    "conifer": (0.415, (24.361, -0.850)),
    "grassland": (0.437, (26.832, 2.150)),
}
_COMMON = {
    "kc": 400.0,
    "ki": 75.0,
    "kleafc": 1.6662,
    "raq10a0": 2.35665,
    "raq10a1": -0.053077,
    "raq10a2": 0.0023842,
    "raq10a3": -0.0000411,
    "rhq10": 2.0,
    "moistopt": 0.5,
    "kn1": 0.0042,
    "kn2": 0.0042,
    "labncon": 0.2,
    "nitrogen_input": 0.0,
}
# Not TEM's own: those of the stand-in for its soil temperature, and of the extended form.
FREEZE_THAW = {"soil_lag": 0.5, "thaw_temperature": 0.0}
EXTENDED = {
    "evaporation_scale": 0.7,
    "diffuse": 0.5,
    "ageing": 0.0,
    "drought_gpp": 0.5,
    "drought_decay": 0.5,
}


def published(vegetation: str, texture: Array, elevation: Array = 0.0) -> dict[str, Array]:
    """Every input of the model, for one site or for arrays of `texture` and `elevation`."""
    if vegetation not in VEGETATION:
        raise InputError(f"no vegetation '{vegetation}'", suggest(vegetation, VEGETATION))
    if not np.all((texture >= 0) & (texture <= 1)):
        raise InputError("`texture` is silt plus clay as a fraction", "Give a number from 0 to 1")
    texture = np.maximum(texture, 0.01)

    def at_texture(entry: Array) -> Array:
        return entry[0] + entry[1] * texture if isinstance(entry, tuple) else float(entry)

    column = VEGETATION.index(vegetation)
    values = {name: at_texture(row[column]) for name, row in _BY_TYPE.items()}
    if vegetation in _NMAX_ON_FINE_SOIL:
        cut, line = _NMAX_ON_FINE_SOIL[vegetation]
        values["nmax"] = values["nmax"] * (texture <= cut) + at_texture(line) * (texture > cut)
    values["available_nitrogen_0"] = np.maximum(values["available_nitrogen_0"], 0)
    # As ratios, the nitrogen pools follow the carbon pools when those are calibrated.
    structural = values.pop("structural_nitrogen_0")
    ratios = {
        "vegetation_cn_0": values["vegetation_carbon_0"] / structural,
        "labile_share_0": values.pop("labile_nitrogen_0") / structural,
        "soil_cn_0": values["soil_carbon_0"] / values.pop("soil_nitrogen_0"),
    }
    site = {"texture": texture, "elevation": elevation, "rootz": _root_depth(vegetation, texture)}
    return values | ratios | _COMMON | site


def _root_depth(vegetation: str, texture: Array) -> Array:
    if vegetation == "grassland":
        return np.maximum(0.3, -4.721 * texture**2 + 4.106 * texture + 0.3003)
    return np.maximum(0.8, 2.8977 - 2.0875 * texture)
