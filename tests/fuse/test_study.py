import json

import numpy as np
import pandas as pd
import pytest
from fuse_support import RIVERS

import sounding as sd
from sounding.models.fuse import DEFAULT_STRUCTURES
from sounding.study.cache import cache_paths
from sounding.study.examples.fuse import write
from sounding.study.reader import read_study
from sounding.study.runner import run_study

PERIODS = "[calibrate]\nperiod = [{}, {}]\n[forecast]\nperiod = [{}, {}]\n"


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuse")
    write(folder)
    return folder


@pytest.fixture
def study(example, tmp_path):
    def read(rest="", forcing=example / "river.csv"):
        text = f"[model]\nkind = 'fuse'\nforcing = '{forcing}'\narea = 120\n{rest}"
        (tmp_path / "study.toml").write_text(text)
        return read_study(tmp_path / "study.toml")

    return read


def test_the_defaults_combine_structures_and_spare_the_warm_up(study):
    default = study(PERIODS.format("2000-01-01", "2004-12-31", "2005-01-01", "2005-12-31"))
    assert [model.decisions for model, _ in default.structures().values()] == [*DEFAULT_STRUCTURES]
    fitted = default.fitted({})["flow"].values.dropna("time")
    assert fitted["time"].values[[0, -1]].astype("M8[D]").astype(str).tolist() == [
        "2000-12-31",
        "2004-12-31",
    ]


def test_check_says_what_was_read(study):
    keys = "structures = { parent = 'arno_vic', routing = 'no_routing' }\noutputs = ['evaporation']"
    found = " ".join(study(f"{keys}\n[parameters]\nMAXWATR_1 = [50, 90]\n[calibrate]").check())
    for fact in ("2,192 steps of 24 h", "in m3/s", "Snow is left out", "10 inputs", "evaporation"):
        assert fact in found


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("structures = ['prsm']", "model.structures.0.*Did you mean 'prms'"),
        ("outputs = ['evapouration']\n[calibrate]", "Did you mean 'evaporation'"),
        ("[parameters]\ntension_share = [0, 2]", "parameters: tension_share cannot be"),
        ("[parameters]\nmelt_factor = 3\n[calibrate]", "no input 'melt_factor'"),
        (
            "structures = 230\n[calibrate]\nperiod = [1990-01-01, 1995-01-01]",
            "not within the simulated times",
        ),
    ],
)
def test_mistakes_are_explained(study, rest, message):
    with pytest.raises(sd.InputError, match=message):
        study(rest).check()


def test_no_calibration_depends_on_the_forecast_s_flows(study, example, tmp_path):
    def stored(first):
        rows = pd.read_csv(example / "river.csv")
        rows.loc[rows["date"] >= first, "flow (m3/s)"] *= 3
        rows.to_csv(tmp_path / "river.csv", index=False)
        periods = PERIODS.format("2001-01-01", "2003-12-31", "2004-01-01", "2005-12-31")
        steps = study(periods, tmp_path / "river.csv").steps(tmp_path)
        return cache_paths(steps, tmp_path)["calibrate"]

    assert stored("2006") == stored("2004-01-01") != stored("2003-12-31")


def test_a_calibration_needs_flows(study, example, tmp_path):
    pd.read_csv(example / "river.csv").iloc[:, :-1].to_csv(tmp_path / "dry.csv", index=False)
    with pytest.raises(sd.InputError, match=r"dry\.csv: has no observed flow"):
        study("[calibrate]", tmp_path / "dry.csv").steps(tmp_path)


def test_big_creek_s_false_zeros_are_neither_fitted_nor_scored(data, tmp_path):
    forcing = data / "data/hydrology" / RIVERS["big_creek"]
    early, late = ("1981-10-01", "1999-12-31"), ("2000-01-01", "2014-12-31")
    for periods, use in (((*early, *late), "held_out"), ((*late, *early), "fitted")):
        text = f"[model]\nkind = 'fuse'\nforcing = '{forcing}'\n{PERIODS.format(*periods)}"
        (tmp_path / "study.toml").write_text(text)
        study = read_study(tmp_path / "study.toml")
        used = getattr(study, use)({})["flow"].values.dropna("time")
        assert used["time"].max() == np.datetime64("2011-01-01")
        assert used.min() > 0
        assert "1,460 flows" in study.caveats({})[0]
    (tmp_path / "study.toml").write_text(text.replace("2014", "2010"))
    assert not read_study(tmp_path / "study.toml").caveats({})


@pytest.mark.slow
def test_the_demo_forecasts_a_river_whose_structure_it_lacks(example, tmp_path):
    outcome = run_study(example / "study.toml", tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["calibration"]["converged"]
    assert all(check.passed for check in outcome.checks)
    flow, scores = summary["forecast"]["flow"], summary["validation"]["flow"]
    assert (flow["unit"], flow["time"][0], len(flow["mean"])) == ("mm day-1", "2004-01-01", 731)
    assert min(flow["p05"]) >= 0
    assert scores["nse"] > 0.9
    # The noise leaves about 130 independent days, so the coverage has a standard error of 0.026.
    assert scores["coverage90"] == pytest.approx(0.9, abs=0.08)
    assert "Flow duration" in (tmp_path / "report.html").read_text()
