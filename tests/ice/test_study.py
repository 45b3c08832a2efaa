"""The ice study through the command, as a user runs it."""

import json
import shutil

import numpy as np
import pytest
import xarray as xr
from typer.testing import CliRunner

import sounding as sd
from sounding.cli import app
from sounding.fields.optimise import Search
from sounding.study.kinds.ice import work
from sounding.study.runner import run_study

SMALL = """\
[model]
kind = "ice"
geometry = "geometry.nc"
velocity = "velocity.nc"
elements = 800
[calibrate]
[forecast]
years = 5
"""

EVERYTHING = """\
start = 2010
smb = [[2010, 0.4], [2015, 0.6]]
laws = ["weertman", "budd"]
samples = 8
[observations]
velocity = { hold_out = 0.25, block = 8e3 }
thinning = { file = "dhdt.nc", hold_out = 0.5 }
[hindcast]
thinning = "dhdt.nc"
years = 4
velocity = "annual.nc"
velocity_years = [2012]
[l_curve]
factors = [0.3, 1, 2]
[export]
[executor]
workers = 1
"""

OWN = """\
import jax.numpy as jnp

def sliding(drag, speed, pressure):
    return drag**2 * speed ** (1 / 3)

def volume(state):
    return jnp.sum(state["area"] * state["thickness"])
"""


def sounding(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def summary(folder):
    return json.loads((folder / "study-results/summary.json").read_text())


@pytest.fixture(scope="module")
def first_run(ice_example, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    shutil.copytree(ice_example, folder, dirs_exist_ok=True)
    (folder / "study.toml").write_text(SMALL)
    sounding("run", folder / "study.toml")
    return folder


@pytest.fixture
def study(first_run, tmp_path):
    """A copy of a finished study, and a function that edits it."""
    shutil.copytree(first_run, tmp_path, dirs_exist_ok=True)

    def edited(old="", new=""):
        (tmp_path / "study.toml").write_text(SMALL.replace(old, new))
        return tmp_path / "study.toml"

    return edited


def states(path):
    return [line.split()[1] for line in sounding("status", path).splitlines()]


def test_the_demo_finds_the_loss_that_a_warm_ocean_causes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "report.html" in sounding("demo")
    found = summary(tmp_path / "sounding-demo-ice")
    level = found["forecast"]["sea_level"]
    assert found["calibration"]["converged"]
    assert found["calibration"]["misfit"] == pytest.approx(1, abs=0.15)
    assert level["p05"][-1] > 0
    assert level["calibration_sd"][-1] < level["prior_sd"][-1] / 3


def test_the_outputs_keep_the_contract(first_run):
    level, volume = (
        summary(first_run)["forecast"][k] for k in ("sea_level", "volume_above_flotation")
    )
    assert (level["unit"], level["time"]) == ("mm", [0, 1, 2, 3, 4, 5])
    to_mm = 917 / 361.8e12
    np.testing.assert_allclose(
        level["mean"], (volume["mean"][0] - np.array(volume["mean"])) * to_mm
    )
    np.testing.assert_allclose(level["sd"], np.array(volume["sd"]) * to_mm)
    np.testing.assert_allclose(
        np.subtract(level["p95"], level["mean"]), 1.644854 * np.array(level["sd"]), rtol=1e-6
    )

    results = sd.load(first_run / "study-results/results.nc")
    assert results["posterior/drag"].dims == ("chain", "draw", "node")
    assert min(results["posterior/drag"].min(), results["posterior/stiffness"].min()) > 0
    assert results["calibration/topology"].attrs["cf_role"] == "mesh_topology"
    assert results["calibration/drag_sd"].attrs["location"] == "node"
    assert results["forecast/sea_level/drag_sensitivity"].dims == ("map_time", "node")

    page = (first_run / "study-results/report.html").read_text("utf-8")
    assert "The climate is idealised" in page
    assert page.count('src="data:image/png') == page.count("src=") == 10
    budget = level["variance"]
    assert {"drag", "stiffness", "bed and thickness", "melt", "surface mass balance"} < {*budget}
    np.testing.assert_allclose(np.sum([*budget.values()], axis=0), np.square(level["sd"]))


def test_only_what_a_change_affects_is_redone(study, tmp_path):
    assert states(study()) == ["done"] * 4
    assert states(study("years = 5", "years = 6")) == ["done", "done", "done", "to"]
    assert states(study("[calibrate]", "[calibrate]\ndraws = 5")) == ["done", "done", "to", "done"]
    assert states(study("elements = 800", 'elements = 800\nsliding = "budd"')) == [
        "done",
        "to",
        "to",
        "to",
    ]
    velocity = xr.load_dataset(tmp_path / "velocity.nc")
    velocity.assign(vx=velocity["vx"] + 1).to_netcdf(tmp_path / "velocity.nc")
    assert states(study()) == ["to"] * 4


def test_a_run_killed_in_its_forecast_resumes_to_the_same_result(study, first_run, tmp_path):
    next((tmp_path / "study-results/cache").glob("forecast-*")).unlink()
    assert "calibrate: already done" in sounding("run", study())
    assert summary(tmp_path) == summary(first_run)


def test_a_killed_search_goes_on_from_where_it_was(study, first_run, tmp_path, monkeypatch):
    advance, calls = Search.advance, []

    def fatal(search):
        calls.append(search.fit.latent)
        if len(calls) == 6:
            raise KeyboardInterrupt
        return advance(search)

    monkeypatch.setattr(work, "SAVE_EVERY", 0)
    monkeypatch.setattr(Search, "advance", fatal)
    next((tmp_path / "study-results/cache").glob("calibrate-*")).unlink()
    path = study("[forecast]\nyears = 5", "")
    with pytest.raises(KeyboardInterrupt):
        run_study(path)
    sounding("run", path)
    np.testing.assert_array_equal(calls[6], calls[5])
    assert not list(tmp_path.glob("study-results/cache/unfinished-*"))


@pytest.mark.slow
def test_a_study_with_every_table(study, tmp_path):
    bed, velocity = (xr.load_dataset(tmp_path / f"{k}.nc") for k in ("geometry", "velocity"))
    xr.full_like(bed["bed"], -0.3).assign_attrs(units="m/yr").to_netcdf(tmp_path / "dhdt.nc")
    velocity.expand_dims(year=[2011, 2012]).to_netcdf(tmp_path / "annual.nc")
    bed.assign(errbed=xr.full_like(bed["bed"], 20)).to_netcdf(tmp_path / "geometry.nc")
    tables = "[forecast]\nyears = 5\n"
    sounding("run", study(tables, f'errors = "correlated"\n{tables}{EVERYTHING}'))
    found, out = summary(tmp_path), tmp_path / "study-results"
    assert {*found["validation"]} == {"velocity", "thinning", "velocity_2012"}
    assert 0.8 < found["validation"]["velocity"]["coverage90"] < 0.97
    assert found["forecast"]["sea_level"]["variance"]["sliding law"][-1] > 0
    assert np.all(np.diff(found["l_curve"]["misfit"]) < 0)
    assert "those in geometry.nc" in (out / "report.html").read_text("utf-8")
    assert {"drag_sd", "sea_level_measurement_worth"} < {*xr.load_dataset(out / "fields.nc")}


def test_a_users_own_law_quantity_and_map(study, first_run, tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    bed = xr.load_dataset(tmp_path / "geometry.nc")["bed"]
    xr.full_like(bed, 0.4 * 917).assign_attrs(units="kg m-2 yr-1").rename("smb").to_netcdf(
        tmp_path / "smb.nc"
    )
    path = study("elements = 800", 'elements = 800\nsliding = "own.py:sliding"')
    extra = 'smb = "smb.nc"\nquantities.volume = { function = "own.py:volume", unit = "m3" }\n'
    path.write_text(path.read_text() + extra)
    sounding("run", path)
    found, built_in = summary(tmp_path)["forecast"], summary(first_run)["forecast"]
    np.testing.assert_allclose(found["sea_level"]["mean"], built_in["sea_level"]["mean"], rtol=0.02)
    glacier = sd.load(tmp_path / "study-results/results.nc")["glacier"].to_dataset()
    volume = sd.Mesh.from_dataset(glacier).areas @ glacier["thickness"].values
    assert found["volume"]["mean"][0] == pytest.approx(volume)
    (tmp_path / "own.py").write_text(OWN.replace("1 / 3", "1 / 5"))
    assert states(path) == ["done", "to", "to", "to"]


def test_a_search_that_stops_short_is_refused(study, tmp_path):
    output = sounding("run", study("[calibrate]", "[calibrate]\niterations = 1"), status=1)
    assert "Newton decrement" in output
    assert summary(tmp_path)["calibration"]["converged"] is False
    assert "forecast" not in summary(tmp_path)


def test_check_tries_the_model_and_lists_the_steps(study):
    output = sounding("check", study())
    assert all(word in output for word in ("triangles", "top speed", "idealised", "forecast"))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("elements", "elemnts", ["study.toml", "elemnts", "Did you mean 'elements'"]),
        ("[calibrate]", "[calibrat]", ["Did you mean 'calibrate'"]),
        ("[calibrate]", "", ["Add a [calibrate]"]),
        ("years = 5", "years = -5", ["forecast.years", "greater than 0"]),
        ("years = 5", "", ["forecast.years", "missing"]),
        ("years = 5", "years = 5\nmaps_at = [9]", ["maps_at", "up to 5"]),
        ("years = 5", "years = 5\ntime_step = 1e-9", ["time_step", "Lengthen"]),
        ("years = 5", 'years = 5\nsmb = "lost.nc"', ["forecast.smb", "lost.nc"]),
        ("years = 5", "years = 5\nmelt = 1\ndeep_melt = 2", ["melt replaces"]),
        ("years = 5", "years = 5\nsamples = 3", ["samples", "8 to"]),
        ("years = 5", "years = 5\nerrors.melt = 30", ["errors.melt", "1"]),
        ("years = 5", 'years = 5\nlaws = ["bud"]', ["laws", "Did you mean 'budd'"]),
        ("years = 5", "years = 5\nsmb = [[2010, 1], [2020, 2]]", ["smb", "`start`"]),
        ("years = 5", "years = 5\n[hindcast]\nthinning = 'geometry.nc'", ["hindcast's years"]),
        ("years = 5", "years = 5\n[export]\nspacing = 0.5", ["spacing", "metres"]),
        ("elements = 800", "elements = 900000000", ["elements", "GB", "at most"]),
        ("elements = 800", "region = [0, 1, 2]", ["model.region", "four numbers"]),
        ("years = 5", "years = 5\nsmb = 400", ["study.toml", "smb", "m of ice a year"]),
        ("[calibrate]", "[calibrate]\ndrag.length = 3", ["drag.length", "in metres"]),
        ("[calibrate]", "[calibrate]\nstiffness.hardness = 2e8", ["hardness", "Pa yr"]),
        ("elements = 800", 'sliding = "bud"', ["model.sliding", "Did you mean 'budd'"]),
        ('"velocity.nc"', '"geometry.nc"', ["geometry.nc", "vx", "thickness"]),
        ('"velocity.nc"', '"lost.nc"', ["model.velocity", "lost.nc"]),
    ],
)
def test_bad_input_gets_one_message(study, old, new, words):
    output = sounding("check", study(old, new), status=2)
    assert output.count("Error:") == 1
    assert all(word in output for word in words), output


def real_study(data, folder, site, rest):
    files = "".join(f"{k} = '{data}/data/ice/{site}_{k}.nc'\n" for k in ("geometry", "velocity"))
    (folder / "study.toml").write_text(f"[model]\nkind = 'ice'\n{files}{rest}")
    sounding("run", folder / "study.toml")
    return summary(folder)


@pytest.mark.slow
def test_amundsen_fits_and_loses_ice_at_about_the_observed_rate(data, tmp_path):
    forecast = f"[forecast]\nyears = 10\nsmb = '{data}/data/ice/amundsen_forcing.nc'"
    found = real_study(data, tmp_path, "amundsen", f"[calibrate]\n{forecast}")
    assert found["calibration"]["converged"] and found["calibration"]["misfit"] < 1.5
    gigatonnes_a_year = found["forecast"]["sea_level"]["mean"][-1] * 361.8 / 10
    assert 57 / 2 < gigatonnes_a_year < 57 * 2


@pytest.mark.slow
def test_larsen_c_calibrates_with_no_stated_errors(data, tmp_path):
    found = real_study(
        data, tmp_path, "larsenc", "elements = 8000\n[calibrate]\n[forecast]\nyears = 5"
    )
    assert found["calibration"]["converged"]
    assert not any(found["forecast"]["sea_level"]["mean"])
    fit = sd.load(tmp_path / "study-results/results.nc")["calibration"]
    assert (fit["modelled"] - fit["observed"]).std() < 0.03 * fit["observed"].std()
