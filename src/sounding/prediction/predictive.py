"""From one output's runs to draws of new observations, source by source."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import xarray as xr

from sounding.prediction.member import Member
from sounding.prediction.seasonal import Seasonal, monthly_factors, months_of, spans_enough_years
from sounding.problem.observations import Observed
from sounding.problem.period import time_of
from sounding.problem.residuals import Residuals
from sounding.problem.sums import Sums
from sounding.typing import Array, Floats

_TAIL = 0.0025
_LEAST_SPANS = 3


def dates_of(data: xr.DataArray) -> Array | None:
    """If it is a series along dates, and nothing else."""
    time, dims = time_of(data), [dim for dim in data.dims if dim != "run"]
    return time.values if time is not None and time.dtype.kind == "M" and len(dims) == 1 else None


@dataclass(frozen=True, eq=False)
class Predictive:
    """What lies between an output and an observation. `hindcast` is the runs in the `past`."""

    past: Observed | None
    hindcast: xr.DataArray | None
    residuals: Residuals | None
    seasonal: Seasonal | None = None
    widths: Floats | None = None  # Of the residuals, by calendar month.
    floor: float = -np.inf

    @classmethod
    def of(cls, member: Member, name: str, most_trust: float | None) -> Self:
        """With no `most_trust`, there is no seasonal discrepancy."""
        plain = cls(member.past.get(name), member.hindcast(name), member.residuals(name))
        if plain.hindcast is None or most_trust is None or dates_of(plain.hindcast) is None:
            return plain
        positive = min(float(member.output(name).min()), float(plain.observed.min())) >= 0
        return plain._with_seasons(0 if positive else -np.inf, most_trust)

    @property
    def observed(self) -> xr.DataArray:
        """The past observations that the simulator reaches, with gaps for the others."""
        assert self.past is not None and self.hindcast is not None
        return self.past.values.where(self.hindcast.notnull().values[0])

    @property
    def stated(self) -> float:
        """The stated discrepancy's share of the stated variance."""
        if self.past is None or self.past.error is None:
            return 0
        known = self.past.values.notnull()
        own, error = ((sd**2).where(known).sum() for sd in (self.past.discrepancy, self.past.error))
        return float(own / (own + error)) if own else 0

    def _with_seasons(self, floor: float, most_trust: float) -> Self:
        assert self.past is not None and self.hindcast is not None
        known = self.observed.notnull().values
        times, values = dates_of(self.hindcast)[known], self.observed.values[known]  # type: ignore[index]
        if not spans_enough_years(times):
            return self
        seasonal = Seasonal.fit(times, values, self.hindcast.values[:, known], most_trust)
        centre = self.observed.copy(data=np.full(known.shape, np.nan))
        centre[known] = np.maximum(seasonal.left_out, floor)
        residuals = Residuals.fit(self.past, centre)
        scatter = residuals.draw(centre[known].expand_dims(run=200)).values.std(axis=0)
        widths = monthly_factors(times, (values - centre.values[known]) / (scatter + 1e-300))
        return replace(self, residuals=residuals, seasonal=seasonal, widths=widths, floor=floor)

    def parts(
        self, runs: xr.DataArray, doubt: Floats | None, rows: Array, rng: np.random.Generator
    ) -> dict[str, Floats]:
        """What each source adds to a draw for each of these `rows` of the runs."""
        times, values = dates_of(runs), runs.values
        if self.seasonal:
            values = np.maximum(self.seasonal.corrected(times, values), self.floor)
        parts = {"parameters": values[rows]}
        if doubt is not None:
            # One score for a whole series, so that its errors cannot cancel in a sum.
            parts["emulator"] = (doubt[rows].T * rng.standard_normal(len(rows))).T
        if self.seasonal:
            parts["discrepancy"] = self.seasonal.doubt(times, runs.values, len(rows), rng)
        if self.residuals:
            simulated = xr.DataArray(sum(parts.values()), runs[0].coords, runs.dims)
            parts["residual"] = self._new(simulated, rng) - simulated.values
        return parts

    def _new(self, simulated: xr.DataArray, rng: np.random.Generator) -> Floats:
        assert self.residuals
        new = self.residuals.draw(simulated, int(rng.integers(2**31))).values
        if self.widths is not None:
            scatter = new - simulated.values
            stretch = self.widths[months_of(dates_of(simulated))] - 1
            new = new + stretch * (scatter - scatter.mean(axis=0))
        if self.residuals.transform.power != 1:
            # Undoing a transform makes rare draws so large that they would decide the mean.
            new = np.minimum(new, np.quantile(new, 1 - _TAIL, axis=0))
        return np.maximum(new, max(self.floor, self.residuals.floor))

    def widening(self, span: str, unit: str, rng: np.random.Generator) -> float:
        """How far the misses of past sums exceed those that the residuals' correlation explains."""
        if (
            self.hindcast is None
            or not self.residuals
            or (times := dates_of(self.hindcast)) is None
        ):
            return 1
        sums, known = Sums.of(times, span, unit), self.observed.notnull().values
        usable = sums(1.0 * known) > sums(np.ones(len(known))) / 2
        if usable.sum() < _LEAST_SPANS:
            return 1
        parts = self.parts(self.hindcast.fillna(0), None, np.arange(len(self.hindcast)), rng)
        centre = sum(parts.values()).mean(axis=0)  # type: ignore[union-attr]
        misses = sums(np.where(known, self.observed.values - centre, 0))[usable]
        expected = sums(parts["residual"] * known).var(axis=0)[usable]
        # The misses are those of a fit to the same few spans, and their variance is itself unsure.
        ratio = np.mean(misses**2 / expected) * (len(misses) + 1) / (len(misses) - 2)
        return float(np.sqrt(max(ratio, 1))) if np.isfinite(ratio) else 1
