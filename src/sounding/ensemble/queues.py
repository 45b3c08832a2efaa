"""Executors that submit their own Dask workers to a batch queue."""

import logging
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from sounding.ensemble.clusters import OnDask, extra
from sounding.errors import ComputationError, InputError

# Longer than Dask takes to replace a job that it has lost, and kind to the queue's controller.
_LOOK_SECONDS = 30


class _Queue(OnDask):
    """Up to `jobs` batch jobs, each making one run at a time on `cores` cores.

    Jobs are submitted as work needs them, and one that reaches its `walltime` is replaced.
    `setup` lines start each job, and `options` go to dask-jobqueue as they are.
    """

    cluster: str
    listing: tuple[str, ...]  # The command that prints a job only while it is queued or running.

    def __init__(
        self,
        jobs: int,
        *,
        walltime: str,
        cores: int = 1,
        memory: str = "4GB",
        setup: Sequence[str] = (),
        directives: Sequence[str] = (),
        logs: str | Path = "job-logs",
        **options: Any,
    ) -> None:
        super().__init__()
        if jobs < 1:
            raise InputError(f"cannot submit {jobs} jobs", "Ask for 1 or more")
        self.jobs = jobs
        self._cluster: Any = None
        self._looked = 0.0
        self._ended: list[str] = []
        self._spent: set[str] = set()  # The jobs seen since a run last finished,
        self._most = 0  # and the most of them at one time.
        self.options: dict[str, Any] = {
            "cores": cores,
            "memory": memory,
            "walltime": walltime,
            "processes": 1,
            "job_name": "sounding",
            "job_script_prologue": list(setup),
            "job_extra_directives": list(directives),
            "log_directory": str(Path(logs).absolute()),
            "worker_extra_args": ["--nthreads", "1", "--no-dashboard"],
            "scheduler_options": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            # Without TLS, anyone on the cluster's network could run code as this user.
            "security": True,
            "shared_temp_directory": str(Path(logs).absolute()),
            "silence_logs": logging.CRITICAL,
        } | options

    @property
    def capacity(self) -> int:
        return self.jobs

    def _connect(self, cleanup: ExitStack) -> Any:
        kind = getattr(extra("dask_jobqueue"), self.cluster)
        Path(self.options["log_directory"]).mkdir(parents=True, exist_ok=True)
        try:
            cluster = kind(**self.options)
            cleanup.callback(_close, cluster)
            cluster.sync(_submit_first, cluster)
        except (OSError, RuntimeError, ValueError, TypeError) as error:
            problem = f"a job could not be submitted ({str(error).strip().splitlines()[-1]})"
            raise InputError(
                problem, "Check the queue's settings, on a node that submits"
            ) from error
        # However short the first runs are, waiting work is a reason for another job.
        cluster.adapt(minimum_jobs=1, maximum_jobs=self.jobs, target_duration="1ms", wait_count=30)
        client = extra("distributed").Client(cluster, set_as_default=False)
        cleanup.callback(client.close)
        self._cluster, self._looked, self._ended = cluster, time.monotonic(), []
        self._spent, self._most = set(), 0
        return client

    def _require_progress(self, moved: bool) -> None:
        if moved:
            self._spent, self._most = set(), 0
        elif time.monotonic() - self._looked > _LOOK_SECONDS:
            jobs = [job.job_id for job in list(self._cluster.workers.values()) if job.job_id]
            self._require_workers(jobs)
            self._require_runs_to_fit(jobs)
            self._looked = time.monotonic()

    def _require_workers(self, jobs: list[str]) -> None:
        """Dask would wait for ever for jobs that ended before their workers reached it."""
        ended = [] if self._cluster.observed or any(map(self._in_queue, jobs)) else jobs
        if ended and ended == self._ended:
            problem = f"no job starts a worker. Their logs are in {self.options['log_directory']}"
            raise ComputationError(f"{problem}: check the set-up lines and the network interface.")
        self._ended = ended

    def _require_runs_to_fit(self, jobs: list[str]) -> None:
        """A run that is longer than the wall time would be started in one job after another."""
        self._spent, self._most = self._spent | set(jobs), max(self._most, len(jobs))
        if self._most and len(self._spent) > 3 * self._most:
            problem = "the jobs were replaced three times, and no run finished"
            raise ComputationError(f"{problem}. Raise the wall time or the memory, and run again.")

    def _in_queue(self, job: str) -> bool:
        """A queue that does not answer is given the benefit of the doubt."""
        listed = subprocess.run([*self.listing, job], capture_output=True, text=True)
        unknown = any(words in listed.stderr.lower() for words in ("job id", "finished"))
        return bool(listed.stdout.strip() or (listed.returncode and not unknown))


def _close(cluster: Any) -> None:
    with suppress(AssertionError):  # Dask asserts that even a job that was refused has closed.
        cluster.close()


async def _submit_first(cluster: Any) -> None:
    """`scale` would only log a refusal by the queue, and then wait for ever."""
    cluster.worker_spec.update(cluster.new_worker_spec())
    await cluster


class Slurm(_Queue):
    __doc__ = _Queue.__doc__
    cluster = "SLURMCluster"
    listing = ("squeue", "--noheader", "--jobs")


class PBS(_Queue):
    __doc__ = _Queue.__doc__
    cluster = "PBSCluster"
    listing = ("qstat",)
