"""Randomness that is added to a policy's actions."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rlexp.core.arrays import Array
from rlexp.core.checks import Fraction, KeyGroup, NonNegative, Positive
from rlexp.core.schedules import RAMPS, Schedule
from rlexp.core.state import Saved, Stateful
from rlexp.core.streams import stream


@dataclass(frozen=True)
class EpsilonGreedy(KeyGroup):
    """The chance of a uniformly random action. By default there is none."""

    exploration_initial_eps: Fraction = 0.0
    exploration_final_eps: Fraction = 0.0
    exploration_fraction: NonNegative = 0.0
    exploration_schedule: Literal["linear", "exponential"] = "linear"

    def schedule(self) -> Schedule:
        ramp = RAMPS[self.exploration_schedule]
        return ramp(self.exploration_initial_eps, self.exploration_final_eps, self.exploration_fraction)


@dataclass(frozen=True)
class NoiseSettings:
    type: Literal["none", "gaussian", "ornstein_uhlenbeck"] | None = None
    std: NonNegative = 0.0
    theta: NonNegative = 0.0
    dt: Positive = 1.0


class ActionNoise(Stateful):
    """Gaussian or Ornstein-Uhlenbeck noise on actions in [−1, 1]. Each environment has a process of its own."""

    saved = Saved(offset="offset")

    def __init__(self, settings: NoiseSettings, n_envs: int, width: int) -> None:
        # x ← memory·x + spread·ξ. Gaussian noise is the case with no memory.
        correlated = settings.type == "ornstein_uhlenbeck"
        self._memory = 1 - settings.theta * settings.dt if correlated else 0.0
        self._spread = settings.std * (math.sqrt(settings.dt) if correlated else 1.0)
        self.offset = np.zeros((n_envs, width), np.float32)

    def perturb(self, actions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        self.offset = self.moved(self.offset, rng.standard_normal(actions.shape, np.float32))
        return np.minimum(np.maximum(actions + self.offset, -1.0), 1.0)

    def moved(self, offset: Array, normal: Array) -> Array:
        return self._memory * offset + self._spread * normal

    def restart(self, env_indices: list[int]) -> None:
        self.offset[env_indices] = 0.0


class NoiseHolds:
    """When a policy's noise is drawn anew, if a draw lasts n ≤ `longest` steps with a chance that falls as 1/n².

    The answer follows from the seed and the step alone, so it can be asked ahead, and nothing needs saving.
    """

    _BLOCK = 1 << 14  # vector steps that are worked out together; each block begins with a draw

    def __init__(self, longest: int, seed: int) -> None:
        weights = np.arange(1, longest + 1) ** -2.0
        self.chances, self._seed, self._block = weights / weights.sum(), seed, -1

    def redraws_at(self, vector_step: int) -> bool:
        block, place = divmod(vector_step, self._BLOCK)
        if block != self._block:
            holds = 1 + stream(self._seed, "noise holds", block).choice(len(self.chances), self._BLOCK, p=self.chances)
            self._block, self._redraws = block, np.isin(np.arange(self._BLOCK), holds.cumsum() - holds)
        return bool(self._redraws[place])
