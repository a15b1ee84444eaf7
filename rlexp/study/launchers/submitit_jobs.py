"""Jobs through submitit: on Slurm, or on its local stand-in for trying a set-up out."""

import contextlib
import os
import shutil
import signal
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from rlexp.core.checks import Count, PositiveCount
from rlexp.core.errors import RequestError
from rlexp.core.imports import import_extra
from rlexp.study.launchers.local import Slots
from rlexp.study.launchers.requeueing import STOP_FILE, Requeueable
from rlexp.study.launchers.slurm_queue import COMPLETED, FOLDER, FORGOTTEN, SlurmQueue
from rlexp.study.launchers.task import Ended, Launcher, Task

_ON_ANY_CLUSTER = ("timeout_min", "cpus_per_task", "gpus_per_node", "mem_gb", "name")
_FILE_SYSTEM_LAG = 60.0  # seconds for which NFS may hide a new file
_Requeueable = Requeueable  # as the queued jobs of rlexp 0.2 name it


class Submitit(Launcher):
    """`parameters` are submitit's, such as `partition` and `timeout_min`."""

    def __init__(
        self,
        cluster: Literal["slurm", "local"],
        max_num_timeout: Count,
        array_parallelism: PositiveCount = 1,
        **parameters: Any,
    ) -> None:
        self._cluster, self._requeues, self._array_parallelism = cluster, max_num_timeout, array_parallelism
        self._parameters = {key: value for key, value in parameters.items() if value is not None}
        self._on_slurm = self.outlives_the_session = cluster == "slurm"
        self._running: dict[Task, Any] = {}
        self._cancelled: set[Task] = set()
        self._result_due: dict[Task, float] = {}

    def open(self, root: Path, jobs: int) -> None:
        submitit = self._submitit = import_extra("submitit", "cluster")
        if self._on_slurm and shutil.which("sbatch") is None:
            raise RequestError("There is no sbatch here. Run this on a Slurm login node, or use submitit_local.")
        parameters = self._parameters | ({"array_parallelism": self._array_parallelism} if self._on_slurm else {})
        named = {
            key if key in _ON_ANY_CLUSTER else f"{self._cluster}_{key}": value for key, value in parameters.items()
        }
        self._folder = str(root.absolute() / FOLDER / "%j")
        try:
            requeues: dict[str, Any] = {f"{self._cluster}_max_num_timeout": self._requeues}
            self._executor = submitit.AutoExecutor(self._folder, self._cluster, **requeues)
            self._executor.update_parameters(**named)
        except (NameError, ValueError, TypeError, AssertionError) as error:
            raise RequestError(f"submitit refused hydra.launcher: {' '.join(str(error).split())}") from error
        # Slurm queues a whole array by itself, so that a sweep goes on if the login session ends.
        self.slots, self.parallelism = (1000, self._array_parallelism) if self._on_slurm else (jobs, jobs)
        self._queue, self._machine = SlurmQueue(root), None if self._on_slurm else Slots(jobs)

    def take_up(self, tasks: Sequence[Task]) -> list[Task]:
        earlier = self._queue.unfinished(tasks)
        self._running |= {task: self._submitit.SlurmJob(self._folder, id_) for task, id_ in earlier.items()}
        return list(earlier)

    def start(self, tasks: Sequence[Task]) -> None:
        for task in tasks:
            (task.folder / STOP_FILE).unlink(missing_ok=True)
        calls = [Requeueable(task, self._machine.take(task) if self._machine else {}) for task in tasks]
        try:
            with self._executor.batch():
                jobs = [self._executor.submit(call) for call in calls]
        except self._submitit.core.utils.FailedJobError as error:
            raise RequestError(f"Slurm refused the jobs: {error} Check the hydra.launcher keys.") from error
        self._running |= zip(tasks, jobs, strict=True)
        if self._on_slurm:
            self._queue.note({task: self._running[task].job_id for task in tasks})
            self._queue.expect_changes()

    def wait(self, seconds: float) -> list[Ended]:
        time.sleep(seconds)
        if self._on_slurm:
            self._queue.refresh()
        ended = [(task, ending) for task in self._running if (ending := self._ending(task)) is not None]
        for task, _ in ended:
            del self._running[task]
            if self._machine:
                self._machine.free(task)
        return ended

    def _ending(self, task: Task) -> int | str | None:
        """`job.result` is called only once there is one, since it waits 15 s for a job that has left none."""
        job, cancelled = self._running[task], task in self._cancelled
        if not self._on_slurm and not job.done():
            return None
        if job.paths.result_pickle.exists():
            try:
                return int(job.result())
            except RuntimeError:
                return f"submitit could not run or requeue it. See {job.paths.stderr}."
        if not self._on_slurm:
            return f"Its process ended without a result. See {job.paths.stderr}."
        state = self._queue.final_state(job.job_id, cancelled)
        if state in (COMPLETED, FORGOTTEN) and not cancelled:
            due = self._result_due.setdefault(task, time.monotonic() + _FILE_SYSTEM_LAG)
            state = state if time.monotonic() > due else None
        log = f" See {job.paths.stderr}." if state and job.paths.stderr.exists() else ""
        return state and f"Slurm's job {job.job_id} ended as {state}, without a result.{log}"

    def stop(self, task: Task) -> None:
        task.folder.mkdir(parents=True, exist_ok=True)
        (task.folder / STOP_FILE).touch()  # tells this SIGTERM from a pre-emption's
        self._cancelled.add(task)
        job = self._running[task]
        if self._on_slurm:
            job.cancel(check=False)
            self._queue.expect_changes()
        elif not job.done():  # its controller passes SIGTERM on, whereas `cancel` leaves a second to save in
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(job.job_id), signal.SIGTERM)
