"""A small sparse task in Gymnasium's goal convention, which chance almost never solves."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rlexp.core.errors import RequestError

STRIDE = 0.1


class PointReach(gymnasium.Env[Any, Any]):
    """Move a point in the cube [−1, 1]ⁿ until each coordinate is within `tolerance` of a random goal's.

    That step pays 0 and ends the episode, and every other pays −1. A continuous action moves each coordinate by up
    to `STRIDE`. A discrete one moves one coordinate by exactly that, and starts and goals then lie on its grid.
    """

    def __init__(self, dimensions: int = 3, tolerance: float = 0.05, discrete: bool = False) -> None:
        if not isinstance(dimensions, int) or dimensions < 1:
            raise RequestError(f"env.kwargs.dimensions must be a whole number of at least 1, not {dimensions!r}.")
        if not isinstance(tolerance, float) or not 0 < tolerance < 1:
            raise RequestError(f"env.kwargs.tolerance must be a number between 0 and 1, not {tolerance!r}.")
        self._dimensions, self._tolerance, self._discrete = dimensions, tolerance, discrete
        keys = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = spaces.Dict({key: spaces.Box(-1.0, 1.0, (dimensions,)) for key in keys})
        self.action_space = spaces.Discrete(2 * dimensions) if discrete else spaces.Box(-1.0, 1.0, (dimensions,))
        self._moves = np.concatenate([np.eye(dimensions), -np.eye(dimensions)])

    def compute_terminated(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Any) -> Any:
        return np.abs(achieved_goal - desired_goal).max(axis=-1) <= self._tolerance

    def compute_reward(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Any) -> Any:
        return self.compute_terminated(achieved_goal, desired_goal, info) - np.float32(1)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        super().reset(seed=seed)
        points = self.np_random.uniform(-1.0, 1.0, (2, self._dimensions))
        points = np.round(points / STRIDE) * STRIDE if self._discrete else points
        self._position, self._goal = points.astype(np.float32)
        return self._observe(), {}

    def step(self, action: Any) -> tuple[dict[str, np.ndarray], float, bool, bool, dict[str, Any]]:
        move = self._moves[action] if self._discrete else np.asarray(action).clip(-1.0, 1.0)
        self._position = (self._position + STRIDE * move).clip(-1.0, 1.0).astype(np.float32)
        reached = bool(self.compute_terminated(self._position, self._goal, {}))
        return self._observe(), reached - 1.0, reached, False, {"is_success": reached}

    def _observe(self) -> dict[str, np.ndarray]:
        position = self._position
        return {"observation": position.copy(), "achieved_goal": position.copy(), "desired_goal": self._goal.copy()}


gymnasium.register("PointReach-v0", f"{__name__}:PointReach", max_episode_steps=50)
gymnasium.register("PointReachDiscrete-v0", f"{__name__}:PointReach", max_episode_steps=80, kwargs={"discrete": True})
