"""Beginning somewhere other than the prior."""

from typing import Any

import numpy as np
from scipy import linalg

from sounding.calibration.mixture import Mixture
from sounding.calibration.target import Target
from sounding.errors import InputError
from sounding.typing import Floats

_WIDENING, _OUTGROWN = 3, 2  # Factors on a standard deviation, and on a variance.


def start_of(given: Any, target: Target) -> Mixture | None:
    """From a mixture, or draws of the inputs by name."""
    if given is not None and not isinstance(given, Mixture):
        for name in (name for name in target.inputs if name not in given):
            raise InputError(f"the starting draws lack '{name}'", "Give draws of every input")
        rng = np.random.default_rng(0)
        normal = target.placed({name: np.asarray(given[name]) for name in target.inputs}, rng)
        if len(normal) < 4 * target.size + 20 or not np.ptp(normal, axis=0).all():
            remedy = f"Give {4 * target.size + 20} or more, in which every unknown varies"
            raise InputError(f"cannot start from these {len(normal)} draws", remedy)
        given = Mixture.fitted(rng.permutation(normal))
    if given is not None and given.means.shape[1] != target.size:
        problem = f"the start has {given.means.shape[1]} coordinates"
        raise InputError(problem, f"Give {target.size}, for {', '.join(target.prior)}")
    return given


def widened(start: Mixture) -> Mixture:
    """No further than the prior. Chains can narrow quickly, but spread only slowly."""
    axes, sizes, _ = np.linalg.svd(start.factors)
    roots = axes * np.maximum(sizes, np.minimum(_WIDENING * sizes, 1))[:, None]
    return Mixture(start.shares, start.means, np.linalg.cholesky(roots @ roots.mT), start.freedom)


def outgrown(start: Mixture, draws: Floats) -> bool:
    """Whether a start was too narrow. All chains share that fault, so R-hat cannot show it."""
    pair = start.draw(4000, np.random.default_rng(0)), draws.reshape(-1, draws.shape[-1])
    before, after = (np.atleast_2d(np.cov(points.T)) for points in pair)
    return bool(linalg.eigvalsh(after, before).max() > _OUTGROWN)
