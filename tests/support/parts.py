"""Building a run's parts from overrides, and taking them through the loop a few steps at a time."""

from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

from rlexp.config.composition import compose
from rlexp.config.library import Library
from rlexp.config.plans import plan_in_folder
from rlexp.config.saved import resolve
from rlexp.core.progress import Progress
from rlexp.core.transitions import ReplayBatch
from rlexp.run import loop
from rlexp.run.assembly import build_trainer
from rlexp.run.clock import Clock
from tests.support.running import QUIET


def plan_of(*overrides):
    return plan_in_folder(resolve(compose(Library(), [*QUIET, "threads=1", *overrides]).config), Path())


def trainer_of(*overrides, device="cpu"):
    """On Gymnasium's own environments, unless `env.vector` is given."""
    plan = plan_of("env.vector=sync", *overrides)
    trainer = build_trainer(plan, Progress(plan.horizon), torch.device(device), ExitStack(), False)
    trainer.envs.reset()
    trainer.has_begun = True
    return trainer


class ShortRun:
    """Stands in for the run: it counts, keeps the steps and says when to stop, and nothing ever falls due."""

    callbacks = ()

    def __init__(self, agent, count, after_step):
        self.progress, self.clock, self.steps = agent.progress, Clock(0.0), []
        self.episodes, self.rows = [], SimpleNamespace(episodes=SimpleNamespace(close_rollout=lambda: None))
        self._collects, self._left, self.do_what_is_due = agent.collects, count, after_step

    @property
    def goes_on(self):
        pretraining = self._collects and self.progress.offline_updates < self.progress.offline_total
        return pretraining or self._left > 0

    def count(self, step):
        self.progress.steps, self._left = self.progress.steps + len(step.reward), self._left - 1
        self.steps.append(step)

    def vector_steps_until_due(self, n_envs):
        return self._left

    def count_episodes(self, episodes, vector_steps):
        self.episodes += episodes
        self._left -= vector_steps

    def count_offline_update(self, stage, first):
        self.progress.offline_updates += 1
        self._left -= not self._collects

    def begin_rollout(self): ...

    def end_rollout(self): ...


def advance(trainer, count, after_step=lambda: None):
    """Go through the loop for any pretraining and `count` vector steps, or cloning's updates.

    Returns the steps, or the finished episodes if a collector took the steps.
    """
    run = ShortRun(trainer.agent, count, after_step)
    loop.train(trainer, run)
    return run.steps or run.episodes


def advance_alike(trainers, count, seed=0):
    """With the same keys for dropout, which come from the global generator that the trainers share."""
    for trainer in trainers:
        torch.manual_seed(seed)
        advance(trainer, count)


def state_of(trainer):
    return {
        name: value.detach().cpu().numpy().astype(np.float64) for name, value in trainer.agent.updater.state.items()
    }


def replay_batch(reward, terminated=0.0, gamma=0.5, **columns):
    """Rows of a worked example. What is not given is zero."""
    reward = torch.tensor(reward, dtype=torch.float32)
    terminated = torch.zeros_like(reward) + torch.tensor(terminated)
    blank = torch.zeros(len(reward), 1, dtype=torch.int64)
    given = {name: torch.tensor(values).reshape(-1, 1) for name, values in columns.items()}
    defaults = {"obs": blank, "action": blank, "next_obs": blank}
    return ReplayBatch(**defaults | given, reward=reward, terminated=terminated, discount=gamma * (1 - terminated))
