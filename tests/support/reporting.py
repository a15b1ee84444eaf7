"""Environments that report things, and ones that make a subprocess's life hard. None imports PyTorch."""

import os
import random
import signal
import threading
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Counter(gymnasium.Env):
    """Episodes of three steps, numbered 1 to 3. Each pays twice its number, and reports it in several ways."""

    observation_space, action_space = spaces.Box(0, 3, (1,)), spaces.Discrete(2)

    def __init__(self, extra=None, quiet=False):
        self._extra, self._quiet = extra or {}, quiet

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.t += 1
        info = {"cost": self.t, "metrics": {"t": self.t, "debug/twice": np.float32(2 * self.t), "phase": f"p{self.t}"}}
        info |= {"violation": np.array([True, False, True])} if self.t == 2 else {}
        return (
            np.full(1, self.t, np.float32),
            2.0 * self.t,
            self.t == 3,
            False,
            {} if self._quiet else info | self._extra,
        )


class Listener(gymnasium.Wrapper):
    """Its rewards grow with the latest training return."""

    latest = None

    def set_training_return(self, value):
        self.latest = value

    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        told = {} if self.latest is None else {"told": self.latest}
        return obs, reward + (self.latest or 0) / 3, terminated, truncated, info | {"metrics": told}


class Awkward(Counter):
    """Leaves its process id in `pids/`, and at its fifth step does what `fault` says."""

    def __init__(self, fault="none"):
        super().__init__()
        self._fault, self._steps = fault, 0
        self._file = Path("pids", str(os.getpid()))
        self._file.parent.mkdir(exist_ok=True)
        self._file.touch()
        print("the simulator says hello")
        if fault == "init":
            raise FileNotFoundError("no licence for the simulator")

    def step(self, action):
        self._steps += 1
        if self._steps == 5:
            if self._fault == "raise":
                raise ZeroDivisionError("the simulator broke")
            if self._fault == "crash":
                os.kill(os.getpid(), signal.SIGKILL)
            if self._fault == "hang":
                Path("hanging").touch()
                time.sleep(600)
        obs, reward, terminated, truncated, info = super().step(action)
        reward += self._steps + random.random() + np.random.rand()
        return obs, reward, terminated, truncated, info | {"handle": threading.Lock()}

    def state_dict(self):
        return {"steps": self._steps}

    def load_state_dict(self, state):
        self._steps = state["steps"]

    def close(self):
        self._file.write_text("closed")


class Third(Awkward):
    """Only the third that a process makes has the fault, and at its first step."""

    made = 0

    def __init__(self, fault):
        Third.made += 1
        super().__init__(fault if Third.made == 3 else "none")
        self._steps = 4


class Gambler(gymnasium.Env):
    """It draws from the global generators, though not at every step. Normal values are made in pairs."""

    observation_space, action_space = spaces.Box(-9, 9, (2,)), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        return np.float32([random.random(), 0]), {}

    def step(self, action):
        drawn = np.float32([random.random(), np.random.randn() + random.gauss() if action else 0])
        return drawn, 0.0, drawn[0] < 0.1, False, {}


STAGES = ["a", "b", "c"]


class Ladder(gymnasium.Env):
    """Whatever is done, one more stage holds every `pace` steps."""

    stages = tuple(STAGES)
    observation_space, action_space = spaces.Box(0, 99, (1,)), spaces.Box(-1, 1, (1,))

    def __init__(self, pace=2):
        self._pace = pace

    def reset(self, *, seed=None, options=None):
        self._t = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self._t += 1
        return np.full(1, self._t, np.float32), 0.0, False, False, {"stages_done": STAGES[: self._t // self._pace]}


gymnasium.register("Ladder-v0", Ladder)
gymnasium.register("Counter-v0", Counter)
gymnasium.register("Awkward-v0", Awkward)
gymnasium.register("Third-v0", Third)
gymnasium.register("Gambler-v0", Gambler)
COUNTER, AWKWARD = f"env={__name__}:Counter-v0", f"env={__name__}:Awkward-v0"
