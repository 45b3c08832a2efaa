"""Morris's screening: a cheap ranking of many inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from sounding.errors import ComputationError
from sounding.problem.prior import Prior
from sounding.sensitivity import replicates
from sounding.sensitivity.caveats import require_independent
from sounding.typing import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Screening:
    """A row for each output and input: `mu`, `mu_star`, its standard `error`, `sigma` and `pairs`.

    `pairs` counts the effects that are left once failed runs are dropped.
    """

    table: pd.DataFrame

    def plot(self) -> "Figure":
        """The spread of each input's effects against their mean size."""
        from sounding.sensitivity import figures

        return figures.screening(self.table)


def morris(
    model: Callable[..., Any], prior: Prior, starts: int = 20, *, seed: int = 0
) -> Screening:
    """From each start, move each input in turn: starts × (inputs + 1) runs.

    An effect is a change in the output over that in the input's cumulative probability. That on
    a series or a grid is the root mean square of its change.
    """
    names = replicates.uncertain_inputs(prior)
    require_independent(prior)
    base = prior.design(starts, seed=seed).points
    # Steps of one length would miss an effect with that period.
    steps = (base + np.random.default_rng(seed).uniform(0.25, 0.75, base.shape)) % 1 - base
    points = np.vstack([base, *(base + steps * moved for moved in np.eye(len(names)))])
    columns = prior.from_normal(special.ndtri(points))
    runs, outputs = replicates.outputs_at(model, columns, len(names) + 1)
    ok = runs.ok.reshape(-1, starts)
    rows = {}
    for axis, name in enumerate(names):
        if (usable := ok[0] & ok[axis + 1]).sum() < 2:
            reason = next(iter(runs.reasons()), "ask for at least 2 starts")
            raise ComputationError(f"too few good runs to screen '{name}': {reason}")
        for output, values in outputs.items():
            change = (values[axis + 1] - values[0])[usable] / steps[usable, axis, None]
            rows[output, name] = _statistics(change)
    return Screening(pd.DataFrame.from_dict(rows, orient="index").loc[list(outputs)])


def _statistics(change: Floats) -> dict[str, float]:
    effects = change[:, 0] if change.shape[1] == 1 else np.sqrt(np.nanmean(change**2, axis=1))
    sizes = np.abs(effects)
    return {
        "mu": effects.mean(),
        "mu_star": sizes.mean(),
        "error": sizes.std(ddof=1) / np.sqrt(len(sizes)),
        "sigma": effects.std(ddof=1),
        "pairs": len(sizes),
    }
