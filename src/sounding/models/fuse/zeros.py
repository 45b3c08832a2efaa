"""Telling a dry river from a gap in its record that was written as zero."""

import numpy as np
import pandas as pd

from sounding.typing import Array, Floats

_SELDOM = 0.15  # A river that halves in fewer of its falls than this does not just stop.
_ENOUGH = 10  # Falls, to judge that by.
_WETTER = 4  # How many times more rain than in any other dry spell is beyond belief.
_DROUGHT = 0.75  # Of the usual precipitation.


def false_zeros(flow: Floats, precipitation: Floats, step: float) -> Array:
    """Which zeros are gaps. Both series are in mm a step of `step` days.

    A river that dries recedes into its dry spells, and flows again once enough rain has fallen.
    So a spell of zeros is false if it starts from a flow at and below which this river almost
    never halves in a step. It is also false if, with no drought, it outlasts a whole year's
    precipitation and far more than any other spell does.
    """
    edges = np.flatnonzero(np.diff(flow == 0, prepend=False, append=False))
    starts, ends = edges[::2], edges[1::2]
    false = np.zeros(len(flow), bool)
    if not len(starts):
        return false
    before = pd.Series(flow).ffill().shift().to_numpy()[starts]
    fallen = np.append(0, np.nancumsum(precipitation))
    rain, yearly = fallen[ends] - fallen[starts], np.nanmean(precipitation) * 365 / step
    abrupt, seen = _abrupt(flow, before), before > 0
    drenched = rain > max(yearly, _WETTER * np.sort([0, *rain[~abrupt], 0])[-2])
    drought = rain < _DROUGHT * yearly * (ends - starts) * step / 365
    doubted = abrupt | (drenched & ~drought)
    # A spell whose start was not seen is believed only of a river that is known to dry.
    doubted |= ~seen & doubted[seen].all() & _perennial(flow)
    for start, end in zip(starts[doubted], ends[doubted], strict=True):
        false[start:end] = True
    return false


def _abrupt(flow: Floats, before: Floats) -> Array:
    falling = flow[1:] < flow[:-1]
    origins, results = flow[:-1][falling], flow[1:][falling]
    falls = np.searchsorted(np.sort(origins), before, "right")
    halvings = np.searchsorted(np.sort(origins[results <= origins / 2]), before, "right")
    return (before > 0) & (falls >= _ENOUGH) & (halvings < _SELDOM * falls)


def _perennial(flow: Floats) -> bool:
    """Whether its lowest flows stay well clear of nothing."""
    flowing = flow[flow > 0]
    return bool(len(flowing) and flowing.min() > 0.01 * np.median(flowing))
