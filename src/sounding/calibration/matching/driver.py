"""Waves, one after another, until a stated rule stops them."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from threadpoolctl import threadpool_limits

from sounding import __version__, progress
from sounding.calibration.matching import audit, storage
from sounding.calibration.matching.region import Region
from sounding.calibration.matching.settings import FEWEST_RUNS
from sounding.calibration.matching.training import MOST_TRAINING, require_successes, settled
from sounding.ensemble.executor import Executor
from sounding.ensemble.running import run
from sounding.ensemble.runs import Runs
from sounding.io.results import load_groups, save
from sounding.problem.prior import Prior
from sounding.problem.targets import Targets
from sounding.typing import Array

ACCURATE = 0.2  # An emulator's standard deviation over its target's.
_SETTLED = "the emulators' errors are small beside the targets'"
WAITING = "the table has no more runs in the region"


def history_match(
    simulator: Callable[..., Any] | Runs,
    prior: Prior,
    observations: Any,
    *,
    store: str | Path | None = None,
    executor: Executor | int | None = None,
    time_limit: float | None = None,
    **settings: Any,
) -> Region:
    """Rule out the inputs that cannot give the observations, in waves of runs.

    `observations` are anything that `Targets.of` takes, or a function that makes them from the runs
    so far. `simulator` may be a table of past runs. With a `store`, a repeated call resumes.
    """
    region = Region.of(prior, None if callable(observations) else observations, **settings)
    revise = observations if callable(observations) else None
    if isinstance(simulator, Runs):
        return from_table(region, simulator, store, revise)

    def runs_at(design: Mapping[str, Array]) -> Runs:
        return run(simulator, design, store=store, executor=executor, time_limit=time_limit)

    return in_waves(region, runs_at, store, revise)


def in_waves(
    region: Region,
    runs_at: Callable[[Mapping[str, Array]], Runs],
    store: str | Path | None = None,
    revise: Callable[[Runs], Any] | None = None,
    note: Callable[[str], None] = lambda _: None,
) -> Region:
    """Go on from `region`, with a function that makes the runs of a design."""
    with progress.bar("waves") as advance:

        def announce(text: str) -> None:
            note(text)
            advance(0, text)

        while True:
            while not (reason := stopping_reason(region)):
                announce(f"wave {len(region.waves) + 1}, in {region.volume:.3g} of the prior")
                if _too_alike(region, design := next_design(region)):
                    return replace(region, reason="too few different inputs are left to emulate")
                region = _advanced(region, runs_at(design), revise, store)
            announce(f"checking what {len(region.waves)} waves ruled out")
            region, refuted = _audited(region, runs_at, store)
            if not refuted:
                return replace(region, reason=stopping_reason(region) or reason)


@threadpool_limits.wrap(1, "blas")
def _audited(
    region: Region, runs_at: Callable[[Mapping[str, Array]], Runs], store: str | Path | None
) -> tuple[Region, bool]:
    """After any runs just outside it, and whether they showed an emulator to be too sure."""
    rows = None if _spent(region) else audit.design(region, _wave_size(region))
    if rows is None or _too_alike(region, rows):
        return region, False
    runs = runs_at(_replicated(region, rows))
    if (cuts := audit.reopened(region, runs)) is None:
        return replace(region, runs=region.including(runs, audit.WAVE)), False
    return _advanced(replace(region, cuts=cuts), runs, None, store), True


def next_design(region: Region) -> dict[str, Array]:
    return _replicated(region, region.propose(_wave_size(region), region.cuts.settings.seed))


def _wave_size(region: Region) -> int:
    return region.cuts.settings.wave_size(region.prior.size, len(region.runs))


def _too_alike(region: Region, design: Mapping[str, Array]) -> bool:
    return len(pd.DataFrame(dict(design))[region.cuts.space.names].drop_duplicates()) < FEWEST_RUNS


def _replicated(region: Region, rows: Mapping[str, Array]) -> dict[str, Array]:
    settings = region.cuts.settings
    design = {name: np.repeat(column, settings.replicates) for name, column in rows.items()}
    if settings.seed_input:
        count = len(next(iter(design.values())))
        design[settings.seed_input] = len(region.runs) + 1 + np.arange(count)
    return design


def stopping_reason(region: Region) -> str:
    """Nothing, if another wave is called for."""
    settings, volumes = region.cuts.settings, [1.0, *(v for v, _ in region.cuts.volumes)]
    if region.empty:
        return "every input is ruled out"
    if region.waves and volumes[-1] > 0.7 * volumes[-2] and doubt(region) < ACCURATE:
        return _SETTLED
    if not settings.budget and len(volumes) > 3 and volumes[-1] > 0.85 * volumes[-3]:
        return "the volume no longer falls"
    return _spent(region)


def _spent(region: Region) -> str:
    if _wave_size(region) < FEWEST_RUNS:
        return "the budget of runs is spent"
    done = len(region.waves) >= region.cuts.settings.waves
    return "the last wave allowed is done" if done else ""


def doubt(region: Region) -> float:
    """The last wave's worst emulator's deviation over its target's, at four inputs in five."""
    wave = region.waves[-1]
    found = wave.comparisons(wave.space.features(region.cuts.population.points[:300]))
    worst = (found.emulator / found.allowed).max(axis=1, initial=0)
    return np.inf if wave.dropped else float(np.quantile(worst, 0.8))


def from_table(
    region: Region,
    table: Runs,
    store: str | Path | None = None,
    revise: Callable[[Runs], Any] | None = None,
) -> Region:
    """As many waves as the runs support. Each takes those that are spread over what is left."""
    space, unused = region.cuts.space, np.ones(len(table), bool)
    points, reason = space.points(table.inputs), WAITING
    features = space.features(points)
    places = np.unique(points, axis=0, return_inverse=True)[1]  # Replicates stay together.
    while reason == WAITING:
        rows = np.flatnonzero(unused & region.cuts.keep(points))
        if region.waves and table.ok[rows].sum() < FEWEST_RUNS:
            settles = doubt(region) < ACCURATE and region.matching.sum() >= FEWEST_RUNS
            reason = _SETTLED if settles else WAITING
            break
        sample = space.features(region.cuts.population.points)
        scale, count = sample.std(axis=0).clip(1e-12), min(4 * len(rows), len(sample))
        nearest = KDTree(features[rows] / scale).query(sample[:count] / scale)[1]
        evenly = pd.unique(places[rows[nearest]])[:MOST_TRAINING]
        # Runs that crowd a small part belong to a later wave, unless that would be too small.
        if min(len(evenly), len(set(places[rows])) - len(evenly)) >= max(
            FEWEST_RUNS, len(evenly) / 6
        ):
            rows = rows[np.isin(places[rows], evenly)]
        runs, unused[rows] = table.select(rows), False
        region = _advanced(region, runs, revise, store)
        reason = stopping_reason(region) or WAITING
    if unused.any():  # They are counted with the first wave, which rules most of them out.
        region = replace(region, runs=region.including(table.select(unused), wave=1))
    return replace(region, reason=reason)


def _advanced(
    region: Region, runs: Runs, revise: Callable[[Runs], Any] | None, store: str | Path | None
) -> Region:
    """The cut is kept in the store, so that the next design is the same on any machine."""
    require_successes(runs)
    every = region.including(runs)
    targets = settled(Targets.of(revise(every)) if revise else region.targets, every)
    if store is None:
        return region.advanced(runs, targets)
    path = Path(store) / "waves" / f"{len(region.waves) + 1}-{_digest(region, every, targets)}.nc"
    if not path.exists():
        made = region.advanced(runs, targets)
        save(storage.to_groups(made.cuts, made.targets), path)
    cuts, wanted = storage.from_groups(load_groups(path), region.prior)
    return Region(replace(cuts, settings=region.cuts.settings), wanted, every)


def _digest(region: Region, runs: Runs, targets: Targets) -> str:
    """Of all that decides a cut. When to stop does not, so a longer match takes up a shorter."""
    rule = replace(region.cuts.settings, waves=1, budget=None, runs=None)
    digest = hashlib.sha256(repr([__version__, storage.spelt(region.prior), rule]).encode())
    digest.update(runs.to_groups()["runs"].attrs["digest"].encode())
    for array in (region.cuts.population.points, *targets.to_dataset().values()):
        digest.update(repr(np.asarray(array).shape).encode() + np.asarray(array).tobytes())
    digest.update(repr(targets.to_dataset().attrs).encode())
    return digest.hexdigest()[:20]
