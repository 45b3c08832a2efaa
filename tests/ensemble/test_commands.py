import shutil
import subprocess
import sys

import numpy as np
import pytest
from ensemble_support import echo_model, script

import sounding as sd


def test_inputs_arrive_at_full_precision_in_a_fresh_folder(tmp_path):
    xs = np.random.default_rng(0).normal(size=5) * 10.0 ** np.array([-300, -5, 0, 17, 300])
    model = echo_model(tmp_path, "[ ! -e used ] || exit 1; touch used")
    np.testing.assert_array_equal(sd.evaluate(model, {"x": xs}).outputs["y"], xs)


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("y\\n1.5D+03\\n", 1500),
        ("y\\n1.234-105\\n", 1.234e-105),
        ("y\\n********\\n", "output.csv, line 2, column 'y': '********' is not a number"),
        ("y\\nNaN\\n", "output 'y' is missing or not finite"),
        ("y\\n-9999\\n", "output 'y' is missing or not finite"),
        ("y\\n1.2", "an output file is cut short in its last line"),
        ("y\\n", "output.csv: has no rows of data. Add them below the column names."),
        ("", "output.csv: has no row of column names. Put one above the data."),
    ],
)
def test_fortran_numbers_are_read_and_anything_else_fails_the_run(tmp_path, text, outcome):
    model = echo_model(tmp_path, f"[ $x = 1 ] || {{ printf '{text}' > output.csv; exit; }}")
    runs = sd.evaluate(model, {"x": [1, 2]})
    if isinstance(outcome, str):
        assert runs.status.tolist() == ["ok", outcome] and runs.outputs["y"][1].isnull()
    else:
        assert runs.outputs["y"].values.tolist() == [1, outcome]


def test_a_program_that_never_ends_its_last_line_is_fine(tmp_path):
    model = echo_model(tmp_path, "printf 'y\\n%s' $x > output.csv; exit")
    assert sd.evaluate(model, {"x": [1, 2]}).ok.all()


def test_a_stale_output_beside_the_model_is_never_read(tmp_path):
    (tmp_path / "output.csv").write_text("y\n1\n")
    script(tmp_path / "idle", "true")
    model = sd.Command(["./idle", "output.csv"], outputs="output.csv", folder=tmp_path)
    with pytest.raises(sd.ComputationError, match=r"output\.csv: was not written"):
        model()


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(
    "options",
    [
        {"command": ["./count", "{{ word }}"]},
        {
            "command": ["count", "{{ word }}"],
            "setup": ["source paths.sh"],
            "launcher": ["env", "RANKS=2"],
        },
        {"command": "./count {{ word }} | cat", "shell": True},
    ],
)
def test_text_reaches_a_program_as_one_word(tmp_path, options):
    script(
        tmp_path / "count",
        "printf 'length,words,ranks\\n%s,%s,%s\\n' ${#1} $# ${RANKS:-1} > out.csv",
    )
    (tmp_path / "paths.sh").write_text(f"export PATH=$PATH:{tmp_path}\n")
    word = "it's $HOME; `true` *"
    found = sd.Command(**options, outputs="out.csv", folder=tmp_path)(word=word)
    assert (found["length"], found["words"]) == (len(word), 1)
    assert found["ranks"] == 1 + ("launcher" in options)


def test_a_script_named_in_the_command_is_part_of_the_model(tmp_path):
    for value in (1, 2):
        (tmp_path / "model.sh").write_text(f"echo y > out.csv; echo {value} >> out.csv")
        model = sd.Command(["sh", "model.sh", "{{ x }}"], outputs="out.csv", folder=tmp_path)
        assert sd.run(model, {"x": [0]}, store=tmp_path / "store").outputs["y"].item() == value


@pytest.mark.skipif(not shutil.which("gfortran"), reason="needs gfortran")
def test_a_fortran_program_with_a_namelist(tmp_path):
    (tmp_path / "model.f90").write_text("""
program model
  double precision :: k, layers(3); integer :: n; character(20) :: soil
  namelist /ground/ k, layers, n, soil
  open(1, file="model.nml"); read(1, nml=ground)
  print '(a, es25.17)', "flux =", k * 1d-120
  print '(a, d25.17)', "depth =", sum(layers) + n + len_trim(soil)
  print '(a, f5.1)', "narrow =", k
end program
""")
    subprocess.run(["gfortran", "-o", "model", "model.f90"], cwd=tmp_path, check=True)
    (tmp_path / "base.nml").write_text(
        "&ground\n k = 1d0, layers = 3*0.5 ! m\n n = 1 soil = 'x'\n/\n"
    )
    printed = sd.OutputFile(
        "sounding.log", after={name: name for name in ("flux", "depth", "narrow")}
    )
    model = sd.Command(
        ["./model"], namelists={"model.nml": "base.nml"}, outputs=printed, folder=tmp_path
    )
    design = {"k": [1 / 3, 1e6], "layers(2)": [2.0, 2.0], "ground.n": [4, 4], "soil": ["it's", "b"]}
    runs = sd.evaluate(model, design)
    assert runs.outputs["flux"][0] == 1 / 3 * 1e-120 and runs.outputs["depth"][0] == 11
    assert "'*****' is not a number" in runs.status[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"command": ["./absent"]}, "no program './absent'"),
        ({"command": ["model.exe"]}, r"Write it as \./model\.exe"),
        ({"command": ["./input.j2"]}, "chmod"),
        ({"command": "./model.exe --fast"}, "Give a list"),
        ({"launcher": ["no-such-launcher"]}, "no program 'no-such-launcher'"),
        ({"templates": {"../input.txt": "input.j2"}}, "outside the run's folder"),
        ({"templates": {}}, "input 'x' never reaches the program"),
        ({"files": ["absent.txt"]}, "absent.txt: does not exist"),
        ({"files": ["input.j2"], "outputs": "input.j2"}, "would be overwritten"),
    ],
)
def test_a_bad_set_up_is_refused_before_any_run(tmp_path, options, message):
    echo_model(tmp_path)
    settings = {
        "command": ["./model.exe"],
        "outputs": "output.csv",
        "templates": {"input.txt": "input.j2"},
    }
    with pytest.raises(sd.InputError, match=message):
        sd.run(
            sd.Command(**settings | options, folder=tmp_path), {"x": [1]}, store=tmp_path / "store"
        )
    assert not (tmp_path / "store").exists()


def test_a_python_script_imports_only_what_is_part_of_the_model(tmp_path):
    (tmp_path / "model.py").write_text("from helper import K; print(f'y\\n{K}')")

    def run(*files):
        command = [sys.executable, "model.py", "{{ x }}"]
        model = sd.Command(command, files=files, outputs="sounding.log", folder=tmp_path)
        return sd.run(model, {"x": [0]}, store=tmp_path / "store")

    for value in (1, 2):
        (tmp_path / "helper.py").write_text(f"K = {value}")
        assert run("helper.py").outputs["y"].item() == value
    assert "No module named 'helper'" in run().records["log"].item()
