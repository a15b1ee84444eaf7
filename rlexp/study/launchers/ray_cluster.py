"""Jobs on a Ray cluster that is already running. Every node must see the same files at the same paths."""

import os
import signal
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rlexp.core.checks import PositiveCount
from rlexp.core.errors import RequestError
from rlexp.core.imports import import_extra
from rlexp.study.launchers.task import Ended, Launcher, Task

_PRE_EMPTED = 128 + signal.SIGTERM
_OF_THIS_PROCESS = ("WANDB_SERVICE", "WANDB_RUN_ID")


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
        self._ray = ray = import_extra("ray", "cluster")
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
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        fitting = count_fitting(self._needs(), nodes, self._most)
        self.slots, self.parallelism = self._most, max(1, fitting)
        if not fitting:
            needs = ", ".join(f"{amount:g} {name}" for name, amount in self._needs().items())
            _warn(f"No node of the Ray cluster has {needs}, so the runs wait for one. Check hydra.launcher.ray.remote.")
        elif "GPU" not in self._needs() and any(node.get("GPU") for node in nodes):
            _warn(
                "The runs ask Ray for no GPU, so device=auto trains on CPUs and device=cuda crowds each node's first "
                "GPU. Set hydra.launcher.ray.remote.num_gpus=1, or 0.25 for four runs on each."
            )

    def _needs(self) -> dict[str, float]:
        """Of one run, by the names that Ray gives a node's resources."""
        remote = self._remote
        needs = {"CPU": remote.get("num_cpus", 1), "GPU": remote.get("num_gpus"), "memory": remote.get("memory")}
        return {name: amount for name, amount in (needs | (remote.get("resources") or {})).items() if amount}

    def _environment(self, task: Task) -> dict[str, str]:
        """A worker has the variables of the shell that started the cluster, not of this one.

        They travel as an argument, since a `runtime_env` would show the key on Ray's dashboard.
        """
        environment = {k: v for k, v in os.environ.items() if k.startswith("WANDB_") and k not in _OF_THIS_PROCESS}
        if "GPU" not in self._needs() and not task.names_gpu:  # Ray leaves them all visible to such a task
            environment["CUDA_VISIBLE_DEVICES"] = ""
        return environment

    def start(self, tasks: Sequence[Task]) -> None:
        for task in tasks:
            self._running[self._execute.remote(task, self._environment(task))] = task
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


def count_fitting(needs: Mapping[str, float], nodes: Iterable[Mapping[str, float]], most: int) -> int:
    """How many runs the nodes hold at once. A run cannot span two nodes, nor a fraction two GPUs."""

    def held(amount: float, need: float) -> int:
        return int(amount // need if need >= 1 else amount * int(1 / need))

    on_each = (min((held(node.get(name, 0), need) for name, need in needs.items()), default=most) for node in nodes)
    return min(most, sum(on_each))


def _warn(text: str) -> None:
    print(f"Warning: {text}", file=sys.stderr)


def _execute(task: Task, environment: Mapping[str, str]) -> int:
    return task.execute(environment)
