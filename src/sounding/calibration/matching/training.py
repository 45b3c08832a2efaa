"""From a wave's runs to its emulators."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from sounding import progress
from sounding.calibration.matching.settings import FEWEST_RUNS, Settings
from sounding.calibration.matching.space import Space
from sounding.calibration.matching.surrogate import Surrogate
from sounding.calibration.matching.wave import Wave
from sounding.ensemble.runs import Runs
from sounding.errors import ComputationError, InputError
from sounding.problem.targets import Targets
from sounding.typing import Bools, Floats

MOST_TRAINING = 500
FEWEST_TO_INFER = 8
_FLOORS = np.logspace(-3, 1, 5)  # Of the mean square value: where errors stop falling with it.
_REACH = 2.5  # In inferred standard deviations: the closest run misses no target by more.


def joined(first: Runs, second: Runs) -> Runs:
    parts = ((getattr(r, p) for r in (first, second)) for p in ("inputs", "outputs", "records"))
    try:
        whole = [
            xr.concat(pair, "run", "all", "minimal", "override", join="exact") for pair in parts
        ]
    except ValueError as error:
        remedy = "Give runs of the same simulator, with the same coordinates"
        raise InputError("the new runs' outputs differ from the earlier ones'", remedy) from error
    return replace(first, inputs=whole[0], outputs=whole[1], records=whole[2])


def require_successes(runs: Runs) -> None:
    if (good := int(runs.ok.sum())) < min(FEWEST_RUNS, len(runs)):
        problem = f"only {good} of a wave's {len(runs)} runs succeeded"
        raise ComputationError(f"{problem}. The commonest reason: {next(iter(runs.reasons()))}")


def require_inferable(targets: Targets) -> None:
    """Also that stated errors leave some room."""
    unstated = Counter(targets.sources[row].output for row in np.flatnonzero(targets.inferred))
    for output in (output for output, count in unstated.items() if count < FEWEST_TO_INFER):
        problem = f"the error of '{output}' cannot be inferred from so few observations"
        raise InputError(problem, f"State it, or give at least {FEWEST_TO_INFER}")
    for row in np.flatnonzero(~(targets.sd > 0)):
        problem = f"the target {targets.names[row]} has an error of 0"
        raise InputError(problem, 'Add a floor, as in "5% + 0.1"')


def settled(targets: Targets, runs: Runs) -> Targets:
    """Those that the runs reach, with each error that was not stated taken from the closest run.

    That run is no better than the best input, so the error errs on the side of ruling out less.
    """
    simulated = targets.simulated(runs.select(runs.ok).outputs)
    reached = np.isfinite(simulated).all(axis=0)
    if not reached.any():
        raise InputError("no target lies where it is simulated", "Check the coordinates and units")
    targets, simulated = targets.select(reached), simulated[:, reached]
    require_inferable(targets)
    outputs = np.array([source.output for source in targets.sources])
    variances = targets.error.diagonal().copy()
    for output in np.unique(outputs[targets.inferred]):
        rows = targets.inferred & (outputs == output)
        variances[rows] = _inferred(targets.values[rows], simulated[:, rows])
    return replace(targets, error=np.where(np.eye(len(targets)), variances, targets.error))


def _inferred(values: Floats, simulated: Floats) -> Floats:
    """Variances under which some run's misses are likeliest, and none of them is an outlier.

    They may grow with the value, but are never below the closest run's mean square.
    """
    typical = max(float(np.mean(values**2)), 1e-280)
    squares = np.maximum((values - simulated) ** 2, 1e-12 * typical)
    shapes = (values**2 + simulated**2) / 2 + typical * _FLOORS[:, None, None]
    growing = shapes * (squares / shapes).mean(axis=2, keepdims=True)
    floor, run = divmod(np.log(growing).sum(axis=2).argmin(), len(simulated))
    return np.maximum(growing[floor, run], squares[run] / _REACH**2).clip(squares.mean(1).min())


def trained(space: Space, settings: Settings, targets: Targets, runs: Runs, sample: Floats) -> Wave:
    """Emulators of the most informative targets, ordered by how much of `sample` they cut."""
    chosen = targets.informative(runs.outputs, settings.most_targets)
    features = space.features(space.points(runs.inputs))
    groups = pd.DataFrame(chosen.simulated(runs.outputs)).groupby(list(features.T), sort=False)
    means, counts = groups.mean(), groups.size().to_numpy()
    features = means.index.to_frame().to_numpy(float)[:MOST_TRAINING]
    if len(features) < min(FEWEST_RUNS, len(runs) // 2) or len(features) < 5:
        problem = f"{len(features)} different runs are too few to emulate"
        raise InputError(problem, f"Give at least {FEWEST_RUNS}")
    origin, frame = _frame(features, space.categorical)
    points, surrogates = (features - origin) @ frame, []
    with progress.bar("emulate", len(chosen)) as advance:
        for target, name in enumerate(chosen.names):
            values, aim = means[target].to_numpy()[: len(points)], chosen.values[target]
            surrogate = Surrogate.of(points, values, aim, space.categorical, settings.emulator)
            variances = groups[target].var().to_numpy()[: len(points)]
            scatter = _scatter(points, variances, counts[: len(points)], space)
            surrogates.append(replace(surrogate, scatter=scatter))
            advance(note=name)
    cutoff = settings.cutoff_for(len(targets))
    wave = Wave(space, settings, cutoff, chosen, tuple(surrogates), origin, frame)
    cuts = (wave.each(wave.comparisons(space.features(sample))) > cutoff).mean(axis=0)
    # Runs that all give one wrong value, as below a threshold, do not show where it changes.
    sound = np.array(
        [s.sound and bool(s.fit or not cut) for s, cut in zip(surrogates, cuts, strict=True)]
    )
    order = [t for t in np.argsort(-cuts, kind="stable") if sound[t]]
    return replace(
        wave,
        targets=chosen.select(order),
        surrogates=tuple(replace(surrogates[t], removes=float(cuts[t])) for t in order),
        dropped=chosen.select(~sound).names,
    )


def _frame(features: Floats, categorical: Bools) -> tuple[Floats, Floats]:
    """An origin and a matrix that put the runs in the unit cube. Labels keep their codes."""
    span = np.ptp(features, axis=0)
    return features.min(axis=0), np.diag(1 / np.where(categorical | (span == 0), 1, span))


def _scatter(points: Floats, variances: Floats, counts: Floats, space: Space) -> Surrogate | None:
    """An emulator of the log standard deviation among replicates, if they differ."""
    if (rows := counts > 1).sum() < FEWEST_RUNS or not (varied := variances > 0).any():
        return None
    half = (counts[rows] - 1) / 2
    logs = np.log(np.maximum(variances[rows], variances[varied].min()))
    logs -= special.digamma(half) - np.log(half)  # The logarithm of a variance is biased low.
    return Surrogate.of(points[rows], logs / 2, 0.0, space.categorical, "bayes-linear")
