"""The posterior of one quantity in many cases, by weighting one ensemble drawn from the prior.

It suits a quick model that is inverted over and over, as in each pixel of an image.
"""

import numpy as np
from scipy import linalg, stats

from sounding.errors import InputError
from sounding.typing import Bools, Floats

STATISTICS = ("mean", "sd", "p05", "p50", "p95", "misfit", "effective_size", "widening")
FEWEST_EFFECTIVE = 20
_SHARES = (0.05, 0.5, 0.95)
_BLOCKS = 128  # Quantiles are interpolated between those of so many blocks of members.
_WEIGHTS_AT_ONCE = 2**19
_LEAST_LOG_WEIGHT = -40  # Its square is still a normal float32, and subnormal ones are slow.
_FALSE_ALARMS = 0.001


class Weighting:
    """`quantity` (member) and `simulated` (member, output), for errors of a given `covariance`."""

    def __init__(self, quantity: Floats, simulated: Floats, covariance: Floats) -> None:
        if not len(quantity) or len(quantity) % _BLOCKS:
            problem = f"an ensemble cannot have {len(quantity)} members"
            raise InputError(problem, f"Give a multiple of {_BLOCKS}")
        order = np.argsort(quantity)
        self._centre = simulated.mean(axis=0)
        self._whitening = linalg.inv(linalg.cholesky(covariance))
        members = self._whitened(simulated[order])
        # Then one product with (y, 1) gives each log likelihood, less the term in y alone.
        self._members = np.column_stack([members, -0.5 * (members**2).sum(axis=1)])
        self._edges = np.quantile(quantity, np.linspace(0, 1, _BLOCKS + 1))
        self._mean = quantity.mean()
        self._powers = ((quantity[order] - self._mean) ** [[1], [2]]).astype(np.float32)

    def posterior(self, observed: Floats) -> dict[str, Floats]:
        """Each of `STATISTICS`, for `observed` (case, output).

        `misfit` is the best member's mean squared standardised residual. Where too few members
        would carry the weight, the errors are multiplied by `widening` until enough do.
        """
        step = max(_WEIGHTS_AT_ONCE // len(self._members), 1)
        found = np.empty((len(STATISTICS), len(observed)), np.float32)
        for start in range(0, len(observed), step):
            found[:, start : start + step] = self._statistics(observed[start : start + step])
        return dict(zip(STATISTICS, found, strict=True))

    def _whitened(self, outputs: Floats) -> Floats:
        return ((outputs - self._centre) @ self._whitening).astype(np.float32)

    def _statistics(self, observed: Floats) -> list[Floats]:
        cases = self._whitened(observed)
        logs = np.column_stack([cases, np.ones_like(cases[:, 0])]) @ self._members.T
        best = logs.max(axis=1)
        logs -= best[:, None]
        misfit = ((cases**2).sum(axis=1) - 2 * best).clip(0) / cases.shape[1]
        weights, blocks, effective = _weighed(logs)
        widening = np.ones_like(best)
        while (few := np.flatnonzero(effective < FEWEST_EFFECTIVE)).size:
            widening[few] *= 1.25
            weights[few], blocks[few], effective[few] = _weighed(
                logs[few] / widening[few, None] ** 2
            )
        first, second = self._powers @ weights.T / blocks.sum(axis=1)
        spread = np.sqrt((second - first**2).clip(0))
        return [self._mean + first, spread, *self._quantiles(blocks), misfit, effective, widening]

    def _quantiles(self, blocks: Floats) -> Floats:
        below = blocks.cumsum(axis=1)
        levels, cases = np.outer(_SHARES, below[:, -1]), np.arange(len(blocks))
        block = (below < levels[..., None]).sum(axis=-1)
        short = (below[cases, block] - levels) / blocks[cases, block]
        return self._edges[block + 1] - short * np.diff(self._edges)[block]


def explained(misfit: Floats, outputs: int, tests: int = 1) -> Bools:
    """Whether some member lies as near to a case as the errors allow its truth to."""
    return misfit <= stats.chi2.isf(_FALSE_ALARMS / tests, outputs) / outputs


def _weighed(logs: Floats) -> tuple[Floats, Floats, Floats]:
    """The weights, their sums in each block, and their effective number."""
    weights = np.maximum(logs, _LEAST_LOG_WEIGHT)
    np.exp(weights, out=weights)
    in_blocks = weights.reshape(len(weights) * _BLOCKS, -1)
    blocks = (in_blocks @ np.ones_like(in_blocks[0])).reshape(len(weights), _BLOCKS)
    return weights, blocks, blocks.sum(axis=1) ** 2 / np.vecdot(weights, weights)
