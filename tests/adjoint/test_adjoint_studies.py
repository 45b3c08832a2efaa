"""`method = "variational"` and `method = "adjoint"`, through the command."""

import json

import numpy as np
import pandas as pd
import pytest
from ensemble_support import sounding

import sounding as sd
from sounding.study.reader import read_study

DAYS = np.arange(1.0, 11)
Y = 3 + 2 * DAYS + 0.5 * np.random.default_rng(0).standard_normal(10)
LINE = """
[model]
kind = "python"
function = "line.py:line"
jax = true
[parameters]
level = { distribution = "normal", mean = 0, sd = 5 }
slope = { distribution = "normal", mean = 0, sd = 2 }
power = 1
"""
FIT = """
[observations.y]
file = "y.csv"
error = 0.5
[calibrate]
method = "variational"
starts = 2
"""
SLOPES = '[sensitivity]\nmethod = "adjoint"\n'


@pytest.fixture
def run(tmp_path):
    pd.DataFrame({"y": Y}).to_csv(tmp_path / "y.csv", index=False)
    (tmp_path / "line.py").write_text(
        "import jax.numpy as jnp\n"
        "def line(level, slope, power):\n"
        "    return {'y': level + slope * jnp.arange(1.0, 11) ** power}\n"
    )

    def run(text, status=0):
        (tmp_path / "study.toml").write_text(text)
        done = sounding("run", tmp_path / "study.toml")
        assert done.exit_code == status, done.output
        summary = tmp_path / "study-results/summary.json"
        return done.output if status else json.loads(summary.read_text())

    return run


def test_a_line_has_its_exact_posterior_and_slopes(run, tmp_path):
    summary = run(LINE + FIT + SLOPES)
    design = np.column_stack([np.ones(10), DAYS])
    covariance = np.linalg.inv(design.T @ design / 0.25 + np.diag([1 / 25, 1 / 4]))
    mean, spread = covariance @ design.T @ Y / 0.25, np.sqrt(covariance.diagonal())
    found = pd.DataFrame.from_dict(summary["calibration"]["parameters"], "index")
    assert summary["calibration"]["converged"] and summary["calibration"]["method"] == "variational"
    np.testing.assert_allclose(found["mode"], mean, rtol=1e-4)
    np.testing.assert_allclose(found["sd"], spread, rtol=4 / np.sqrt(800))
    np.testing.assert_allclose(found["uncertainty_reduction"], 1 - spread / [5, 2], atol=0.01)
    assert found["rank"].tolist() == [2, 1]
    effects = {"level": 5, "slope": 2 * np.sqrt(np.mean(DAYS**2))}
    assert summary["derivatives"]["y"] == pytest.approx(effects, rel=0.01)
    page = (tmp_path / "study-results/report.html").read_text()
    assert "Variational assimilation" in page and "Derivatives of y" in page
    assert sd.load(tmp_path / "study-results/results.nc")["posterior"]["slope"].ndim == 2


def test_slopes_need_no_observations(run, tmp_path):
    summarised = '[summaries.peak]\noutput = "y"\nstatistic = "max"\n'
    assert set(run(LINE + summarised + SLOPES)["derivatives"]["y"]) == {"level", "slope"}
    assert "slope moves y most" in (tmp_path / "study-results/report.html").read_text()


@pytest.mark.parametrize("sections", [FIT + "emulate = false\n", FIT + SLOPES])
def test_a_model_without_derivatives_is_told_how_to_get_them(run, sections):
    said = " ".join(run(LINE.replace("jax = true", "") + sections, status=2).split())
    assert "derivatives" in said and "jax = true" in said


def test_a_trial_that_was_timed_can_be_planned_from(run, tmp_path):
    run(LINE.replace("jax = true", "") + FIT + "emulate = false\n", status=2)
    (tmp_path / "study.toml").write_text(LINE.replace("jax = true", "") + FIT)
    assert type(read_study(tmp_path / "study.toml").on_emulator(tmp_path / "study-results")) is bool
