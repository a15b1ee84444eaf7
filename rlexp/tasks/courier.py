"""A task in stages, which pays nothing by itself: `env.curriculum` pays for each stage."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

STRIDE, NEAR, TOUCHING, AT_DEPOT = 0.1, 0.3, 0.12, 0.15


class Courier(gymnasium.Env[Any, Any]):
    """Move to a parcel in the square [−1, 1]², close the grip on it, and carry it to the depot.

    The action is a move in x and y, and the grip, which is shut above 0. The parcel is held while the grip stays
    shut, and only a grip that shuts while touching it takes hold. The observation is the way to the parcel and to
    the depot, and whether the grip is shut and the parcel held.
    """

    stages = ("reach", "touch", "grasp", "deliver")

    def __init__(self) -> None:
        self.observation_space = spaces.Box(-2.0, 2.0, (6,))
        self.action_space = spaces.Box(-1.0, 1.0, (3,))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        while True:  # no stage is done, or nearly done, from the start
            self._hand, self._parcel, self._depot = self.np_random.uniform(-0.8, 0.8, (3, 2))
            if min(np.hypot(*(self._parcel - other)) for other in (self._hand, self._depot)) > 2 * NEAR:
                break
        self._shut = self._held = False
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self._hand = (self._hand + STRIDE * action[:2]).clip(-1.0, 1.0)
        shut, distance = bool(action[2] > 0), 0.0 if self._held else np.hypot(*(self._parcel - self._hand))
        self._held = bool(shut and (self._held or (not self._shut and distance < TOUCHING)))
        self._shut = shut
        if self._held:
            self._parcel = self._hand
        delivered = self._held and np.hypot(*(self._depot - self._hand)) < AT_DEPOT
        holds = (distance < NEAR, distance < TOUCHING, self._held, delivered)
        done = [name for name, true in zip(self.stages, holds, strict=True) if true]
        return self._observe(), 0.0, False, False, {"stages_done": done}

    def _observe(self) -> np.ndarray:
        return np.array([*(self._parcel - self._hand), *(self._depot - self._hand), self._shut, self._held], np.float32)


gymnasium.register("Courier-v0", f"{__name__}:Courier", max_episode_steps=80)
