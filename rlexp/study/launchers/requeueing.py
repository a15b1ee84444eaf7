"""Inside a submitit job: saving on Slurm's signals, and going back into the queue.

Slurm warns of a time limit with SIGUSR2. It pre-empts with SIGTERM, SIGUSR2, or one after the other, at any moment.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn

from rlexp.study.launchers.slurm_queue import job_states
from rlexp.study.launchers.task import Task

STOP_FILE = ".stop"


class Requeueable:
    _environment: Mapping[str, str] = {}

    def __init__(self, task: Task, environment: Mapping[str, str]) -> None:
        self._task, self._environment = task, environment

    def __call__(self) -> int:
        import submitit

        job = submitit.JobEnvironment()
        warning = signal.Signals[f"SIG{job.USR_SIG}"]
        requeue: Any = signal.getsignal(warning)  # submitit's handler, which ends with SystemExit
        if job.cluster == "slurm" and (cores := os.environ.get("SLURM_CPUS_PER_TASK")):
            os.environ.setdefault("OMP_NUM_THREADS", cores)  # not every cluster confines a job to its cores

        def answer(number: int, frame: object = None) -> None:
            """The run has its own handlers while it trains, so here nothing is unsaved."""
            if (self._task.folder / STOP_FILE).exists():
                _leave(128 + signal.SIGTERM)
            if number == warning:
                _requeue(requeue, warning)
            if job.cluster == "slurm" and not _is_still_running(job.job_id):
                _leave(128 + signal.SIGTERM)

        for number in (warning, signal.SIGTERM):
            signal.signal(number, answer)
        with _every_signal() as heard:
            while not (self._task.folder / STOP_FILE).exists():
                code = self._task.execute(self._environment)
                if code not in (128 + warning, 128 + signal.SIGTERM):
                    return code
                # A SIGTERM that does not end the job begins a time of grace, in which the run goes on.
                answer(warning if warning in heard() else signal.SIGTERM)
        return 128 + signal.SIGTERM

    def checkpoint(self) -> Any:
        """What submitit requeues: the same task, which finds its own checkpoint."""
        import submitit

        return submitit.helpers.DelayedSubmission(self)


@contextmanager
def _every_signal() -> Iterator[Callable[[], bytes]]:
    """Yields a function for the numbers of the signals since its last call. A run reports only its first."""
    reading, writing = os.pipe()
    for descriptor in (reading, writing):
        os.set_blocking(descriptor, False)
    previous = signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    with open(reading, "rb", buffering=0) as numbers, open(writing, "wb"):
        try:
            yield lambda: numbers.read() or b""
        finally:
            signal.set_wakeup_fd(previous)


def _requeue(handler: Callable[[int, None], None], warning: int) -> None:
    for number in (warning, signal.SIGTERM):  # Slurm answers the request with a SIGTERM of its own
        signal.signal(number, signal.SIG_IGN)
    try:
        handler(warning, None)
    except SystemExit as leaving:
        _leave(int(leaving.code or 0))
    except subprocess.SubprocessError:  # refused, perhaps because Slurm has requeued the job by itself
        _leave(128 + warning)


def _is_still_running(job_id: str) -> bool:
    """It is not if someone has cancelled it, or Slurm has requeued it."""
    try:
        return job_states(f"--jobs={job_id}").get(job_id, "RUNNING") == "RUNNING"
    except OSError:
        return True


def _leave(code: int) -> NoReturn:
    """Without a result, which would tell the sweep that the job is over, and without an exception to be caught."""
    try:
        sys.stdout.flush()
    finally:
        os._exit(code % 256)
