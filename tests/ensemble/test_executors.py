"""The same study gives the same results, wherever it runs and whatever happens to a worker."""

import os
import shutil
import signal
import threading
from contextlib import ExitStack

import numpy as np
import pytest
import xarray as xr
from ensemble_support import (
    alive,
    background,
    echo_model,
    free_port,
    ledger,
    listening,
    script,
    start_driver,
    wait_until,
)

import sounding as sd
from sounding.ensemble.running import stored

DESIGN = sd.Prior(a=sd.Uniform(0, 1), n=sd.Integer(1, 4)).design(60, seed=3)


def noisy_model(folder):
    """It draws from NumPy's global generator, fails in a corner, and can be held at one run."""
    held = DESIGN["a"][30]

    def model(a, n):
        import os
        import time

        if a == held and (folder / "hold").exists():
            (folder / "pids").write_text(f"{os.getpid()} {os.getppid()}")
            (folder / "hold").rename(folder / "held")
            time.sleep(1)
        if a > 0.9:
            raise ValueError("unstable")
        return {"y": a**n + np.random.normal(size=3)}  # noqa: NPY002

    return model


def kill_when_held(folder, which):
    def kill():
        wait_until((folder / "held").exists)
        pids = (folder / "pids").read_text().split()
        for position in which:
            os.kill(int(pids[position]), signal.SIGKILL)

    (folder / "hold").touch()
    killer = threading.Thread(target=kill)
    killer.start()
    return killer


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    runs = sd.run(noisy_model(folder), DESIGN, store=folder / "store", executor=1)
    assert runs.reasons() == {"ValueError: unstable": 6}
    return runs


def assert_identical(runs, reference):
    xr.testing.assert_identical(runs.outputs, reference.outputs)
    assert runs.to_csv() == reference.to_csv()


@pytest.fixture
def scheduler():
    """A Dask scheduler and two workers, each a process of its own."""
    distributed = pytest.importorskip("distributed")
    port = free_port()
    address, local = (
        f"tcp://127.0.0.1:{port}",
        ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"),
    )
    with ExitStack() as stack:
        stack.enter_context(
            background("-m", "distributed.cli.dask_scheduler", "--port", str(port), *local)
        )
        for _ in range(2):
            worker = ("distributed.cli.dask_worker", address, "--nthreads", "1", "--no-nanny")
            stack.enter_context(background("-m", *worker, *local))
        wait_until(lambda: listening(port))
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address


@pytest.mark.parametrize("workers", [2, 4])
def test_local_workers_agree_even_if_one_is_killed(tmp_path, reference, workers):
    killer = kill_when_held(tmp_path, [0])
    runs = sd.run(noisy_model(tmp_path), DESIGN, store=tmp_path / "store", executor=workers)
    killer.join()
    assert_identical(runs, reference)


def test_dask_agrees_even_if_a_worker_is_killed(tmp_path, reference, scheduler):
    killer = kill_when_held(tmp_path, [1, 0])
    executor = sd.Dask(scheduler)
    runs = sd.run(noisy_model(tmp_path), DESIGN, store=tmp_path / "store", executor=executor)
    killer.join()
    assert_identical(runs, reference)


@pytest.mark.slow
def test_ctrl_c_stops_programs_on_dask_workers(tmp_path, scheduler):
    model = echo_model(tmp_path, "sleep 600")
    driver = start_driver(tmp_path, 6, executor=f"sd.Dask({scheduler!r})")
    wait_until(lambda: len(ledger(tmp_path)) == 2)
    os.killpg(driver.pid, signal.SIGINT)
    driver.wait()
    wait_until(lambda: not any(alive(pid) for _, *pids in ledger(tmp_path) for pid in pids), 20)
    assert stored(model, {"x": range(6)}, tmp_path / "store").reasons() == {"not run": 6}


@pytest.mark.slow
@pytest.mark.skipif(
    not os.environ.get("SOUNDING_SLURM"), reason="set SOUNDING_SLURM to an interface to submit jobs"
)
def test_slurm_agrees_and_replaces_a_job_at_its_wall_time(tmp_path, reference):
    queue = {
        "memory": "500MB",
        "interface": os.environ["SOUNDING_SLURM"],
        "logs": tmp_path / "logs",
    }
    executor = sd.Slurm(2, walltime="00:05:00", **queue)
    assert_identical(
        sd.run(noisy_model(tmp_path), DESIGN, store=tmp_path / "a", executor=executor), reference
    )
    model = echo_model(tmp_path, 'echo "job $SLURM_JOB_ID" >> "$LEDGER"; sleep 10')
    executor = sd.Slurm(1, walltime="00:01:00", **queue)
    runs = sd.run(model, {"x": range(11)}, store=tmp_path / "b", executor=executor)
    assert runs.outputs["y"].values.tolist() == list(range(11))
    assert len({job for [job] in ledger(tmp_path, "job")}) > 1
    assert len(ledger(tmp_path, "end")) == 11


@pytest.mark.parametrize(
    ("kind", "submit", "directive"),
    [("Slurm", "sbatch", "#SBATCH -t 02:00:00"), ("PBS", "qsub", "#PBS -l walltime=02:00:00")],
)
def test_a_queue_gets_the_job_asked_for_and_its_refusal_is_reported(
    tmp_path, monkeypatch, kind, submit, directive
):
    pytest.importorskip("dask_jobqueue")
    script(
        tmp_path / submit,
        f'{shutil.which("cp")} "$1" {tmp_path}/job; echo no such queue >&2; exit 1',
    )
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    local = {"scheduler_options": {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}}
    executor = getattr(sd, kind)(
        2, walltime="02:00:00", setup=["module load hdf5"], logs=tmp_path / "logs", **local
    )
    with pytest.raises(sd.InputError, match="no such queue"):
        list(executor.map(abs, [1]))
    job = (tmp_path / "job").read_text()
    assert directive in job and "module load hdf5" in job and "tls://" in job


def test_map_keeps_order_reuses_workers_and_raises_their_errors():
    with sd.Processes(2) as executor:
        assert list(executor.map(lambda x: x * x, range(30))) == [x * x for x in range(30)]
        pids = {pid for _ in range(2) for pid in executor.map(lambda _: os.getpid(), range(8))}
        assert len(pids) <= 2 and os.getpid() not in pids
        with pytest.raises(ZeroDivisionError):
            list(executor.map(lambda x: 1 / x, [1, 0]))
    assert not any(map(alive, pids))


def test_workers_import_nothing_heavy(tmp_path):
    def loaded(model):
        import sys

        model.results([{"x": 1}])
        return {"jax", "xarray", "pandas", "scipy", "matplotlib"} & set(sys.modules)

    assert list(sd.Processes(1).map(loaded, [echo_model(tmp_path)])) == [set()]
