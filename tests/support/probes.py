"""Tiny environments with known answers, used as `env=tests.support.probes:Name-v0`.

Each takes `box=true` for continuous actions, where action 1 means a first component above zero.
"""

import builtins
import os
import signal
from pathlib import Path
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces


class Probe(gymnasium.Env):
    """A handful of states, seen as an index or, with `vector`, one-hot in an array that may be reused."""

    n_states = 1

    def __init__(self, box=False, vector=False, reuse=False):
        self.action_space = spaces.Box(-1, 1, (1,)) if box else spaces.Discrete(2)
        self.observation_space = spaces.Box(0, 1, (self.n_states,)) if vector else spaces.Discrete(self.n_states)
        self._box, self._vector, self._reuse = box, vector, reuse
        self._array = np.zeros(self.n_states, np.float32)

    def _observe(self):
        if not self._vector:
            return self.state
        self._array[:] = np.arange(self.n_states) == self.state
        return self._array if self._reuse else self._array.copy()

    def start(self):
        return 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.start()
        return self._observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.state, reward, terminated, truncated = self.move(self.state, float(np.sum(action)))
        return self._observe(), reward, terminated, truncated, {}


class TimeLimit(Probe):
    """Action 0 pays 2 and terminates. Action 1 pays 1 and is cut off, and with γ = 0.9 is worth 10."""

    def __init__(self, length=1, **options):
        super().__init__(**options)
        self._length = length

    def start(self):
        self._steps = 0
        return 0

    def move(self, state, action):
        self._steps += 1
        return (0, 1.0, False, self._steps == self._length) if action > 0 else (0, 2.0, True, False)


class Successor(Probe):
    """State 1 pays 10 and state 2 nothing. In state 0, action 0 pays 0 and is cut off in state 1, and action 1
    pays 1 and is cut off in state 2. Only a bootstrap from the true successor prefers action 0."""

    n_states = 3

    def start(self):
        return int(self.np_random.integers(3))

    def move(self, state, action):
        if state:
            return state, 10.0 * (state == 1), True, False
        return (2, 1.0, False, True) if action > 0 else (1, 0.0, False, True)


class Routes(Probe):
    """State 6 is a goal, 2 → 3 → 4 → 6 leads to it, and 5 leads nowhere. At the `fork`, 0 or 1, action 0 goes to 2.

    Action 1 is cut off: from 0 in the dead end, which looks cheap if taken for terminal, and from 1 beside the goal.
    """

    n_states = 7

    def __init__(self, fork, **options):
        super().__init__(**options)
        self._fork = fork

    def start(self):
        return int(self.np_random.choice([self._fork, 5]))

    def move(self, state, action):
        if state < 2 and action > 0:
            return (5, 4)[state], 0.0, False, True
        return (2, 2, 3, 4, 6, 5)[state], 0.0, state == 4, state == 5


class Match(Probe):
    """One step, which pays 1 if the action is the state."""

    n_states = 2

    def start(self):
        return int(self.np_random.integers(2))

    def move(self, state, action):
        return state, (2 * state - 1) * action if self._box else float(action == state), True, False


class TwoSteps(Probe):
    """0 → 1 → 2, paying 1 each time. It keeps a record of what all its instances were asked."""

    n_states = 3
    steps = 0
    seeds: ClassVar[list[int]] = []

    def reset(self, *, seed=None, options=None):
        TwoSteps.seeds.append(seed)
        return super().reset(seed=seed)

    def move(self, state, action):
        TwoSteps.steps += 1
        return state + 1, 1.0, state == 1, False


class Loop(Probe):
    """Never ends. Staying in state 0 pays 0.5 a step, and going round by state 1 pays 0 and then 2."""

    n_states = 2

    def move(self, state, action):
        return (0, 2.0, False, False) if state else (1, 0.0, False, False) if action > 0 else (0, 0.5, False, False)


class Faulty(Probe):
    """At its step `at` it does what `fault` says. A signal is sent once: `marker` is a file that remembers."""

    def __init__(self, fault="none", at=50, marker="", **options):
        super().__init__(**options)
        self._fault, self._left, self._marker = fault, at, Path(marker)

    def move(self, state, action):
        self._left -= 1
        if self._left == 0 and self._fault.startswith("SIG") and not self._marker.is_file():
            if self._marker.name:
                self._marker.touch()
            os.kill(os.getpid(), getattr(signal, self._fault))
        elif self._left == 0 and self._fault.endswith(("Error", "Exit")):
            raise getattr(builtins, self._fault)("the probe's own")
        return 0, action, False, False


class Spaces(gymnasium.Env):
    """Random observations from the spaces named `case`. It insists that actions are in their space."""

    CASES: ClassVar = {
        "offsets": (spaces.Discrete(3, start=-1), spaces.Discrete(2, start=10)),
        "matrix_actions": (spaces.Box(-1, 1, (2, 2), np.float64), spaces.Box(-3, 1, (2, 3))),
        "nested": (
            spaces.Dict(b=spaces.Box(-1, 1, (2,)), a=spaces.Dict(c=spaces.Discrete(3))),
            spaces.MultiDiscrete([2, 3], start=[1, -1]),
        ),
        "binary": (spaces.Tuple([spaces.MultiBinary(3), spaces.MultiDiscrete([2, 4])]), spaces.MultiBinary(2)),
        "image": (spaces.Box(0, 255, (8, 8, 3), np.uint8), spaces.Discrete(3)),
        "image_and_vector": (
            spaces.Dict(camera=spaces.Box(0, 255, (1, 8, 8), np.uint8), joints=spaces.Box(-1, 1, (3,))),
            spaces.Box(-1, 1, (2,)),
        ),
        "text": (spaces.Text(5), spaces.Discrete(2)),
        "unbounded": (spaces.Box(-1, 1, (2,)), spaces.Box(-np.inf, np.inf, (1,))),
        "half_bounded": (spaces.Box(-1, 1, (2,)), spaces.Box(0, np.inf, (1,))),
        "float_limits": (spaces.Box(-1, 1, (2,)), spaces.Box(np.finfo("f").min, np.finfo("f").max, (1,))),
    }

    def __init__(self, case):
        self.observation_space, self.action_space = self.CASES[case]

    def _observe(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return self._observe(), float(np.tanh(np.sum(action) - 10)), False, False, {}


for _kind in (TimeLimit, Successor, Routes, Match, TwoSteps, Loop, Faulty):
    gymnasium.register(f"{_kind.__name__}Probe-v0", _kind)
gymnasium.register("SpacesProbe-v0", Spaces, max_episode_steps=7)


def probe(name, **kwargs):
    """The overrides that choose a probe."""
    return [f"env={__name__}:{name}Probe-v0", *(f"env.kwargs.{key}={value}" for key, value in kwargs.items())]
