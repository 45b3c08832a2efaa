"""The inputs that are not yet ruled out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special
from threadpoolctl import threadpool_limits

from sounding.calibration.matching import conflicts, diagnosis, storage, tables
from sounding.calibration.matching.checks import checks_of
from sounding.calibration.matching.cuts import Cuts
from sounding.calibration.matching.moves import moved
from sounding.calibration.matching.plots import Plots
from sounding.calibration.matching.population import copies, spread
from sounding.calibration.matching.settings import Settings
from sounding.calibration.matching.space import Space
from sounding.calibration.matching.training import (
    joined,
    require_inferable,
    require_successes,
    settled,
    trained,
)
from sounding.calibration.matching.wave import Wave
from sounding.emulators.validation import Validation
from sounding.ensemble.runs import Runs
from sounding.errors import ComputationError, InputError
from sounding.io.names import respelt, storable
from sounding.io.results import Groups, load_groups
from sounding.problem.checks import Check
from sounding.problem.design import Design
from sounding.problem.posterior import Posterior
from sounding.problem.prior import Prior
from sounding.problem.targets import Target, Targets
from sounding.typing import Bools, Floats

if TYPE_CHECKING:
    from sounding.calibration.sampled import SampledPosterior

_RECONCILIATIONS, _FITS = 8, 1.3


@dataclass(frozen=True, eq=False, repr=False)
class Region(Plots, Posterior):
    """The prior, less what waves of emulators rule out. `reason` says why the waves stopped."""

    cuts: Cuts
    targets: Targets
    runs: Runs
    reason: str = ""

    @classmethod
    def of(cls, prior: Prior, targets: Any = None, **settings: Any) -> Self:
        """The whole prior, before any wave. The targets may be left for `advanced` to give."""
        cuts = Cuts.of(Space(prior), Settings.of(**settings))
        none = Runs.of({}, xr.Dataset(), {"status": np.empty(0, object), "wave": np.empty(0, int)})
        wanted = Targets.of({"none yet": Target(0, 1)} if targets is None else targets)
        require_inferable(wanted)
        if (
            targets is not None
            and (count := min(len(wanted), cuts.settings.most_targets)) < cuts.settings.nth
        ):
            raise InputError(f"nth is too large for only {count} targets", "Lower it")
        return cls(cuts, wanted, none)

    def __repr__(self) -> str:
        waves = f"{len(self.waves)} wave{'s' * (len(self.waves) != 1)}"
        volume = f"{self.volume:.3g} ± {self.volume_error:.1g} of the prior"
        return f"<region after {waves} and {len(self.runs)} runs: {volume}>"

    @property
    def prior(self) -> Prior:
        return self.cuts.space.prior

    @property
    def waves(self) -> tuple[Wave, ...]:
        return self.cuts.waves

    @property
    def volume(self) -> float:
        """The share of the prior's probability that is left."""
        return self.cuts.population.volume

    @property
    def volume_error(self) -> float:
        return self.cuts.population.error

    @property
    def empty(self) -> bool:
        return not self.volume

    @threadpool_limits.wrap(1, "blas")  # Or else the result would depend on the number of threads.
    def advanced(self, runs: Runs, targets: Any = None) -> Self:
        """After one more wave, made from these new runs, and cut by `targets` if they are new."""
        self._require_inputs()
        require_successes(runs)
        every, cuts = self.including(runs), self.cuts.tested(runs)
        wanted = settled(self.targets if targets is None else Targets.of(targets), every)
        fresh = every.records["wave"].values > len(self.waves)
        points = cuts.space.points(every.inputs)
        rows = np.flatnonzero(every.ok & (fresh | cuts.keep(points) | cuts.among(points)))
        training, sample = every.select(rows[::-1]), cuts.population.points[:500]
        wave = trained(cuts.space, cuts.settings, wanted, training, sample)
        region = type(self)(cuts.after(wave), wanted, every)
        return region.reconciled() if cuts.settings.reconcile else region

    def reconciled(self) -> Self:
        """With enough discrepancy, in proportion to each target's error, for some input to fit."""
        region = self
        for _ in range(_RECONCILIATIONS):
            factor = conflicts.excess(region.waves[-1], region.cuts.population.points[:500])
            if factor < _FITS and not region.empty:
                break
            region = self.revised(region.targets.scaled(max(factor, _FITS)))
        return region

    def including(self, runs: Runs, wave: int | None = None) -> Runs:
        """Its own runs, and these as a wave's; by default, the next one's."""
        number = len(self.waves) + 1 if wave is None else wave
        numbered = runs.records.assign(wave=("run", np.full(len(runs), number)))
        runs = replace(runs, records=numbered, prior=self.prior)
        return joined(self.runs, runs) if len(self.runs) else runs

    def revised(self, targets: Any = None, **settings: Any) -> Self:
        """Cut again by the same emulators, with other targets or another rule. It makes no run."""
        wanted = self.targets if targets is None else settled(Targets.of(targets), self.runs)
        rule = Settings.of(**vars(self.cuts.settings) | settings)
        waves = tuple(wave.revised(wanted, rule) for wave in self.waves)
        return type(self)(Cuts.of(self.cuts.space, rule, waves), wanted, self.runs)

    def contains(self, inputs: Mapping[Any, Any]) -> Bools:
        space = self.cuts.space
        return space.allows(inputs) & self.cuts.keep(space.points(inputs))

    def implausibility(self, inputs: Mapping[Any, Any]) -> Floats:
        """The largest over the waves, up to the first that rules each row out."""
        return self.cuts.implausibility(self.cuts.space.points(inputs))

    def predict(self, inputs: Mapping[Any, Any]) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The mean and standard deviation of each target of the last wave, inside the region."""
        mean, sd = self.waves[-1].predict(self.cuts.space.features(self.cuts.space.points(inputs)))
        return tuple(pd.DataFrame(x, columns=self.waves[-1].targets.names) for x in (mean, sd))  # type: ignore[return-value]

    def propose(self, runs: int, seed: int = 0) -> Design:
        """Inputs for the next wave, spread evenly over the region."""
        if not self.waves:
            return self.prior.design(runs, seed=seed)
        points = self._points(max(min(len(self.cuts.population.points), 1500), runs), seed)
        return self.cuts.space.design(points[spread(special.ndtr(points), runs)])

    def sample(self, draws: int, seed: int = 0) -> xr.Dataset:
        design = self.cuts.space.design(self._points(draws, seed))
        return Runs.of(design, xr.Dataset(), {}, self.prior).inputs.rename(run="draw")

    def _points(self, count: int, seed: int) -> Floats:
        self._require_inputs()
        rng, points = np.random.default_rng(seed), self.cuts.population.points
        rows = copies(np.arange(len(points)), count, rng)
        if count <= len(points):
            return points[rows]
        return moved(points, rows, self.cuts.keep, rng)

    def _require_inputs(self) -> None:
        if self.empty:
            raise ComputationError(self.checks[0].detail)

    def summary(self) -> xr.Dataset:
        """Of each input that is a number. For an empty region, of those that come nearest."""
        return tables.summary(self)

    @cached_property
    def matching(self) -> Bools:
        """Whether each run's own outputs pass the cut of every wave, with no emulator's help."""
        found, good = self.runs.ok.copy(), self.runs.select(self.runs.ok)
        for wave in self.waves:
            found[self.runs.ok] &= wave.combined(diagnosis.actual(wave, good)[1]) <= 1
        return np.all([found, *self.dropped.values()], axis=0)

    @property
    def dropped(self) -> dict[str, Bools]:
        """The targets that the last wave could not emulate, and which runs meet each."""
        if not (self.waves and (wave := self.waves[-1]).dropped):
            return {}
        met = wave.cutoff >= self.targets.implausibility(self.runs.outputs).T
        return {n: met[t] for t, n in enumerate(self.targets.names) if n in wave.dropped}

    @property
    def misfit(self) -> float:
        """The closest run's mean squared residual, over error and discrepancy."""
        return float(np.nanmin((self.targets.implausibility(self.runs.outputs) ** 2).mean(axis=1)))

    def history(self) -> pd.DataFrame:
        """A row for each wave."""
        return tables.history(self)

    def emulators(self, wave: int | None = None) -> pd.DataFrame:
        """A row for each of a wave's emulators; by default, the last wave's."""
        return diagnosis.emulators(self.waves[(wave or 0) - 1], self.cuts.population.points[:300])

    def validate(self, wave: int | None = None) -> Validation:
        return diagnosis.validation(self.waves[(wave or 0) - 1])

    def posterior(self, observations: Any = None, **options: Any) -> "SampledPosterior":
        """Markov chains that start here, on an emulator of the runs in and near the region."""
        from sounding.calibration.matching.sampling import sampled

        return sampled(self, observations, **options)

    def conflict(self) -> pd.DataFrame:
        """Why the region is empty: the targets that conflict, and the discrepancy they lack."""
        return conflicts.conflict(self.cuts, self.targets, self.runs)

    @cached_property
    def checks(self) -> list[Check]:  # type: ignore[override]
        return [*checks_of(self)]

    def to_groups(self, draws: int = 1000, seed: int = 0) -> Groups:
        groups = storage.to_groups(self.cuts, self.targets)
        groups["region"].attrs["reason"] = self.reason
        groups |= {f"region/{name}": part for name, part in self.runs.to_groups().items()}
        return {**self.described(draws, seed), **groups}

    def described(self, draws: int = 1000, seed: int = 0) -> Groups:
        """The groups that every posterior has."""
        return {k: respelt(v, storable) for k, v in super().to_groups(draws, seed).items()}

    @classmethod
    def from_groups(cls, groups: Groups, prior: Prior) -> Self:
        own = {name[7:]: part for name, part in groups.items() if name.startswith("region/")}
        runs, reason = Runs.from_groups(own, prior), groups["region"].attrs["reason"]
        return cls(*storage.from_groups(groups, prior), runs, reason)

    @classmethod
    def load(cls, path: str | Path, prior: Prior) -> Self:
        """From `save`, or from a study's results."""
        return cls.from_groups(load_groups(path, "region"), prior)
