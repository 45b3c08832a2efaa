"""What the reader of some indices is told about the runs behind them."""

import numpy as np
import pytest
import xarray as xr
from emulation_support import CUBE, runs_of, smooth

import sounding as sd
from sounding.report.emulation import with_sensitivity
from sounding.report.page import Report
from sounding.sensitivity.caveats import of_emulator


def emulator_of(design, prior=CUBE):
    outputs = xr.Dataset({"y": ("run", smooth(**design))})
    status = np.full(outputs.sizes["run"], "ok")
    return sd.emulate(sd.Runs.of(design, outputs, {"status": status}, prior))


def told(emulator, prior):
    return " ".join(of_emulator(emulator, prior))


@pytest.mark.parametrize("copy", [lambda a: a, lambda a: 1 - a, np.sqrt])
def test_inputs_that_the_runs_vary_in_step_are_named(copy):
    design = dict(CUBE.design(30))
    assert "tell apart" not in told(emulator_of(design), CUBE)
    assert "vary a with c more" in told(emulator_of(design | {"c": copy(design["a"])}), CUBE)


def test_a_correlation_that_the_prior_shares_is_no_caveat():
    prior = CUBE.correlated({("a", "c"): 0.9})
    emulator = emulator_of(prior.sample(60), prior)
    assert "tell apart" not in told(emulator, prior)
    assert "tell apart" in told(emulator, CUBE)


def test_a_heavy_tail_that_the_runs_miss_is_still_named():
    def cubed(a, b, c):
        return a**3 + b

    narrow = sd.Prior(**{**CUBE, "a": sd.Uniform(-3, 3)})
    emulator = sd.emulate(runs_of(cubed, narrow, 40))
    assert "extreme runs" not in told(emulator, narrow)
    assert "extreme runs" in told(emulator, sd.Prior(**{**CUBE, "a": sd.Normal(0, 1)}))


def test_an_input_that_the_runs_hold_must_be_fixed_in_the_prior():
    emulator = emulator_of({**CUBE.design(20), "c": np.full(20, 0.5)})
    with pytest.raises(sd.InputError, match=r"Fix the parameter at 0\.5"):
        sd.sobol(emulator)


def test_the_answer_says_how_much_of_a_total_is_interaction():
    result = sd.sobol(runs_of(lambda a, b, c: (2 * a - 1) * b, CUBE, 110))
    answer = with_sensitivity(Report("Runs", "", result.plot(), (), []), result).answer
    assert "accounts for 100.0 % of its variance" in answer
    assert answer.endswith("Alone it accounts for 75.0 %.")
