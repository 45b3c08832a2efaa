"""A posterior from a few sites, run over many places and added up."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import xarray as xr
from scipy import special

from sounding import progress
from sounding.calibration.sites import Sites, at
from sounding.ensemble.process import Disturbance, Named, Process
from sounding.errors import ComputationError, InputError, suggest
from sounding.prediction.member import Member
from sounding.problem.forecast import Forecast, gaussian_band
from sounding.problem.observations import Observed
from sounding.problem.period import Period
from sounding.problem.posterior import Posterior
from sounding.problem.sums import Sums, require_span
from sounding.threads import in_threads
from sounding.typing import Array, Floats

MOST_STEPS = 2e10  # Places × draws × time steps: about an hour of a core for a quick model.
_PLACES_AT_ONCE, _LEAST_SPANS = 64, 2


def upscale(
    model: Process,
    posterior: Posterior,
    forcing: xr.Dataset,
    area: xr.DataArray,
    *,
    inputs: Mapping[str, Any] | None = None,
    observations: Mapping[str, Observed] | None = None,
    period: Any = None,
    sums: str = "year",
    draws: int = 128,
    seed: int = 0,
) -> Forecast:
    """Totals over a region for each whole year, of the outputs that are rates for a unit of area.

    `model` is the one that was calibrated. `area` is in m², along sites or a grid, and places with
    none are skipped. `forcing` lies along `time` and those places. `inputs` are maps of what
    differs between places and was not calibrated. `observations` are past ones not fitted.
    `final_state` has maps of each output's mean sum, and of its spread between the draws.
    """
    require_span(sums)
    if not 32 <= draws <= 10_000:
        raise InputError(f"cannot take {draws:,} draws", "Ask for 32 to 10,000")
    single = model.model if isinstance(model, Sites) else model
    names = [name for name in single.outputs if _per_area(single.units[name])]
    if not names:
        raise InputError("no output is a rate for a unit of area", "Ask the model for one")
    places = _Places(single, forcing, area, inputs or {}, draws)
    local = replace(single, forcing=places.first, outputs=tuple(names))
    inside = Period.of(period).contains(local.time)
    if not inside.any() or not Sums.of(local.time[inside], sums, "").starts.size:
        raise InputError(f"the region's forcing has no whole {sums} in the period", "Extend it")
    spans = {name: Sums.of(local.time[inside], sums, single.units[name]) for name in names}

    member = Member.run(model, posterior, observations, 64, seed, None)
    drawn = {str(name): column.values for name, column in posterior.sample(draws, seed).items()}
    drawn = model.elsewhere(drawn, seed) if isinstance(model, Sites) else drawn
    totals, maps = dict.fromkeys(names, 0), {n: np.full((2, area.size), np.nan) for n in names}
    for place, outputs in places.runs(local, drawn):
        for name in names:
            summed = spans[name](outputs[name][:, inside])
            totals[name] += summed * places.area[place]
            maps[name][:, place] = summed.mean(), summed.mean(axis=1).std(ddof=1)

    bands, state, caveats = {}, xr.Dataset(), [_EXTRAPOLATED]
    for name in names:
        own = [at(name, site) for site in model.settings] if isinstance(model, Sites) else [name]
        misses = [miss for each in own for miss in _misses(member, each, sums)]
        if len(misses) < _LEAST_SPANS:
            caveats.append(
                f"No {sums}s of {name} are observed, so its band lacks the model's error."
            )
        quantity = f"{name}_per_{sums.replace('-', '_')}"
        bands[quantity] = _band(totals[name], spans[name], misses, places.area.sum())
        for statistic, values in zip(("mean", "sd"), maps[name], strict=True):
            field = area.copy(data=values.reshape(area.shape))
            state[f"{quantity}_{statistic}"] = field.drop_attrs().assign_attrs(
                units=spans[name].unit
            )
    return Forecast(bands, final_state=state.assign_attrs(area=places.area.sum()), caveats=caveats)


_EXTRAPOLATED = (
    "Every place shares each draw of the parameters, and the size of the model's error at the "
    "calibrated sites. Places unlike those sites may be further off than the band says."
)


class _Places:
    """The forcing and inputs of each place, in the order of the flattened `area`."""

    def __init__(
        self, model: Process, forcing: xr.Dataset, area: xr.DataArray, inputs: Any, draws: int
    ) -> None:
        self.area = np.nan_to_num(area.values.ravel())
        self.used = np.flatnonzero(self.area)
        if not self.used.size or (self.area < 0).any():
            raise InputError("the areas are all zero, or some are negative", "Give them in m²")
        if (steps := self.used.size * draws * forcing.sizes["time"]) > MOST_STEPS:
            problem = f"the region takes {steps:.1e} steps, and the limit is {MOST_STEPS:.0e}"
            raise InputError(problem, "Use fewer draws or a coarser grid")
        for name in (name for name in model.forcing if name not in forcing):
            raise InputError(f"the region has no '{name}'", suggest(str(name), forcing))
        for name in (name for name in inputs if name not in model.defaults):
            raise InputError(f"the model has no input '{name}'", suggest(name, model.defaults))
        self.forcing = {str(n): self._flat(n, forcing[n], area, "time") for n in model.forcing}
        self.inputs = {n: self._flat(n, xr.DataArray(v), area) for n, v in inputs.items()}
        series = {name: ("time", values[self.used[0]]) for name, values in self.forcing.items()}
        self.first = xr.Dataset(series, {"time": forcing["time"].values})

    def _flat(self, name: Any, data: xr.DataArray, area: xr.DataArray, *more: str) -> Floats:
        try:
            data = xr.align(data, area, join="exact")[0].broadcast_like(area)
            values = data.transpose(*area.dims, *more).values.astype(float, copy=False)
        except ValueError as error:
            remedy = f"Give it along {', '.join(map(str, [*more, *area.dims]))}, as the areas lie"
            raise InputError(f"'{name}' does not fit the places", remedy) from error
        values = values.reshape(area.size, *values.shape[area.ndim :])
        if not np.isfinite(values[self.used]).all():
            raise InputError(f"'{name}' has gaps", "Fill them, or give those places no area")
        return values

    def runs(self, model: Process, drawn: Named) -> Iterator[tuple[int, Named]]:
        def run(draw: Named, given: Named, forcing: Named) -> Named:
            return model.trace(given | draw, Disturbance(forcing=forcing))

        every_draw = model.compiled(jax.vmap(run, (0, None, None)))
        count, size = len(next(iter(drawn.values()))), model.batch_size
        rows = np.resize(range(count), (-(-count // size), size))
        batches = [{name: column[some] for name, column in drawn.items()} for some in rows]

        def at_place(place: int) -> Named:
            own = [{k: v[place] for k, v in part.items()} for part in (self.inputs, self.forcing)]
            parts = [every_draw(batch, *own) for batch in batches]
            outputs = {k: np.vstack([part[k] for part in parts])[:count] for k in model.outputs}
            if not all(np.isfinite(series).all() for series in outputs.values()):
                raise ComputationError(f"a run failed at place {place}. Check its forcing.")
            return outputs

        groups = np.split(self.used, range(1, len(self.used), _PLACES_AT_ONCE))
        with progress.bar("region", len(groups)) as advance:
            for group in groups:  # The first is one place, so that threads do not each compile.
                yield from zip(group, in_threads(at_place, group), strict=True)
                advance()


def _per_area(unit: str) -> bool:
    summed = Sums.of(np.arange(2).astype("M8[D]"), "month", unit).unit
    return summed == "mm" or (summed != unit and summed.endswith(" m-2"))


def _misses(member: Member, name: str, span: str) -> Array:
    """The posterior mean's error in each past sum that is mostly observed, scaled to the whole."""
    if (hindcast := member.hindcast(name)) is None:
        return []
    errors = member.past[name].values - hindcast.mean("run")
    sums = Sums.of(errors["time"].values, span, member.output(name).attrs["units"])
    seen = sums(errors.notnull().values * 1.0) / sums(np.ones(errors.size))
    return sums(errors.fillna(0).values)[seen > 0.7] / seen[seen > 0.7]


def _error_variance(misses: Array) -> float:
    """Of a new sum. The model was fitted to these, and so few leave their own size in doubt."""
    count = len(misses)
    doubt = special.stdtrit(max(count - 1, 2), 0.95) / special.ndtri(0.95)
    return float(np.mean(np.square(misses)) * (count + 1) / (count - 1) * doubt**2)


def _band(totals: Array, span: Sums, misses: Array, area: float) -> xr.Dataset:
    scale, unit = (1e-3, "m3") if span.unit == "mm" else (1, span.unit.removesuffix(" m-2"))
    variances = {"parameters": scale**2 * totals.var(axis=0, ddof=1)}
    if len(misses) >= _LEAST_SPANS:  # Nothing shows that errors cancel between places.
        error = (scale * area) ** 2 * _error_variance(misses)
        variances["discrepancy"] = np.full(len(span.starts), error)
    return gaussian_band(
        span.labelled(scale * totals.mean(axis=0)).assign_attrs(units=unit), variances
    )
