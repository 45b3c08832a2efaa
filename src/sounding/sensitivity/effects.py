"""Main effects: how the mean of an output moves as one input is set."""

from collections.abc import Sequence

import numpy as np

from sounding.emulators.kriging import normal_draws
from sounding.emulators.process import Process
from sounding.sensitivity.expansion import Rule
from sounding.typing import Floats


def effect_draws(
    process: Process, rules: Sequence[Rule], grids: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """(draws, inputs, grid) values of E[f | xᵢ] - E[f], for a separable kernel."""
    factor, points = process.kernel.factor, process.points
    selves = np.array([w @ factor(i, u, u) @ w for i, (u, w) in enumerate(rules)])
    links = np.array([w @ factor(i, u, points[:, i]) for i, (u, w) in enumerate(rules)])
    moments = np.array(
        [w @ (2 * u[:, None] - 1) ** p for (u, w), p in zip(rules, process.powers.T, strict=True)]
    )
    effects = []
    for axis, ((nodes, weights), grid) in enumerate(zip(rules, grids, strict=True)):
        others, u = np.arange(len(rules)) != axis, np.append(grid, nodes)
        centring = np.hstack([np.eye(len(grid)), np.tile(-weights, (len(grid), 1))])
        prior = centring @ factor(axis, u, u) @ centring.T * selves[others].prod()
        cross = centring @ factor(axis, u, points[:, axis]) * links[others].prod(axis=0)
        trend = centring @ (2 * u[:, None] - 1) ** process.powers[:, axis] * moments[others].prod(0)
        covariance = process.variance * process.kriging.joint(prior, cross, trend)
        effects.append(process.kriging.mean(cross, trend) + normal_draws(covariance, count, rng))
    return np.stack(effects, axis=1)
