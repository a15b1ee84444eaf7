"""The one training loop. It never asks which algorithm it runs."""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter
from typing import TYPE_CHECKING, Protocol

from rlexp.agents import Agent
from rlexp.agents.acting import Policy
from rlexp.core.device_queue import DEVICE_QUEUE
from rlexp.core.state import Stateful, Tree
from rlexp.envs import Envs
from rlexp.learners import Learner

if TYPE_CHECKING:
    from rlexp.run.run import Run


class Trainer(Protocol):
    """Whatever takes the steps: `Loop`, or another library behind an adapter."""

    learner: Learner

    def train(self, run: Run) -> None:
        """Step while `run.goes_on`, calling its hooks as `Loop.train` does."""

    @property
    def policy(self) -> Policy:
        """The policy as it is now. Its state holds every network of `learner`."""

    @property
    def warming_up(self) -> bool: ...

    def facts(self) -> Tree:
        """`updates`, `engine`, `device` and `threads` for the summary, and what it knows of `updates_per_step`,
        `graphs` and `audits`."""

    def metrics(self) -> dict[str, float]: ...

    def require_finite(self) -> None: ...

    def state_dict(self) -> Tree:
        """A replay buffer goes under `agent` → `replay`, where `checkpoint.buffer=false` can leave it out."""

    def load_state_dict(self, state: Tree) -> None: ...


class Loop(Stateful):
    newer = ("_engine",)
    saved = ("agent", "envs", *newer)

    def __init__(self, envs: Envs, agent: Agent) -> None:
        self.envs, self.agent, self.learner = envs, agent, agent.learner
        self._engine, self._resumed = agent.context.engine, False

    def train(self, run: Run) -> None:
        envs, agent = self.envs, self.agent
        if not self._resumed:
            envs.reset()
        self._train_offline(run)
        on_gpu = self._engine.device.type != "cpu"
        while run.goes_on:
            if agent.rollout_steps == 0:
                run.begin_rollout()
            step = envs.step(agent.act(envs.obs))
            run.count(step)
            agent.observe(step)
            if on_gpu:
                self._settle_for_callbacks(run)
            if agent.rollout_complete:
                run.end_rollout()
                began, calls = perf_counter(), agent.updater.calls
                agent.learn()
                run.clock.note_updates(perf_counter() - began, agent.updater.calls > calls)
                if on_gpu and agent.updater.calls > calls:
                    self._time_on_gpu(run, run.clock.note_late_updates)
            run.do_what_is_due()
        self._engine.settle()

    def _train_offline(self, run: Run) -> None:
        first = 0
        for stage in self.agent.stages:
            while run.goes_on and run.progress.offline_updates < first + stage.updates:
                began = perf_counter()
                stage.learn()
                run.clock.note_offline_update(perf_counter() - began)
                if self._engine.device.type != "cpu":
                    self._time_on_gpu(run, run.clock.note_offline_update)
                run.count_offline_update(stage, first)
            first += stage.updates
        self._engine.settle()

    def _time_on_gpu(self, run: Run, report: Callable[[float], None]) -> None:
        DEVICE_QUEUE.time_work(self._engine.device, report)
        self._settle_for_callbacks(run)

    def _settle_for_callbacks(self, run: Run) -> None:
        """A callback may keep a tensor of the state and look at it in any hook, so nothing may be left waiting."""
        if run.plan.callbacks:
            self._engine.settle()

    @property
    def policy(self) -> Policy:
        self._engine.settle()
        return self.agent.policy

    @property
    def warming_up(self) -> bool:
        return self.agent.warming_up

    def facts(self) -> Tree:
        engine = self._engine
        return {
            "updates": self.agent.updater.counters().get("n_updates", 0),
            "updates_per_step": self.agent.updates_per_step,
            "engine": engine.name,
            "graphs": {label: replay._asdict() for label, replay in engine.replays.items()},
            "audits": {"count": engine.audits.count, "seconds": engine.audits.seconds},
            "device": str(engine.device),
            "threads": engine.threads,
        }

    def metrics(self) -> dict[str, float]:
        return self.agent.metrics() | self.envs.metrics()

    def require_finite(self) -> None:
        self.agent.updater.require_finite()

    def load_state_dict(self, state: Tree) -> None:
        super().load_state_dict(state)
        self.agent.abandon_episodes(self.envs.restarted)
        self._resumed = True
