"""Goal environments that differ in how they keep Gymnasium's convention, as `env=tests.support.goal_envs:Name-v0`."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Scripted(gymnasium.Env):
    """Goes through `path` whatever it is told, and then ends as `ending` says."""

    observation_space, action_space = spaces.Box(-8, 8, (1,)), spaces.Box(-2, 2, (1,))

    def __init__(self, path, ending="truncated"):
        self._path, self._ending = path, ending

    def reset(self, *, seed=None, options=None):
        self._at = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self._at += 1
        last = self._at == len(self._path)
        flags = last and self._ending != "truncated", last and self._ending == "truncated"
        return np.float32([self._path[self._at - 1]]), 7.0, *flags, {"is_success": last and self._ending == "success"}


class Ball(gymnasium.Env):
    """Unbounded goals in a plane, met within a distance of 0.2. `reward` says how `compute_reward` is written."""

    action_space = spaces.Box(-1, 1, (2,))

    def __init__(self, reward="batched", camera=False):
        parts = {key: spaces.Box(-np.inf, np.inf, (2,), np.float64) for key in ("achieved_goal", "desired_goal")}
        self.observation_space = spaces.Dict(parts | ({"a": spaces.Box(0, 255, (3, 3, 1), np.uint8)} if camera else {}))
        rewards = {
            "batched": lambda a, d, info: -1.0 * (np.linalg.norm(a - d, axis=-1) > 0.2),
            "one_number": lambda a, d, info: -float(np.linalg.norm(a - d) > 0.2),
            "one_goal": lambda a, d, info: 0.0 if np.linalg.norm(a - d, axis=-1) <= 0.2 else -1.0,
            "dense": lambda a, d, info: -np.linalg.norm(a - d, axis=-1),
            "from_info": lambda a, d, info: info["effort"],
        }
        self._pay = rewards.get(reward)
        if self._pay is not None:
            self.compute_reward = self._pay

    def _observe(self):
        camera = {"a": np.full((3, 3, 1), 9, np.uint8)} if "a" in self.observation_space.spaces else {}
        return {"achieved_goal": self._position.copy(), "desired_goal": self._goal.copy(), **camera}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._position, self._goal = self.np_random.uniform(-1, 1, (2, 2))
        return self._observe(), {}

    def step(self, action):
        self._position += 0.2 * action
        return self._observe(), float(self._pay(self._position, self._goal, {})), False, False, {}


class Counter(gymnasium.Env):
    """Discrete goals that count from 10. It climbs by one a step, falls over at 13, and never meets its goal."""

    observation_space = spaces.Dict({key: spaces.Discrete(9, start=10) for key in ("achieved_goal", "desired_goal")})
    action_space = spaces.Discrete(2)

    def compute_reward(self, achieved_goal, desired_goal, info):
        return achieved_goal * 100 + desired_goal

    def compute_terminated(self, achieved_goal, desired_goal, info):
        return achieved_goal == desired_goal

    def reset(self, *, seed=None, options=None):
        self._count = 10
        return {"achieved_goal": 10, "desired_goal": 18}, {}

    def step(self, action):
        self._count += 1
        reward = self.compute_reward(self._count, 18, {})
        return {"achieved_goal": self._count, "desired_goal": 18}, reward, self._count == 13, False, {}


class Doubled(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


def angle(observation, turns=1.0):
    """A projection for Pendulum."""
    return turns * np.arctan2(observation[1], observation[0])


for _kind in (Scripted, Ball, Counter):
    gymnasium.register(f"{_kind.__name__}Goals-v0", _kind, max_episode_steps=10 if _kind is Ball else None)


def goal_env(name, **kwargs):
    return [f"env={__name__}:{name}Goals-v0", *(f"env.kwargs.{key}={value}" for key, value in kwargs.items())]
