"""The waves so far, and an even sample of what they leave."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from sounding.calibration.matching import diagnosis
from sounding.calibration.matching.population import SIZE, Population
from sounding.calibration.matching.settings import Settings
from sounding.calibration.matching.space import Space
from sounding.calibration.matching.wave import Wave
from sounding.emulators.bayes_linear import Beliefs
from sounding.ensemble.runs import Runs
from sounding.typing import Bools, Floats


@dataclass(frozen=True, eq=False)
class Cuts:
    """`volumes` has the volume and its standard error after each wave."""

    space: Space
    settings: Settings
    population: Population
    waves: tuple[Wave, ...] = ()
    volumes: tuple[tuple[float, float], ...] = ()

    @classmethod
    def of(cls, space: Space, settings: Settings, waves: tuple[Wave, ...] = ()) -> Self:
        rng = np.random.default_rng([settings.seed, 0])
        cuts = cls(space, settings, Population.of(len(space.names), rng))
        for wave in waves:
            cuts = cuts.after(wave) if cuts.population.volume else cuts
        return cuts

    def after(self, wave: Wave) -> Self:
        cuts = replace(self, waves=(*self.waves, wave))
        population = self.population.narrowed(
            lambda points: wave.level(self.space.features(points)),
            cuts.keep,
            np.random.default_rng([self.settings.seed, len(cuts.waves)]),
        )
        volumes = (*self.volumes, (population.volume, population.error))
        return replace(cuts, population=population, volumes=volumes)

    def tested(self, runs: Runs) -> Self:
        """Itself if these runs bear out every emulator, or else cut again with some widened."""
        waves = tuple(diagnosis.tested(wave, runs.select(runs.ok)) for wave in self.waves)
        return self if waves == self.waves else self.of(self.space, self.settings, waves)

    def keep(self, points: Floats, level: float = 1.0) -> Bools:
        """Whether each point passes every wave, the last one at `level` times its cutoff."""
        tests = [(wave, level if wave is self.waves[-1] else 1.0) for wave in self.waves]
        # A sampler's few points are cut most by the last wave, and the prior's many by the first.
        return self._passing(points, tests[::-1] if len(points) <= 2 * SIZE else tests)

    def near(self, points: Floats, level: float) -> Bools:
        """Whether each point passes every wave at `level` times its cutoff."""
        return self._passing(points, [(wave, level) for wave in self.waves])

    def among(self, points: Floats) -> Bools:
        """Whether each point is as close to the sample as the sample's own points are.

        A poor run is ruled out at its own inputs even when all around it is kept, and the next
        emulator needs it.
        """
        sample = self.space.features(self.population.points)
        white = Beliefs(sample.mean(axis=0), np.atleast_2d(np.cov(sample.T))).whitening.T
        if not white.size:
            return self.keep(points)
        tree = KDTree(sample @ white)
        gap = np.quantile(tree.query(sample[:200] @ white, [2])[0], 0.99)
        return tree.query(self.space.features(points) @ white)[0] <= 1.1 * gap

    def _passing(self, points: Floats, tests: list[tuple[Wave, float]]) -> Bools:
        features, kept = self.space.features(points), np.ones(len(points), bool)
        for wave, level in tests:
            kept[kept] = wave.keeps(features[kept], level)
        return kept

    def implausibility(self, points: Floats) -> Floats:
        """The largest over the waves. Each has a say only where the earlier ones keep a point."""
        features, found = self.space.features(points), np.zeros(len(points))
        alive = np.arange(len(points))
        for wave in self.waves:
            level = wave.level(features[alive])
            found[alive] = np.maximum(found[alive], level * self.waves[-1].cutoff)
            alive = alive[level <= 1]
        return found
