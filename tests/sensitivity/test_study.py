"""[emulate], [sensitivity] and [predict], through the command."""

import json

import numpy as np
import pandas as pd
import pytest
from ensemble_support import sounding

import sounding as sd

STUDY = """
[model]
kind = "table"
runs = "runs.csv"
[parameters]
x1 = [0, 1]
x2 = [0, 1]
[sensitivity]
[predict]
inputs = "new.csv"
"""


@pytest.fixture
def study(tmp_path):
    x1, x2 = np.random.default_rng(0).random((2, 110))
    pd.DataFrame({"x1": x1, "x2": x2, "y": x1 + 2 * x2}).to_csv(tmp_path / "runs.csv", index=False)
    (tmp_path / "new.csv").write_text("site,x2,x1\nB,0.9,0.5\nA,0.1,1.5\n")
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path / "study.toml"


def summary_of(study):
    done = sounding("run", study)
    assert done.exit_code == 0, done.output
    return json.loads((study.parent / "study-results/summary.json").read_text())


def test_a_table_gives_indices_and_predictions_in_any_order(study):
    indices, out = summary_of(study)["sensitivity"]["y"], study.parent / "study-results"
    assert indices["x1"]["first"] == pytest.approx([0.2] * 3, abs=1e-3)
    assert indices["x2"]["total"] == pytest.approx([0.8] * 3, abs=1e-3)
    predictions = pd.read_csv(out / "predictions.csv")
    np.testing.assert_allclose(predictions["y_mean"], [2.3, 1.7], atol=0.01)
    assert list(predictions["status"]) == ["ok", "x1 is outside the runs"]
    assert 0 < predictions["y_sd"][0] < predictions["y_sd"][1]
    assert "y depends most on x2" in (out / "report.html").read_text()
    assert sd.Emulator.load(out / "results.nc")(x1=0.5, x2=0.9).y == pytest.approx(2.3, abs=1e-3)

    lines = (study.parent / "runs.csv").read_text().splitlines()
    turned = [",".join(line.split(",")[::-1]) for line in [lines[0], *lines[:0:-1]]]
    (study.parent / "runs.csv").write_text("\n".join(turned) + "\n")
    assert summary_of(study)["sensitivity"]["y"] == indices


def test_new_inputs_do_not_refit_the_emulator(study):
    study.write_text(STUDY.replace("[sensitivity]", '[sensitivity]\nmethod = "first-order"'))
    assert list(summary_of(study)["sensitivity"]["y"]["x1"]) == ["first"]
    (study.parent / "new.csv").write_text("x1,x2\n0.25,0.25\n")
    said = sounding("run", study).output
    assert "emulate: already done" in said and "predict: done" in said


def test_correlated_inputs_get_shapley_effects(tmp_path):
    (tmp_path / "model.py").write_text("def f(a, b):\n    return {'y': a + b, 'zero': 0.0}\n")
    (tmp_path / "study.toml").write_text(
        '[model]\nkind = "python"\nfunction = "model.py:f"\n[parameters]\na = [0, 1]\nb = [0, 1]\n'
        "[correlations]\na = { b = 0.6 }\n[ensemble]\nruns = 30\n[sensitivity]\n"
    )
    indices = summary_of(tmp_path / "study.toml")["sensitivity"]
    assert list(indices) == ["y"] and list(indices["y"]["a"]) == ["shapley"]
    assert indices["y"]["a"]["shapley"][1] == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("new.csv", "x1\n0.5\n", "new.csv: has no column 'x2'"),
        ("new.csv", "x1,x2\n0.5,0.5\n0.5,\n", "line 3, column 'x2'"),
        ("study.toml", STUDY + '[emulate]\nkernel = "gausian"\n', "Did you mean 'gaussian'"),
        ("study.toml", STUDY + '[emulate]\noutputs = ["z"]\n', "'z' is not an output"),
        ("runs.csv", "x1,x2,y\n0,0,1\n1,1,2\n", "good runs, not 2"),
    ],
)
@pytest.mark.parametrize("command", ["check", "run"])
def test_bad_input_is_refused(study, command, file, text, message):
    (study.parent / file).write_text(text)
    done = sounding(command, study)
    assert done.exit_code == 2 and message in " ".join(done.output.split())
