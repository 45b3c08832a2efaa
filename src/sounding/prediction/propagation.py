"""A forecast from draws: any simulator or emulator, and any posterior that can be sampled."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr

from sounding import progress
from sounding.ensemble.table import require_room
from sounding.errors import InputError, suggest
from sounding.prediction.member import Member
from sounding.prediction.predictive import Predictive
from sounding.prediction.quantities import Structure, bands_of
from sounding.prediction.seasonal import LEAST_YEARS
from sounding.prediction.stacking import stacked
from sounding.problem.checks import Check
from sounding.problem.forecast import Forecast
from sounding.problem.observations import Observed
from sounding.problem.period import Period, time_of
from sounding.problem.posterior import Posterior
from sounding.problem.sums import is_rate, require_span

LEAST_DRAWS, MOST_DRAWS = 50, 100_000
_MOST_FAILED = 0.05  # More, and one end of a 90 % band could lie among them.
_LEAST_WEIGHT = 0.01


def propagate(
    simulators: Mapping[str, Any],
    posteriors: Mapping[str, Posterior],
    *,
    period: Any = None,
    outputs: Sequence[str] | None = None,
    observations: Mapping[str, Observed] | None = None,
    weights: Mapping[str, float] | None = None,
    discrepancy: str | None = None,
    most_trust: float = 1,
    sums: str | None = None,
    draws: int = 512,
    seed: int = 0,
    executor: Any = None,
) -> Forecast:
    """`observations` are past ones, for outputs whose errors the posterior does not describe."""
    period = Period.of(period)
    _require_options(discrepancy, most_trust, sums, draws, seed)
    members = {}
    with progress.bar("forecast", len(posteriors)) as advance:
        for key, posterior in posteriors.items():
            member = Member.run(simulators[key], posterior, observations, draws, seed, executor)
            size = sum(output[0].size for output in member.outputs.values())
            require_room(draws * len(posteriors), size)
            members[key] = member
            advance(note=key)
    names = _chosen(next(iter(members.values())), outputs, period)
    trust = most_trust if discrepancy else None
    models = {
        key: {n: Predictive.of(m, n, trust) for n in dict.fromkeys([*names, *m.past])}
        for key, m in members.items()
    }
    shares, caveats = _weighed(members, models, weights, seed)
    used = {k: members[k] for k in sorted(shares, key=lambda k: -shares[k]) if shares[k]}
    structures = [
        Structure(shares[k], m, models[k], m.before_calibration(max(draws // 4, LEAST_DRAWS), seed))
        for k, m in used.items()
    ]
    bands: dict[str, xr.Dataset] = {}
    for name in names:
        span = sums if outputs or _adds_up(structures[0].member, name) else None
        bands |= bands_of(name, structures, period, span, seed, len(members) > 1)
    caveats += _caveats(bands, structures[0].predictives, names, discrepancy, sums)
    checks = [_runs_succeed(list(used.values()), draws)]
    return Forecast(bands, checks, weights=shares if len(shares) > 1 else {}, caveats=caveats)


def _require_options(
    discrepancy: str | None, trust: float, sums: str | None, draws: int, seed: int
) -> None:
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed cannot be {seed}", "Give a whole number, 0 or more")
    if not 0 <= trust <= 1:
        raise InputError(f"most_trust cannot be {trust}", "Give a share from 0 to 1")
    if discrepancy not in (None, "seasonal"):
        raise InputError(
            f"unknown discrepancy '{discrepancy}'", suggest(str(discrepancy), ["seasonal"])
        )
    if sums is not None:
        require_span(sums)
    if not isinstance(draws, Integral) or not LEAST_DRAWS <= draws <= MOST_DRAWS:
        raise InputError(f"cannot take {draws} draws", f"Ask for {LEAST_DRAWS} to {MOST_DRAWS:,}")


def _chosen(member: Member, outputs: Sequence[str] | None, period: Period) -> list[str]:
    """By default every output that reaches the period, the observed ones first."""
    every = sorted(map(str, member.outputs), key=lambda name: name not in member.past)
    names = [outputs] if isinstance(outputs, str) else outputs or every
    if period != Period():
        times = map(time_of, member.outputs.values())
        period.require_within([time.values for time in times if time is not None])
    if names := [name for name in names if period.select(member.output(name)[0]).size]:
        return names
    raise InputError(f"none of these outputs has a value in {period}", "Choose others")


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
            caveats.append("The past cannot tell the structures apart, so they count equally.")
        else:
            found = np.where(earned < min(_LEAST_WEIGHT, earned.max()), 0, earned)
    return dict(zip(members, (found / found.sum()).tolist(), strict=True)), caveats


def _adds_up(member: Member, name: str) -> bool:
    """The sum of a store means nothing, and only its unit or its use tells it from a flux."""
    return is_rate(member.output(name).attrs.get("units", "")) or name in member.past


def _caveats(
    bands: Mapping[str, xr.Dataset],
    models: Mapping[str, Predictive],
    names: Sequence[str],
    discrepancy: str | None,
    span: str | None,
) -> Iterator[str]:
    if unobserved := [name for name in names if not models[name].residuals]:
        listed = ", ".join(unobserved[:6]) + " and others" * (len(unobserved) > 6)
        yield f"Nothing observes {listed}, so the model's own error there is not in the band."
    fits = {n: s for n in names if (s := models[n].seasonal)}
    if fits:
        kept = ", ".join(f"{100 * fit.trust:.0f} % for {name}" for name, fit in fits.items())
        yield (
            "The forecast corrects the model by a seasonal discrepancy from the calibration years. "
            f"Of the model's departures from its usual season, it keeps {kept}."
        )
    elif discrepancy:
        yield f"No seasonal discrepancy is added: it needs {LEAST_YEARS} years of dated values."
    if span and not any("sum_of" in band.attrs for band in bands.values()):
        yield f"There are no sums: no dated rate or observed series covers a whole {span}."


def _runs_succeed(members: Sequence[Member], draws: int) -> Check:
    reasons = sum((Counter(member.failures) for member in members), Counter())
    worst = max(sum(member.failures.values()) for member in members) / draws
    detail = f"{reasons.total():,} of {draws * len(members):,} failed"
    if reasons:
        detail += f" ({reasons.most_common(1)[0][0]}), and are left out"
    detail += f". The limit is {100 * _MOST_FAILED:g} %."
    return Check("the forecast's runs succeed", worst <= _MOST_FAILED, detail)
