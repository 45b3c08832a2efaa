import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import sounding as sd
from sounding.cli import app
from sounding.models.soil_moisture import WaterBalance, default_prior, read_station
from sounding.study.examples.soil_moisture import generated, write

EVERY_TERM = WaterBalance(forcing=xr.Dataset(generated(2)), outputs=tuple(WaterBalance.units))
LOSSES = ["canopy_evapotranspiration", "soil_evaporation", "interception", "runoff", "drainage"]


@given(st.integers(0, 10_000))
def test_water_is_conserved_and_nothing_is_negative(seed):
    inputs = {name: draws[0] for name, draws in default_prior().sample(1, seed).items()}
    run = EVERY_TERM(**inputs).to_dataframe()
    first = inputs["initial_wetness"] * inputs["depth"] * inputs["pore_space"]
    gained = (EVERY_TERM.forcing["precipitation"].values - run[LOSSES].sum(axis=1)).cumsum()
    np.testing.assert_allclose(run["water"] + run["snow"], first + gained, atol=1e-9)
    assert run.min().min() > -1e-12 and run["snow"].max() > 0
    assert run["soil_moisture"].max() <= inputs["driest"] + inputs["pore_space"] + 1e-12


def test_steady_rain_in_the_dark_is_balanced_by_drainage():
    steady = 0 * EVERY_TERM.forcing.assign(precipitation=EVERY_TERM.forcing["shortwave"]) + 5
    run = replace(EVERY_TERM, forcing=steady.assign(shortwave=0 * steady["shortwave"]))()
    wetness = (0.9 * 5 / 20) ** (1 / 7)  # After the day's rain, and before it drains.
    assert float(run["soil_moisture"][-1]) == pytest.approx(0.08 + 0.35 * wetness - 4.5 / 300)


def test_gaps_in_the_weather_are_refused_or_counted(tmp_path):
    table = generated(2)
    table.iloc[[0, 40, 41], 1] = np.nan
    table.to_csv(tmp_path / "gaps.csv")
    with pytest.raises(
        sd.InputError, match=r"gaps\.csv.*2015-02-10.*precipitation is missing on 2"
    ):
        read_station(tmp_path / "gaps.csv")
    station = read_station(tmp_path / "gaps.csv", gaps="climatology")
    assert station.filled == 2 and station.forcing.sizes["time"] == len(table) - 1
    np.testing.assert_allclose(station.moisture, table["soil_moisture"][1:])


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)))


def edit(folder, old, new):
    text = (folder / "study.toml").read_text()
    assert old in text
    (folder / "study.toml").write_text(text.replace(old, new))


def run(folder):
    done = command("run", folder / "study.toml")
    assert done.exit_code == 0, done.output
    return json.loads((folder / "study-results" / "summary.json").read_text()), done.output


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("soil")
    write(folder)
    return folder, run(folder)[0]


def test_the_demo_keeps_the_contract_and_beats_every_baseline(demo):
    folder, summary = demo
    band, scores = summary["forecast"]["soil_moisture"], summary["validation"]["soil_moisture"]
    assert summary["calibration"]["converged"] and band["unit"] == "m3 m-3"
    assert (band["time"][0], band["time"][-1]) == ("2019-01-01", "2020-12-31")
    assert 0.8 < scores["coverage90"] < 0.97
    raw = pd.read_csv(folder / "station.csv", index_col=0).iloc[:, -1]
    errors = {name: row["rmse"] for name, row in summary["comparison"]["soil_moisture"].items()}
    predicted = {"hybrid": band["mean"], "persistence": raw.ffill().shift(7)["2019":]}
    for name, series in predicted.items():
        assert errors[name] == pytest.approx(np.sqrt(((raw["2019":] - series) ** 2).mean()))
    assert len(errors) == 6 and errors["hybrid"] == min(errors.values()) == scores["rmse"]
    page = (folder / "study-results" / "report.html").read_text("utf-8")
    for words in ("hindcast at a lead of 7 days", "without physics", "persistence", "climatology"):
        assert words in page
    assert sd.Hybrid.load(folder / "study-results" / "results.nc").lead == 7


def test_later_observations_in_the_file_change_no_earlier_hindcast(demo, tmp_path):
    shutil.copytree(demo[0], tmp_path, dirs_exist_ok=True)
    table = pd.read_csv(tmp_path / "station.csv", index_col=0)
    table.loc["2020-01-01":, table.columns[-1]] += 0.1
    table.to_csv(tmp_path / "station.csv")
    summary, said = run(tmp_path)
    assert "train: already done" in said
    before, after = (s["forecast"]["soil_moisture"]["mean"] for s in (demo[1], summary))
    assert np.flatnonzero(np.not_equal(before, after))[0] == 365 + 7


@pytest.mark.slow
def test_two_sites_run_freely_on_one_network(demo, tmp_path):
    shutil.copytree(demo[0], tmp_path, dirs_exist_ok=True)
    generated(seed=1).to_csv(tmp_path / "meadow.csv")
    edit(tmp_path, "lead = 7", 'lead = "free"\n[sites.meadow]\nforcing = "meadow.csv"')
    summary, said = run(tmp_path)
    assert "calibrate: already done" in said and "site-meadow: done" in said
    for name in ("soil_moisture", "soil_moisture_meadow"):
        assert summary["comparison"][name]["process_model"]["high"] < 1
        assert "decaying_residual" not in summary["comparison"][name]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("lead = 7", "lead = 0", "forecast.lead: 0 is not a lead"),
        ("lead = 7", "lead = 2000", "shorter lead"),
        ("lead = 7", "laed = 7", "Did you mean 'lead'"),
        ("lead = 7", "[network]\nwidth = 0", "width = 0"),
        ("2018-12-31", "2015-02-01", "too few"),
        ("2018-12-31", "2019-06-01", "overlaps"),
        ("2020-12-31", "2022-12-31", "not within"),
        ("period =", "# period =", "no days are held out"),
        ("lead = 7", '[sites.b]\nforcing = "station.csv"\nstatic = { silt = 1 }', "same"),
        ("# columns", "columns", "SWC_F_MDS_2"),
    ],
)
def test_a_bad_study_is_refused_before_any_work(tmp_path, old, new, message):
    write(tmp_path)
    edit(tmp_path, old, new)
    done = command("run", tmp_path / "study.toml")
    assert done.exit_code == 2 and message in done.output and "done in" not in done.output


@pytest.mark.slow
@pytest.mark.parametrize(("site", "first"), [("US-MMS", 1999), ("US-Var", 2001)])
def test_at_real_towers_it_beats_the_baselines_a_week_ahead(data, tmp_path, site, first):
    forcing = next(data.glob(f"data/flux/*{site}*_DD_*"))
    (tmp_path / "study.toml").write_text(
        f"[model]\nkind = 'soil-moisture'\nforcing = '{forcing}'\n"
        f"[calibrate]\nperiod = [{first}-01-01, 2009-12-31]\n"
        "[forecast]\nperiod = [2010-01-01, 2014-12-31]\nlead = 7\n"
    )
    summary, _ = run(tmp_path)
    scores = summary["comparison"]["soil_moisture"]
    assert scores["persistence"]["ratio"] < 1
    assert 0.8 < summary["validation"]["soil_moisture"]["coverage90"] < 0.97
    if site == "US-Var" and scores["decaying_residual"]["ratio"] >= 1:
        pytest.xfail("the decaying residual is about 1 % better here, as the docs say")
    assert scores["decaying_residual"]["ratio"] < 1
