"""Tasks with action masks, in each convention and for each way of stepping. A forbidden action raises, or is counted.

In state s, choice a of a component is allowed unless a + s is a multiple of 3. A forbidden one would pay best.
"""

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

from rlexp.envs import TensorEnv

STATES, LIMIT = 6, 5
WAYS = ("method", "info", "obs")


def allowed(state, choices=(4,)):
    return np.concatenate([(np.arange(n) + state) % 3 != 0 for n in choices])


class Picky(gymnasium.Env):
    """State 0 is terminal, and its mask is empty. From its third step on, a `fault` takes the mask's place."""

    def __init__(self, way="info", multi=False, seen="discrete", fault=None, lenient=False):
        self._lenient = lenient
        self._way, self._choices, self._seen, self._fault = way, (4, 2) if multi else (4,), seen, fault
        self.action_space = spaces.MultiDiscrete(self._choices) if multi else spaces.Discrete(4, start=1)
        kinds = {"discrete": spaces.Discrete(STATES), "vector": spaces.Box(0, STATES, (1,))}
        self.observation_space = kinds.get(seen) or spaces.Box(0, 255, (8, 8, 1), np.uint8)
        if way == "obs":
            mask = spaces.MultiBinary(sum(self._choices))
            self.observation_space = spaces.Dict(observation=self.observation_space, action_mask=mask)
        if way == "method":
            self.action_masks = self._mask
        self._steps = 0

    def _mask(self):
        if self._fault is not None and self._steps >= 3 and self._state:
            return self._fault
        return (allowed(self._state, self._choices) & (self._state > 0)).astype(np.int8)

    def _result(self):
        obs = {"discrete": self._state, "vector": np.float32([self._state])}.get(self._seen)
        obs = np.full((8, 8, 1), self._state, np.uint8) if obs is None else obs
        obs = {"observation": obs, "action_mask": self._mask()} if self._way == "obs" else obs
        return obs, {"action_mask": self._mask()} if self._way == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._state = int(self.np_random.integers(1, STATES))
        return self._result()

    def step(self, action):
        choices = np.atleast_1d(action) - (len(self._choices) == 1)
        assert self._lenient or ((choices + self._state) % 3 != 0).all(), (
            f"the forbidden action {action} in state {self._state}"
        )
        self._state, self._steps = int(self.np_random.integers(self._fault is not None, STATES)), self._steps + 1
        obs, info = self._result()
        return obs, -1.0 - float(choices.sum()), self._state == 0, False, info


class PickyTensors(TensorEnv):
    action_space = spaces.Discrete(4)

    def __init__(self, way="method", empty_at=0):
        self._way, self._empty_at, self.observation_space = way, empty_at, spaces.Discrete(STATES)
        if way == "obs":
            self.observation_space = spaces.Dict(observation=self.observation_space, action_mask=spaces.MultiBinary(4))
        if way == "method":
            self.action_masks = self._mask

    def _mask(self, state):
        place = state["place"][:, None]
        return ((torch.arange(4) + place) % 3 != 0) & (place > 0) & (state["age"][:, None] + 1 != self._empty_at)

    def initial_state(self, n):
        return {"place": torch.randint(1, STATES, (n,)), "age": torch.zeros(n, dtype=torch.int64)}

    def transition(self, state, action):
        after = {"place": torch.randint(int(self._empty_at > 0), STATES, action.shape), "age": state["age"] + 1}
        info = {"violation": (action + state["place"]) % 3 == 0}
        info |= {"action_mask": self._mask(after)} if self._way == "info" else {}
        return after, -1.0 - action, after["place"] == 0, info

    def observe(self, state):
        return (
            {"observation": state["place"], "action_mask": self._mask(state)} if self._way == "obs" else state["place"]
        )


def batch(num_envs, mode="SameStep", **keys):
    return SyncVectorEnv([lambda: gymnasium.make("Picky-v0", **keys)] * num_envs, autoreset_mode=mode)


def masked(name="Picky-v0", **kwargs):
    keys = (f"env.kwargs.{key}={value}" for key, value in kwargs.items())
    limit = "env.max_episode_steps=" + ("null" if name == "batch" else str(LIMIT))
    return [f"env={__name__}:{name}", "env.action_masks=true", limit, *keys]


gymnasium.register("Picky-v0", Picky, max_episode_steps=LIMIT, disable_env_checker=True)
gymnasium.register("PickyTensors-v0", PickyTensors, max_episode_steps=LIMIT)
