"""How observations scatter about a simulation, in a form that can give new ones."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
import xarray as xr
from scipy import special

from sounding.errors import InputError
from sounding.problem.error_model import BoxCox
from sounding.problem.memory import autocorrelation, memory
from sounding.problem.observations import Observed
from sounding.problem.series import arranged, mean_step, positions, series_axis
from sounding.problem.spread import PER_CLASS, grows, spread_at, spread_by_class
from sounding.typing import Floats

SCORES = np.linspace(-4, 4, 81)


@dataclass(frozen=True, eq=False)
class Residuals:
    """Transformed observation = transformed simulation + spread(simulation) × a standard error.

    `spreads` are given at transformed `levels`. Standard errors have these `quantiles` at `SCORES`.
    Their normal scores are a sum of parts with these `shares` of the variance, whose correlation
    falls to 1/e over these `times`, in days or in the units of the series' coordinate.
    """

    transform: BoxCox
    levels: Floats
    spreads: Floats
    quantiles: Floats
    shares: Floats
    times: Floats
    floor: float = -np.inf

    @classmethod
    def fit(cls, observed: Observed, simulated: xr.DataArray) -> Self:
        """To what a simulation, at the observations' coordinates, leaves unexplained."""
        transform = observed.model.box_cox(observed.values.values)
        level = transform(simulated.transpose(*observed.values.dims).values)
        residuals = transform(observed.values.values) - level
        known = np.isfinite(residuals)
        if known.sum() < 2:
            raise InputError("too few observations lie where there is a simulation", "Give more")
        independent = known.sum() / memory(arranged(observed.values.copy(data=residuals)).values)
        most = min(known.sum() / PER_CLASS, independent / 2)
        most = max(most, 2 * grows(level[known], residuals[known], independent))
        levels, spreads = spread_by_class(level[known], residuals[known], int(most))
        standard = residuals / spread_at(level, levels, spreads)
        # Few independent values leave their own centre and spread in doubt.
        doubt = special.stdtrit(independent - 1, 0.95) / special.ndtri(0.95)
        spreads = spreads * min(doubt * np.sqrt(1 + 1 / independent), 2)
        # A dry river that is simulated dry says nothing of how its flows scatter.
        dry = (observed.values.values == 0) & (level < transform(np.array(transform.offset)))
        telling = known & ~dry if (known & ~dry).sum() >= PER_CLASS else known
        return cls.of(observed, levels, spreads, standard[telling], standard)

    @classmethod
    def of(
        cls,
        observed: Observed,
        levels: Floats,
        spreads: Floats,
        standard: Floats,
        series: Floats | None = None,
        time: float = 0.0,
    ) -> Self:
        """From a sample of `standard` errors, and a `series` of them or their correlation time."""
        values, quantiles = observed.values, _quantiles(np.ravel(standard))
        shares, times = np.array([[1.0], [time]])
        if series is not None:
            scores = arranged(values.copy(data=np.interp(series, quantiles, SCORES)))
            shares, times = _two_times(scores)
        transform = observed.model.box_cox(values.values)
        positive = transform.power != 1 and float(values.min()) >= 0
        floor = 0.0 if positive else -np.inf
        return cls(transform, levels, spreads, quantiles, shares, times, floor)

    def draw(self, simulated: xr.DataArray, seed: int = 0) -> xr.DataArray:
        """A new observation of each value, independent between those of each `draw` or `run`."""
        level = self.transform(simulated.values.astype(float))
        standard = np.interp(self._scores(simulated, seed), SCORES, self.quantiles)
        values = self.transform.inverse(level + self.spread(level) * standard)
        return simulated.copy(data=np.maximum(values, self.floor))

    def spread(self, level: Floats) -> Floats:
        return spread_at(level, self.levels, self.spreads)

    def correlation(self, lags: Floats) -> Floats:
        return self.shares @ _decay(lags, self.times[:, None])

    def _scores(self, like: xr.DataArray, seed: int) -> Floats:
        rng, axis = np.random.default_rng(seed), series_axis(like)
        if axis is None or not self.times.any():
            return rng.standard_normal(like.shape)
        places, number = positions(like, axis), like.dims.index(axis)
        order = np.argsort(places)
        scores = np.empty((len(order), *np.delete(like.shape, number).astype(int)))
        state = np.zeros((*scores.shape[1:], len(self.times)))
        for row, gap in zip(order, np.diff(places[order], prepend=-np.inf), strict=True):
            kept = _decay(gap, self.times)
            state = kept * state + np.sqrt(1 - kept**2) * rng.standard_normal(state.shape)
            scores[row] = state @ np.sqrt(self.shares)
        return np.moveaxis(scores, 0, number)

    def to_dataset(self) -> xr.Dataset:
        variables = {
            "spread": ("level", self.spreads),
            "quantile": ("score", self.quantiles),
            "share": ("part", self.shares),
            "correlation_time": ("part", self.times),
        }
        attrs = vars(self.transform) | {"floor": self.floor}
        return xr.Dataset(variables, {"level": self.levels, "score": SCORES}, attrs)

    @classmethod
    def from_dataset(cls, data: xr.Dataset) -> Self:
        names = ("level", "spread", "quantile", "share", "correlation_time")
        levels, spreads, quantiles, shares, times = (data[name].values for name in names)
        transform = BoxCox(float(data.attrs["power"]), float(data.attrs["offset"]))
        return cls(transform, levels, spreads, quantiles, shares, times, data.attrs["floor"])


def _decay(lags: Floats, times: Floats) -> Floats:
    return np.where(times > 0, np.exp(-lags / np.where(times > 0, times, 1)), 0)


def _quantiles(sample: Floats) -> Floats:
    """At `SCORES`. Past the sample's ends they go on as steeply as in its tails."""
    scores = special.ndtri(np.arange(1, len(sample) + 1) / (len(sample) + 1))
    ordered, inner = np.sort(sample), max(len(sample) // 5, 1)
    low = (ordered[inner] - ordered[0]) / (scores[inner] - scores[0])
    high = (ordered[-1] - ordered[-1 - inner]) / (scores[-1] - scores[-1 - inner])
    beyond = low * np.minimum(SCORES - scores[0], 0) + high * np.maximum(SCORES - scores[-1], 0)
    return np.interp(SCORES, scores, ordered) + beyond


def _two_times(scores: xr.DataArray) -> tuple[Floats, Floats]:
    """The shares and times of the two decaying parts that best match the autocorrelation."""
    series = scores.values
    if series_axis(scores) is None or (span := memory(series)) == 1:
        return np.ones(1), np.zeros(1)
    found = autocorrelation(series)[1 : int(3 * span) + 2]
    if not len(lags := np.arange(1.0, len(found) + 1)):
        return np.ones(1), np.zeros(1)
    times = np.append(0, np.geomspace(0.3, 3 * span, 30))
    curves, weights = _decay(lags, times[:, None]), 1 / lags
    fits = []
    for quick, slow in product(range(len(times)), repeat=2):
        if quick < slow:
            extra, wanted = curves[slow] - curves[quick], found - curves[quick]
            share = np.clip((weights * extra) @ wanted / ((weights * extra) @ extra), 0, 1)
            fits.append((weights @ (wanted - share * extra) ** 2, share, [quick, slow]))
    _, share, pair = min(fits)
    return np.array([1 - share, share]), times[pair] * mean_step(scores)
