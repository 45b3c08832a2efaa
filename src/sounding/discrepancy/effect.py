"""What one source of discrepancy does to the outputs, and how that depends on the inputs."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy import stats

from sounding.discrepancy.stack import shrunk_covariance
from sounding.emulators.building import emulate
from sounding.emulators.emulator import Emulator
from sounding.ensemble.result import OK
from sounding.ensemble.runs import Runs
from sounding.typing import Array, Bools, Floats

_FALSE_ALARMS = 0.01
_LEAST_INPUTS = 8  # With fewer, an emulator's cross-validation says nothing.


class _Trend(NamedTuple):
    """An emulator of the `emulated` values, and its predictions for each input from the others."""

    emulated: Bools
    left_out: Floats
    emulator: Emulator | None = None
    fitted: Array = None

    def at(self, inputs: Mapping[str, Any]) -> Floats:
        values = np.zeros((len(next(iter(inputs.values()))), len(self.emulated)))
        if self.emulator and self.emulated.any():
            predicted = self.emulator.predict({k: inputs[k] for k in self.emulator.encoding.axes})
            seen = self.emulator.runs.outputs["y"].values  # Beyond them it would be a guess.
            values[:, self.fitted] = predicted.mean["y"].values.clip(seen.min(0), seen.max(0))
        return values * self.emulated


@dataclass(frozen=True, eq=False)
class Effect:
    """`changes` is (input, repeat, value): perturbed runs less plain ones, NaN where one failed."""

    inputs: Mapping[str, Array]
    changes: Floats

    @cached_property
    def bias(self) -> Floats:
        return np.nanmean(self.changes, axis=(0, 1))

    @cached_property
    def covariance(self) -> Floats:
        """About `bias`, at an input drawn from among these: a bias that varies adds to it."""
        return _covariance(self.changes - self.bias)

    @cached_property
    def local_variance(self) -> Floats:
        """(input, value), about `bias`."""
        return _local_mean((self.changes - self.bias) ** 2)

    @cached_property
    def varies(self) -> Bools:
        """Whether each value's bias or spread differs between inputs by more than chance."""
        return _differs(self.changes) | _differs(np.abs(self.changes - self.bias))

    @property
    def emulated(self) -> Bools:
        return self._bias_trend.emulated | self._spread_trend.emulated

    def at(self, inputs: Mapping[str, Any]) -> tuple[Floats, Floats]:
        """The bias and the standard deviation about it, (row, value), emulated where they vary."""
        bias = self.bias + self._scale * self._bias_trend.at(inputs)
        ratio = np.exp(self._spread_trend.at(inputs))
        # The mean of logarithms is low, so the variance over the experiments is restored.
        ratio /= np.sqrt(np.mean(np.exp(2 * self._spread_trend.at(self.inputs)), axis=0))
        return bias, ratio * np.sqrt(self._local_covariance.diagonal())

    def over(self, inputs: Mapping[str, Any]) -> tuple[Floats, Floats]:
        """The bias at each row of inputs, and the covariance about it, averaged over the rows."""
        (bias, sd), pooled = self.at(inputs), self._local_covariance
        ratio = sd / np.sqrt(pooled.diagonal()).clip(1e-300)
        return bias, pooled * (ratio.T @ ratio) / len(ratio)

    @cached_property
    def _scale(self) -> Floats:
        return np.sqrt(self.covariance.diagonal()).clip(1e-150)

    @cached_property
    def _residuals(self) -> Floats:
        return self.changes - self.bias - (self._scale * self._bias_trend.left_out)[:, None]

    @cached_property
    def _local_covariance(self) -> Floats:
        return _covariance(self._residuals)

    @cached_property
    def _bias_trend(self) -> _Trend:
        anomalies = _local_mean(self.changes - self.bias) / self._scale
        return self._trend(anomalies, _differs(self.changes))

    @cached_property
    def _spread_trend(self) -> _Trend:
        spread = np.sqrt(_local_mean(self._residuals**2)) / self._scale
        logs = np.log(spread.clip(0.01))
        return self._trend(logs - logs.mean(axis=0), _differs(np.abs(self._residuals)))

    def _trend(self, anomalies: Floats, varies: Bools) -> _Trend:
        """An emulator is believed only for the values that it predicts better than their mean."""
        count, by_chance = len(anomalies), stats.binom.isf(0.001, len(varies), _FALSE_ALARMS)
        if count < _LEAST_INPUTS or varies.sum() <= min(by_chance, len(varies) // 4):
            return _Trend(np.zeros_like(varies), 0 * anomalies)
        outputs = xr.Dataset({"y": (("run", "value"), anomalies[:, varies])})
        # In the emulator's own order of runs, which its cross-validation keeps.
        runs = Runs.of(
            self.inputs, outputs, {"status": np.full(count, OK), "row": np.arange(count)}
        )
        emulator = emulate(runs, kernel="gaussian", form="radial", warp=False)
        left_out = 0 * anomalies
        rows = emulator.runs.records["row"].values
        left_out[np.ix_(rows, varies)] = emulator.validate().mean["y"].values
        emulated = ((anomalies - left_out) ** 2).sum(axis=0) < 0.8 * (anomalies**2).sum(axis=0)
        return _Trend(emulated, left_out * emulated, emulator, varies)


def _local_mean(values: Floats) -> Floats:
    """Over the repeats. An input at which they all failed takes the mean of the others."""
    count = np.isfinite(values).sum(axis=1)
    means = np.nansum(values, axis=1) / count.clip(1)
    return np.where(count > 0, means, np.nanmean(values, axis=(0, 1)))


def _covariance(residuals: Floats) -> Floats:
    rows = residuals.reshape(-1, residuals.shape[-1])
    rows = rows[np.isfinite(rows).all(axis=1)]
    return shrunk_covariance(rows) * len(rows) / max(len(rows) - 1, 1)


def _differs(values: Floats) -> Bools:
    """One-way analysis of variance between the inputs. A single repeat has no chance in it."""
    groups = [group for each in values if len(group := each[np.isfinite(each[:, 0])])]
    if len(groups) < 2 or max(map(len, groups)) < 2:
        return np.ptp(np.vstack(groups), axis=0) * (len(groups) - 1) > 0
    with warnings.catch_warnings(action="ignore"):  # A value that never changes gives 0 / 0.
        return stats.f_oneway(*groups).pvalue < _FALSE_ALARMS
