"""An emulator as NetCDF groups. Factors are not stored, since they are quick to make again."""

import json
from dataclasses import asdict

import numpy as np
import xarray as xr

from sounding.emulators.canonical import canonical
from sounding.emulators.encoding import Axis, Encoding
from sounding.emulators.fitting import Fit
from sounding.emulators.kernels import FORMS
from sounding.emulators.kriging import TRENDS, trend_powers
from sounding.emulators.process import Process
from sounding.emulators.response import Response
from sounding.emulators.settings import Settings
from sounding.ensemble.runs import Runs
from sounding.io.results import Groups
from sounding.typing import Bools, Floats


def to_groups(
    runs: Runs, encoding: Encoding, responses: dict[str, Response], settings: Settings
) -> Groups:
    described = {
        "encoding": asdict(encoding),
        "settings": asdict(settings),
        "outputs": [*responses],
    }
    texts = {key: json.dumps(value) for key, value in described.items()}
    groups = {"emulator": xr.Dataset(attrs=texts | {"runs": len(runs)})}
    for number, response in enumerate(responses.values()):
        groups[f"emulator/output{number}"] = xr.Dataset(
            {
                "centre": ("element", response.centre),
                "patterns": (("pattern", "element"), response.patterns),
                "truncation": ("element", response.truncation),
                "widening": ("element", response.widening),
            }
        )
        for k, fit in enumerate(response.fits):
            groups[f"emulator/output{number}/fit{k}"] = stored_fit(fit, settings)
    return groups


def from_groups(groups: Groups, runs: Runs) -> tuple[Runs, Encoding, dict[str, Response], Settings]:
    runs = canonical(runs, int(groups["emulator"].attrs["runs"]))
    coding, chosen, names = (
        json.loads(groups["emulator"].attrs[key]) for key in ("encoding", "settings", "outputs")
    )
    encoding = Encoding({n: Axis(**axis) for n, axis in coding["axes"].items()}, coding["fixed"])
    settings, points = Settings(**chosen), encoding.points(runs.select(runs.ok).inputs)
    responses = {}
    for number, name in enumerate(names):
        arrays = {str(key): v.values for key, v in groups[f"emulator/output{number}"].items()}
        stored = (groups[f"emulator/output{number}/fit{k}"] for k in range(len(arrays["patterns"])))
        fits = tuple(restored_fit(fit, points, encoding.categorical, settings) for fit in stored)
        responses[name] = Response(fits=fits, **arrays)
    return runs, encoding, responses, settings


def stored_fit(fit: Fit, settings: Settings) -> xr.Dataset:
    first = fit.processes[0]
    form, kernel = settings.names_of(first.kernel)
    return xr.Dataset(
        {
            "theta": (("draw", "hyperparameter"), [p.kernel.theta for p in fit.processes]),
            "powers": (("term", "input"), first.powers),
            "scores": ("good_run", first.values),
            "errors": ("good_run", fit.errors),
            "variances": ("good_run", fit.variances),
        },
        attrs={"form": form, "kernel": kernel, "inflation": first.inflation, "r_hat": fit.r_hat},
    )


def restored_fit(data: xr.Dataset, points: Floats, categorical: Bools, settings: Settings) -> Fit:
    powers, scores = trend_powers(TRENDS[settings.trend], categorical), np.array(data["scores"])
    powers = data["powers"].values if "powers" in data else powers  # Older files have none.
    shape = settings.shape(data.kernel)
    kernels = (FORMS[data.form](shape, categorical, theta) for theta in data["theta"].values)
    processes = tuple(Process(k, points, scores, powers, float(data.inflation)) for k in kernels)
    return Fit(processes, data["errors"].values, data["variances"].values, float(data.r_hat))
