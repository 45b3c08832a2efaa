"""Averages over one input."""

from typing import Any

import numpy as np
from scipy import special

from sounding.typing import Array, Floats

_NODES, _REACH = 200, 5.5


def rule(unknown: Any) -> tuple[Array, Floats]:
    """Values of a scalar input, and weights that average over its distribution."""
    if unknown.discrete:
        levels = np.unique(unknown.from_normal(np.linspace(-_REACH, _REACH, 20_001)[:, None]))
        if len(levels) <= 2 * _NODES:
            return _exact(unknown, levels)
    if np.isfinite(unknown.support()).all():
        nodes, weights = special.roots_legendre(_NODES)
        scores = special.ndtri((nodes + 1) / 2)
    else:
        scores = np.linspace(-_REACH, _REACH, _NODES)
        weights = np.exp(-(scores**2) / 2)
    return unknown.from_normal(scores[:, None]), weights / weights.sum()


def _exact(unknown: Any, levels: Array) -> tuple[Array, Floats]:
    """Each level maps to the middle of its share of the probability, which gives the shares."""
    middles = special.ndtr(unknown.to_normal(levels)[:, 0])
    order, edges = middles.argsort(), [0.0]
    for middle in middles[order]:
        edges.append(2 * middle - edges[-1])
    shares = np.diff(edges).clip(1e-15)
    return levels[order], shares / shares.sum()
