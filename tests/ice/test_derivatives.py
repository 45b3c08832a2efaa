"""Taylor tests: what is left after each derivative's prediction shrinks as the step squared."""

import jax.numpy as jnp
import numpy as np
import pytest
from glaciers import at_points, draw, marine_stream, order, synthetic

import sounding as sd
from sounding.fields.hessian import Linearisation
from sounding.fields.inverse import InverseProblem
from sounding.models.ice import IceSheet
from sounding.models.ice.sliding import LAWS

# The model has kinks, at flotation and where the flow turns, so steps must stay between them.
STEPS = 1e-4 / 2 ** np.arange(4)
TIMES, COUNTS = np.array([0.0, 1.0, 3.0]), np.array([3, 6])


def kinetic(state):
    return jnp.sum(state["velocity"] ** 2)


@pytest.fixture(scope="module", params=LAWS)
def here(request):
    model = IceSheet(marine_stream(), request.param, quantities={"own": sd.Quantity(kinetic, "1")})
    prior = sd.Prior(**{name: model.field(name, length=5e3) for name in ("drag", "stiffness")})
    data = synthetic(model, draw(prior, 0), 20, np.random.default_rng(0))
    problem = InverseProblem(model, prior, at_points(*data, 20))
    return Linearisation(problem, fit(problem, problem.latent(draw(prior, 1))), scale=1.5)


def fit(problem, latent):
    return problem.fit(latent, tolerance=1e-13)


def direction(problem):
    return problem.latent(draw(sd.Prior(**problem.fields), 2)) - problem.mean


def assert_second_order(function, value, slope):
    remainders = [np.linalg.norm(function(step) - value - step * slope) for step in STEPS]
    assert order(STEPS, remainders) == pytest.approx(2, abs=0.1)


def test_the_cost_its_gradient_and_its_hessian(here):
    problem, way = here.problem, direction(here.problem)
    moved = {h: Linearisation(problem, fit(problem, here.fit.latent + h * way), 1.5) for h in STEPS}
    change = problem.data.whitened @ here.tangent(way)
    assert_second_order(lambda h: moved[h].fit.residuals, here.fit.residuals, change)
    assert_second_order(lambda h: moved[h].fit.cost(1.5), here.fit.cost(1.5), here.gradient @ way)
    assert_second_order(lambda h: moved[h].gradient, here.gradient, here.hessian(way, 1))
    assert way @ here.misfit(way) == pytest.approx(change @ change / 1.5**2, rel=1e-9)


def run(problem, latent, **options):
    start = fit(problem, latent).state
    return problem.pde.trajectory(start, TIMES, COUNTS, tolerance=1e-13, **options)


def gradients(here, trajectory):
    cotangents = trajectory.cotangents(["drag", "stiffness"])
    return {k: here.slopes * [*map(here.sensitivity, series)] for k, series in cotangents.items()}


def test_quantities_through_time_as_the_grounding_line_moves(here):
    problem, way = here.problem, direction(here.problem)
    centre = run(problem, here.fit.latent)
    moved = {h: run(problem, here.fit.latent + h * way).values for h in STEPS}
    found = gradients(here, centre)
    for name, first in (("volume_above_flotation", 1), ("own", 0)):
        for time in range(first, len(TIMES)):
            values = {h: moved[h][name][time] for h in STEPS}
            assert_second_order(values.get, centre.values[name][time], found[name][time] @ way)

    # With almost no memory, states are recomputed from a few that were kept.
    sparing = run(problem, here.fit.latent, memory=1)
    assert len(sparing._kept) == 4
    for name, expected in found.items():
        scale = np.abs(expected).max()
        np.testing.assert_allclose(gradients(here, sparing)[name], expected, atol=1e-8 * scale)
