"""Drivers that are killed, interrupted, doubled or starved of disk."""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import pytest
import xarray as xr
from ensemble_support import alive, echo_model, ledger, start_driver, wait_until

import sounding as sd
from sounding.ensemble.running import stored

FAIL_SOME = 'case $x in *7) echo "no $x"; exit 3;; esac'


def assert_undisturbed(folder, model, runs, store):
    """The store must be complete as it stands, and equal to one made afresh."""
    design = {"x": range(runs)}
    found = stored(model, design, store)
    fresh = sd.run(model, design, store=folder / "undisturbed", executor=2)
    xr.testing.assert_identical(found.outputs, fresh.outputs)
    assert found.to_csv() == fresh.to_csv()
    np.testing.assert_array_equal(
        found.outputs["y"], [np.nan if x % 10 == 7 else x for x in range(runs)]
    )


def starts(folder):
    return Counter(x for x, *_ in ledger(folder))


@pytest.mark.parametrize("kills", [3, pytest.param(100, marks=pytest.mark.slow)])
def test_sigkill_at_random_moments_loses_and_repeats_nothing(tmp_path, kills):
    model, runs = echo_model(tmp_path, f"sleep 0.03; {FAIL_SOME}"), 20 * kills
    rng, start_up = np.random.default_rng(0), 1.0
    for kill in range(kills):
        before, began = len(ledger(tmp_path)), time.monotonic()
        driver = start_driver(tmp_path, runs)
        if kill % 4 == 1:  # While it starts up and reads the store.
            time.sleep(rng.uniform(0.5, 1) * start_up)
        else:
            wait_until(lambda: len(ledger(tmp_path)) > before)  # noqa: B023
            start_up = time.monotonic() - began
            time.sleep(rng.uniform(0, 0.05))
        os.killpg(driver.pid, signal.SIGKILL)
        assert driver.wait() == -signal.SIGKILL
    assert start_driver(tmp_path, runs).wait() == 0
    assert starts(tmp_path) == {str(x): 1 for x in range(runs)}
    wait_until(lambda: not any(alive(worker) for *_, worker in ledger(tmp_path)))
    assert_undisturbed(tmp_path, model, runs, tmp_path / "store")


def test_a_run_in_progress_outlives_its_driver_and_is_not_repeated(tmp_path):
    model = echo_model(tmp_path, f"while [ ! -e {tmp_path}/go ]; do sleep 0.02; done")
    driver = start_driver(tmp_path, 1)
    wait_until(lambda: ledger(tmp_path))
    driver.kill()
    driver.wait()
    driver = start_driver(tmp_path, 2)
    wait_until(lambda: len(ledger(tmp_path)) > 1)
    (tmp_path / "go").touch()
    assert driver.wait() == 0
    assert starts(tmp_path) == {"0": 1, "1": 1}
    assert stored(model, {"x": [0, 1]}, tmp_path / "store").ok.all()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_child_and_records_no_failure(tmp_path, number):
    deaf = "trap '' TERM; " if number == signal.SIGINT else ""
    model = echo_model(tmp_path, f'{deaf}sleep 600 & echo "child $!" >> "$LEDGER"; wait')
    driver = start_driver(tmp_path, 4)
    wait_until(lambda: len(ledger(tmp_path, "child")) == 2)
    os.killpg(driver.pid, number)
    assert driver.wait() != 0
    children = [pid for _, *pids in ledger(tmp_path) for pid in pids]
    children += [pid for [pid] in ledger(tmp_path, "child")]
    wait_until(lambda: not any(map(alive, children)), seconds=20)
    assert stored(model, {"x": range(4)}, tmp_path / "store").reasons() == {"not run": 4}


def test_two_drivers_share_one_store(tmp_path):
    model = echo_model(tmp_path, f"sleep 0.02; {FAIL_SOME}")
    drivers = [start_driver(tmp_path, 80) for _ in range(2)]
    assert [driver.wait() for driver in drivers] == [0, 0]
    assert set(starts(tmp_path).values()) == {1}
    assert_undisturbed(tmp_path, model, 80, tmp_path / "store")


def on_a_small_disk(tmp_path, code):
    """Run Python where `disk` is a real file system of 5 MB, and copy what it holds to `after`."""
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = f'mount -t tmpfs -o size=5m tmpfs {disk} && exec "$@"'
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"]).returncode:
        pytest.skip("needs a user namespace, to mount a small file system")
    code += f"\nimport shutil; shutil.copytree({str(disk)!r}, 'after', symlinks=True)"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run(
        [*private, sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True
    )


FILL_AND_RESUME = """
import os, pytest, sounding as sd
with pytest.raises(sd.ComputationError, match="is full. Finished runs are kept"):
    sd.run(model, design, store="disk/store", executor=2)
os.remove("disk/filler")
sd.run(model, design, store="disk/store", executor=2)
"""


def test_a_full_disk_fails_no_program_and_repeats_none_that_finished(tmp_path):
    once = f"mkdir {tmp_path}/once 2> /dev/null"
    fill = f"[ $x = 20 ] && {once} && cat /dev/zero > {tmp_path}/disk/filler"
    middle = f"{fill}; {FAIL_SOME}"
    setup = f"""
import pathlib, ensemble_support
model, design = ensemble_support.echo_model(pathlib.Path.cwd(), {middle!r}), {{"x": range(60)}}"""
    on_a_small_disk(tmp_path, setup + FILL_AND_RESUME)
    assert set(Counter(x for [x] in ledger(tmp_path, "end")).values()) == {1}
    assert_undisturbed(tmp_path, echo_model(tmp_path, middle), 60, tmp_path / "after/store")


def test_a_full_disk_loses_no_result_that_was_only_in_memory(tmp_path):
    (tmp_path / "model.py").write_text("""
import subprocess
def f(x):
    if x == 20:
        subprocess.run("cat /dev/zero > disk/filler", shell=True, capture_output=True)
    with open("ledger", "a") as ledger:
        ledger.write(f"start {x}\\n")
    return [x] * 2000
""")
    setup = "import sounding as sd; model, design = sd.Function('model.py:f'), {'x': range(50)}"
    on_a_small_disk(tmp_path, setup + FILL_AND_RESUME)
    assert starts(tmp_path) == {str(x): 1 for x in range(50)}
    model = sd.Function("model.py:f", folder=tmp_path)
    found = stored(model, {"x": range(50)}, tmp_path / "after/store")
    assert (found.outputs["y"].values == np.arange(50)[:, None]).all()
