import json
import shutil

import numpy as np
import pandas as pd
import pytest
from tem_support import TOWERS, twin

import sounding as sd
from sounding.study.examples.tem import write
from sounding.study.reader import read_study
from sounding.study.runner import run_study

MODEL = '[model]\nkind = "tem"\nvegetation = "deciduous"\n'
ONE = MODEL + 'forcing = "tower.csv"\n'
TWO = MODEL + 'texture = 0.3\n[model.sites.a]\nforcing = "tower.csv"\n'
TWO += '[model.sites.b]\nforcing = "late.csv"\ntexture = 0.6\n'
PERIODS = "[calibrate]\nperiod = [2001-01-01, 2006-12-31]\n[forecast]\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tem")
    write(folder)
    pd.read_csv(folder / "tower.csv")[24:].to_csv(folder / "late.csv", index=False)
    return folder


@pytest.fixture
def study(folder):
    def study(text):
        (folder / "other.toml").write_text(text)
        return read_study(folder / "other.toml")

    return study


def test_two_carbon_fluxes_are_fitted_and_all_are_scored(study):
    plain = study(ONE + PERIODS)
    assert set(plain.fitted({})) == {"nee", "gpp", "et"}
    assert set(plain.held_out({})) == {"nee", "gpp", "reco", "et"}
    assert plain.simulator().climate_years == 6
    swapped = study(ONE + PERIODS + "[observations.gpp]\nuse = false\n")
    assert set(swapped.fitted({})) == {"nee", "reco", "et"}
    with pytest.raises(sd.InputError, match=r"not three measurements.*use = false"):
        study(ONE + PERIODS + "[observations.reco]\nuse = true\n").fitted({})


def test_sites_share_the_vegetation_and_keep_their_own_pools_and_years(study):
    both = study(TWO + PERIODS + "[parameters]\nrootz = [1, 2]\nrootz_b = 0.8\nkc = 400\n")
    prior, fitted = both.prior(), both.fitted({})
    assert {"cmax", "soil_carbon_0_a", "soil_carbon_0_b"} <= set(prior) and "rootz" not in prior
    assert [repr(prior[name]) for name in ("rootz_a", "rootz_b")] == ["Uniform(1, 2)", "Fixed(0.8)"]
    assert [both.simulator().defaults[f"texture_{site}"] for site in "ab"] == [0.3, 0.6]
    assert [fitted[f"et_{site}"].values.count() for site in "ab"] == [72, 48]
    assert "reco_b" not in fitted
    assert both.caveats({}) == ["24 months at b lack weather, and are given the usual."]


def test_fluxes_lost_to_gaps_are_named(study, folder):
    table = pd.read_csv(folder / "tower.csv")
    table.assign(NEE_VUT_REF_QC=0.3, LE_F_MDS_QC=0.3).to_csv(folder / "raw.csv", index=False)
    raw = MODEL + 'forcing = "raw.csv"\n'
    with pytest.raises(sd.InputError, match=r"raw.csv: no month of nee.*lower `quality`"):
        study(raw + PERIODS).fitted({})
    assert len(study(raw + "quality = 0.3\n" + PERIODS).fitted({})) == 3
    table.assign(NEE_VUT_REF_QC=0.3).to_csv(folder / "raw.csv", index=False)
    assert "no month of nee or gpp or reco is 50%" in study(raw + PERIODS).caveats({})[0]


def test_under_a_year_can_be_fitted(study):
    short = study(ONE + PERIODS.replace("2006-12-31", "2001-08-31"))
    assert len(short.runnable({}, "", emulated=False, fitting=True).time) == 12


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MODEL + PERIODS, "`forcing` is missing"),
        (ONE.replace("deciduous", "oak") + PERIODS, "model.vegetation.*conifer"),
        (ONE + "texture = 45\n" + PERIODS, "model.texture"),
        (ONE + 'outputs = ["gp"]\n' + PERIODS, "Did you mean 'gpp'"),
        (ONE + 'co2 = "file"\n' + PERIODS, "tower.csv: no column holds co2"),
        (ONE + PERIODS + "[parameters]\nCMAX = [1, 2]\n", "Did you mean 'cmax'"),
        (ONE + PERIODS + "[parameters]\nrootz = [-1, 2]\n", "parameters.rootz: must be positive"),
        (ONE + '[sensitivity]\n[region]\nforcing = "region.nc"\n', "needs a calibration"),
        (ONE + PERIODS + '[region]\nforcing = "tower.csv"\n', "not a readable NetCDF"),
    ],
)
def test_faults_are_named_before_any_work(study, folder, text, message):
    with pytest.raises(sd.InputError, match=message):
        study(text).steps(folder / "out")


@pytest.mark.slow
def test_the_demo_beats_climatology_and_adds_up(folder):
    outcome = run_study(folder / "study.toml")
    summary = json.loads((outcome.folder / "summary.json").read_text())
    assert summary["calibration"]["converged"]
    scores, months = summary["validation"], summary["forecast"]["gpp"]
    assert all(scores[n]["rmse"] < scores[n]["climatology_rmse"] for n in ("gpp", "nee", "et"))
    days = pd.DatetimeIndex(months["time"]).days_in_month
    sums = np.reshape(days * months["model_mean"], (3, 12)).sum(axis=1)
    np.testing.assert_allclose(summary["forecast"]["gpp_per_year"]["model_mean"], sums)
    # The region's 66,000 km² of forest have much the tower's weather.
    regional = np.array(summary["totals"]["gpp_per_year"]["mean"])
    np.testing.assert_allclose(regional, 66e9 * sums, rtol=0.1)
    shutil.rmtree(outcome.folder)


@pytest.mark.slow
def test_both_routes_recover_a_truth_and_agree():
    names = ["cmax", "krb", "rhq10", "soil_carbon_0", "thaw_temperature", "evaporation_scale"]
    model, prior, truth, observations = twin(0, years=4, unknowns=names)
    ensemble, adjoint = (
        sd.calibrate(model, prior, observations, method=method, seed=seed)
        for seed, method in enumerate(("smc", "variational"))
    )
    assert ensemble.converged and adjoint.converged
    one, other = (p.summary().to_dataframe().loc[names] for p in (ensemble, adjoint))
    for table in (one, other):
        assert (abs(table["mean"] - pd.Series(truth)) < 3.5 * table["sd"]).all()
    assert (abs(one["mean"] - other["mean"]) < 4 * one["sd"] * np.sqrt(2 / 400)).all()
    np.testing.assert_allclose(one["sd"], other["sd"], rtol=4 / np.sqrt(400))
    # The negative control: another truth is far outside.
    wrong = pd.Series(twin(1, years=4, unknowns=names)[2])
    assert (abs(one["mean"] - wrong) / one["sd"]).max() > 5


@pytest.mark.slow
def test_a_real_grassland_is_forecast_better_than_by_climatology(data, tmp_path):
    (tmp_path / "study.toml").write_text(
        f'[model]\nkind = "tem"\nvegetation = "grassland"\n'
        f"forcing = '{TOWERS['US-Var'].paths(data)[0]}'\n"
        "[calibrate]\nperiod = [2001-01-01, 2006-12-31]\n"
        "[forecast]\nperiod = [2007-01-01, 2009-12-31]\n"
    )
    folder = run_study(tmp_path / "study.toml").folder
    scores = json.loads((folder / "summary.json").read_text())["validation"]
    assert scores["gpp"]["rmse"] < scores["gpp"]["climatology_rmse"]
    assert scores["nee"]["rmse"] < 1.05 * scores["nee"]["climatology_rmse"]
    assert scores["gpp"]["coverage90"] >= 0.8
