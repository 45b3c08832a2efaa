"""From sites to a trained hybrid."""

from collections.abc import Sequence
from dataclasses import fields
from numbers import Integral
from typing import Any

import jax.numpy as jnp
import numpy as np

from sounding.errors import InputError, suggest
from sounding.hybrid import validation
from sounding.hybrid.features import Guide, Scaling
from sounding.hybrid.model import Familiar, Hybrid, Learned
from sounding.hybrid.site import Record, Site, Span
from sounding.hybrid.training import Lesson, Settings, blind_corrections, fit
from sounding.hybrid.validation import Reach, Scale
from sounding.typing import Array

FEWEST_OBSERVATIONS = 100  # At each site.
MOST_STEPS = 500_000  # Over all sites.


def train_hybrid(
    sites: Site | Sequence[Site],
    lead: int | None = None,
    period: Span = None,
    *,
    physics: bool = True,
    new_sites: bool = False,
    error: float | None = None,
    seed: int = 0,
    **options: Any,
) -> Hybrid:
    """Train on the observations in `period`, to predict `lead` steps after the last one seen.

    With no lead, the hybrid runs freely and sees no observation. `error` is the standard deviation
    of measurement noise; left out, it is estimated. With `new_sites`, whole sites are held out in
    turn, so that the bands hold at others. `options` are those of `Settings`.
    """
    sites = [sites] if isinstance(sites, Site) else list(sites)
    settings = _settings(options)
    records = training_records(sites, lead, period)
    if new_sites and len(sites) < settings.folds:
        problem = f"holding out whole sites needs at least {settings.folds} of them"
        raise InputError(problem, "Add sites, or lower `folds`")
    if error is not None and not 0 <= error < np.inf:
        raise InputError(f"an error of {error} is not allowed", "Give 0 or more")
    lead, noise = lead and int(lead), None if error is None else error**2
    guide = Guide.fit(records, lead, physics, noise)
    folds = [
        _folds(record, settings.folds, number if new_sites else None)
        for number, record in enumerate(records)
    ]

    def pooled(series: Any) -> Array:
        return np.concatenate([values[at >= 0] for values, at in zip(series, folds, strict=True)])

    tables, anchors = [guide.table(r) for r in records], [guide.anchor(r) for r in records]
    scaling = Scaling.fit([table[at >= 0] for table, at in zip(tables, folds, strict=True)])
    misses = pooled(record.observed for record in records) - pooled(anchors)
    if not (unit := float(np.sqrt(np.mean(misses**2)))):
        raise InputError("the observations leave nothing to learn", "Use the process model alone")
    lessons = [
        Lesson(scaling(table), (guide.level(record) + guide.filtered(record) - anchor) / unit, at)
        for record, table, anchor, at in zip(records, tables, anchors, folds, strict=True)
    ]
    networks = fit(lessons, settings, seed)

    # From here on everything is judged on raw observations, by the members that never saw them.
    wanted, fold = misses / unit, pooled(folds)
    place = pooled(np.full(len(at), number) for number, at in enumerate(folds))
    offered = pooled(blind_corrections(networks, lesson, settings.folds) for lesson in lessons)
    trust = validation.trust(wanted, offered, place * settings.folds + fold)
    errors = wanted - trust * offered
    conditions = pooled(validation.conditions(lesson.rows) for lesson in lessons)
    scores = validation.standardised(conditions, errors, fold)
    spells = pooled(_folds(record, settings.folds) for record in records)
    days = pooled(record.clock for record in records)

    def reach(number: int) -> Reach:
        own, free = place == number, lead is None and records[number].dated  # Else it adapts.
        factor = validation.inexperience(errors[own], days[own]) if free else 1
        return Reach.fit(scores[own], spells[own], factor)

    learned = Learned(
        quantity=sites[0].quantity,
        unit=sites[0].unit,
        step=records[0].step,
        settings=settings,
        guide=guide,
        scaling=scaling,
        error=unit,
        variance=float(np.mean(pooled(guide.filtered(record) for record in records) ** 2)),
        usual_age=_usual(pooled(guide.age(record) for record in records)),
        trust=trust,
        held_out=validation.harm(wanted, trust * offered),
        scale=Scale.fit(conditions, errors),
        sites={
            site.name: Familiar(
                {name: float(value) for name, value in site.inputs.items()},
                tuple(records[number].clock[folds[number] >= 0][[0, -1]].tolist()),
                reach(number),
            )
            for number, site in enumerate(sites)
        },
        elsewhere=Reach.fit(scores, fold) if new_sites else None,
        device=jnp.zeros(()).devices().pop().device_kind,
    )
    return Hybrid(learned, networks)


def _settings(options: dict[str, Any]) -> Settings:
    known = [setting.name for setting in fields(Settings)]
    for name in options.keys() - known:
        raise InputError(f"unknown option '{name}'", suggest(name, known))
    return Settings(**options)


def training_records(sites: Sequence[Site], lead: int | None, period: Span) -> list[Record]:
    """Each site's record with no observation outside the period, if they can be trained on."""
    if lead is not None and not (isinstance(lead, Integral) and lead >= 1):
        remedy = "Give a whole number of steps, 1 or more, or leave it out to run freely"
        raise InputError(f"a lead of {lead!r} is not allowed", remedy)
    if not sites or len({site.name for site in sites}) < len(sites):
        raise InputError("sites are missing or share a name", "Give each its own `name`")
    if (steps := sum(len(site.model.time) for site in sites)) > MOST_STEPS:
        raise InputError(f"{steps:,} steps are too many", f"Give at most {MOST_STEPS:,} in all")
    records = [site.record.seen_in(period) for site in sites]
    needed = max(FEWEST_OBSERVATIONS, 4 * (lead or 0))
    for site, record in zip(sites, records, strict=True):
        if (count := np.isfinite(record.observed).sum()) < needed:
            problem = f"{count} observations of {site.quantity} are too few to train on"
            remedy = f"Give a period with at least {needed}, or a shorter lead"
            raise InputError(problem, remedy, place=site.name)
        if site.quantity != sites[0].quantity or not np.isclose(record.step, records[0].step, 0.05):
            raise InputError("sites differ in their quantity or time step", "Train them apart")
    return records


def _folds(record: Record, count: int, site: int | None = None) -> Array:
    """Unbroken stretches with equal numbers of observations, or one fold for a whole site."""
    seen = np.isfinite(record.observed)
    fold = (np.cumsum(seen) - 1) * count // seen.sum() if site is None else site % count
    return np.where(seen, fold, -1)


def _usual(ages: Array) -> float:
    return float(np.quantile(ages[np.isfinite(ages)], 0.9)) if np.isfinite(ages).any() else 1.0
