"""Draws reduced to a band, and the bands of several structures mixed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr

from sounding.problem.forecast import gaussian_band
from sounding.problem.scores import LEVELS
from sounding.typing import Floats


@dataclass(frozen=True, eq=False)
class Spread:
    """One structure's share of the draws, with moments that all of its draws give."""

    weight: float
    draws: Floats
    mean: Floats
    variances: dict[str, Floats]
    model: tuple[Floats, Floats]
    prior: tuple[Floats, Floats] | None

    @classmethod
    def of(
        cls,
        weight: float,
        parts: Mapping[str, Floats],
        model: Floats,
        prior: Floats | None,
        stated: float,
    ) -> Self:
        """`parts` add up to draws of a new observation. `model` and `prior` are plain runs.

        `stated` is the share of the residual's variance that the user put down to discrepancy.
        """
        draws = np.asarray(sum(parts.values()))
        variances = {source: part.var(axis=0) for source, part in parts.items()}
        if stated and (scatter := variances.pop("residual", None)) is not None:
            variances["discrepancy"] = variances.get("discrepancy", 0) + stated * scatter
            variances["residual"] = (1 - stated) * scatter
        kept = draws[: round(weight * len(draws))].copy()
        before = None if prior is None else _moments(prior)
        return cls(weight, kept, draws.mean(axis=0), variances, _moments(model), before)


def _moments(runs: Floats) -> tuple[Floats, Floats]:
    return runs.mean(axis=0), runs.var(axis=0)


def mixed(spreads: Sequence[Spread], like: xr.DataArray, several: bool) -> xr.Dataset:
    """By the law of total variance. `like` has the labels and the unit."""
    weights = [spread.weight for spread in spreads]

    def average(values: Sequence[Floats]) -> Floats:
        return np.asarray(np.average(values, axis=0, weights=weights))

    def pooled(moments: Sequence[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
        centre = average([mean for mean, _ in moments])
        return centre, average([variance + (mean - centre) ** 2 for mean, variance in moments])

    none = np.zeros(like.shape)
    mean, between = pooled([(spread.mean, none) for spread in spreads])
    sources = dict.fromkeys(source for spread in spreads for source in spread.variances)
    own = {key: average([spread.variances.get(key, none) for spread in spreads]) for key in sources}
    model = {"parameters": own.pop("parameters")} | ({"structure": between} if several else {})
    band = gaussian_band(like.copy(data=mean), model | own)
    ordered = np.sort(np.concatenate([spread.draws for spread in spreads]), axis=0)
    quantiles = ordered[(LEVELS * len(ordered)).astype(int)]
    centre, variance = pooled([spread.model for spread in spreads])
    more = {"model_mean": centre, "model_sd": np.sqrt(variance)}
    more |= {"p05": quantiles[LEVELS == 0.05][0], "p95": quantiles[LEVELS == 0.95][0]}
    priors = [spread.prior for spread in spreads if spread.prior is not None]
    if len(priors) == len(spreads):
        more["prior_sd"] = np.sqrt(pooled(priors)[1] + sum(own.values()))
    band = band.assign({key: like.copy(data=values) for key, values in more.items()})
    band["quantiles"] = (("probability", *like.dims), quantiles, like.attrs)
    return band.assign_coords(probability=LEVELS)
