"""The Bayes linear forecast: past misfit corrects the future, through what the two share."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from sounding.calibration.matching.region import Region
from sounding.discrepancy.external import FEWEST, External
from sounding.discrepancy.history import History, stated
from sounding.discrepancy.internal import Discrepancy
from sounding.discrepancy.stack import Stack, shrunk_covariance
from sounding.emulators.bayes_linear import Adjustment, Beliefs
from sounding.emulators.emulator import Emulator
from sounding.ensemble.executor import Executor
from sounding.ensemble.running import columns_of, evaluate
from sounding.ensemble.runs import Runs
from sounding.errors import ComputationError, InputError
from sounding.prediction.bayes_linear_hindcast import (
    hindcast,
    hindcast_caveats,
    hindcast_checks,
    widened,
)
from sounding.problem.checks import Check
from sounding.problem.forecast import Forecast, gaussian_band
from sounding.problem.period import Period, time_of
from sounding.problem.posterior import Posterior
from sounding.problem.prior import Prior
from sounding.typing import Array, Floats

_FEWEST_RUNS = 20


def bayes_linear_forecast(
    simulator: Any,
    acceptable: Region | Prior | Mapping[str, Any] | None,
    observations: Any,
    internal: Discrepancy | None = None,
    external: External | None = None,
    *,
    period: Any = None,
    draws: int = 1000,
    seed: int = 0,
    executor: Executor | int | None = None,
) -> Forecast:
    """Every output in `period`, adjusted by the observations, with its variance by source.

    `simulator` may be an emulator, or `Runs` spread evenly over the acceptable inputs. Unless
    `external` says otherwise, it is estimated. Where an output is observed, the band is for a new
    observation.
    """
    runs, sources, checks = _simulated(simulator, acceptable, draws, seed, executor)
    stack, external = Stack.of(runs.outputs), external or External()
    history, values = History(stack, stated(observations)), stack.flat(runs.outputs)
    corrected = values
    if internal is not None:
        stack.require_same(internal.stack)
        checks += [check for check in internal.checks if not check.passed]
        for name, effect in internal.effects.items():
            bias, sources[name] = effect.over({str(k): v.values for k, v in runs.inputs.items()})
            corrected = corrected + bias
    sources = {"inputs": np.atleast_2d(np.cov(corrected.T))} | sources
    beliefs = Beliefs(corrected.mean(axis=0), sum(sources.values(), np.zeros(1)))
    departure = external.departure(stack, beliefs, history.targets)
    if external.size is None:
        departure = widened(departure, history, beliefs)
    sources["external"] = departure.covariance()
    found = history.adjustment(beliefs.mean, beliefs.variance + sources["external"])

    # The forecast's error is (I - gain × reading) × each source, less gain × the past's errors.
    left = np.eye(len(stack)) - found.gain @ history.reading
    budget = {name: _variances(left, covariance) for name, covariance in sources.items()}
    new_error = history.new_error(found.expectation)
    budget["observation"] = _variances(found.gain, history.noise) + new_error**2
    made = simulator.runs.select(simulator.runs.ok) if isinstance(simulator, Emulator) else runs
    positive = [name for name, output in made.outputs.items() if (output >= 0).all()]
    bands = _bands(history, values, found, budget, Period.of(period), positive)
    tried = hindcast(history, found.before.mean, found.before.variance)
    checks += [*found.checks, *hindcast_checks(tried)]
    described = departure.summary() | {"estimated": external.size is None}
    facts = xr.Dataset(attrs={"external": json.dumps(described)})
    return Forecast(bands, checks, facts, caveats=hindcast_caveats(tried))


def _variances(weights: Floats, covariance: Floats) -> Floats:
    return ((weights @ covariance) * weights).sum(axis=1).clip(0)


def _simulated(
    simulator: Any, acceptable: Any, draws: int, seed: int, executor: Executor | int | None
) -> tuple[Runs, dict[str, Floats], list[Check]]:
    """Outputs over the acceptable inputs, and the covariance of any emulator's errors."""
    if isinstance(simulator, Emulator):
        design = _draws(acceptable, draws, seed)
        mean, sd = simulator.predict(design)
        stack, tested = Stack.of(mean), simulator.validate()
        errors = stack.flat(tested.actual - tested.mean) / stack.flat(tested.sd).clip(1e-150)
        size, spread = np.sqrt(np.mean(errors**2, axis=0)).clip(1e-150), stack.flat(sd)
        covariance = shrunk_covariance(errors / size) * (spread.T @ spread) / len(spread)
        checks = [replace(c, name=f"for the forecast, {c.name}") for c in simulator.checks]
        return Runs.of(design, mean, {}), {"emulator": covariance}, checks
    runs = simulator
    if not isinstance(runs, Runs):
        runs = evaluate(simulator, _draws(acceptable, draws, seed), executor=executor)
    if runs.ok.sum() < max(_FEWEST_RUNS, 0.9 * len(runs)):
        problem = f"{runs.ok.sum()} of {len(runs)} runs at acceptable inputs succeeded"
        raise ComputationError(f"{problem}. A forecast needs {_FEWEST_RUNS}, and 90 %.")
    return runs.select(runs.ok), {}, []


def _draws(acceptable: Any, draws: int, seed: int) -> dict[str, Array]:
    if isinstance(acceptable, Posterior) and not isinstance(acceptable, Region):
        remedy = "Give a history match's region, or the prior"
        raise InputError("a fitted posterior has already used the observations", remedy)
    if isinstance(acceptable, Region):
        acceptable.require_converged()
    sampled = isinstance(acceptable, Region | Prior)
    return columns_of(acceptable.sample(draws, seed) if sampled else acceptable)


def _bands(
    history: History,
    values: Floats,
    found: Adjustment,
    budget: dict[str, Floats],
    period: Period,
    positive: list[Any],
) -> dict[str, xr.Dataset]:
    stack, bands = history.stack, {}
    means, parts = (
        stack.labelled(found.expectation),
        stack.labelled(np.array([*budget.values()]), "k"),
    )
    unadjusted = np.hypot(found.before.sd, history.new_error(found.expectation))
    extras = {"prior_sd": stack.labelled(unadjusted), "model_mean": stack.labelled(values.mean(0))}
    for name, mean in means.items():
        mean = mean.assign_attrs(units=mean.attrs.get("units", "1"))
        band = gaussian_band(mean, dict(zip(budget, parts[name].values, strict=True)))
        band = band.assign({key: extra[name] for key, extra in extras.items()})
        observed = history.targets.values[stack.names[history.places] == name]
        if name in positive and (observed >= 0).all():
            band = band.assign({key: band[key].clip(0) for key in ("mean", "p05", "p95")})
        if len(observed) >= FEWEST:
            band.attrs["climatology_width"] = np.ptp(np.quantile(observed, [0.05, 0.95]))
        if (time := time_of(mean)) is not None:
            band = band.isel({time.dims[0]: period.contains(time.values)})
        if band["mean"].size:
            bands[str(name)] = band
    if not bands:
        raise InputError(f"nothing is simulated in {period}", "Choose another period")
    return bands
