"""Simulators on which a first emulator is wrong, and errors that a first guess understates."""

import matching_support as known
import numpy as np
import pytest
import xarray as xr

import sounding as sd
from sounding.calibration.matching import audit
from sounding.calibration.matching.driver import in_waves
from sounding.calibration.matching.training import settled
from sounding.report.matching import matching_report

PRIOR = known.cube(2)


def test_runs_outside_the_region_win_back_what_a_pole_hid():
    """The runs of the first wave cannot show how steeply it rises."""

    def lost(region):
        return known.lost(region, known.pole)

    region = known.matched(known.pole, PRIOR, known.AWKWARD[known.pole], seed=1)
    unchecked = known.matched(known.pole, PRIOR, known.AWKWARD[known.pole], seed=1, waves=3)
    assert lost(unchecked) > 0.1 and lost(region) < 0.01


def test_an_empty_region_is_not_believed_if_a_run_outdoes_the_emulators(tmp_path):
    """One run lies on the spike, and the first emulator takes it for noise."""
    targets = known.AWKWARD[known.spike]
    assert known.matched(known.spike, PRIOR, targets, waves=2).empty
    region = in_waves(sd.Region.of(PRIOR, targets), known.quick(known.spike), tmp_path)
    assert region.converged and known.lost(region, known.spike) < 0.1
    assert "match the targets" in matching_report(region).answer


def test_runs_that_bear_the_cuts_out_are_kept_but_start_no_wave():
    rng = np.random.default_rng(0)
    noisy, target = lambda x0, x1: {"y": x0 + rng.normal(0, 0.03, len(x0))}, sd.Target(0.5, 0.01)
    region = known.matched(noisy, PRIOR, {"y": target})
    outside = region.runs.select(region.runs.records["wave"].values == audit.WAVE)
    assert len(outside) == 20 and not region.contains(outside.inputs).any()
    assert region.history()["runs"].sum() == len(region.runs) - 20
    assert len(known.matched(noisy, PRIOR, {"y": target}, runs=40, budget=80).runs) == 80


def test_an_output_that_no_run_has_moved_yet_rules_nothing_out():
    region = known.matched(known.overflow, PRIOR, known.AWKWARD[known.overflow])
    assert region.waves[0].dropped == ("y",)
    assert region.converged and known.lost(region, known.overflow) < 0.01


def test_a_target_that_is_neither_emulated_nor_met_fails():
    targets = {"y": sd.Target(1, 0.01), "b": sd.Target(0.5, 0.01)}
    region = known.matched(lambda x0, x1: {"y": 0 * x0, "b": x0}, PRIOR, targets)
    assert not region.matching.any()
    with pytest.raises(sd.ComputationError, match="No run comes near y"):
        region.require_converged()


@pytest.mark.parametrize("noise", ["proportional", "heavy-tailed"])
def test_inferred_errors_hold_the_truth(noise):
    """Whether or not a run is at the true input. The cutoff allows 2.5 %, and 3 of 30 by chance."""
    days, lost = np.arange(200.0), 0

    def decay(x0, x1):
        values = (1 + 4 * x0[:, None]) * np.exp(-days * (0.003 + 0.03 * x1[:, None]))
        return {"y": xr.DataArray(values, {"day": days}, ("run", "day"))}

    runs = known.quick(decay)(PRIOR.sample(200))
    for seed in range(30):
        rng, real = np.random.default_rng(seed), decay(**PRIOR.sample(1, 100 + seed))["y"][0]
        errors = 0.2 * real * rng.normal(size=200), 0.05 * rng.standard_t(3, 200)
        seen = sd.Observed(real + errors[noise == "heavy-tailed"])
        targets = settled(sd.Targets.of({"y": seen}), runs)
        lost += (np.abs(targets.values - real.values) / targets.sd).max() > 3.6
    assert lost <= 3
