"""Environments with every kind of space, and a user's own parts."""

from collections import OrderedDict

import gymnasium
import numpy as np
import torch
from gymnasium import spaces as gym

from rlexp.run.callbacks import Callback

OBSERVATIONS = {
    "vector": lambda: gym.Box(-3.0, 5.0, (4,)),
    "matrix": lambda: gym.Box(-3.0, 5.0, (2, 3), np.float64),
    "discrete": lambda: gym.Discrete(7),
    "offset": lambda: gym.Discrete(7, start=-2),
    "multi": lambda: gym.MultiDiscrete([3, 4]),
    "tuple": lambda: gym.Tuple([gym.Discrete(3, start=1), gym.Discrete(4)]),
    "unsorted": lambda: gym.Dict(OrderedDict(z=gym.Box(0.0, 9.0, (2,)), a=gym.Discrete(3), m=gym.Box(-1.0, 1.0, (3,)))),
    "nested": lambda: gym.Dict(
        arm=gym.Tuple([gym.Box(0.0, 9.0, (2,)), gym.MultiBinary(2)]), mode=gym.Discrete(3, start=4)
    ),
    "arm": lambda: gym.Dict(angles=gym.Box(-1.0, 1.0, (2, 2)), grip=gym.Box(0.0, 1.0, (1,))),
    "image": lambda: gym.Box(0, 255, (36, 40, 3), np.uint8),
    "planes": lambda: gym.Box(0, 255, (2, 36, 36), np.uint8),
    "icon": lambda: gym.Box(0, 255, (8, 8, 1), np.uint8),
    "camera": lambda: gym.Dict(eye=gym.Box(0, 255, (36, 36, 1), np.uint8), joints=gym.Box(-1.0, 1.0, (3,))),
}
ACTIONS = {
    "box": lambda: gym.Box(np.float32([-1, 0]), np.float32([3, 0.5])),
    "grid": lambda: gym.Box(-0.02, 0.02, (2, 2), np.float64),
    "whole": lambda: gym.Box(-20, 20, (2,), np.int32),
    "unbounded": lambda: gym.Box(-np.inf, np.inf, (2,)),
    "discrete": lambda: gym.Discrete(3),
    "offset": lambda: gym.Discrete(3, start=5),
    "multi": lambda: gym.MultiDiscrete([3, 2]),
    "binary": lambda: gym.MultiBinary(3),
    "dict": lambda: gym.Dict(turn=gym.Discrete(3, start=-1), keys=gym.MultiBinary(2)),
}


class Odd(gymnasium.Env):
    def __init__(self, observations="vector", actions="box", reward=1.0):
        self.observation_space, self.action_space = OBSERVATIONS[observations](), ACTIONS[actions]()
        self._reward = reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action in self.action_space, action
        reward, ended = self._reward * self.np_random.normal(), self.np_random.random() < 0.05
        return self.observation_space.sample(), reward, ended, False, {}


gymnasium.register("Odd-v0", Odd, max_episode_steps=10)


def odd(observations="vector", actions="box"):
    return [f"env={__name__}:Odd-v0", f"+env.kwargs.observations={observations}", f"+env.kwargs.actions={actions}"]


def observations(space, count=24):
    space.seed(0)
    return [space.sample() for _ in range(count)]


class Mixer(torch.nn.Module):
    def __init__(self, space):
        super().__init__()
        self.linear, self.norm = torch.nn.Linear(space.shape[0], 6), torch.nn.BatchNorm1d(6)

    def forward(self, x):
        return self.norm(self.linear(x)).sin()


class Branching(Mixer):
    def forward(self, x):
        return self.linear(x) * (1.0 if len(x) == 2 else -5.0)


class Exotic(Mixer):
    def forward(self, x):
        return (self.linear(x).abs() + 1).digamma()


class Diary(Callback):
    entries = []  # noqa: RUF012

    def on_rollout_start(self, run):
        self.entries.append(("start", run.progress.steps))

    def on_step(self, run, step):
        self.entries.append(("step", run.progress.steps))
        return run.progress.steps < 70

    def on_rollout_end(self, run, rollout):
        self.entries.append(("end", rollout.steps, rollout.goes_on))

    def on_epoch_end(self, run, scores):
        self.entries.append(("epoch", run.progress.steps, run.trainer.facts()["updates"]))


class KeepTrainer(Callback):
    trainer = None

    def on_training_start(self, run):
        KeepTrainer.trainer = run.trainer
