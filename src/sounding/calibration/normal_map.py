"""A prior's map from normal coordinates, tabulated so that it is quick and JAX can trace it."""

import numpy as np

from sounding.problem.distributions import Distribution, Fixed
from sounding.problem.prior import Prior
from sounding.typing import Array, Floats

# Knots lie at 4 sinh(u), out to where a tail's probability underflows.
_KNOTS, _REACH, _NUDGE = 1024, 2.9, 1e-4
_STEP = 2 * _REACH / _KNOTS


class NormalMap:
    """`Prior.from_normal` by cubic pieces, which are good to about 8 digits, for any distribution.

    It is `smooth`, and can be traced, unless some unknown is discrete or a field.
    """

    def __init__(self, prior: Prior) -> None:
        self.prior = prior
        self.fixed = {name: u.value for name, u in prior.items() if isinstance(u, Fixed)}
        laws = {n: u for n, u in prior.items() if isinstance(u, Distribution) and not u.discrete}
        self.names, self.smooth = list(laws), len(laws) + len(self.fixed) == len(prior)
        if self.smooth:
            self._mixing = prior.mixing() if prior.correlations else None
            self._pieces = np.concatenate([_pieces(law) for law in laws.values()], axis=1)
            self._bounds = np.array([law.support() for law in laws.values()], float).T

    def __call__(self, normal: Floats) -> dict[str, Array]:
        """Columns of values, for rows of coordinates."""
        if not self.smooth:
            return self.prior.from_normal(normal)
        fixed = {name: np.full(len(normal), value) for name, value in self.fixed.items()}
        return fixed | dict(zip(self.names, self.values(normal).T.copy(), strict=True))

    def values(self, normal: Array) -> Array:
        """Of the unknowns in `names`, along the last axis."""
        xp = normal.__array_namespace__()
        scores = normal if self._mixing is None else normal @ self._mixing.T
        place = xp.clip((xp.arcsinh(scores / 4) + _REACH) / _STEP, 0, _KNOTS - 1e-6)
        piece = place.astype(int)
        a, b, c, d = xp.take(self._pieces, piece + _KNOTS * np.arange(len(self.names)), axis=1)
        t = place - piece
        return xp.clip(a + t * (b + t * (c + t * d)), *self._bounds)


def _pieces(law: Distribution) -> Floats:
    """Hermite's cubics, with slopes limited so that none overshoots."""
    knots = np.linspace(-_REACH, _REACH, _KNOTS + 1) + _NUDGE * np.array([[-1], [0], [1]])
    with np.errstate(all="ignore"):
        values = law.from_normal(4 * np.sinh(knots).reshape(-1, 1)).reshape(3, -1)
    before, at, after = values.clip(-1e300, 1e300)
    slopes, rise = (after - before) * (_STEP / (2 * _NUDGE)), np.diff(at)
    left, right = (np.clip(side, 0, 3 * np.abs(rise)) for side in (slopes[:-1], slopes[1:]))
    return np.array([at[:-1], left, 3 * rise - 2 * left - right, left + right - 2 * rise])
