"""Time the ice recipe. SOUNDING_DATA names the folder of real data and reference values.

    python benchmarks/ice.py [demo] [ismip] [smith] [larsen] [amundsen] [defaults]

Times are CPU seconds over all threads, and yardsticks: CPU seconds over those of a fixed workload.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DATA = Path(os.environ["SOUNDING_DATA"]).resolve()
ICE, TESTS = DATA / "data/ice", Path(__file__).resolve().parents[1] / "tests"


def yardstick():
    return float(subprocess.check_output([sys.executable, DATA / "bench/yardstick.py"]))


def show(name, cpu, unit, peer=None, more=""):
    ratio = f", {peer * unit / cpu:.0f} times faster than FEniCS_ice" if peer else ""
    print(f"{name}: {cpu:.3g} CPU s, {cpu / unit:.4g} yardsticks{more}{ratio}", flush=True)


def process(name, arguments, folder, peer=None):
    """A whole process, with its start-up and compilation."""
    unit, start = yardstick(), time.monotonic()
    child = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, name
    more = f", {time.monotonic() - start:.3g} s elapsed, {usage.ru_maxrss / 1e6:.2g} GB"
    show(name, usage.ru_utime + usage.ru_stime, unit, peer, more)


def study(folder, name, site, model="", forecast=None, peer=None, recipe=True):
    """The `recipe` is FEniCS_ice's: calibration error alone."""
    files = (f"{key} = '{ICE / f'{site}_{key}.nc'}'" for key in ("geometry", "velocity"))
    lines = ["[model]", "kind = 'ice'", *files, model, "[calibrate]"]
    if forecast is not None:
        lines += ["[forecast]", "years = 40", forecast, *["errors = false"] * recipe]
    (folder / "study.toml").write_text("\n".join(lines))
    process(name, ["-m", "sounding", "run", "study.toml"], folder, peer)
    summary = json.loads((folder / "study-results/summary.json").read_text())
    print("   ", summary["mesh"], summary["calibration"])
    if forecast is not None:
        level = summary["forecast"]["sea_level"]
        print("    sea level:", {key: level[key][10::30] for key in ("mean", "sd", "prior_sd")})


def demo(folder):
    process("demo", ["-m", "sounding", "demo"], folder)
    process("demo, from its cache", ["-m", "sounding", "demo"], folder)


def ismip(folder):
    code = "import sys, ismip_c; ismip_c.whole_recipe(sys.argv[1])"
    process("ISMIP-C", ["-c", code, DATA / "reference/ice/ismipc_30x30.npz"], TESTS, peer=260)


def larsen(folder):
    study(folder, "Larsen C, calibration", "larsenc")


def amundsen(folder):
    study(folder, "Amundsen", "amundsen", "elements = 100000", "", peer=170_000)
    smb = f"smb = '{ICE / 'amundsen_forcing.nc'}'"
    study(folder, "Amundsen, forecast again with its own smb", "amundsen", "elements = 100000", smb)


def defaults(folder):
    study(folder, "Amundsen, defaults", "amundsen", "elements = 100000", "", recipe=False)


def smith(folder):
    """Single operations on the peer's mesh, once compiled."""
    import numpy as np

    import sounding as sd
    from sounding.fields.hessian import Linearisation
    from sounding.fields.inverse import InverseProblem
    from sounding.models.ice import Boundary, Climate, Glacier, IceSheet

    sys.path.append(str(TESTS))
    from glaciers import at_points

    stored, unit = np.load(DATA / "reference/ice/smith_mesh.npz"), yardstick()
    mesh = sd.Mesh(stored["xy"], stored["triangles"])
    inland = {*map(frozenset, stored["boundary_edges"][stored["boundary_labels"] == 1].tolist())}
    held = [frozenset(edge) in inland for edge in mesh.boundary_edges.tolist()]
    boundary = np.where(held, Boundary.FIXED, Boundary.FRONT)
    glacier = Glacier(mesh, stored["bed"], stored["thickness"], 0, boundary, water_density=1030)
    model = IceSheet(glacier, "budd", Climate(0, melt=0), drag=15, stiffness=stored["beta"])
    problem = InverseProblem(model, model.prior(), at_points(mesh.points, stored["u"], 10))

    def timed(name, peer, work, repeats=1):
        work()
        start = time.process_time()
        result = work()
        show(f"Smith, {name}", (time.process_time() - start) / repeats, unit, peer)
        return result

    fit = timed("solve from rest", 60, lambda: problem.fit(problem.mean, tolerance=1e-8))
    drag = 15 * (1 + 0.05 * np.sin(mesh.points[:, 0] / 2e4))
    latent, guess = problem.latent({"drag": drag}), fit.state["velocity"]
    here = timed(
        "cost and gradient",
        42,
        lambda: Linearisation(problem, problem.fit(latent, guess, tolerance=1e-8)),
    )
    timed("Hessian action", 10, lambda: here.hessian(here.gradient, 1))
    steps = np.array([0, 0.5]), np.array([12])
    run = timed("time step", 35, lambda: model.trajectory(fit.state, *steps), 12)
    timed("adjoint of a step", 2.3, lambda: run.cotangents(["drag", "stiffness"]), 12)


if __name__ == "__main__":
    for case in sys.argv[1:] or ["demo", "ismip", "smith", "larsen", "amundsen"]:
        with tempfile.TemporaryDirectory() as scratch:
            globals()[case](Path(scratch))
