"""Waves as NetCDF groups, beneath the group "region"."""

import json
from dataclasses import asdict

import numpy as np
import xarray as xr

from sounding.calibration.matching.cuts import Cuts
from sounding.calibration.matching.population import Population
from sounding.calibration.matching.settings import Settings
from sounding.calibration.matching.space import Space
from sounding.calibration.matching.surrogate import Scale, Surrogate
from sounding.calibration.matching.wave import Wave
from sounding.emulators import settings as emulators
from sounding.emulators.storage import restored_fit, stored_fit
from sounding.errors import InputError
from sounding.io.results import Groups
from sounding.problem.prior import Prior
from sounding.problem.targets import Targets


def spelt(prior: Prior) -> str:
    return f"{prior!r} {prior.correlations or ''}".strip()


def to_groups(cuts: Cuts, targets: Targets) -> dict[str, xr.Dataset]:
    population = cuts.population
    arrays = {
        "points": (("region_member", "region_axis"), population.points),
        "families": ("region_member", population.families),
        "volumes": (("region_wave", "region_estimate"), np.reshape(cuts.volumes, (-1, 2))),
    }
    attrs = {key: getattr(population, key) for key in ("founders", "volume")}
    attrs |= {"settings": json.dumps(asdict(cuts.settings)), "prior": spelt(cuts.space.prior)}
    groups = {"region": xr.Dataset(arrays, attrs=attrs), "region/targets": targets.to_dataset()}
    for number, wave in enumerate(cuts.waves, 1):
        path = f"region/wave{number}"
        frame = {
            "origin": ("region_axis", wave.origin),
            "frame": (("region_axis", "axis"), wave.frame),
        }
        attrs = {"cutoff": wave.cutoff, "dropped": json.dumps(wave.dropped)}
        groups[path] = xr.Dataset(frame, attrs=attrs)
        groups[f"{path}/targets"] = wave.targets.to_dataset()
        for place, surrogate in enumerate(wave.surrogates):
            groups[f"{path}/mean{place}"] = _stored(surrogate)
            if surrogate.scatter:
                groups[f"{path}/scatter{place}"] = _stored(surrogate.scatter)
    return groups


def from_groups(groups: Groups, prior: Prior) -> tuple[Cuts, Targets]:
    data, space = groups["region"], Space(prior)
    if data.attrs["prior"] != spelt(prior):
        raise InputError("the region was cut from another prior", f"Give {data.attrs['prior']}")
    settings, waves = Settings(**json.loads(data.attrs["settings"])), []
    for path in (f"region/wave{number + 1}" for number in range(data.sizes["region_wave"])):
        wave, targets = groups[path], Targets.from_dataset(groups[f"{path}/targets"])
        surrogates = tuple(
            _restored(groups[f"{path}/mean{t}"], groups.get(f"{path}/scatter{t}"), space)
            for t in range(len(targets))
        )
        rest = wave["origin"].values, wave["frame"].values, tuple(json.loads(wave.dropped))
        waves.append(Wave(space, settings, float(wave.cutoff), targets, surrogates, *rest))
    numbers = int(data.founders), float(data.volume)
    population = Population(data["points"].values, data["families"].values, *numbers)
    volumes = tuple(map(tuple, data["volumes"].values.tolist()))
    cuts = Cuts(space, settings, population, tuple(waves), volumes)
    return cuts, Targets.from_dataset(groups["region/targets"])


def _stored(surrogate: Surrogate) -> xr.Dataset:
    data = xr.Dataset()
    if fit := surrogate.fit:
        data = stored_fit(fit, emulators.Settings())
        data["training"] = (("good_run", "input"), fit.processes[0].points)
    scale = json.dumps(asdict(surrogate.scale))
    return data.assign_attrs(scale=scale, widening=surrogate.widening, removes=surrogate.removes)


def _restored(data: xr.Dataset, scatter: xr.Dataset | None, space: Space) -> Surrogate:
    fit = None
    if "training" in data:
        fit = restored_fit(data, data["training"].values, space.categorical, emulators.Settings())
    scale = Scale(**json.loads(data.attrs["scale"]))
    noise = None if scatter is None else _restored(scatter, None, space)
    return Surrogate(scale, fit, float(data.widening), noise, float(data.attrs.get("removes", 0)))
