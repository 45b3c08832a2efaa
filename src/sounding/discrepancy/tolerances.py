"""Targets that allow for discrepancy, which is measured as the waves go."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sounding.discrepancy.experiments import Sources, internal_discrepancy, perturbable
from sounding.discrepancy.external import External, require_enough
from sounding.discrepancy.history import History, stated
from sounding.discrepancy.internal import Discrepancy
from sounding.emulators.bayes_linear import Beliefs
from sounding.ensemble.runs import Runs
from sounding.errors import ComputationError
from sounding.problem.targets import Targets
from sounding.typing import Floats, Ints

_CLOSEST, _REPEATS = 6, 8
_REACH = 2.5  # In standard deviations: the closest run misses no target by more.


class MeasuredTargets:
    """Give it to `history_match` in place of the observations.

    Discrepancy must be measured at acceptable inputs, and is needed to say which those are. So the
    experiments are made at the closest runs of the first wave, and unless `external` is stated,
    each wave estimates it, with enough added to keep the closest run so far.
    `options` go to `internal_discrepancy`.
    """

    def __init__(
        self,
        model: Callable[..., Any],
        observations: Any,
        sources: Sources | None = None,
        external: External | None = None,
        **options: Any,
    ) -> None:
        self.model, self.targets = perturbable(model), stated(observations)
        self.sources, self.external, self.options = sources, external or External(), options
        self.internal: Discrepancy | None = None
        if self.external.size is None:
            require_enough(len(self.targets))

    def __call__(self, runs: Runs) -> Targets:
        if not runs.ok.any():
            raise ComputationError(f"every run failed: {runs.status[0]}")
        runs = runs.select(runs.ok)
        simulated = self.targets.simulated(runs.outputs)
        first = np.flatnonzero(runs.records["wave"] == 1)
        scale = np.hypot(self.targets.sd, simulated[first].std(axis=0))
        if self.internal is None or len(first) == len(runs):
            closest = runs.select(first[_ranked(self.targets, simulated[first], scale)[:_CLOSEST]])
            options: Any = {"prior": runs.prior, "repeats": _REPEATS} | self.options
            self.internal = internal_discrepancy(
                self.model, closest.inputs, self.sources, **options
            )
        targets = self._with_external(runs, self.internal)
        if self.external.size is not None:
            return targets
        # An estimate supposes that some input fits as well as a blend of runs does. None may.
        misses = (targets.values - targets.bias - simulated) / _REACH
        needed = np.maximum(misses**2, targets.sd**2)
        added = needed[np.log(needed).sum(axis=1).argmin()] - targets.sd**2
        return targets.with_discrepancy(targets.discrepancy + np.diag(added), targets.bias)

    def _with_external(self, runs: Runs, internal: Discrepancy) -> Targets:
        stack, targets = internal.stack, internal.added_to(self.targets)
        latest = stack.flat(runs.outputs)[runs.records["wave"] == runs.records["wave"].max()]
        beliefs = Beliefs(latest.mean(axis=0), np.atleast_2d(np.cov(latest.T, bias=True)))
        history = History(stack, targets)
        if self.external.size is not None:  # A stated share is of what a run that matches gives.
            observed = np.linalg.lstsq(history.reading, targets.values)[0]
            beliefs = Beliefs(observed, 0 * observed)
        departure = self.external.departure(stack, beliefs, targets)
        total = history.variance(departure.covariance()) - targets.error
        return targets.with_discrepancy(total, targets.bias)


def _ranked(targets: Targets, simulated: Floats, scale: Floats) -> Ints:
    misses = (targets.values - targets.bias - simulated) / scale.clip(1e-300)
    return np.argsort(np.mean(misses**2, axis=1), kind="stable")
