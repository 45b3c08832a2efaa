"""Where to run next."""

from collections.abc import Iterable

import numpy as np

from sounding.emulators.response import Response
from sounding.errors import InputError
from sounding.typing import Floats

_MOST_FITS = 8


def most_informative(responses: Iterable[Response], points: Floats, count: int) -> list[int]:
    """Pick in turn the point whose run would remove most of the variance over all the points.

    A run's effect on the variance does not depend on its result, so a batch spreads itself out.
    """
    if not 1 <= count <= len(points) // 3:
        problem = f"cannot choose {count:,} runs from {len(points):,} candidates"
        raise InputError(problem, f"Ask for 1 to {len(points) // 3:,}")
    shares = [
        (float(pattern @ pattern / (response.patterns**2).sum()), fit)
        for response in responses
        for pattern, fit in zip(response.patterns, response.fits, strict=True)
    ]
    worst = sorted(shares, key=lambda pair: -pair[0] * pair[1].variances.mean())[:_MOST_FITS]
    doubts = [(s * fit.covariance(points, False), s * fit.processes[0].noise) for s, fit in worst]
    chosen: list[int] = []
    for _ in range(count):
        gain = np.zeros(len(points))
        for covariance, noise in doubts:
            gain += np.einsum("ij,ij->i", covariance, covariance) / _spread(covariance, noise)
        gain[chosen] = -1
        chosen.append(best := int(gain.argmax()))
        for covariance, noise in doubts:
            covariance -= np.outer(
                covariance[best], covariance[best] / _spread(covariance, noise)[best]
            )
    return chosen


def _spread(covariance: Floats, noise: float) -> Floats:
    return covariance.diagonal().clip(0) + noise
