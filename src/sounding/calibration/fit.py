"""What a posterior's simulations leave unexplained: the second stage of the error model."""

from collections.abc import Mapping

import numpy as np

from sounding.calibration import laws
from sounding.calibration.likelihood import Likelihood
from sounding.calibration.target import Target
from sounding.problem.checks import Check
from sounding.problem.residuals import Residuals
from sounding.typing import Array, Floats

_SAMPLE = 100_000


def residual_model(
    part: Likelihood, simulated: Floats, values: Mapping[str, Array], weight: float
) -> Residuals:
    """From simulations (draw, observation), and draws of the error model's own unknowns.

    A long series shows its own residual process, unless the user stated one that it bears out.
    Otherwise it is the error model that was assumed, with the doubt about its scale and shape.
    """
    centre, model = simulated.mean(axis=0), part.model
    unstated = not part.stated and model.memory == "auto"
    if part.long and model.scale != "known" and (weight < 1 or unstated):
        return Residuals.fit(part.observed, part.laid_out(centre))
    rng, draws = np.random.default_rng(0), len(simulated)
    sd = np.broadcast_to(part.deviation(simulated, values), simulated.shape)
    if part.scale == "integrated":
        squares = (((part.transformed - part.transform(simulated)) / sd) ** 2).sum(axis=1)
        sd = sd * np.sqrt(squares / rng.chisquare(len(centre), draws))[:, None]
    level, typical = part.transform(centre), np.sqrt(np.mean(sd**2, axis=0))
    levels, classes = np.unique(level, return_inverse=True)
    spreads = np.sqrt(np.bincount(classes, typical**2) / np.bincount(classes))
    shape = part.setting("shape", values, model.shape)
    unit = laws.draw(model.law, shape, (draws, _SAMPLE // draws), rng)
    given = part.observed.correlation
    time = part.setting("time", values, given if given is not None and not given.ndim else 0)
    standard = unit * (sd / typical).mean(axis=1, keepdims=True)
    return Residuals.of(part.observed, levels, spreads, standard, time=float(np.median(time)))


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
