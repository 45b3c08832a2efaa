import os
import signal

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import sounding as sd
from sounding.ensemble.fingerprint import fingerprint


def at_top_level(x):
    return 2 * x


def test_a_function_of_a_module_loaded_by_path_reaches_the_workers(tmp_path):
    assert sd.run(at_top_level, {"x": [1.5]}, store=tmp_path).outputs["y"].item() == 3


def test_scalars_series_and_grids_keep_their_labels(tmp_path):
    days = pd.date_range("2001-01-01", periods=3)

    def model(k, soil, n):
        assert (type(k), type(soil), type(n)) == (float, str, int)
        grid = xr.DataArray(
            [[k, np.nan], [n, 0]], {"y": [5, 6], "x": [0.5, 1.5]}, attrs={"units": "m"}
        )
        weekly = pd.Series([k], pd.DatetimeIndex(["2001-01-07"]))
        return {
            "wet": soil == "clay",
            "flow": pd.Series(k * np.arange(3), days),
            "head": grid,
            "weekly": weekly,
        }

    prior = sd.Prior(
        k=sd.Uniform(1, 2, unit="m/s"), soil=sd.Categorical(["clay", "sand"]), n=sd.Integer(1, 9)
    )
    design = prior.design(6)
    runs = sd.run(model, design, store=tmp_path, executor=1)
    assert runs.ok.all() and runs.inputs["k"].attrs["units"] == "m/s"
    np.testing.assert_array_equal(runs.outputs["wet"], design["soil"] == "clay")
    np.testing.assert_array_equal(runs.outputs["flow"].sel(time="2001-01-03"), 2 * design["k"])
    np.testing.assert_array_equal(runs.outputs["head"].sel(y=6, x=0.5), design["n"])
    assert runs.outputs["head"].attrs["units"] == "m" and runs.outputs["weekly"].shape == (6, 1)
    xr.testing.assert_identical(sd.evaluate(model, design).outputs, runs.outputs)


@pytest.mark.parametrize(
    ("good", "bad", "reason"),
    [
        (1.0, np.nan, "not finite"),
        (1.0, -np.inf, "not finite"),
        (1.0, None, "not real numbers"),
        (1.0, "1.5", "not real numbers"),
        (1.0, 1j, "not real numbers"),
        ([1, 2], [1, np.nan], "not finite"),
        ([1, 2], np.ma.array([1, 2], mask=[0, 1]), "not finite"),
        ([1, 2], [1], "shorter than in other runs"),
        ({"y": 1, "z": 2}, {"y": 1}, "'z' is missing"),
        ([[1, np.nan], [1, 1]], [[1, np.nan], [np.nan, 1]], "missing where other runs have values"),
        ([[1, 1]], [[np.nan, np.nan]], "not finite"),
    ],
)
def test_a_bad_output_fails_its_run_and_leaves_no_number(good, bad, reason):
    runs = sd.evaluate(lambda x: bad if x else good, {"x": [1, 0, 1]})
    assert runs.ok.tolist() == [False, True, False] and reason in runs.status[0]
    assert runs.outputs["y"][0].isnull().all()


def test_a_crash_or_a_hang_fails_only_its_own_run(tmp_path):
    def model(x):
        print("at", x)
        if x == 40:
            os.kill(os.getpid(), signal.SIGABRT)
        if x == 41:
            raise SystemExit(4)
        while x == -1:
            pass
        return x

    runs = sd.run(model, {"x": range(60)}, store=tmp_path, executor=1)
    assert np.flatnonzero(~runs.ok).tolist() == [40, 41]
    assert "signal 6" in runs.status[40] and runs.records["log"][41].item().startswith("at 41")
    hung = sd.run(model, {"x": [-1, 1]}, store=tmp_path, time_limit=0.2)
    assert hung.status.tolist() == ["over the time limit of 0.2 s", "ok"]


MODEL = """
import numpy as np, helper
OFFSET = float(open("offset.txt").read())
def f(x):
    with open("scratch.txt", "w") as scratch:
        scratch.write(str(np.random.rand()))
    open("scratch.txt").read()
    open("calls", "a").write(".")
    return 1 * x + helper.term() + OFFSET + float(np.loadtxt("forcing.txt"))
"""


def test_edits_to_a_function_its_helpers_or_unlisted_data_are_noticed(tmp_path):
    texts = {
        "model.py": MODEL,
        "helper.py": "term = lambda: 10",
        "offset.txt": "100",
        "forcing.txt": "1000",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)

    def result():
        model = sd.Function("model.py:f", folder=tmp_path)
        return sd.run(model, {"x": [1]}, store=tmp_path / "store").outputs["y"].item()

    assert result() == result() == 1111 and (tmp_path / "calls").read_text() == "."
    edits = [
        ("model.py", "1 * x", "2 * x", 1112),
        ("helper.py", "10", "10 + 10", 1122),
        ("offset.txt", "1", "2", 1222),
        ("forcing.txt", "1", "2", 2222),
    ]
    for name, old, new, expected in edits:
        (tmp_path / name).write_text(texts[name].replace(old, new))
        assert result() == expected


def test_a_worker_that_starts_after_an_edit_refuses_to_run(tmp_path):
    (tmp_path / "model.py").write_text("""
import os
def f(x):
    open(__file__, "w").write("f = lambda x: 2")
    os._exit(1)
""")
    model = sd.Function("model.py:f", folder=tmp_path)
    with pytest.raises(sd.InputError, match=r"model\.py: changed while"):
        sd.run(model, {"x": [1, 2]}, store=tmp_path / "store", executor=1)


SCRIPT = """
import functools, numpy as np, pandas as pd
RAIN, TABLE, UNUSED = np.array([1.5]), pd.DataFrame({"a": [2.5]}), 3.5
@functools.cache
def helper(k=4.5): return 5.5 if k in {"p", "q", "r"} else helper("p")
class Lake:
    depth = 6.5
    def __init__(self): self.area = 7.5
    @property
    def volume(self): return 8.5 * self.depth
def make(scale): return lambda x: scale * Lake().volume + helper() + RAIN + TABLE.a
model = functools.partial(make(9.5), x=0.5)
"""


def test_a_script_is_known_by_what_its_function_reaches(tmp_path):
    def digest(source):
        names = {"__name__": "__main__"}
        exec(source, names)
        return fingerprint(names["model"], tmp_path)

    assert digest(SCRIPT) == digest("# A comment.\n" + SCRIPT) == digest(SCRIPT.replace("3.5", "0"))
    edited = {digest(SCRIPT.replace(f"{digit}.5", "11")) for digit in "012456789"}
    assert len(edited - {digest(SCRIPT)}) == 9


def test_a_batch_is_split_around_a_run_that_raises(tmp_path):
    def model(x):
        if (x == 5).any():
            raise ValueError("five")
        return {"y": np.where(x == 9, np.nan, x), "both": np.column_stack([x, -x])}

    runs = sd.run(sd.Function(model, batch=8), {"x": range(20)}, store=tmp_path, executor=2)
    assert np.flatnonzero(~runs.ok).tolist() == [5, 9]
    assert runs.outputs["both"][19].values.tolist() == [19, -19]


def test_jax_runs_in_double_precision_and_has_exact_derivatives(tmp_path):
    import jax
    import jax.numpy as jnp

    model = sd.JaxFunction(
        lambda a, n: {"y": jnp.sin(a) * n, "powers": a ** jnp.arange(1, 4)}, batch=16
    )
    design = sd.Prior(a=sd.Uniform(0, 1), n=sd.Integer(1, 3)).design(20)
    runs = sd.run(model, design, store=tmp_path, executor=1)
    np.testing.assert_allclose(runs.outputs["y"], np.sin(design["a"]) * design["n"], rtol=1e-14)
    xr.testing.assert_identical(sd.evaluate(model, design).outputs, runs.outputs)
    at = {"a": 0.3, "n": 2}
    np.testing.assert_allclose(model.jvp(at, {"a": 1})["powers"], [1, 0.6, 0.27], rtol=1e-14)
    assert model.vjp(at, {"y": 1, "powers": [0, 1, 0]}) == {
        "a": pytest.approx(2 * np.cos(0.3) + 0.6, rel=1e-14)
    }
    assert not jax.config.jax_enable_x64


def test_evaluation_in_workers_equals_evaluation_here():
    class Square(sd.Simulator):
        def __call__(self, x):
            return xr.Dataset({"y": x**2})

    design = {"x": np.linspace(0, 1, 100)}
    xr.testing.assert_identical(
        sd.evaluate(Square(), design, executor=2).outputs, sd.evaluate(Square(), design).outputs
    )


@pytest.mark.parametrize(
    ("model", "design", "message"),
    [
        (lambda depht: 1, {"depth": [1]}, "cannot take these inputs"),
        (lambda x: 1, {"x": [np.nan]}, "has a gap"),
        (lambda x, y: 1, {"x": [1], "y": [1, 2]}, "do not form a table"),
        (lambda x: 1, np.ones((2, 1)), "does not name its inputs"),
        (lambda x: np.zeros(100_000), {"x": range(20_000)}, "Select fewer outputs"),
    ],
)
def test_bad_requests_are_refused(tmp_path, model, design, message):
    with pytest.raises(sd.InputError, match=message):
        sd.run(model, design, store=tmp_path, executor=1)


def test_forcing_that_is_dated_in_the_future_is_still_watched(tmp_path):
    forcing = tmp_path / "forcing.txt"
    model = sd.Function(lambda x: float(forcing.read_text()), folder=tmp_path)
    for value in (1, 2):
        forcing.write_text(str(value))
        os.utime(forcing, (4e9, 4e9))
        assert sd.run(model, {"x": [0]}, store=tmp_path / "store").outputs["y"].item() == value


def test_unlisted_forcing_that_is_edited_midway_stops_the_ensemble(tmp_path):
    forcing = tmp_path / "forcing.txt"
    forcing.write_text("1")

    def model(x):
        if x == 2 and not (tmp_path / "edited").exists():
            (tmp_path / "edited").touch()
            forcing.write_text("22")
        return float(forcing.read_text())

    def run():
        return sd.run(model, {"x": [1, 2, 3]}, store=tmp_path / "store", executor=1)

    with pytest.raises(sd.InputError, match=r"forcing\.txt: changed while"):
        run()
    forcing.write_text("1")
    assert run().outputs["y"].values.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("odd", "reason"),
    [({"y": [1, 2, 2]}, "'y' is longer"), ({"y": [1, 2], "z": 1}, "'z' is not in other runs")],
)
def test_one_run_with_too_much_output_does_not_fail_the_rest(odd, reason):
    runs = sd.evaluate(lambda x: {"y": [1, 2]} if x else odd, {"x": range(21)})
    assert runs.ok[1:].all() and reason in runs.status[0]


def test_state_is_part_of_a_model_wherever_it_is_held(tmp_path):
    class Scaled:
        def __init__(self, k):
            self.func, self.k = np.exp, k

    def tagged(k):
        def model(x):
            return model.k

        model.k = k
        return model

    library = {"__name__": "json"}
    exec("def factory(rain): return lambda x: rain", library)
    for make in (Scaled, tagged, lambda k: library["factory"](np.array([k]))):
        one, same, other = (fingerprint(make(k), tmp_path) for k in (1, 1, 2))
        assert one == same != other


@pytest.mark.parametrize(
    "write", ["Path('scratch').write_text(repr(x))", "os.system(f'echo {x!r} > scratch')"]
)
def test_runs_that_share_a_scratch_file_keep_their_own_numbers(tmp_path, write):
    lines = ["import os, time", "from pathlib import Path", "def model(x):", f"    {write}"]
    lines += ["    time.sleep(0.05)", "    return float(Path('scratch').read_text())"]
    (tmp_path / "model.py").write_text("\n".join(lines))
    design = sd.Prior(x=sd.Uniform(0, 1)).design(40)
    runs = sd.run(sd.Function("model.py:model", folder=tmp_path), design, executor=sd.Processes(2))
    np.testing.assert_array_equal(runs.outputs["y"], runs.inputs["x"])
