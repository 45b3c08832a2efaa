"""[calibrate] and [forecast], through the command."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from ensemble_support import script, sounding
from forecast_support import true_flow

import sounding as sd
from sounding.calibration import choice
from sounding.calibration.population import Checkpoint
from sounding.report import page
from sounding.study import registry
from sounding.study.runner import run_study

RIVER = """
[model]
kind = "river"
flow = "flow.csv"
leaks = [0.3, 0.0]
[calibrate]
period = [2000-02-01, 2003-12-31]
[forecast]
period = [2004-01-01, 2005-12-31]
discrepancy = "seasonal"
sums = "year"
draws = 64
"""
LINE = """
[model]
kind = "python"
function = "line.py:line"
batch = 1024
[parameters]
slope = { distribution = "normal", mean = 0, sd = 10 }
[observations.y]
file = "y.csv"
error = 0.5
[calibrate]
period = [1, 10]
[forecast]
"""
DAYS = np.arange(1, 21)
Y = 2 * DAYS + 0.5 * np.random.default_rng(0).standard_normal(20)


@pytest.fixture(autouse=True)
def quick_pages(monkeypatch):
    """Figures are made but not drawn, since drawing takes longer than the studies."""
    monkeypatch.setitem(registry.KINDS, "river", "forecast_support:RiverStudy")
    monkeypatch.setattr(page, "_embed", lambda figure: "")


@pytest.fixture
def folder(tmp_path):
    true_flow().rename("flow").to_csv(tmp_path / "flow.csv")
    pd.DataFrame({"day": DAYS, "y": Y}).to_csv(tmp_path / "y.csv", index=False)
    (tmp_path / "line.py").write_text(
        "import numpy as np, xarray as xr\nDAYS = np.arange(1, 21)\n"
        "def line(slope):\n"
        "    return {'y': xr.DataArray(np.outer(slope, DAYS), {'day': DAYS}, ('run', 'day'))}\n"
    )
    return tmp_path


def run(folder, text, command="run", status=0):
    (folder / "study.toml").write_text(text)
    done = sounding(command, folder / "study.toml")
    assert done.exit_code == status, done.output
    return " ".join(done.output.split())


def summary(folder):
    return json.loads((folder / "study-results/summary.json").read_text())


def test_a_built_in_kind_keeps_the_contract_and_never_sees_the_forecast_period(folder):
    run(folder, RIVER)
    first, out = summary(folder), folder / "study-results"
    flow, scores = first["forecast"]["flow"], first["validation"]["flow"]
    assert first["calibration"]["converged"] and first["weights"]["leak0"] > 0.7
    assert flow["unit"] == "mm day-1" and flow["time"][::730] == ["2004-01-01", "2005-12-31"]
    assert {len(flow[key]) for key in ("mean", "sd", "p05", "p95", "prior_sd")} == {731}
    observed = true_flow()["2004":].values
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean((flow["mean"] - observed) ** 2)))
    assert scores["coverage90"] == np.mean((flow["p05"] <= observed) & (observed <= flow["p95"]))
    assert scores["coverage90"] == pytest.approx(0.9, abs=3 * 0.3 / np.sqrt(731 / 6))
    table = pd.read_csv(out / "forecast.csv")
    assert table["quantity"].value_counts().to_dict() == {"flow": 731, "flow_per_year": 2}
    assert sd.load(out / "results.nc")["posterior"]["kept"].dims == ("chain", "draw")

    shutil.rmtree(out)
    altered = true_flow().where(lambda flow: flow.index.year < 2004, lambda flow: 50 * flow + 7)
    altered.rename("flow").to_csv(folder / "flow.csv")
    assert "treat it as too narrow" in run(folder, RIVER)
    second = summary(folder)
    assert second.pop("validation")["flow"]["coverage90"] == 0
    assert second == {key: value for key, value in first.items() if key != "validation"}

    said = run(folder, RIVER.replace("2005-12-31", "2004-12-31").replace("0.3, 0.0", "0.3, 0.1"))
    assert "fit-1: already done" in said and "fit-2: done" in said and "forecast: done" in said


def test_a_python_model_needs_no_ensemble_and_is_redone_when_it_changes(folder):
    assert "ensemble" not in run(folder, LINE)
    found, precision = summary(folder), DAYS[:10] @ DAYS[:10] / 0.25 + 0.01
    slope, band = DAYS[:10] @ Y[:10] / 0.25 / precision, found["forecast"]["y"]
    assert band["time"] == list(range(11, 21)) and found["validation"]["y"]["count"] == 10
    np.testing.assert_allclose(band["mean"], slope * DAYS[10:], atol=0.1)
    np.testing.assert_allclose(band["sd"], np.sqrt(DAYS[10:] ** 2 / precision + 0.25), rtol=0.07)
    misfit = np.mean((Y - slope * DAYS)[:10] ** 2) / 0.25
    assert found["calibration"]["misfit"] == pytest.approx(misfit, rel=0.05)

    model = folder / "line.py"  # The change does not show at the prior's median.
    model.write_text(model.read_text().replace("outer(slope", "outer(2 * slope"))
    assert "calibrate: done" in run(folder, LINE.replace("[forecast]", ""))
    assert summary(folder)["calibration"]["parameters"]["slope"]["p50"] == pytest.approx(
        1, abs=0.03
    )
    assert not (folder / "study-results/forecast.csv").exists()


def test_a_table_is_calibrated_on_its_emulator(folder):
    x = np.linspace(0, 1, 30)
    pd.DataFrame({"x": x, "y": 10 * x, "z": x**2}).to_csv(folder / "runs.csv", index=False)
    text = (
        '[model]\nkind = "table"\nruns = "runs.csv"\n[parameters]\nx = [0, 1]\n'
        '[observations.y]\nvalue = 4.2\nerror = "5%"\n[calibrate]\n[forecast]\n'
    )
    assert "to fit: 1 of y" in run(folder, text, "check")
    run(folder, text)
    found = summary(folder)
    assert found["forecast"]["z"]["mean"] == pytest.approx([0.42**2], abs=0.004)
    assert found["forecast"]["y"]["sd"] == pytest.approx([0.21 * np.sqrt(2)], rel=0.1)
    assert "emulator" in found["budget"]["z"] and "validation" not in found
    assert "no answer" in run(folder, text.replace("4.2", "42"), status=1)
    assert summary(folder)["calibration"]["converged"] is False and "forecast" not in summary(
        folder
    )


def test_a_summary_of_the_forecast_period_is_scored_and_not_fitted(folder):
    more = (
        '[summaries.late]\noutput = "flow"\nwindow = [2005-01-01, 2005-12-31]\n'
        "[observations.late]\nvalue = 99\nerror = 0.1\n"
        '[observations.flow]\nlaw = "student"\nshape = [3, 30]\n[parameters]\nrunoff = 0.6\n'
    )
    run(folder, RIVER.replace("0.3, 0.0", "0.0") + more)
    found = summary(folder)
    assert set(found["calibration"]["parameters"]) == {
        "kept",
        "flow_error_scale",
        "flow_error_shape",
    }
    assert found["forecast"]["late"]["mean"] == pytest.approx([true_flow()["2005"].mean()], rel=0.1)
    assert found["validation"]["late"]["rmse"] > 90


@pytest.mark.parametrize("method", ["", 'method = "morris"'])
def test_a_built_in_kind_is_analysed_directly(folder, method):
    text = RIVER[: RIVER.index("[calibrate]")] + f"[sensitivity]\nsamples = 64\n{method}\n"
    said = run(folder, text + "[parameters]\nkept = [0.8, 0.801]\n")
    assert "flow depends most on runoff" in said and "emulate" not in said


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2004-01-01", "2003-12-31", "overlaps calibrate.period"),
        ("2005-12-31", "2006-12-31", "forecast.period: 2004-01-01 to 2006-12-31 is not within"),
        ("2000-02-01", "1990-02-01", "simulated times, 2000-01-01 to 2005-12-31"),
        ("2000-02-01", "2004-02-01", "calibrate.period: the period 2004-02-01 to 2003-12-31 ends"),
        ("2004-01-01, 2005-12-31", "2004, 2005", "one period has dates and the other numbers"),
        ("[calibrate]", '[calibrate]\nmethod = "smcc"', "Did you mean 'smc'"),
        ("[calibrate]", "[calibrate]\nefective = 100", "Did you mean 'effective'"),
        ("[calibrate]\nperiod = [2000-02-01, 2003-12-31]", "", "needs a calibration"),
        ("draws = 64", "[parameters]\nkep = 0.5", "Did you mean 'kept'"),
        ("draws = 64", '[observations.flow]\nlaw = "studnt"', "Did you mean 'student'"),
        ("draws = 64", "[observations.flow]\nuse = false", "no observation is there to fit"),
        ("draws = 64", "[observations.flo]\nerror = 1", "Did you mean 'flow'"),
        ("draws = 64", 'outputs = ["flo"]', "Did you mean 'flow'"),
    ],
)
def test_bad_input_is_refused_before_any_step(folder, old, new, message):
    said = run(folder, RIVER.replace(old, new), status=2)
    assert message in said and "study.toml" in said and "done" not in said


def test_a_structure_that_cannot_be_calibrated_is_left_out(folder, monkeypatch):
    def calibrate(model, *problem, **options):
        if model.leak:
            raise sd.ComputationError("It went astray.")
        return real(model, *problem, **options)

    real = choice.calibrate
    monkeypatch.setattr(choice, "calibrate", calibrate)
    assert "leak0.3 is left out: its calibration failed. It went astray." in run(folder, RIVER)
    found = summary(folder)["calibration"]
    assert found["converged"] and not found["structures"]["leak0.3"]["converged"]
    assert "no structure could be" in run(folder, RIVER.replace("0.0]", "0.1]"), status=1)


def test_an_interrupted_calibration_resumes_to_the_same_result(folder, monkeypatch):
    def save(checkpoint, *arguments, **options):
        real(checkpoint, *arguments, **options)
        saves.append(1)
        if len(saves) == stop:
            raise KeyboardInterrupt

    text = RIVER[: RIVER.index("[forecast]")].replace("0.3, 0.0", "0.0")
    real, saves, stop = Checkpoint.save, [], 0
    monkeypatch.setattr(Checkpoint, "save", save)
    run(folder, text)
    whole, count = summary(folder), len(saves)
    shutil.rmtree(folder / "study-results")
    saves, stop = [], 2
    run(folder, text, status=130)
    run(folder, text)
    assert summary(folder) == whole and len(saves) == count


def test_plain_lists_are_parted_by_position_and_odd_names_stay_text(folder):
    (folder / "line.py").write_text(
        "import numpy as np\ndef line(slope):\n"
        "    return {'y': np.outer(slope, np.arange(1, 21)), '=a/<script>': slope}\n"
    )
    text = LINE.replace('file = "y.csv"', f"value = {Y.tolist()}").replace("[1, 10]", "[0, 9]")
    run(folder, text.replace("[calibrate]", '[calibrate]\nmethod = "resampling"'))
    found, out = summary(folder), folder / "study-results"
    assert found["forecast"]["y"]["time"] == list(range(10, 20))
    misses = found["forecast"]["y"]["mean"] - Y[10:]
    assert found["validation"]["y"]["rmse"] == pytest.approx(np.sqrt(np.mean(misses**2)))
    assert "\n'=a/<script>," in (out / "forecast.csv").read_text()
    assert "<script>" not in (out / "report.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "smc", "history-matching"])
def test_a_program_is_calibrated_and_forecast(folder, method):
    (folder / "input.j2").write_text("{{ x }}\n")
    program = """awk '{ print "y,z"; print 10 * $1 "," $1 * $1 }' input.txt > output.csv"""
    script(folder / "model.exe", program)
    run(
        folder,
        '[model]\nkind = "command"\ncommand = ["./model.exe"]\noutputs = "output.csv"\n'
        'templates = { "input.txt" = "input.j2" }\n[parameters]\nx = [0, 1]\n'
        f'[observations.y]\nvalue = 4.2\nerror = 0.1\n[calibrate]\nmethod = "{method}"\n[forecast]',
    )
    found = summary(folder)
    z = found["forecast"]["z"]
    assert found["calibration"]["converged"] and z["mean"] == pytest.approx([0.42**2], abs=0.003)
    # A region is spread evenly over three errors either way, so it is √3 times as wide.
    wider = np.sqrt(3) if method == "history-matching" else 1
    assert z["sd"] == pytest.approx([wider * 2 * 0.42 * 0.01], rel=0.15)


def test_a_function_whose_first_call_is_slow_is_not_emulated(folder):
    (folder / "lazy.py").write_text(
        "import functools, time\n"
        "warm_up = functools.cache(lambda: time.sleep(0.1))\n"
        "def lazy(x):\n"
        "    warm_up()\n"
        "    return x\n"
    )
    (folder / "study.toml").write_text(
        '[model]\nkind = "python"\nfunction = "lazy.py:lazy"\n[parameters]\nx = [0, 1]\n'
        "[observations.y]\nvalue = 0.5\nerror = 0.3\n[calibrate]\neffective = 50\n"
    )
    said = []
    run_study(folder / "study.toml", say=said.append)
    assert [line.split(":")[0] for line in said] == ["trial", "calibrate"]
