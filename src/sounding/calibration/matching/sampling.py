"""From a region to a posterior: Markov chains on an emulator of the runs in and near it."""

from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from sounding.calibration.matching.driver import history_match
from sounding.calibration.matching.region import Region
from sounding.calibration.matching.settings import Settings
from sounding.calibration.matching.training import FEWEST_TO_INFER
from sounding.calibration.sampled import SampledPosterior
from sounding.calibration.sampling import by_emulation, by_smc, require_options
from sounding.calibration.smc import smc
from sounding.emulators.building import emulate
from sounding.emulators.emulator import Emulator
from sounding.ensemble.runs import Runs
from sounding.problem.error_model import ErrorModel
from sounding.problem.observations import Observations, Observed
from sounding.problem.prior import Prior

_MARGIN = 2.0  # Times the cutoff. A posterior's tails reach a little past the region's edge.
_MOST_RUNS, _RUNS_PER_INPUT = 500, 8
_CROWDED = 10
_OF_WAVES = {"store", "executor", "time_limit", *(field.name for field in fields(Settings))}


def by_waves(
    simulator: Callable[..., Any] | Runs, prior: Prior, observations: Observations, **options: Any
) -> SampledPosterior:
    """History matching to put the runs where they matter, and then SMC on an emulator of those."""
    if not (cutting := able_to_cut(observations)):
        return by_emulation(simulator, prior, observations, **options)
    own = {key: options.pop(key) for key in _OF_WAVES & options.keys()}
    require_options(smc, options)  # A misspelt one should not wait for the runs.
    own.setdefault("reconcile", True)
    region = history_match(simulator, prior, cutting, **own)
    return sampled(region, observations, seed=own.get("seed", 0), **options)


def able_to_cut(observations: Observations) -> dict[str, Any]:
    """Those whose errors are stated, or can be inferred from a run's misses."""
    return {
        name: seen
        for name, seen in observations.items()
        if seen.error is not None or seen.values.count() >= FEWEST_TO_INFER
    }


def nearby(region: Region) -> Runs:
    """The runs from which to emulate the region and its surroundings."""
    runs, space = region.runs.select(region.runs.ok), region.cuts.space
    points = space.points(runs.inputs)
    near = region.cuts.near(points, _MARGIN) | region.cuts.among(points)
    order = np.lexsort([region.cuts.implausibility(points), ~near])
    # Distant runs help an emulator, unless the near ones are so dense that it needs another scale.
    crowded = region.cuts.keep(points).mean() > _CROWDED * region.volume
    enough = near.sum() >= _RUNS_PER_INPUT * len(space.names) + 10
    count = min(near.sum() if crowded and enough else len(runs), _MOST_RUNS)
    seeds = [name for name in [region.cuts.settings.seed_input] if name in runs.inputs]
    runs = runs.select(np.sort(order[:count]))
    return replace(runs, inputs=runs.inputs.assign(_fixed(region.prior, seeds, len(runs))))


def _fixed(prior: Prior, names: list[Any], rows: int) -> dict[str, Any]:
    """A seed is no input to an emulator, so it is given one value."""
    return {n: ("run", np.full(rows, getattr(prior.get(n), "value", 0))) for n in names}


def sampled(
    region: Region,
    observations: Observations | None = None,
    emulator: Emulator | None = None,
    checkpoint: str | Path | None = None,
    **options: Any,
) -> SampledPosterior:
    """Without `observations`, the region's targets are taken to have normal errors."""
    start = {name: column.values for name, column in region.sample(1000).items()}
    if emulator is None:
        runs = nearby(region)
        runs, observations = (runs, observations) if observations else _as_one_output(region, runs)
        emulator = emulate(runs, list(observations))
    varied = all(len(set(start[name].tolist())) > 1 for name in region.cuts.space.names)
    return by_smc(
        emulator,
        region.prior,
        observations,
        # Draws of a whole number do not show how far its normal score ranges.
        start=start if varied and not region.cuts.space.discrete.any() else None,
        allowed=lambda normal: region.cuts.near(normal, _MARGIN),
        checkpoint=checkpoint,
        **options,
    )


def _as_one_output(region: Region, runs: Runs) -> tuple[Runs, Observations]:
    """Every target, in its own standard deviations."""
    targets, coords = region.targets, {"target": list(region.targets.names)}
    outputs = xr.DataArray(targets.simulated(runs.outputs) / targets.sd, coords, ("run", "target"))
    seen = Observed(
        xr.DataArray((targets.values - targets.bias) / targets.sd, coords, "target"),
        1.0,
        correlation=(targets.error + targets.discrepancy) / np.outer(targets.sd, targets.sd),
        model=ErrorModel(scale="known", memory="independent"),
    )
    return replace(runs, outputs=xr.Dataset({"targets": outputs})), Observations(targets=seen)
