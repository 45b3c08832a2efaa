import json

import discrepancy_twins as twins
import numpy as np
import pandas as pd
import pytest

import sounding as sd
from sounding.study.reader import read_study
from sounding.study.runner import run_study

MODEL = """\
import numpy as np
import pandas as pd

def river(kept, share, P=np.ones(240)):
    flow = np.convolve(P, share * (1 - kept) * kept ** np.arange(240))[:240]
    return {"flow": pd.Series(flow, pd.date_range("2001-01-01", periods=240))}
"""
STUDY = """\
[model]
kind = "python"
function = "river.py:river"
[parameters]
kept = [0.6, 0.95]
share = [0.2, 1]
[observations.flow]
file = "river.csv"
[executor]
workers = 1
[calibrate]
period = [2001-01-01, 2001-06-09]
runs = 30
waves = 2
[forecast]
[discrepancy]
window = 10
forcing = "river.csv"
inputs = 4
[discrepancy.sources.rain]
series = "P"
"""


def write(folder, text=STUDY, future=1.0):
    rng = np.random.default_rng(0)
    flow = twins.flow(0.8, 0.5, twins.RAIN * rng.lognormal(0, 0.25, 240))
    flow[twins.PAST :] *= future
    table = {"date": pd.date_range("2001-01-01", periods=240), "P": twins.RAIN, "flow": flow}
    pd.DataFrame(table).to_csv(folder / "river.csv", index=False)
    (folder / "river.py").write_text(MODEL)
    (folder / "study.toml").write_text(text)
    return folder / "study.toml"


@pytest.mark.slow
def test_a_function_goes_from_experiments_to_a_forecast_that_never_sees_the_future(tmp_path):
    def summary():
        return json.loads((tmp_path / "study-results/summary.json").read_text())

    outcome, first = run_study(write(tmp_path)), summary()
    assert all(check.passed for check in outcome.checks)
    assert any("5% was assumed" in caveat for caveat in outcome.caveats)
    assert first["calibration"]["volume"] < 0.5
    assert first["forecast"]["flow_max"]["time"][0] == "2001-06-10"
    for name in ("flow_mean", "flow_max"):
        scores = first["validation"][name]
        assert scores["within_3_sd"] == 1
        assert scores["band_width"] < scores["climatology_width"]
        assert max(first["budget"][name], key=first["budget"][name].get) == "rain"

    said = []
    run_study(tmp_path / "study.toml", say=said.append)
    assert "discrepancy: already done" in said
    run_study(write(tmp_path, future=3.0))
    assert summary()["forecast"] == first["forecast"]
    assert summary()["validation"]["flow_mean"]["within_3_sd"] < 0.5


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('series = "P"', 'series = "P"\naeral = 1', "sources.rain.*Did you mean 'areal'"),
        ('series = "P"', 'series = "P"\nareal = -1', "sources.rain.*areal cannot be -1"),
        ('series = "P"', 'series = "P"\nareal = "big"', "sources.rain.*areal: .*number"),
        ('series = "P"', 'kind = "rian"', "Did you mean 'rain'"),
        ('series = "P"', 'series = "Q"', "river.csv: has no column 'Q'"),
        ('series = "P"', 'kind = "state"', "only a Process"),
        ('[discrepancy.sources.rain]\nseries = "P"', "", "nothing to perturb"),
        ('forcing = "river.csv"', "", "Give the model.s forcing"),
        ("inputs = 4", 'external = "much"', "not a valid discrepancy"),
        ("runs = 30\nwaves = 2", 'method = "smc"', 'method = "history-matching"'),
    ],
)
def test_mistakes_are_named_before_any_run(tmp_path, old, new, message):
    def check():
        study = read_study(write(tmp_path, STUDY.replace(old, new)))
        study.steps(tmp_path)
        study.discrepancy.findings(study)

    with pytest.raises(sd.InputError, match=message):
        check()
