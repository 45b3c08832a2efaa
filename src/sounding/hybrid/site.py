"""A place with a calibrated process model and observations, and its series on one time axis."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from sounding.ensemble.process import Process
from sounding.errors import InputError, suggest
from sounding.hybrid.restart import restarted
from sounding.precision import compiled
from sounding.problem.period import Period
from sounding.typing import Array, Floats

Span: TypeAlias = Period | tuple[Any, Any] | None


@dataclass(frozen=True, eq=False)
class Site:
    """`model` runs once, with `inputs`. Its `outputs` are the terms that guide the network.

    `observed` lies along `time`, with NaN for gaps, and is named after the output that it
    observes. `static` holds numbers that tell sites apart, such as soil texture. Predictions
    and their bands are kept within `limits`.
    """

    model: Process
    observed: xr.DataArray = field(repr=False)
    inputs: Mapping[str, float] = field(default_factory=dict)
    static: Mapping[str, float] = field(default_factory=dict)
    name: str = "site"
    limits: tuple[float, float] = (-np.inf, np.inf)

    def __post_init__(self) -> None:
        if self.observed.name not in self.model.outputs:
            problem = f"the observations are named '{self.observed.name}', which is not an output"
            raise InputError(problem, suggest(self.quantity, self.model.outputs), place=self.name)
        if self.observed.dims != ("time",) or "time" not in self.observed.indexes:
            raise InputError("the observations have no times", "Give a series along `time`")
        if np.isinf(self.observed).any() or not self.observed.indexes["time"].is_unique:
            remedy = "Give one number for each time, or NaN for a gap"
            raise InputError("an observation is infinite or repeated", remedy, place=self.name)

    @property
    def quantity(self) -> str:
        return str(self.observed.name)

    @property
    def unit(self) -> str:
        return self.model.units[self.quantity]

    @cached_property
    def record(self) -> "Record":
        terms = self.model(**self.inputs).to_dataframe()
        series = [name for name, values in self.model.forcing.items() if values.dims == ("time",)]
        forcing = self.model.forcing[series].to_dataframe()[series]
        # A model may take several steps of forcing for each of its outputs.
        step = terms.index.searchsorted(forcing.index, side="right") - 1
        weather = forcing.groupby(step).mean().reindex(range(len(terms))).set_axis(terms.index)
        static = pd.DataFrame(dict(self.static), terms.index, dtype=float)
        for table in (terms, weather, static):
            for name in table.columns[~np.isfinite(table).all()]:
                remedy = "Fill the gaps in the forcing, and check the model's inputs"
                raise InputError(f"'{name}' is not finite throughout", remedy, place=self.name)
        observed = self.observed.to_series().dropna()
        inside = observed[terms.index[0] <= observed.index]
        inside = inside[inside.index <= terms.index[-1]]
        for time in inside.index.difference(terms.index):
            remedy = "Average the observations over the model's steps"
            raise InputError(f"no step of the model starts at {time}", remedy, place=self.name)
        aligned = inside.reindex(terms.index).to_numpy(float)
        restart = compiled(partial(restarted, self.model, self.quantity, dict(self.inputs)))
        stepwise = restart if len(terms) == len(forcing) else None
        return Record(aligned, terms[self.quantity].to_numpy(), terms, weather, static, stepwise)


@dataclass(frozen=True)
class Record:
    """Everything known at a site, with a row for each step."""

    observed: Floats
    simulated: Floats
    terms: pd.DataFrame
    weather: pd.DataFrame
    static: pd.DataFrame
    restart: Callable[[Floats, int], Floats] | None

    @property
    def time(self) -> pd.Index:
        return self.terms.index

    @property
    def dated(self) -> bool:
        return isinstance(self.time, pd.DatetimeIndex)

    @property
    def season(self) -> Floats:
        """The share of the year that has passed; 0 throughout where times are not dates."""
        if not self.dated:
            return np.zeros(len(self.time))
        return (self.time.day_of_year.to_numpy() - 0.5) / (365 + self.time.is_leap_year)

    @property
    def clock(self) -> Floats:
        """The times as numbers: days, for dates."""
        return np.asarray(self.time.to_julian_date() if self.dated else self.time, float)

    @property
    def step(self) -> float:
        return float(np.median(np.diff(self.clock)))

    def within(self, period: Span) -> Array:
        """Which steps start inside the period."""
        period, time = Period.of(period), self.time.to_numpy()
        if not (inside := period.contains(time)).any():
            raise InputError(f"no step lies in {period}", f"The model runs {Period.spanning(time)}")
        return inside

    def seen_in(self, period: Span) -> Self:
        """A copy that has no observation outside the period."""
        return replace(self, observed=np.where(self.within(period), self.observed, np.nan))
