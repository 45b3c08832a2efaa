"""No finished run is lost or repeated, and no stale one is reused."""

import json
import os
import shutil
from hashlib import sha256
from zlib import crc32

import numpy as np
import pytest
from ensemble_support import alive, echo_model, ledger, script, wait_until

import sounding as sd
from sounding.ensemble.running import stored


@pytest.fixture
def run(tmp_path):
    def make(model, xs=(1, 2, 3), **options):
        return sd.run(model, {"x": list(xs)}, store=tmp_path / "store", executor=1, **options)

    return make


def test_finished_runs_and_failures_are_remembered(tmp_path, run):
    model = echo_model(tmp_path, 'if [ "$x" = 2 ]; then echo diverged; exit 7; fi')
    first, second = run(model), run(model, [3, 2, 1, 4, 4])
    assert [x for x, *_ in ledger(tmp_path)] == ["1", "2", "3", "4"]
    np.testing.assert_array_equal(second.outputs["y"], [3, np.nan, 1, 4, 4])
    assert first.status[1] == second.status[1] == "exited with status 7"
    assert second.records["log"][1] == "diverged\n"


def test_failures_are_retried_only_when_asked(tmp_path, run):
    model = echo_model(tmp_path, f'[ "$x" != 2 ] || [ -e {tmp_path}/mended ] || exit 1')
    run(model)
    (tmp_path / "mended").touch()
    assert not run(model).ok[1]
    assert run(model, retry=True).ok.all() and run(model).ok.all()
    assert [x for x, *_ in ledger(tmp_path)] == ["1", "2", "3", "2"]


def test_another_output_is_read_without_running_again(tmp_path, run):
    middle = "printf 'z\\n%s0\\n' $x > more.csv"
    run(echo_model(tmp_path, middle))
    both = echo_model(tmp_path, middle, outputs=["output.csv", "more.csv"])
    runs = run(both)
    assert runs.outputs["z"].values.tolist() == [10, 20, 30]
    with open(f"{runs.records['folder'][0].item()}/more.csv", "w") as mended:  # noqa: PTH123
        mended.write("z\n11\n")
    assert run(both).outputs["z"][0] == 10
    assert run(both, reread=True).outputs["z"][0] == 11
    assert len(ledger(tmp_path)) == 3


def test_deleting_run_folders_keeps_their_results(tmp_path, run):
    model = echo_model(tmp_path)
    run(model)
    shutil.rmtree(next((tmp_path / "store").glob("*/runs")))
    other = run(echo_model(tmp_path, outputs=sd.OutputFile("output.csv", select=["y"])))
    assert set(other.reasons()) == {"its folder was deleted, so new outputs need a retry"}
    assert run(model, reread=True).outputs["y"].values.tolist() == [1, 2, 3]
    assert len(ledger(tmp_path)) == 3


@pytest.mark.parametrize("edited", ["model.exe", "input.j2", "data/forcing.txt"])
def test_an_edit_never_reuses_results_and_undoing_it_does(tmp_path, run, edited):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/forcing.txt").write_text("1\n")
    model, path = echo_model(tmp_path, files=["data"]), tmp_path / edited
    before = path.read_text()
    for text, starts in [(before, 1), (before + "\n", 2), (before, 2)]:
        path.write_text(text)
        assert run(model, [1]).ok.all()
        assert len(ledger(tmp_path)) == starts


def test_an_edit_during_a_run_stops_it_and_files_nothing(tmp_path, run):
    (tmp_path / "forcing.txt").write_text("1\n")
    model = echo_model(tmp_path, "echo 2 >> forcing.txt", files=["forcing.txt"])
    with pytest.raises(sd.InputError, match=r"forcing\.txt: changed while"):
        run(model)
    (tmp_path / "forcing.txt").write_text("1\n")
    assert stored(model, {"x": [1, 2, 3]}, tmp_path / "store").reasons() == {"not run": 3}


def test_there_is_no_time_limit_unless_one_is_set(tmp_path, run):
    middle = f'if [ "$x" = 2 ]; then echo slow; sleep 3 & echo $! > {tmp_path}/child; wait; fi'
    model = echo_model(tmp_path, middle)
    limited = run(model, time_limit=1.5)
    assert limited.status.tolist() == ["ok", "over the time limit of 1.5 s", "ok"]
    assert limited.records["log"][1] == "slow\n"
    wait_until(lambda: not alive((tmp_path / "child").read_text().strip()))
    assert len(ledger(tmp_path, "end")) == 2
    assert run(model, retry=True).ok.all()


@pytest.mark.parametrize("suffix", [".log", ".f64"])
def test_damage_to_a_journal_is_made_good_from_the_folders(tmp_path, run, suffix):
    model = echo_model(tmp_path)
    run(model, range(1, 6))
    [journal] = (tmp_path / "store").glob(f"*/journals/*{suffix}")
    damaged = bytearray(journal.read_bytes()[:-3])
    damaged[len(damaged) // 2] ^= 1
    journal.write_bytes(damaged)
    assert stored(model, {"x": range(1, 6)}, tmp_path / "store").ok.sum() == 3
    assert run(model, range(1, 6)).outputs["y"].values.tolist() == [1, 2, 3, 4, 5]
    assert len(ledger(tmp_path)) == 5


def test_a_moved_study_keeps_its_runs(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    old.mkdir()
    script(old / "model.exe", "printf 'y\\n%s\\n' $1 > output.csv")
    models = [
        lambda at: sd.Command(["./model.exe", "{{ x }}"], outputs="output.csv", folder=at),
        lambda at: sd.Function("model.py:f", folder=at),
    ]
    source = """
import pathlib
HERE = pathlib.Path(__file__).parent
f = lambda x: len((HERE / "model.exe").read_text())
"""
    (old / "model.py").write_text(source)
    for model in models:
        sd.run(model(old), {"x": [1]}, store=old / "store")
    old.rename(new)
    assert all(stored(model(new), {"x": [1]}, new / "store").ok.all() for model in models)


def test_a_store_from_a_later_release_is_refused(tmp_path, run):
    (tmp_path / "store").mkdir()
    (tmp_path / "store/store.json").write_text('{"sounding_store": 2}')
    with pytest.raises(sd.InputError, match="later release"):
        run(echo_model(tmp_path))


def test_a_store_in_the_first_format_still_opens(tmp_path):
    """It is written here from the documentation, and not by the code under test."""
    from sounding.ensemble.model import Model

    class Known(Model):
        def identity(self, names):
            return {"kind": "Known"}

        def results(self, runs):
            raise AssertionError("the stored run was not found")

    shelf = tmp_path / sha256(b'{"kind": "Known"}').hexdigest()[:16]
    for folder in ("journals", "notes"):
        (shelf / folder).mkdir(parents=True)
    (tmp_path / "store.json").write_text('{"sounding_store": 1}')
    time = {"dtype": "<M8[us]", "values": [0, 86_400_000_000]}
    flow = {"dims": ["time"], "shape": [2], "units": {"": "mm"}, "coords": {"time": time}}
    (shelf / "notes/n.json").write_text(json.dumps({"outputs": {"flow": flow}, "midline": 0}))
    inputs, values = '{"a":0.1,"soil":"clay"}', np.array([1.5, 2.5], "<f8").tobytes()
    record = {"attempt": 1, "status": "ok", "layout": "n", "values": [0, 16, crc32(values)]}
    line = f"{sha256(inputs.encode()).hexdigest()[:24]}\t{json.dumps(record)}\t{inputs}\n"
    (shelf / "journals/j.log").write_text(f"{crc32(line.encode()):08x}\t{line}")
    (shelf / "journals/j.f64").write_bytes(values)
    flow = sd.run(Known(), {"soil": ["clay"], "a": [0.1]}, store=tmp_path).outputs["flow"]
    assert flow.sel(time="1970-01-02").item() == 2.5 and flow.attrs["units"] == "mm"


def test_running_without_a_store_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert sd.run(lambda x: x, {"x": [1.0]}).outputs["y"].item() == 1
    assert not os.listdir()  # noqa: PTH208


def test_a_program_is_known_as_the_first_format_says(tmp_path):
    """If either digest changed, every store would forget its runs or read them all again."""
    program = script(tmp_path / "model.exe", "true")
    for name in ("in.j2", "program"):
        (tmp_path / name).write_text("{{ x }}")
    model = sd.Command(
        ["./model.exe"],
        templates={"in": "in.j2"},
        files=["program"],
        outputs=sd.OutputFile("out", select=["y"]),
        folder=tmp_path,
    )
    built, text = sha256(program.read_bytes()).hexdigest(), sha256(b"{{ x }}").hexdigest()
    assert model.identity(["x"]) == {
        "kind": "Command",
        "words": ["./model.exe"],
        "program": built,
        "files": {"model.exe": built, "program": text},
        "templates": {"in": text},
    }
    assert model.reader == sha256(b'[{"file": "out", "select": ["y"]}]').hexdigest()[:16]


def test_a_design_keeps_its_runs_when_its_last_bits_differ():
    class Elsewhere(sd.LogNormal):
        def from_normal(self, normal):
            return np.nextafter(super().from_normal(normal), np.inf)

    here, there = (sd.Prior(k=law(1, 2), g=0.1).design(50) for law in (sd.LogNormal, Elsewhere))
    np.testing.assert_array_equal(here["k"], there["k"])
    assert set(here["g"]) == {0.1}


def test_a_file_is_not_a_store(tmp_path, run):
    (tmp_path / "store").touch()
    with pytest.raises(sd.InputError, match="Name a folder for the store"):
        run(echo_model(tmp_path))
