"""Examples of one's own simulator. All three are the same lake, draining after a storm."""

import shutil
import subprocess
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from sounding.ensemble.function import Function
from sounding.ensemble.running import evaluate
from sounding.errors import InputError
from sounding.problem.distributions import Uniform
from sounding.problem.prior import Prior
from sounding.problem.summary import Summary
from sounding.study.examples.lake import lake

_TRUTH = {"area": 2.5, "width": 12.0, "runoff": 0.55}


def write_command(folder: Path) -> None:
    if not (compiler := next(filter(shutil.which, ("cc", "gcc", "clang")), None)):
        remedy = "Install one, or start from the example named python"
        raise InputError("this example is a C program, and there is no C compiler", remedy)
    _copy(
        folder, {"study.toml": "command.toml", "lake.c": "lake.c", "input.txt.j2": "input.txt.j2"}
    )
    _write_storm_and_gauge(folder)
    build = [compiler, "-O2", "-o", "lake.exe", "lake.c", "-lm"]
    if (done := subprocess.run(build, cwd=folder, capture_output=True, text=True)).returncode:
        raise InputError(
            f"does not compile:\n{done.stderr}", "Repair the compiler", file=folder / "lake.c"
        )


def write_python(folder: Path) -> None:
    _copy(folder, {"study.toml": "python.toml"})
    shutil.copyfile(Path(__file__).with_name("lake.py"), folder / "lake.py")
    _write_storm_and_gauge(folder)


def write_table(folder: Path) -> None:
    _copy(folder, {"study.toml": "table.toml"})
    prior = Prior(area=Uniform(1, 6), width=Uniform(4, 30), runoff=Uniform(0.2, 0.9))
    with TemporaryDirectory() as scratch:
        _write_storm_and_gauge(Path(scratch))
        runs = evaluate(Function(lake, folder=scratch), prior.design(120))
    runs = runs.summarise(peak=Summary("outflow", "max"), delay=Summary("outflow", "time-of-max"))
    table = runs.to_dataframe()[[*prior, "peak", "delay", "status"]]
    table.to_csv(folder / "runs.csv", index=False)


def _copy(folder: Path, names: dict[str, str]) -> None:
    for target, source in names.items():
        (folder / target).write_bytes((files(__package__) / "lake_files" / source).read_bytes())


def _write_storm_and_gauge(folder: Path) -> None:
    hours = np.arange(1, 97)
    np.savetxt(folder / "rain.txt", 9 * np.exp(-(((hours - 14) / 5) ** 2)), fmt="%.3f")
    flow = Function(lake, folder=folder)(**_TRUTH)["outflow"].values
    gauged = flow + np.random.default_rng(0).normal(0, 0.05 * flow + 0.2)
    rows = np.column_stack([hours, gauged])[11::6]
    np.savetxt(folder / "gauge.csv", rows, fmt="%d,%.2f", header="hour,outflow", comments="")
