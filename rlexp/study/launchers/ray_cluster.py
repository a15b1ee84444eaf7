"""Jobs on a Ray cluster that is already running. Every node must see the same files at the same paths."""

import os
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlexp.core.checks import PositiveCount
from rlexp.core.errors import RequestError
from rlexp.study.launchers.task import Ended, Launcher, Task

_PRE_EMPTED = 128 + signal.SIGTERM


class Ray(Launcher):
    """`ray.init` and `ray.remote` hold the arguments of Ray's functions of those names."""

    def __init__(self, ray: dict[str, Any], most_at_once: PositiveCount) -> None:
        if unknown := set(ray) - {"init", "remote"}:
            raise RequestError(f"Unknown key hydra.launcher.ray.{min(unknown)}. It takes init and remote.")
        self._init, self._remote, self._most = dict(ray["init"]), dict(ray["remote"]), most_at_once
        self._running: dict[Any, Task] = {}
        self._retries: dict[Task, int] = {}

    def open(self, root: Path, jobs: int) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        if os.environ["RAY_USAGE_STATS_ENABLED"] == "0":  # Ray would otherwise report that reporting is off
            os.environ.setdefault("RAY_USAGE_STATS_REPORT_URL", "nowhere")
        try:
            import ray
        except ImportError:
            raise RequestError('Ray is in the cluster extra: pip install ".[cluster]" in a clone of rlexp.') from None
        self._ray: Any = ray
        try:
            # A worker does one job, so that no job meets another's state.
            self._execute = self._ray.remote(**self._remote, max_calls=1)(_execute)
            ray.init(**self._init)
        except ConnectionError as error:
            raise RequestError(
                f"Cannot reach a Ray cluster: {error} Start one with `ray start --head`, or give its address as "
                "hydra.launcher.ray.init.address. On one machine, jobs=2 needs no cluster."
            ) from error
        except (TypeError, ValueError, RuntimeError) as error:
            raise RequestError(f"Ray refused hydra.launcher.ray: {error}") from error
        fitting = int(self._ray.cluster_resources().get("CPU", 1) / (self._remote.get("num_cpus") or 1))
        self.slots, self.parallelism = self._most, max(1, min(self._most, fitting))

    def start(self, tasks: Sequence[Task]) -> None:
        for task in tasks:
            self._running[self._execute.remote(task)] = task
            self._retries.setdefault(task, self._remote.get("max_retries", 0))

    def wait(self, seconds: float) -> list[Ended]:
        ended: list[Ended] = []
        for reference in self._ray.wait(list(self._running), timeout=seconds)[0]:
            task = self._running.pop(reference)
            try:
                outcome = self._ray.get(reference)
            except self._ray.exceptions.RayError as error:
                outcome = f"Ray: {error}"
            if outcome == _PRE_EMPTED and self._retries[task]:  # it saved first; Ray retries only those that die
                self._retries[task] -= 1
                self.start([task])
            else:
                ended.append((task, outcome))
        return ended

    def stop(self, task: Task) -> None:
        self._retries[task] = 0
        for reference in [reference for reference, running in self._running.items() if running is task]:
            self._ray.cancel(reference)  # which the job takes as Ctrl-C

    def close(self) -> None:
        self._ray.shutdown()


def _execute(task: Task) -> int:
    return task.execute()
