"""Jobs on this machine, which share its cores and spread over its GPUs."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Sequence
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from rlexp.core.errors import RequestError
from rlexp.study.launchers.task import Ended, Launcher, Task

_PRELOADED = ["rlexp.run.launch", "rlexp.engines.cpu_graph", "rlexp.config.plans", "rlexp.commands.jobs"]


def start_importing() -> Any:
    """Jobs are forked from a server that has imported PyTorch, and done nothing else, so each starts at once."""
    if sys.platform != "linux":  # where a process that has loaded system frameworks cannot fork safely
        return multiprocessing.get_context("spawn")
    from multiprocessing import forkserver

    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    forkserver.ensure_running()
    return context


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Slots:
    """Shares this machine between `jobs` runs, by way of the environment variables that a run reads."""

    def __init__(self, jobs: int) -> None:
        cores, limit = count_cores(), os.environ.get("OMP_NUM_THREADS", "")
        if jobs > 4 * cores:
            raise RequestError(f"jobs={jobs} is far more than the {cores} cores here. Use jobs={cores} or fewer.")
        self._jobs, self._threads = jobs, min(max(1, cores // jobs), int(limit) if limit.isdigit() else cores)
        self._taken: dict[Task, int] = {}

    def take(self, task: Task) -> dict[str, str]:
        slot = self._taken[task] = min(set(range(self._jobs)) - set(self._taken.values()))
        return {"OMP_NUM_THREADS": str(self._threads), "RLEXP_GPU": str(slot)}

    def free(self, task: Task) -> None:
        del self._taken[task]


class Local(Launcher):
    def open(self, root: Path, jobs: int) -> None:
        self.slots, self._machine, self._context = jobs, Slots(jobs), start_importing()
        self._running: dict[Task, Any] = {}  # its process

    def start(self, tasks: Sequence[Task]) -> None:
        for task in tasks:
            process = self._context.Process(target=_run_in_child, args=(task, os.environ | self._machine.take(task)))
            process.start()
            self._running[task] = process

    def wait(self, seconds: float) -> list[Ended]:
        wait([process.sentinel for process in self._running.values()], seconds)
        codes = {task: process.exitcode for task, process in self._running.items()}
        ended: list[Ended] = [
            (task, code if code >= 0 else _killed(-code)) for task, code in codes.items() if code is not None
        ]
        for task, _ in ended:
            self._running.pop(task).close()
            self._machine.free(task)
        return ended

    def stop(self, task: Task) -> None:
        self._running[task].terminate()


def _killed(number: int) -> str:
    hint = " The system does that when memory runs out." if number == 9 else ""
    return f"Its process was killed by signal {number}.{hint}"


def _run_in_child(task: Task, environment: dict[str, str]) -> None:
    os.environ.clear()
    os.environ.update(environment)
    if hasattr(os, "setsid"):
        os.setsid()  # Ctrl-C then reaches the sweep alone, which passes it on once
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    sys.exit(task.execute())


def _stop_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
