"""What a posterior's simulations leave unexplained: the second stage of the error model."""

from collections.abc import Mapping

import numpy as np

from sounding.calibration import laws
from sounding.calibration.likelihood import Likelihood
from sounding.calibration.target import Target
from sounding.problem.checks import Check
from sounding.problem.residuals import Residuals
from sounding.problem.spread import PER_CLASS, grows, spread_at, spread_by_class
from sounding.typing import Array, Floats

_SAMPLE = 100_000
_ROUGH = 0.2  # The mean change in the log of the error, from one level to the next.


def residual_model(
    part: Likelihood, simulated: Floats, values: Mapping[str, Array], weight: float
) -> Residuals:
    """From simulations (draw, observation), and draws of the error model's own unknowns.

    A long series shows its own residual process, unless the user stated one that it bears out.
    Otherwise it is the error model that was assumed, with the doubt about its scale and shape.
    """
    centre, model = simulated.mean(axis=0), part.model
    unstated, level = not part.stated and model.memory == "auto", part.transform(centre)
    unforeseen = model.growth == 0 and grows(level, part.transformed - level, len(level))
    shown = weight < 1 or (unstated and (part.long or unforeseen))
    if part.shows_memory and model.scale != "known" and shown:
        return Residuals.fit(part.observed, part.laid_out(centre))
    rng, draws = np.random.default_rng(0), len(simulated)
    sd = np.broadcast_to(part.deviation(simulated, values), simulated.shape)
    if part.scale == "integrated":
        squares = (((part.transformed - part.transform(simulated)) / sd) ** 2).sum(axis=1)
        sd = sd * np.sqrt(squares / rng.chisquare(len(centre), draws))[:, None]
    levels, spreads = _spreads(level, np.sqrt(np.mean(sd**2, axis=0)), part.long)
    shape = part.setting("shape", values, model.shape)
    unit = laws.draw(model.law, shape, (draws, _SAMPLE // draws), rng)
    given = part.observed.correlation
    time = part.setting("time", values, given if given is not None and not given.ndim else 0)
    # Each draw keeps its own scale, and each error its departure from the usual one at its level.
    columns = rng.integers(len(level), size=unit.shape)
    standard = unit * np.take_along_axis(sd / spread_at(level, levels, spreads), columns, axis=1)
    return Residuals.of(part.observed, levels, spreads, standard, time=float(np.median(time)))


def _spreads(level: Floats, sd: Floats, long: bool) -> tuple[Floats, Floats]:
    """The error by level. One that a long record states for a value is no guide to another's."""
    levels, classes = np.unique(level, return_inverse=True)
    spreads = np.sqrt(np.bincount(classes, sd**2) / np.bincount(classes))
    if long and np.abs(np.diff(np.log(spreads + 1e-300))).sum() > _ROUGH * (len(levels) - 1):
        return spread_by_class(level, sd, max(len(level) // PER_CLASS, 3))
    return levels, spreads


def misfit(target: Target, simulated: Mapping[str, Floats], standardised: Floats) -> float:
    """The mean squared residual of the mean simulation, over the errors where they are stated."""
    squares = []
    for part, z in target.by_output(standardised):
        if (error := part.observed.error) is not None:
            sd = np.hypot(part.at_rows(error), part.at_rows(part.observed.discrepancy))
            z = (part.values - simulated[part.name].mean(axis=0)) / sd if sd.all() else z
        squares.append(z**2)
    return float(np.concatenate(squares).mean())


def fit_checks(target: Target, standardised: Floats, weights: Floats) -> list[Check]:
    """Whether the best draw is as near to each output's observations as known errors allow."""
    checks = []
    for (part, z), weight in zip(target.by_output(standardised), weights, strict=True):
        widened = part.long and part.model.scale == "auto" and weight < 1
        if part.scale == "known" and not widened:
            passed = not part.understated(z, len(weights))
            detail = f"The best draw misses by {np.sqrt(np.mean(z**2)):.3g} stated errors (RMS)."
            remedy = " Widen the prior, state a discrepancy, or leave the error out to infer it."
            name = f"the model can match '{part.name}'"
            checks.append(Check(name, passed, detail if passed else detail + remedy))
    return checks
