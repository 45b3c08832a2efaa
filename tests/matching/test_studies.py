"""History matching through the command."""

import json
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import sounding as sd
from sounding.cli import app

PROBLEM = """
[parameters]
x = [0, 1]
y = [0, 1]
[observations.a]
value = 1.3
error = 0.02
[observations.b]
interval = [0.25, 0.35]
[calibrate]
runs = 20
"""
MATCH = 'method = "history-matching"\n'
PYTHON = '[model]\nkind = "python"\nfunction = "model.py:model"\n[executor]\nworkers = 1\n'
MODEL = """
import math, os, time
def model(x, y):
    with open(os.environ["DIARY"], "a") as diary:
        diary.write(".")
    time.sleep(0.05)
    return {"a": math.exp(x * y), "b": y - x * x}
"""


def outputs(table):
    return table.assign(a=np.exp(table.x * table.y), b=table.y - table.x**2)


def run(folder, text, status=0):
    (folder / "study.toml").write_text(text)
    result = CliRunner().invoke(app, ["run", str(folder / "study.toml")], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return " ".join(result.output.split())


def summary(folder):
    return json.loads((folder / "study-results/summary.json").read_text())


def test_waves_are_driven_by_hand(tmp_path):
    table, wanted = pd.DataFrame(), tmp_path / "study-results/next-runs.csv"
    assert "next-runs.csv" in run(tmp_path, '[model]\nkind = "table"' + PROBLEM + MATCH)
    while len(rows := pd.read_csv(wanted)):
        assert len(rows) == 20 and len(table) < 80
        table = pd.concat([table, outputs(rows.round(5))])
        table.to_csv(tmp_path / "runs.csv", index=False)
        run(tmp_path, '[model]\nkind = "table"\nruns = "runs.csv"' + PROBLEM + MATCH)
    prior = sd.Prior(x=sd.Uniform(0, 1), y=sd.Uniform(0, 1))
    points, found = outputs(pd.DataFrame(prior.sample(100_000))), summary(tmp_path)["calibration"]
    exact = ((points.a - 1.3).abs() < 0.06) & points.b.between(0.25, 0.35)
    assert found["converged"] and found["volume"] == pytest.approx(exact.mean(), rel=0.2)
    region = sd.Region.load(tmp_path / "study-results/results.nc", prior)
    assert region.contains(points[exact][["x", "y"]]).mean() > 0.99


def test_names_may_hold_their_units(tmp_path):
    points = pd.DataFrame(np.random.default_rng(0).random((30, 2)), columns=["x", "y"])
    outputs(points).rename(columns={"x": "k (m/s)"}).to_csv(tmp_path / "runs.csv", index=False)
    problem = PROBLEM.replace("x =", '"k (m/s)" =')
    run(tmp_path, '[model]\nkind = "table"\nruns = "runs.csv"' + problem + MATCH)
    assert list(summary(tmp_path)["calibration"]["parameters"]) == ["k (m/s)", "y"]


def test_an_empty_region_fails_with_its_reason(tmp_path):
    points = pd.DataFrame(np.random.default_rng(0).random((30, 2)), columns=["x", "y"])
    outputs(points).to_csv(tmp_path / "runs.csv", index=False)
    text = '[model]\nkind = "table"\nruns = "runs.csv"' + PROBLEM.replace("1.3", "4") + MATCH
    said, found = run(tmp_path, text, 1), summary(tmp_path)["calibration"]
    assert "would reconcile" in said and "one side of a" in said
    assert not found["converged"] and found["conflict"]["a"]["runs"] == "all below"
    assert "calibrate" in run(tmp_path, text + "cutoff = -1", 2)


@pytest.mark.slow
def test_a_killed_study_makes_no_run_twice_but_the_one_in_hand(tmp_path, monkeypatch):
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "study.toml").write_text(PYTHON + PROBLEM + MATCH)
    monkeypatch.setenv("DIARY", str(diary := tmp_path / "diary"))
    command = [sys.executable, "-m", "sounding", "run", str(tmp_path / "study.toml")]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not (diary.exists() and diary.stat().st_size >= 28):
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    status = CliRunner().invoke(app, ["status", str(tmp_path / "study.toml")]).output
    assert "wave 2" in status
    run(tmp_path, PYTHON + PROBLEM + MATCH)
    # The trial run, and any that were in hand.
    assert 1 <= diary.stat().st_size - summary(tmp_path)["calibration"]["runs"] <= 4


@pytest.mark.slow
def test_a_slow_model_is_matched_then_sampled_and_forecast(tmp_path, monkeypatch):
    (tmp_path / "model.py").write_text(MODEL)
    monkeypatch.setenv("DIARY", str(diary := tmp_path / "diary"))
    run(tmp_path, PYTHON + PROBLEM + "[forecast]")
    found = summary(tmp_path)
    assert found["calibration"]["converged"] and found["calibration"]["region"]["volume"] < 0.02
    assert diary.stat().st_size == found["calibration"]["region"]["runs"] + 1
    assert np.ravel(found["forecast"]["a"]["mean"]) == pytest.approx(1.3, abs=0.01)
