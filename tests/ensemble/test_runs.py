"""Runs as tables, files and figures."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import sounding as sd
from sounding.ensemble import figures
from sounding.ensemble.diagnosis import failing_region
from sounding.report.ensemble import ensemble_report

PRIOR = sd.Prior(
    a=sd.Uniform(0, 1), n=sd.Integer(1, 3), soil=sd.Categorical(["=clay", "NA"]), g=9.8
)


def model(a, n, soil, g):
    if a > 0.8:
        raise ValueError("too steep")
    return {"y": a * n, "flow": pd.Series([a, g], pd.date_range("2001-01-01", periods=2))}


def test_a_table_is_matched_by_name_in_any_order(tmp_path):
    runs = sd.evaluate(model, PRIOR.design(20))
    (tmp_path / "a.csv").write_text(runs.to_csv())
    cells = pd.read_csv(tmp_path / "a.csv", dtype=str).drop(columns="g").rename(columns={"a": "A"})
    cells.sample(frac=1, random_state=0).iloc[:, ::-1].to_csv(tmp_path / "b.csv", sep=";")
    expected = runs.select(np.argsort(runs.inputs["a"].values))
    for name in ("a.csv", "b.csv"):
        found = sd.Runs.from_table(tmp_path / name, PRIOR)
        xr.testing.assert_identical(found.inputs, expected.inputs)
        xr.testing.assert_identical(found.outputs, expected.outputs)
        assert found.status.tolist() == expected.status.tolist()


def test_a_row_without_a_number_is_a_failed_run(tmp_path):
    (tmp_path / "t.csv").write_text(
        "run,x,y,z\n1,0.1,1,5\n2,0.2,*****,6\n3,0.3,-9999,7\n4,0.4,2,\n"
    )
    runs = sd.Runs.from_table(tmp_path / "t.csv", sd.Prior(x=sd.Uniform(0, 1)))
    assert runs.ok.tolist() == [True, False, False, False] and list(runs.outputs) == ["y", "z"]
    assert runs.status[1] == "output 'y' is '*****', not a number"
    assert runs.outputs.to_dataarray()[:, 1:].isnull().all()


def test_a_crash_among_decimal_commas_fails_only_its_own_row(tmp_path):
    (tmp_path / "t.csv").write_text("x;y\n0,1;1,5\n0,2;crashed\n")
    runs = sd.Runs.from_table(tmp_path / "t.csv", sd.Prior(x=sd.Uniform(0, 1)))
    np.testing.assert_array_equal(runs.outputs["y"], [1.5, np.nan])


def test_a_run_outside_the_prior_is_refused(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n0.5,1\n1.5,2\n")
    with pytest.raises(
        sd.InputError, match=r"line 3, column 'x': 1.5 lies outside Uniform\(0, 1\)"
    ):
        sd.Runs.from_table(tmp_path / "t.csv", sd.Prior(x=sd.Uniform(0, 1)))


def test_any_name_survives_saving(tmp_path):
    names = ["q (m3/s)", "=1+1", "<script>", "quoted_x", "höhe ", "x"]
    runs = sd.evaluate(
        lambda **inputs: dict.fromkeys(names, inputs["x"]), {name: [1.0] for name in names}
    )
    runs.save(tmp_path / "runs.nc")
    loaded = sd.Runs.load(tmp_path / "runs.nc")
    xr.testing.assert_identical(loaded.outputs, runs.outputs)
    assert loaded.to_csv() == runs.to_csv() and "x_output" in runs.to_dataframe()


def test_a_summary_that_is_not_finite_fails_its_run():
    runs = sd.evaluate(lambda x: [x, x], {"x": [1.0, 2.0]})
    runs = runs.summarise(odd=sd.Summary("y", lambda y: np.inf if y[0] == 1 else 0))
    assert runs.status.tolist() == ["summary 'odd' is not finite", "ok"]
    assert runs.outputs["y"][0].isnull().all()


def test_a_corner_of_failures_is_found_and_scattered_ones_are_not():
    design = sd.Prior(**{name: sd.Uniform(0, 1) for name in "abc"}).design(200)
    corner = sd.evaluate(lambda a, b, c: np.nan if a > 0.7 and c < 0.33 else b, design)
    conditions, inside = failing_region(corner)
    assert sorted(condition[:3] for condition in conditions) == ["a ≥", "c ≤"]
    np.testing.assert_array_equal(inside, ~corner.ok)
    rng = np.random.default_rng(0)
    scattered = (
        sd.evaluate(lambda **_: np.nan if rng.random() < 0.1 else 1, design) for _ in range(40)
    )
    # At a false-alarm rate of 1 %, four or more of forty would happen once in 1,400 times.
    assert sum(bool(failing_region(runs)[0]) for runs in scattered) < 4


def test_figures_show_every_run_with_categories_as_labels():
    runs = sd.evaluate(model, PRIOR.design(20))
    good, failed = runs.plot_design().axes[0].collections
    assert (len(good.get_offsets()), len(failed.get_offsets())) == (16, 4)
    labels = [label.get_text() for label in runs.plot().axes[-1].get_xticklabels()]
    assert labels == ["=clay", "NA"]


def test_of_many_inputs_the_design_shows_those_behind_the_failures():
    idle = {f"x{number}": sd.Uniform(0, 1) for number in range(12)}
    design = sd.Prior(**idle, soil=sd.Categorical("abc")).design(100)
    runs = sd.evaluate(lambda soil, **_: np.nan if soil == "b" else 1, design)
    assert "soil" in {axis.get_ylabel() for axis in runs.plot_design().axes}


def test_an_exit_status_of_0_is_good_among_reasons(tmp_path):
    (tmp_path / "t.csv").write_text("x,y,status\n0.1,1,0\n0.2,,crashed\n")
    runs = sd.Runs.from_table(tmp_path / "t.csv", sd.Prior(x=sd.Uniform(0, 1)))
    assert runs.status.tolist() == ["ok", "crashed"]


def test_no_column_replaces_another():
    runs = sd.evaluate(lambda x: {"x": 1, "x_output": 2, "status": 3}, {"x": [0]})
    assert runs.to_dataframe().iloc[0].tolist() == [0, 1, 2, 3, "ok"]


@pytest.mark.parametrize(("labels", "at"), [(["A", "B"], ["B"]), ([1.0, 2.0], [2.0, 900.0])])
def test_a_series_shows_the_observations_that_it_reaches(labels, at):
    runs = sd.evaluate(lambda x: pd.Series([x, x], labels), {"x": [1.0, 2.0]})
    seen = sd.Observed(pd.Series([3.0, 900.0][: len(at)], at), 0.1)
    [axis] = figures.series(runs, "y", seen).axes
    assert 3.2 < axis.get_ylim()[1] < 4 and axis.get_xlim()[1] < 3


def test_the_answer_is_about_an_output_that_varies():
    def answer(xs):
        runs = sd.evaluate(lambda x: {"steps": 10, "y": x}, {"x": xs})
        return ensemble_report(runs, sd.Observations(), None, "").answer

    assert "y lies between 5 and 95" in answer(range(101))
    assert "no output, or mean of one, differs" in answer([1, 1])
