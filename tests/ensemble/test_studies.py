"""Studies of one's own simulator, through the command."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from ensemble_support import script, sounding

import sounding as sd
from sounding.io.results import save
from sounding.study.cache import cache_paths
from sounding.study.schema import Step

TUTORIAL = Path(__file__).parents[2] / "docs/own-simulator.md"
STUDY = """
[model]
kind = "command"
command = ["./model.exe"]
templates = { "input.txt" = "input.txt.j2" }
outputs = "output.csv"
[parameters]
x1 = [0, 1]
[ensemble]
runs = 10
"""
PROGRAM = """
read x < input.txt
echo $x >> {folder}/calls
case $x in 0.9*) [ -e {folder}/mended ] || {{ echo '<b>unstable</b>'; exit 2; }};; esac
printf 'y\\n%s\\n' $x > output.csv
"""


@pytest.fixture
def study(tmp_path):
    script(tmp_path / "model.exe", PROGRAM.format(folder=tmp_path))
    (tmp_path / "input.txt.j2").write_text("{{ x1 }}\n")
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path / "study.toml"


def table(study):
    return pd.read_csv(study.parent / "study-results/runs.csv")


def result(study, name):
    text = (study.parent / "study-results" / name).read_text()
    return json.loads(text) if name.endswith(".json") else text


def test_a_study_runs_grows_and_retries(study):
    assert "to do" in sounding("status", study).output
    assert sounding("run", study).exit_code == 0
    first = table(study)
    assert list(first) == ["x1", "y", "status"]
    np.testing.assert_array_equal(first["y"], first["x1"].where(first["x1"] < 0.9))
    assert result(study, "summary.json")["ensemble"]["failed"] == {"exited with status 2": 1}
    assert "&lt;b&gt;unstable" in result(study, "report.html")

    study.write_text(STUDY.replace("runs = 10", "runs = 20"))
    assert "9 ok, 1 failed, 10 to do" in sounding("status", study).output
    (study.parent / "mended").touch()
    sounding("run", study, "--retry")
    grown = table(study)
    assert grown["x1"][:10].equals(first["x1"]) and (grown["status"] == "ok").all()
    assert len((study.parent / "calls").read_text().split()) == 21

    assert "set runs = [10, 20]" in result(study, "report.html")
    shutil.rmtree(study.parent / "study-results")
    study.write_text(STUDY.replace("runs = 10", "runs = [10, 20]"))
    sounding("run", study)
    assert table(study).equals(grown)


def test_a_model_that_always_fails_exits_1_with_its_log(study):
    script(study.parent / "model.exe", "echo no licence; exit 5")
    checked, ran = sounding("check", study), sounding("run", study)
    assert (checked.exit_code, ran.exit_code) == (1, 1)
    assert "no licence" in checked.output and "no licence" in result(study, "report.html")
    assert set(table(study)["status"]) == {"exited with status 5"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("runs = 10", "rns = 10", "ensemble: unknown key 'rns'. Did you mean 'runs'"),
        ("runs = 10", "runs = 10_000_000_000", "ensemble.runs"),
        ("[0, 1]", "[1, 0]", "parameters.x1: Uniform(1, 0) is not"),
        ("[0, 1]", '{ distribution = "lognormal" }', "Did you mean 'log-normal'"),
        ("[0, 1]", '{ distribution = "normal", mean = 1, std = 2 }', "Did you mean 'sd'"),
        ("[0, 1]", '{ distribution = "gamma" }', "'gamma' needs 'a'"),
        ("[0, 1]", '{ low = "0", high = 1 }', "Give a number"),
        ("x1 =", "x2 = 1\nx1 =", "study.toml, model: input 'x2' never reaches"),
        ("x1 =", "x2 =", "input.txt.j2: 'x1' is not an input"),
        ('"output.csv"', '{ file = "o", selct = ["y"] }', "Did you mean 'select'"),
        ("./model.exe", "./modle.exe", "model: there is no program './modle.exe'"),
        ("runs = 10", "runs = 10\n[executor]\njobs = 2", 'set kind = "slurm"'),
        ("runs = 10", "runs = 10\n[observations.z]\nvalue = 1", "observations.z: is not an output"),
        ("runs = 10", 'runs = 10\n[summaries.m]\noutput = "y"', "summaries.m: there is no series"),
        ("runs = 10", "runs = 10\n[correlations]\nx1.x9 = 0.5", "correlations: 'x9' is not"),
    ],
)
def test_bad_input_exits_2_with_its_place(study, old, new, message):
    study.write_text(STUDY.replace(old, new))
    checked = sounding("check", study)
    assert checked.exit_code == 2 and message in checked.output


def test_a_python_study_with_dates_grids_and_hostile_names(tmp_path):
    (tmp_path / "model.py").write_text("""
import numpy as np, pandas as pd
def f(**inputs):
    k, days = inputs["<script>"], pd.date_range("2001-01-01", periods=4)
    if inputs["=1+1"] == "@$x^$":
        raise ValueError("<i>")
    return {"flow": pd.Series(k * np.arange(4), days), "-map/m": np.full((2, 3), k)}
""")
    (tmp_path / "seen.csv").write_text(
        "day;Q;sd\n20010102;2,0;0,5\n20010103;-9999;\n20010104;6,0;1,0\n"
    )
    (study := tmp_path / "study.toml").write_text("""
[model]
kind = "python"
function = "model.py:f"
[parameters]
"<script>" = { distribution = "gamma", a = 2, high = 4, unit = "<u>" }
"=1+1" = { choices = ["+a", "@$x^$"] }
[summaries.early]
output = "flow"
window = [2001-01-01, 2001-01-02]
[observations.flow]
file = "seen.csv"
column = "Q"
coordinate = "day"
error = "sd"
[ensemble]
runs = 12
design = "sobol"
""")
    assert sounding("run", study).exit_code == 0
    runs = sd.Runs.load(tmp_path / "study-results/results.nc")
    k = runs.inputs["<script>"].values[runs.ok]
    np.testing.assert_allclose(runs.outputs["early"][runs.ok], k / 2)
    misfits = (((k - 2) / 0.5) ** 2 + (3 * k - 6) ** 2) / 2
    assert result(study, "summary.json")["ensemble"]["closest"]["misfit"] == pytest.approx(
        misfits.min()
    )
    assert not re.search("<(script|u|i)>", result(study, "report.html"))
    cells = [cell for row in csv.reader(result(study, "runs.csv").splitlines()) for cell in row]
    assert "'=1+1" in cells and not [cell for cell in cells if cell.startswith(("=", "+", "@"))]


def test_the_table_example_follows_its_file(tmp_path):
    study = tmp_path / "t/study.toml"
    sounding("init", "table", study.parent)
    assert sounding("run", study).exit_code == 0
    assert result(study, "summary.json")["ensemble"]["runs"] == 120
    assert "done" in sounding("status", study).output
    lines = (study.parent / "runs.csv").read_text().splitlines()
    (study.parent / "runs.csv").write_text("\n".join(lines[:50]))
    assert "to do" in sounding("status", study).output
    assert "49 runs" in sounding("check", study).output


def test_a_later_step_follows_the_runs_and_not_their_timings(tmp_path):
    first = Step("runs", "", None, dict, tally=lambda: ("done", ""))
    steps, places = [first, Step("later", "", None, dict, needs=("runs",))], []
    for y in (1, 1, 2):
        save(sd.evaluate(lambda x: y, {"x": [0]}).to_groups(), cache_paths(steps, tmp_path)["runs"])  # noqa: B023
        places.append(cache_paths(steps, tmp_path)["later"])
    assert places[0] == places[1] != places[2]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_tutorial_and_its_twin_in_python(tmp_path):
    commands = "".join(re.findall(r"```sh\n(.*?)```", TUTORIAL.read_text(), re.DOTALL))
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    }
    done = subprocess.run(
        ["sh", "-ec", commands], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for line in "".join(
        re.findall(r"```text\n(.*?)```", TUTORIAL.read_text(), re.DOTALL)
    ).splitlines():
        assert line.strip() in done.stdout
    assert "Failures gather where area ≤" in result(tmp_path / "lake/study.toml", "report.html")

    sounding("init", "python", tmp_path / "twin")
    assert sounding("run", tmp_path / "twin/study.toml").exit_code == 0
    in_c, in_python = (
        sd.Runs.load(tmp_path / name / "study-results/results.nc") for name in ("lake", "twin")
    )
    xr.testing.assert_allclose(
        in_c.outputs["outflow"][:120], in_python.outputs["outflow"], rtol=1e-10
    )


def test_a_misnamed_output_file_shows_what_was_written(study):
    study.write_text(STUDY.replace("output.csv", "ouput.csv"))
    assert "held: input.txt, model.exe, output.csv" in sounding("check", study).output


def test_the_report_counts_every_failure_and_quotes_no_backtrace(study):
    log = "Bad real number\\n\\nBacktrace:\\n#0  0x7f in f\\n\\tat f.c:1\\n#1  0x5 in ???"
    script(study.parent / "model.exe", f"printf '{log}'; exit 1$(cut -c3-4 input.txt)")
    study.write_text(STUDY.replace("runs = 10", "runs = 20"))
    sounding("run", study)
    page = result(study, "report.html")
    assert "Bad real number<" in page and "10 other reasons" in page


def test_observations_find_the_outputs_own_coordinate_and_their_own_gaps(study):
    script(study.parent / "model.exe", "printf 'day,q\\n1,10\\n2,20\\n3,30\\n' > output.csv")
    (study.parent / "seen.csv").write_text("Day,q\n3,31\n2,-999\n1,11\n")
    seen = '[observations.q]\nfile = "seen.csv"\nmissing = -999\nerror = 1\n'
    outputs = '{ file = "output.csv", coordinate = "day" }'
    study.write_text(STUDY.replace('"output.csv"', outputs) + seen)
    sounding("run", study)
    assert result(study, "summary.json")["ensemble"]["closest"]["misfit"] == 1


def test_results_never_overwrite_a_table_of_runs(tmp_path):
    sounding("init", "table", tmp_path)
    before = (tmp_path / "runs.csv").read_text()
    assert sounding("run", tmp_path / "study.toml", "--out", tmp_path).exit_code == 2
    assert (tmp_path / "runs.csv").read_text() == before
