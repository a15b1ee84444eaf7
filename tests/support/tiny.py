"""Runs of a few dozen steps, started with keywords."""

import gymnasium
import numpy as np
from gymnasium import spaces

import rlexp

SHORT = {"preset": "none", "device": "cpu", "engine": "eager", "steps": 32, "log.verbose": 0, "test.episodes": 2}
SIZES = {
    "ppo": {"n_steps": 16, "batch_size": 16, "n_epochs": 1, "net_arch": [8]},
    "dqn": {"learning_starts": 24, "batch_size": 8, "net_arch": [8]},
    "sac": {"learning_starts": 30, "batch_size": 8, "net_arch": [8]},
}
UNTIMED = {"eval.every_steps": 0}


def tiny(algo="ppo", *overrides, timed=False, **settings):
    return rlexp.train(SHORT, {} if timed else UNTIMED, {"algo": algo}, {"algo": SIZES[algo]}, *overrides, **settings)


class Walk(gymnasium.Env):
    """It keeps the seeds and actions that it is given. Each reward is `pay`, and an episode has five steps."""

    observation_space, action_space = spaces.Box(-9, 9, (2,)), spaces.Discrete(3, start=-1)

    def __init__(self, pay=1.0):
        self.pay, self.calls, self.closed = pay, [], False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.calls.append(("reset", seed))
        self.place = np.float32([self.np_random.uniform(-1, 1), 0])
        return self.place, {}

    def step(self, action):
        self.calls.append(("step", action))
        self.place = self.place + np.float32([action, 1])
        return self.place, float(np.sum(self.pay)), False, bool(self.place[1] == 5), {}

    def close(self):
        self.closed = True
