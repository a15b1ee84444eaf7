"""A user's own parts that carry state, and environments that make a run's life hard."""

import itertools
import random
from typing import ClassVar

import gymnasium
import numpy as np
import torch
from gymnasium import spaces

from rlexp.core.transitions import Column
from rlexp.learners.ppo import PPO
from rlexp.learners.td3 import TD3
from rlexp.run.callbacks import Callback


class Tally(Callback):
    """Its state has every kind of value, and it draws from each global generator."""

    def __init__(self):
        self.by_length, self.total, self.layer = {}, np.zeros(2), torch.nn.Linear(1, 1)
        torch.nn.init.zeros_(self.layer.bias)

    def on_step(self, run, step):
        for episode in step.finished:
            self.by_length[episode.length] = self.by_length.get(episode.length, 0) + 1
        self.total += random.random() + np.random.rand()
        self.layer.bias.data += torch.rand(1)
        run.logger.record("tally/sum", len(self.by_length) + self.total[0] + self.layer.bias.item())

    def state_dict(self):
        return {"by_length": self.by_length, "total": self.total, "layer": self.layer.state_dict()}

    def load_state_dict(self, state):
        self.by_length, self.total = state["by_length"], state["total"]
        self.layer.load_state_dict(state["layer"])


class _Shaping:
    """Notes a value at each step, and rewrites each piece's rewards from the whole piece."""

    columns: ClassVar = {"effort": Column()}

    def annotate(self, step, action):
        return {"effort": np.abs(action).sum(1).astype(np.float32)}

    def finish_piece(self, piece):
        piece["reward"] = piece["reward"] - piece["effort"].mean() * piece.size
        return piece


class ShapedTD3(_Shaping, TD3):
    pass


class ShapedPPO(_Shaping, PPO):
    pass


class Walk(gymnasium.Env):
    """Pays 1 when the action is the sign of the observation's offset from `centre`."""

    metadata: ClassVar = {"render_modes": ["human", "rgb_array"], "render_fps": 10}
    shown = 0

    def __init__(self, centre=0.0, length=10, pay=1.0, fault=None, render_mode=None):
        self.observation_space, self.action_space = spaces.Box(-1e4, 1e4, (1,)), spaces.Box(-1, 1, (1,))
        self._centre, self._length, self._pay, self._fault = centre, length, pay, fault
        self.render_mode, self.steps = render_mode, 0

    def _observe(self):
        self._offset = self.np_random.choice([-1.0, 1.0])
        return np.array([self._centre + self._offset], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._age = 0
        return self._observe(), {}

    def step(self, action):
        assert np.isfinite(action).all()
        self.steps, self._age = self.steps + 1, self._age + 1
        Walk.shown += self.render_mode == "human"
        reward, obs = self._pay * float(action[0] * self._offset), self._observe()
        if self.steps == 50 and self._fault == "error":
            raise ZeroDivisionError("the simulator broke")
        if self.steps == 50:
            obs, reward = {"obs": (obs * np.nan, reward), "reward": (obs, np.inf), None: (obs, reward)}[self._fault]
        return obs, reward, self._age == self._length, False, {"is_success": reward > 0}

    def render(self):
        return np.full((15, 21, 3), 20 * self._age % 256, np.uint8) if self.render_mode == "rgb_array" else None


class Robot(Walk):
    """Never does the same thing twice, whatever its seed."""

    _time = itertools.count()
    moves = 0

    def _observe(self):
        return super()._observe() + next(Robot._time) % 1000 / 1000

    def step(self, action):
        Robot.moves += 1
        return super().step(action)


class Ageing(gymnasium.Wrapper):
    """Its rewards depend on every step that it has taken, in any episode."""

    age = 0

    def step(self, action):
        self.age += 1
        obs, reward, *rest = self.env.step(action)
        return obs, reward + self.age / 100, *rest

    def state_dict(self):
        return {"age": self.age}

    def load_state_dict(self, state):
        self.age = state["age"]


gymnasium.register("Walk-v0", Walk)
gymnasium.register("Robot-v0", Robot)
WALK, ROBOT = f"env={__name__}:Walk-v0", f"env={__name__}:Robot-v0"
