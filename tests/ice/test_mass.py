"""The thickness step conserves ice and stays positive."""

from dataclasses import replace

import numpy as np
import pytest
from glaciers import marine_stream, order
from hypothesis import given
from hypothesis import strategies as st

from sounding import ComputationError
from sounding.models.ice import Boundary, Climate, IceSheet

STREAM = marine_stream()
CELLS, NODES = len(STREAM.thickness), len(STREAM.bed)


def transported(model, velocity, time_step):
    state = model.state | {"velocity": velocity, "time_step": time_step}
    return model.stepping[-1].solve(state, tolerance=1e-13)[0]


@given(st.integers(0, 1000), st.floats(0.01, 100))
def test_any_flow_in_a_closed_basin_keeps_its_ice(seed, time_step):
    rng = np.random.default_rng(seed)
    glacier = replace(STREAM, map_scale=rng.uniform(0.9, 1.1, CELLS))
    velocity = rng.normal(0, 3000, (NODES, 2))
    velocity[glacier.mesh.boundary_edges] = 0
    after = transported(IceSheet(glacier, climate=Climate(0.3, melt=0)), velocity, time_step)
    area = glacier.mesh.areas / glacier.map_scale**2
    assert area @ after == pytest.approx(area @ (glacier.thickness + 0.3 * time_step), rel=1e-12)
    assert after.min() > 0


@given(st.integers(0, 1000), st.floats(0.01, 100), st.floats(0, 1000))
def test_no_ablation_makes_the_thickness_negative(seed, time_step, rate):
    velocity = np.random.default_rng(seed).normal(0, 3000, (NODES, 2))
    model = IceSheet(STREAM, climate=Climate(-rate / 40, melt=rate))
    assert transported(model, velocity, time_step).min() > 0


def test_a_step_gains_what_flows_in_and_falls_less_what_calves():
    mesh, run = STREAM.mesh, IceSheet(STREAM, climate=Climate(0.5, melt=0)).evolve(2, time_step=2)
    cells, sides = np.nonzero(mesh.on_boundary)
    across = np.sum(
        run.end["velocity"][mesh.boundary_edges].mean(1) * mesh.normals[cells, sides], 1
    )
    calved = (across * run.end["thickness"][cells])[STREAM.boundary == Boundary.FRONT].sum()
    fed = -(across * STREAM.thickness[cells])[STREAM.boundary == Boundary.FIXED].sum()
    gained = mesh.areas @ (run.end["thickness"] - STREAM.thickness)
    assert min(calved, fed) > 0
    assert gained == pytest.approx(2 * (fed - calved + 0.5 * mesh.areas.sum()), rel=1e-9)


def test_melt_follows_the_draft_and_spares_grounded_ice():
    model = IceSheet(STREAM, climate=Climate(0, deep_melt=30, melt_depth=900))
    melted = STREAM.thickness - transported(model, np.zeros((NODES, 2)), 1.0)
    draft, height = STREAM.thickness * 917 / 1027, STREAM.height_above_flotation
    profile = 15 * (1 + np.tanh((draft - 450) / 225))
    np.testing.assert_allclose(melted[height < -40], profile[height < -40])
    np.testing.assert_allclose(melted[height > 10], 0, atol=1e-9)


def test_the_midpoint_scheme_converges_to_the_plain_one():
    steps, gaps = [0.02, 0.01, 0.005], []
    models = [IceSheet(STREAM, drag=80, midpoint=midpoint) for midpoint in (True, False)]
    for step in steps:
        midpoint, plain = (model.evolve(1, step).end["thickness"] for model in models)
        gaps.append(np.abs(midpoint - plain).mean())
    assert order(steps, gaps) == pytest.approx(1, abs=0.15)


def test_soft_ice_takes_steps_at_which_the_plain_scheme_is_stopped():
    rough = replace(STREAM, bed=STREAM.bed + 300)
    soft = {"drag": 60, "stiffness": 150}
    with pytest.raises(ComputationError, match=r"ran away.*Shorten the time step"):
        IceSheet(rough, midpoint=False, **soft).evolve(5, 0.1)
    long, short = (
        IceSheet(rough, **soft).evolve(5, step).values["sea_level"] for step in (0.1, 0.01)
    )
    assert long[-1] == pytest.approx(short[-1], rel=0.02)
