"""A forecast from draws: any simulator or emulator, and any posterior that can be sampled."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from sounding import progress
from sounding.errors import InputError, suggest
from sounding.prediction.bands import Spread, mixed
from sounding.prediction.member import Member
from sounding.prediction.predictive import Predictive, dates_of
from sounding.prediction.seasonal import LEAST_YEARS
from sounding.prediction.stacking import stacked
from sounding.problem.checks import Check
from sounding.problem.forecast import Forecast
from sounding.problem.observations import Observed
from sounding.problem.period import Period, time_of
from sounding.problem.posterior import Posterior
from sounding.problem.sums import Sums, require_span
from sounding.typing import Floats

LEAST_DRAWS, MOST_DRAWS = 50, 100_000
_MOST_FAILED = 0.05  # More, and one end of a 90 % band could lie among them.
_LEAST_WEIGHT = 0.01
_NUMBERS, _MOST_REPEATS = 8_000_000, 40  # Of new observations drawn for a quantity.


def propagate(
    simulators: Mapping[str, Any],
    posteriors: Mapping[str, Posterior],
    *,
    period: Any = None,
    outputs: Sequence[str] | None = None,
    observations: Mapping[str, Observed] | None = None,
    weights: Mapping[str, float] | None = None,
    discrepancy: str | None = None,
    sums: str | None = None,
    draws: int = 512,
    seed: int = 0,
    executor: Any = None,
) -> Forecast:
    """`observations` are past ones, for outputs whose errors the posterior does not describe."""
    period = Period.of(period)
    _require_options(discrepancy, sums, draws)
    members = {}
    with progress.bar("forecast", len(posteriors)) as advance:
        for key, posterior in posteriors.items():
            members[key] = Member.run(
                simulators[key], posterior, observations, draws, seed, executor
            )
            advance(note=key)
    names = _chosen(next(iter(members.values())), outputs, period)
    models = {
        key: {n: Predictive.of(m, n, bool(discrepancy)) for n in dict.fromkeys([*names, *m.past])}
        for key, m in members.items()
    }
    shares, caveats = _weighed(members, models, weights, seed)
    used = {k: members[k] for k in sorted(shares, key=lambda k: -shares[k]) if shares[k]}
    priors = {
        key: m.before_calibration(max(draws // 4, LEAST_DRAWS), seed) for key, m in used.items()
    }
    bands: dict[str, xr.Dataset] = {}
    for name in names:
        found = [(shares[k], m, models[k][name], priors[k]) for k, m in used.items()]
        bands |= _bands(name, found, period, sums, seed, len(members) > 1)
    caveats += _caveats(bands, [models[key] for key in used], names, discrepancy, sums)
    checks = [_runs_succeed(list(used.values()), draws)]
    return Forecast(bands, checks, weights=shares if len(shares) > 1 else {}, caveats=caveats)


def _require_options(discrepancy: str | None, sums: str | None, draws: int) -> None:
    if discrepancy not in (None, "seasonal"):
        raise InputError(
            f"unknown discrepancy '{discrepancy}'", suggest(str(discrepancy), ["seasonal"])
        )
    if sums is not None:
        require_span(sums)
    if not LEAST_DRAWS <= draws <= MOST_DRAWS:
        raise InputError(f"cannot take {draws:,} draws", f"Ask for {LEAST_DRAWS} to {MOST_DRAWS:,}")


def _chosen(member: Member, outputs: Sequence[str] | None, period: Period) -> list[str]:
    """By default every output that reaches the period, the observed ones first."""
    every = sorted(map(str, member.outputs), key=lambda name: name not in member.past)
    names = [outputs] if isinstance(outputs, str) else outputs or every
    times = {name: time_of(member.output(name)) for name in names}
    if period != Period():
        period.require_within([time.values for time in times.values() if time is not None])
    return [name for name, time in times.items() if time is None or period.reaches(time.values)]


def _weighed(
    members: Mapping[str, Member],
    models: Mapping[str, Mapping[str, Predictive]],
    given: Mapping[str, float] | None,
    seed: int,
) -> tuple[dict[str, float], list[str]]:
    found, caveats = np.ones(len(members)), []
    if given is not None:
        found = np.array([given.get(key, np.nan) for key in members], float)
        if len(given) != len(members) or not ((found >= 0).all() and 0 < found.sum() < np.inf):
            remedy = f"Give a number, 0 or more, for each of: {', '.join(members)}"
            raise InputError("the weights do not fit the structures", remedy)
    elif len(members) > 1:
        reached = [{n: p for n, p in m.items() if p.hindcast is not None} for m in models.values()]
        if (earned := stacked(list(members.values()), reached, seed)) is None:
            caveats.append(
                "The past is too short to tell the structures apart: they count equally."
            )
        else:
            found = np.where(earned < min(_LEAST_WEIGHT, earned.max()), 0, earned)
    return dict(zip(members, (found / found.sum()).tolist(), strict=True)), caveats


def _bands(
    name: str,
    structures: Sequence[tuple[float, Member, Predictive, xr.Dataset | None]],
    period: Period,
    span: str | None,
    seed: int,
    several: bool,
) -> dict[str, xr.Dataset]:
    """An output's band, and that of its sums if it is a dated series with whole spans."""
    like = period.select(structures[0][1].output(name)[0]).reset_coords(drop=True)
    like.attrs = {"units": like.attrs.get("units", "1")}
    times, unit = dates_of(like), like.attrs["units"]
    sums = Sums.of(times, span, unit) if span and times is not None else None
    spreads: list[Spread] = []
    totals: list[Spread] = []
    rng = np.random.default_rng([seed, *name.encode()])
    most = max(member.outputs.sizes["run"] for _, member, _, _ in structures)
    count = most * int(np.clip(_NUMBERS // (most * like.size), 1, _MOST_REPEATS))
    for weight, member, model, before in structures:
        runs = period.select(member.output(name))
        doubt, prior = (_during(period, data, name) for data in (member.doubts, before))
        parts = model.parts(runs, doubt, np.resize(rng.permutation(len(runs)), count), rng)
        spreads.append(Spread.of(weight, parts, runs.values, prior, model.stated))
        if span and sums and sums.starts.size:
            parts = {source: sums(part) for source, part in parts.items()}
            if (scatter := parts.get("residual")) is not None:
                scatter += (model.widening(span, unit, rng) - 1) * (scatter - scatter.mean(axis=0))
            prior = None if prior is None else sums(prior)
            totals.append(Spread.of(weight, parts, sums(runs.values), prior, model.stated))
    corrected = int(any(model.seasonal for _, _, model, _ in structures))
    bands = {name: mixed(spreads, like, several).assign_attrs(corrected=corrected)}
    if span and sums and totals:
        steps = float(np.mean(sums.span_of_step >= 0) * like.size / sums.starts.size)
        origin = {"sum_of": name, "span": span, "summed_unit": unit, "steps": steps}
        total = mixed(totals, sums.labelled(totals[0].mean), several)
        bands[f"{name}_per_{span.replace('-', '_')}"] = total.assign_attrs(
            origin, corrected=corrected
        )
    return bands


def _during(period: Period, outputs: xr.Dataset | None, name: str) -> Floats | None:
    return None if outputs is None else period.select(outputs[name]).values


def _caveats(
    bands: Mapping[str, xr.Dataset],
    models: Sequence[Mapping[str, Predictive]],
    names: Sequence[str],
    discrepancy: str | None,
    span: str | None,
) -> Iterator[str]:
    if unobserved := [name for name in names if not models[0][name].residuals]:
        listed = ", ".join(unobserved[:6]) + " and others" * (len(unobserved) > 6)
        yield f"Nothing observes {listed}, so the model's own error there is not in the band."
    fits = {n: s for n in names if (s := models[0][n].seasonal)}
    if fits:
        kept = ", ".join(f"{100 * fit.trust:.0f} % for {name}" for name, fit in fits.items())
        yield (
            "The forecast corrects the model by a seasonal discrepancy from the calibration years. "
            f"Of the model's departures from its usual season, it keeps {kept}."
        )
    elif discrepancy:
        yield f"No seasonal discrepancy is added: it needs {LEAST_YEARS} years of dated values."
    if span and not any("sum_of" in band.attrs for band in bands.values()):
        yield f"There are no sums, since no dated series covers a whole {span} of the period."


def _runs_succeed(members: Sequence[Member], draws: int) -> Check:
    reasons = sum((Counter(member.failures) for member in members), Counter())
    worst = max(sum(member.failures.values()) for member in members) / draws
    detail = f"{reasons.total():,} of {draws * len(members):,} failed"
    if reasons:
        detail += f" ({reasons.most_common(1)[0][0]}), and are left out"
    detail += f". The limit is {100 * _MOST_FAILED:g} %."
    return Check("the forecast's runs succeed", worst <= _MOST_FAILED, detail)
