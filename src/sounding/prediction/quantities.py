"""The band of one output, and of its sums, over every structure."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from sounding.prediction.bands import Spread, mixed
from sounding.prediction.member import Member
from sounding.prediction.predictive import Predictive, dates_of
from sounding.problem.period import Period
from sounding.problem.sums import Sums
from sounding.typing import Floats

# New observations cost less than runs, so each run gives several, up to so many numbers in all.
_NUMBERS, _MOST_REPEATS = 8_000_000, 40


class Structure(NamedTuple):
    weight: float
    member: Member
    predictives: Mapping[str, Predictive]
    prior_runs: xr.Dataset | None


def bands_of(
    name: str,
    structures: Sequence[Structure],
    period: Period,
    span: str | None,
    seed: int,
    several: bool,
) -> dict[str, xr.Dataset]:
    """There are sums if it is a dated series that covers a whole `span`."""
    like = period.select(structures[0].member.output(name)[0]).reset_coords(drop=True)
    like.attrs = {"units": like.attrs.get("units", "1")}
    times, unit = dates_of(like), like.attrs["units"]
    sums = Sums.of(times, span, unit) if span and times is not None else None
    rng = np.random.default_rng([seed, *name.encode()])
    most = max(structure.member.outputs.sizes["run"] for structure in structures)
    count = most * int(np.clip(_NUMBERS // (most * like.size), 1, _MOST_REPEATS))
    spreads, totals = [], []
    for weight, member, predictives, prior_runs in structures:
        runs, own = period.select(member.output(name)), predictives[name]
        doubt, prior = (_during(period, data, name) for data in (member.doubts, prior_runs))
        parts = own.parts(runs, doubt, np.resize(rng.permutation(len(runs)), count), rng)
        spreads.append(Spread.of(weight, parts, runs.values, prior, own.stated))
        if span and sums and sums.starts.size:
            parts = {source: sums(part) for source, part in parts.items()}
            if (scatter := parts.get("residual")) is not None:
                scatter += (own.widening(span, unit, rng) - 1) * (scatter - scatter.mean(axis=0))
            prior = None if prior is None else sums(prior)
            totals.append(Spread.of(weight, parts, sums(runs.values), prior, own.stated))
    attrs = {"corrected": int(any(own.predictives[name].seasonal for own in structures))}
    bands = {name: mixed(spreads, like, several).assign_attrs(attrs)}
    if span and sums and totals:
        steps = np.count_nonzero(sums.span_of_step >= 0) / sums.starts.size
        total = mixed(totals, sums.labelled(totals[0].mean), several)
        total.attrs = attrs | {"sum_of": name, "span": span, "summed_unit": unit, "steps": steps}
        bands[f"{name}_per_{span.replace('-', '_')}"] = total
    return bands


def _during(period: Period, outputs: xr.Dataset | None, name: str) -> Floats | None:
    return None if outputs is None else period.select(outputs[name]).values
