"""Tests of a simulator's tangent-linear and adjoint models."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sounding.errors import InputError
from sounding.problem.checks import Check
from sounding.problem.simulator import Linearisable
from sounding.typing import Array, Floats

_AGREEMENT = 1e-8
_STEPS = 10.0 ** -np.arange(2, 9)
_CONSISTENT = 1e-5  # A central difference's best relative error, where the tangent is right.


def check_gradient(
    simulator: Linearisable, inputs: Mapping[str, Any], seed: int = 0
) -> list[Check]:
    """The dot-product test, and Taylor's test of each input that is a float, at this point."""
    require_derivatives(simulator)
    rng, base = np.random.default_rng(seed), simulator(**inputs)
    change = {
        name: rng.normal(size=np.shape(value)) * (np.abs(value).max() or 1)
        for name, value in inputs.items()
        if np.asarray(value).dtype.kind == "f"
    }
    if not change:
        raise InputError("no input is a float", "Write whole numbers as 1.0")
    sizes = {str(name): float(np.abs(output).max()) or 1.0 for name, output in base.items()}
    weights = {name: rng.normal(size=base[name].shape) / size for name, size in sizes.items()}
    tangent, gradient = simulator.jvp(inputs, change), simulator.vjp(inputs, weights)
    forward, backward = _products(tangent, weights), _products(gradient, change)
    mismatch = abs(forward.sum() - backward.sum()) / (np.abs(forward).sum() or 1)
    detail = f"The two products differ by {mismatch:.1e} of their size; the limit is {_AGREEMENT}."
    checks = [Check("the adjoint is the tangent's transpose", bool(mismatch < _AGREEMENT), detail)]
    for name, step in change.items():
        error = _taylor_error(simulator, inputs, name, step, sizes)
        detail = f"The best difference misses it by {error:.1e}; the limit is {_CONSISTENT}."
        checks.append(Check(f"the tangent in {name} is right", bool(error < _CONSISTENT), detail))
    return checks


def require_derivatives(simulator: object) -> Linearisable:
    if not isinstance(simulator, Linearisable):
        remedy = "Give a JaxFunction (in a study, `jax = true`), a Process or a Linearisable"
        raise InputError("this simulator has no derivatives", remedy)
    return simulator


def _products(found: Mapping[str, Array], given: Mapping[str, Array]) -> Floats:
    return np.concatenate([np.ravel(found[name] * given[name]) for name in given])


def _taylor_error(
    simulator: Linearisable, inputs: Mapping[str, Any], name: str, step: Array, sizes: Any
) -> float:
    """Large steps meet curvature and kinks, and small ones rounding, so the best one counts."""
    scale = {output: 1 / size for output, size in sizes.items()}
    change = {
        key: step * (key == name) for key in inputs if np.asarray(inputs[key]).dtype.kind == "f"
    }
    tangent, errors = _products(simulator.jvp(inputs, change), scale), []
    for h in _STEPS:
        ahead, behind = (simulator(**{**inputs, name: inputs[name] + s * step}) for s in (h, -h))
        slopes = {output: (ahead[output] - behind[output]).values / (2 * h) for output in sizes}
        errors.append(np.abs(_products(slopes, scale) - tangent).max())
    # An input with next to no effect is judged against the outputs themselves.
    return float(np.nanmin([np.inf, *errors]) / max(np.abs(tangent).max(), 1e-4))
