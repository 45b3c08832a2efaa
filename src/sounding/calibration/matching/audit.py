"""Runs outside the region. Waves run only inside it, where no wrong cut can show."""

from dataclasses import replace

import numpy as np
from scipy import special

from sounding.calibration.matching import diagnosis
from sounding.calibration.matching.cuts import Cuts
from sounding.calibration.matching.population import spread
from sounding.calibration.matching.region import Region
from sounding.calibration.matching.settings import FEWEST_RUNS
from sounding.calibration.matching.wave import Comparison, Wave
from sounding.ensemble.runs import Runs
from sounding.problem.design import Design
from sounding.typing import Floats

WAVE = 0  # The number given to runs that bear out the cuts, and so start no wave.
_SUSPICION = 3.0  # Times each emulator's deviation.
_CLEARLY = 1.2  # Times the cutoff. A thin shell around the region is not worth any runs.
_WORTH = 0.02  # Of the suspected region.
_AROUND = 0.05  # Of the prior.
_CLOSER = 0.8


def design(region: Region, wave_size: int) -> Design | None:
    """Half a wave, where a wrong cut is likeliest. None if no cut is in much doubt."""
    points = _around_closest(region) if region.empty else _rim(region.cuts)
    count = min(max(wave_size // 2, FEWEST_RUNS), len(points))
    return region.cuts.space.design(points[spread(special.ndtr(points), count)]) if count else None


def reopened(region: Region, runs: Runs) -> Cuts | None:
    """The cuts as these runs correct them, or None if they stand."""
    cuts = region.cuts
    if runs.ok.sum() < FEWEST_RUNS:
        return None
    if not region.empty:
        return None if (tested := cuts.tested(runs)) is cuts else tested
    if not cuts.waves[0].surrogates or not _outdone(cuts, region.including(runs)):
        return None
    void = tuple(replace(w, targets=w.targets.select([]), surrogates=()) for w in cuts.waves)
    return Cuts.of(cuts.space, cuts.settings, void)


def _rim(cuts: Cuts) -> Floats:
    """What would be kept as well, if every emulator were several times too sure of itself."""
    waves = tuple(
        replace(wave, surrogates=tuple(s.widened(_SUSPICION) for s in wave.surrogates))
        for wave in cuts.waves
    )
    points = Cuts.of(cuts.space, cuts.settings, waves).population.points
    outside = ~cuts.near(points, _CLEARLY)
    return points[outside & (outside.mean() >= _WORTH)]


def _around_closest(region: Region) -> Floats:
    """An emulator takes the one run on a narrow peak for noise, so it is no guide to the peak."""
    space, runs = region.cuts.space, region.runs.select(region.runs.ok)
    misses = region.targets.implausibility(runs.outputs)
    if misses.min(axis=0).max() > region.waves[-1].cutoff:  # A target that no run meets leads.
        misses = misses[:, [misses.min(axis=0).argmax()]]
    closest = special.ndtr(space.points(runs.inputs)[(misses**2).sum(axis=1).argmin()])
    points = Cuts.of(space, region.cuts.settings).population.points
    apart = np.linalg.norm(special.ndtr(points) - closest, axis=1)
    return points[apart <= np.quantile(apart, _AROUND)]


def _outdone(cuts: Cuts, runs: Runs) -> bool:
    """Whether a run comes much closer to the targets than the emulators expect any input to."""
    wave = cuts.waves[-1]
    predicted, found = diagnosis.actual(wave, runs.select(runs.ok))
    nearest = wave.comparisons(wave.space.features(cuts.population.points))
    expected = min(_least(wave, predicted), _least(wave, nearest))
    return _least(wave, found) < max(_CLOSER * expected, 1)


def _least(wave: Wave, found: Comparison) -> float:
    return float(wave.combined(found._replace(emulator=0 * found.emulator)).min())
