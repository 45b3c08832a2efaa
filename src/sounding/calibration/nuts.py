"""The No-U-Turn sampler, from BlackJAX, on chains that tempering has brought to the posterior."""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import blackjax
import jax
import jax.numpy as jnp
import numpy as np

from sounding.calibration.diagnostics import GROUPS
from sounding.calibration.mixture import Mixture
from sounding.calibration.moves import Mover
from sounding.calibration.population import Population
from sounding.calibration.sampled import SampledPosterior
from sounding.calibration.smc import MOST_RUNS, Sampler
from sounding.calibration.target import Target
from sounding.errors import InputError
from sounding.precision import compiled
from sounding.problem.checks import Check
from sounding.threads import in_threads
from sounding.typing import Array, Floats

_ACCEPTANCE, _DOUBLINGS, _MOST_DIVERGENT = 0.8, 8, 0.05


def nuts(
    target: Target,
    *,
    seed: int = 0,
    effective: int = 400,
    most_runs: int = MOST_RUNS,
    checkpoint: str | Path | None = None,
    start: Mixture | Mapping[str, Any] | None = None,
) -> SampledPosterior:
    """As `smc`, with a gradient counted as one run."""
    if not target.traceable:
        problem = "NUTS needs a simulator that JAX can trace, and continuous unknowns"
        raise InputError(problem, 'Give a JaxFunction, Process or emulator, or use method = "smc"')
    return _Nuts(target, seed, effective, most_runs, checkpoint, start).run()


class _Nuts(Sampler):
    method = "nuts"

    def mover(self, now: Population, rng: np.random.Generator) -> Mover:
        return _Trajectories(super().mover(now, rng), now, self._transition, self.target)

    def checks(self, now: Population) -> list[Check]:
        share = now.divergent / max(now.sweeps * len(now.points), 1)
        detail = f"{share:.1%} of them diverged, and the limit is {_MOST_DIVERGENT:.0%}."
        remedy = "" if share < _MOST_DIVERGENT else ' The model is too rough: use method = "smc".'
        return [Check("trajectories are stable", not remedy, detail + remedy)]

    @cached_property
    def _transition(self) -> Callable[..., Any]:
        density = jax.jit(self.target.trace)  # Traced once, however often BlackJAX asks for it.

        def transition(seed: Array, points: Array, root: Array, step: Array, weights: Array) -> Any:
            def one(given: tuple[Array, Array]) -> Any:
                key, point = given
                kernel = blackjax.nuts(
                    lambda offset: density(point + root @ offset, weights),
                    step,
                    jnp.ones(len(point)),
                    max_num_doublings=_DOUBLINGS,
                )
                state, info = kernel.step(key, kernel.init(jnp.zeros(len(point))))
                counts = info.acceptance_rate, info.is_divergent, info.num_integration_steps
                return point + root @ state.position, *counts

            # Not vmap, under which every chain would wait for the longest trajectory.
            return jax.lax.map(one, (jax.random.split(jax.random.key(seed), len(points)), points))

        return compiled(transition)


class _Trajectories(Mover):
    """A NUTS transition, and then an ordinary move, which can leap between modes."""

    def __init__(
        self, ordinary: Mover, now: Population, transition: Callable[..., Any], target: Target
    ) -> None:
        vars(self).update(vars(ordinary))
        self._transition, self._target = transition, target
        self._step, self._divergent, self._sweeps = now.step, now.divergent, now.sweeps
        self._roots = [np.linalg.cholesky(guide.mixture.within()) for guide in self.guides]

    def __call__(self, points: Floats, features: Floats) -> tuple[Floats, Floats]:
        seeds, groups = self.rng.integers(2**31, size=GROUPS), np.split(points, GROUPS)

        def advance(group: int) -> Any:
            root, weights = self._roots[2 * group // GROUPS], self.exponents[:-1]
            return self._transition(seeds[group], groups[group], root, self._step, weights)

        # The first goes alone, so that it is compiled once.
        made = [] if self._sweeps else [advance(0)]
        made += in_threads(advance, range(len(made), GROUPS))
        moved, chances, divergent, leaps = map(np.concatenate, zip(*made, strict=True))
        self._target.runs += int(leaps.sum()) + len(points)
        self._divergent, self._sweeps = self._divergent + int(divergent.sum()), self._sweeps + 1
        miss = np.nan_to_num(chances).mean() - _ACCEPTANCE
        self._step *= float(np.exp(2 * miss / np.sqrt(self._sweeps)))
        found = self.features(moved)
        allowed = np.isfinite(found[:, :1])
        return super().__call__(
            np.where(allowed, moved, points), np.where(allowed, found, features)
        )

    @property
    def learnt(self) -> dict[str, Any]:
        return super().learnt | {"step": self._step, "divergent": self._divergent}
