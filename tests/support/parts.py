"""Building a run's parts from overrides, and driving them by hand."""

from contextlib import ExitStack

import numpy as np
import torch

from rlexp.config.composition import compose
from rlexp.config.library import Library
from rlexp.config.plans import make_plan
from rlexp.config.saved import resolve
from rlexp.core.progress import Progress
from rlexp.core.transitions import ReplayBatch
from rlexp.run.assembly import build_loop
from tests.support.running import QUIET


def plan_of(*overrides):
    return make_plan(resolve(compose(Library(), [*QUIET, "threads=1", *overrides]).config), "", "")


def loop_of(*overrides, device="cpu"):
    plan = plan_of(*overrides)
    loop = build_loop(plan, Progress(plan.horizon), torch.device(device), ExitStack(), False)
    loop.envs.reset()
    return loop


def learn_offline(loop, most_in_a_stage):
    for stage in loop.agent.stages if not loop.agent.progress.offline_updates else ():
        for _ in range(min(stage.updates, most_in_a_stage)):
            stage.learn()
            loop.agent.progress.offline_updates += 1


def advance(loop, vector_steps):
    """Step as the run does, and return the steps."""
    agent, steps = loop.agent, []
    learn_offline(loop, vector_steps)
    for _ in range(vector_steps if agent.collects else 0):
        steps.append(loop.envs.step(agent.act(loop.envs.obs)))
        agent.progress.steps += loop.envs.n_envs
        agent.observe(steps[-1])
        if agent.rollout_complete:
            agent.learn()
    return steps


def state_of(loop):
    return {name: value.detach().cpu().numpy().astype(np.float64) for name, value in loop.agent.updater.state.items()}


def replay_batch(reward, terminated=0.0, gamma=0.5, **columns):
    """Rows of a worked example. What is not given is zero."""
    reward = torch.tensor(reward, dtype=torch.float32)
    terminated = torch.zeros_like(reward) + torch.tensor(terminated)
    blank = torch.zeros(len(reward), 1, dtype=torch.int64)
    given = {name: torch.tensor(values).reshape(-1, 1) for name, values in columns.items()}
    defaults = {"obs": blank, "action": blank, "next_obs": blank}
    return ReplayBatch(**defaults | given, reward=reward, terminated=terminated, discount=gamma * (1 - terminated))
