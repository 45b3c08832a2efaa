"""What runs say of a wave's emulators."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from sounding.calibration.matching.wave import Comparison, Wave
from sounding.emulators.bayes_linear_fit import active
from sounding.emulators.validation import Validation
from sounding.ensemble.runs import Runs
from sounding.typing import Array, Floats

_IMMATERIAL = 0.25  # Of a target's own deviation: an emulator's error this small rules out nothing.


def actual(wave: Wave, runs: Runs) -> tuple[Comparison, Comparison]:
    """The runs against the targets: as the emulators predict them, and as they turned out."""
    features = wave.space.features(wave.space.points(runs.inputs))
    predicted, simulated = wave.comparisons(features), wave.targets.simulated(runs.outputs)
    aims = [wave.tolerance.at(features, target)[0] for target in range(len(wave.targets))]
    miss = np.reshape(aims, simulated.T.shape).T - simulated
    return predicted, predicted._replace(miss=miss, emulator=0 * predicted.emulator)


def tested(wave: Wave, runs: Runs, rounds: int = 5) -> Wave:
    """The wave itself if later runs bear it out, or else with its emulators widened to hold them.

    Only an emulator that overstates the miss does harm, since only that rules out a match.
    """
    predicted, found = actual(wave, runs)
    slack = np.hypot(_IMMATERIAL * predicted.allowed, predicted.noise)
    overstated = np.abs(predicted.miss) - np.abs(found.miss)
    needed = np.sqrt(((overstated.clip(0) / 3) ** 2 - slack**2).clip(0))
    factors = np.quantile(needed / predicted.emulator.clip(1e-300), 0.98, axis=0)
    if not rounds or not (factors > 1.02).any():
        return wave
    pairs = zip(wave.surrogates, factors.clip(1, 1e6).tolist(), strict=True)
    wider = tuple(s.widened(f) for s, f in pairs)
    # On a logarithmic scale, one widening may fall short.
    return tested(replace(wave, surrogates=wider), runs, rounds - 1)


def validation(wave: Wave) -> Validation:
    """Each run predicted from the others, on the scale that is emulated."""
    parts: dict[str, Floats] = {}
    for name, surrogate in zip(wave.targets.names, wave.surrogates, strict=True):
        if fit := surrogate.fit:
            scale, scores = surrogate.scale, fit.processes[0].values
            sd = np.sqrt(fit.variances) * surrogate.widening
            rows = np.array([scores, scores - fit.errors, sd]) * scale.spread
            rows[:2] += scale.centre
            parts[name if scale.shift is None else f"log({name} + {scale.shift:.2g})"] = rows
    runs, mean, spread = (
        xr.Dataset({n: ("run", p[k]) for n, p in parts.items()}) for k in range(3)
    )
    return Validation(runs, mean, spread, "runs left out in turn")


def emulators(wave: Wave, sample: Floats) -> pd.DataFrame:
    """A row for each, given a sample of the region."""
    left = wave.comparisons(wave.space.features(sample))
    rows = []
    for surrogate in wave.surrogates:
        process = surrogate.fit and surrogate.fit.processes[0]
        used = active(process) if process else np.zeros(len(wave.space.names), bool)
        rows.append(
            {
                "scale": "linear" if surrogate.scale.shift is None else "log",
                "terms": len(process.powers) if process else 1,
                "active": _listed(np.array(wave.space.names), used),
                "coverage": np.mean(np.abs(surrogate.errors) < 1.96),
                "widening": surrogate.widening,
                "removes": surrogate.removes,
            }
        )
    return pd.DataFrame(rows, pd.Index(wave.targets.names, name="target")).assign(
        doubt=np.median(left.emulator / left.allowed, axis=0),
    )


def _listed(names: Array, used: Array) -> str:
    if used.mean() > 0.6:
        return "all" if used.all() else f"all but {', '.join(names[~used])}"
    return ", ".join(names[used]) or "none"
