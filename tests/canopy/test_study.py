"""The example, as `sounding init canopy` writes it."""

import json

import pytest
from canopy_indices import brute_force, compared

import sounding as sd
from sounding.models.canopy import published_prior
from sounding.study.examples.canopy import write
from sounding.study.reader import read_study
from sounding.study.runner import run_study


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    write(folder := tmp_path_factory.mktemp("canopy"))
    return folder


def summary_of(path):
    outcome = run_study(path)
    assert all(check.passed for check in outcome.checks)
    return json.loads((outcome.folder / "summary.json").read_text())


def test_the_example_spells_out_the_defaults(example):
    assert repr(read_study(example / "study.toml").prior()) == repr(published_prior())


def test_parameters_replace_only_what_they_name(tmp_path):
    (tmp_path / "study.toml").write_text('[model]\nkind = "canopy"\n[parameters]\nlai = [1, 2]')
    prior = read_study(tmp_path / "study.toml").prior()
    assert repr(prior) == repr(published_prior(lai=sd.Uniform(1, 2)))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('leaf_angles = "planofile"', "mean 'planophile'"),
        ('bands = ["B4"]', "mean 'B04'|choices are"),
        ("sun_zenith = 90", "below 90"),
        ("[retreive]", "mean 'retrieve'"),
        ("[parameters]\nsoil = [0, 3]", "soil reaches 3"),
    ],
)
def test_bad_studies_are_explained(tmp_path, text, words):
    (tmp_path / "study.toml").write_text(f'[model]\nkind = "canopy"\n{text}')
    with pytest.raises(sd.InputError, match=rf"study\.toml.*({words})"):
        read_study(tmp_path / "study.toml").check()


def test_the_example_retrieves_its_plots(example):
    scores = summary_of(example / "retrieve.toml")["validation"]["lai"]
    assert scores["nse"] > 0.5
    assert scores["coverage90"] > 0.81  # Three standard errors below 0.9.
    assert len(sd.read_table(example / "retrieve-results" / "lai.csv")) == scores["count"]


@pytest.fixture(scope="module")
def against_brute_force(example):
    return compared(summary_of(example / "study.toml")["sensitivity"], brute_force())


@pytest.mark.slow
def test_the_demos_indices_are_right_to_a_hundredth(against_brute_force):
    assert against_brute_force[1] < 0.01


@pytest.mark.slow
def test_the_demos_intervals_hold_brute_force(against_brute_force):
    assert against_brute_force[0] >= 0.9
