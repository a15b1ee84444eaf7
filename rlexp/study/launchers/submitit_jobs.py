"""Jobs through submitit: on Slurm, or on its local stand-in for trying a set-up out."""

import os
import shutil
import signal
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from rlexp.core.checks import Count, PositiveCount
from rlexp.core.errors import RequestError
from rlexp.study.launchers.task import Ended, Launcher, Task

_STOP_FILE = ".stop"
_ON_ANY_CLUSTER = ("timeout_min", "cpus_per_task", "gpus_per_node", "mem_gb", "name")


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
        self._running: dict[Task, Any] = {}

    def open(self, root: Path, jobs: int) -> None:
        try:
            import submitit
        except ImportError:
            raise RequestError(
                'submitit is in the cluster extra: pip install ".[cluster]" in a clone of rlexp.'
            ) from None
        if self._cluster == "slurm" and shutil.which("sbatch") is None:
            raise RequestError("There is no sbatch here. Run this on a Slurm login node, or use submitit_local.")
        on_slurm = self._cluster == "slurm"
        parameters = self._parameters | ({"array_parallelism": self._array_parallelism} if on_slurm else {})
        named = {
            key if key in _ON_ANY_CLUSTER else f"{self._cluster}_{key}": value for key, value in parameters.items()
        }
        folder = str(root.absolute() / ".submitit" / "%j")
        try:
            requeues: dict[str, Any] = {f"{self._cluster}_max_num_timeout": self._requeues}
            self._executor = submitit.AutoExecutor(folder, self._cluster, **requeues)
            self._executor.update_parameters(**named)
        except (NameError, ValueError, TypeError, AssertionError) as error:
            raise RequestError(f"submitit refused hydra.launcher: {' '.join(str(error).split())}") from error
        # Slurm queues a whole array by itself, so that a sweep goes on if the login session ends.
        self.slots, self.parallelism = (1000, self._array_parallelism) if on_slurm else (jobs, jobs)

    def start(self, tasks: Sequence[Task]) -> None:
        import submitit

        for task in tasks:
            (task.folder / _STOP_FILE).unlink(missing_ok=True)
        try:
            with self._executor.batch():
                jobs = [self._executor.submit(_Requeueable(task)) for task in tasks]
        except submitit.core.utils.FailedJobError as error:
            raise RequestError(f"Slurm refused the jobs: {error} Check the hydra.launcher keys.") from error
        self._running |= zip(tasks, jobs, strict=True)

    def wait(self, seconds: float) -> list[Ended]:
        time.sleep(seconds)
        ended: list[Ended] = []
        for task in [task for task, job in self._running.items() if job.done()]:
            job = self._running.pop(task)
            try:
                ended.append((task, job.result()))
            except RuntimeError as error:
                ended.append((task, f"submitit: {str(error).strip().splitlines()[0]} See {job.paths.stderr}."))
        return ended

    def stop(self, task: Task) -> None:
        task.folder.mkdir(parents=True, exist_ok=True)
        (task.folder / _STOP_FILE).touch()  # tells this SIGTERM from a pre-emption's
        self._running[task].cancel(check=False)


class _Requeueable:
    """Runs in the job. While it trains, rlexp's signal handlers stand in place of submitit's."""

    def __init__(self, task: Task) -> None:
        self._task = task

    def __call__(self) -> int:
        import submitit

        warning = signal.Signals[f"SIG{submitit.JobEnvironment.USR_SIG}"]
        while (code := self._task.execute()) in (128 + warning, 128 + signal.SIGTERM):
            if (self._task.folder / _STOP_FILE).exists():
                break
            # The run is saved. submitit answers the warning by requeueing and leaving. It ignores SIGTERM, which
            # Slurm sends ahead of a pre-emption, so the run goes on until the warning or the end comes.
            os.kill(os.getpid(), code - 128)
        return code

    def checkpoint(self) -> Any:
        """What submitit requeues: the same task, which finds its own checkpoint."""
        import submitit

        return submitit.helpers.DelayedSubmission(self)
