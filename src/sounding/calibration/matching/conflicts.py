"""What an empty region, or a nearly empty one, says of the targets."""

import numpy as np
import pandas as pd
from scipy import optimize

from sounding.calibration.matching.cuts import Cuts
from sounding.calibration.matching.diagnosis import actual
from sounding.calibration.matching.wave import Wave
from sounding.ensemble.runs import Runs
from sounding.problem.targets import Targets
from sounding.typing import Floats

_ROOM = 0.9  # A reconciled region should be more than one point.


def conflict(cuts: Cuts, targets: Targets, runs: Runs) -> pd.DataFrame:
    """The targets that the nearest input misses, unless far fewer can take all the blame.

    One bad target drags the nearest input away from all the rest. Only the first wave can show
    that, since only its emulators hold everywhere.
    """
    shared = _missed(cuts.waves[-1], cuts.population.points, runs)
    first = cuts.waves[0].revised(targets, cuts.settings)
    if len(shared) <= 3 or len(first.targets) < len(cuts.waves[-1].targets):
        return shared
    few = _missed(first, _fitting_most(first), runs)
    few = few[few["implausibility"] > first.cutoff]
    return few if 0 < 3 * len(few) <= len(shared) else shared


def _fitting_most(wave: Wave) -> Floats:
    """The best input under a loss that gives up on a target that is far off."""

    def loss(points: Floats) -> Floats:
        found = wave.comparisons(wave.space.features(points.T))
        return np.log1p((found.miss**2 + found.emulator**2) / found.allowed**2).sum(axis=1)

    bounds = [(-3.5, 3.5)] * len(wave.space.names)
    options = {"maxiter": 60, "polish": False, "vectorized": True, "updating": "deferred"}
    return optimize.differential_evolution(loss, bounds, rng=0, **options).x[None]


def _missed(wave: Wave, nearest: Floats, runs: Runs) -> pd.DataFrame:
    """The targets that the best of these points misses, and the discrepancy that each lacks.

    `discrepancy` is a standard deviation, to be added in quadrature to any that is stated.
    """
    features = wave.space.features(nearest)
    found = wave.comparisons(features[[wave.level(features).argmin()]])
    miss, allowed = found.miss[0], found.allowed[0]
    factor = np.abs(miss) / allowed / wave.cutoff
    if wave.settings.multivariate:
        factor = np.maximum(factor, wave.joint_level(found._replace(emulator=0 * found.emulator)))
    misses = actual(wave, runs.select(runs.ok))[1].miss
    sides = [(misses < 0).all(axis=0), (misses > 0).all(axis=0)]
    table = {
        "value": wave.targets.values,
        "nearest": wave.targets.values - miss,
        "implausibility": wave.each(found)[0],
        "discrepancy": allowed * np.sqrt(((factor / _ROOM) ** 2 - 1).clip(0)),
        "runs": np.select(sides, ["all above", "all below"], "on both sides"),
    }
    rows = pd.DataFrame(table, pd.Index(wave.targets.names, name="target"))[factor > _ROOM]
    return rows.sort_values("implausibility", ascending=False)


def excess(wave: Wave, points: Floats) -> float:
    """By what factor the best of these inputs misses more than the stated errors explain."""
    found = wave.each(wave.comparisons(wave.space.features(points)))
    if not found.size:
        return 0.0
    typical, worst = np.sqrt((found**2).mean(axis=1)), found.max(axis=1) / wave.cutoff
    return float(np.maximum(typical, 1.5 * worst).min())
