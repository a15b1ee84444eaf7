"""Diagnostics for a body that should move forward."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces as gym

from rlexp.core.errors import RequestError
from rlexp.core.imports import Blueprint, locate

Position = Callable[[Any], float]
"""Given the unwrapped environment, how far forward its body is."""


def first_joint(env: Any) -> float:
    """The first coordinate of each of MuJoCo's walkers is its root's x."""
    return float(env.data.qpos[0])


class Locomotion(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Records the actions now and then, and how far each episode got. MuJoCo's camera follows the body."""

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        position: Position | Blueprint | None = None,
        append_position: bool = False,
        every: int = 1000,
    ) -> None:
        super().__init__(env)
        self._position = _reader(position, env)
        if isinstance(every, bool) or not isinstance(every, int | float) or every < 1 or every % 1:
            raise RequestError(f"Locomotion's every must be a whole number of at least 1, not {every!r}.")
        self._append, self._every, self._steps = append_position, every, 0
        if append_position:
            space = env.observation_space
            if not (isinstance(space, gym.Box) and len(space.shape) == 1 and space.low.dtype.kind == "f"):
                raise RequestError(
                    f"Locomotion can append the position only to a flat Box of real numbers, unlike {space}. "
                    "Put gymnasium.wrappers.FlattenObservation before it, or set append_position to false."
                )
            low, high = (
                np.append(bound, end).astype(space.dtype) for bound, end in ((space.low, -np.inf), (space.high, np.inf))
            )
            self.observation_space = gym.Box(low, high, dtype=low.dtype.type)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._steps = 0
        return self._observed(observation, self._follow()), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        x, metrics = self._follow(), {}
        if self._steps % self._every == 0:
            metrics = {f"debug/motor_{i}": value for i, value in enumerate(np.ravel(action).tolist())}
        if terminated or truncated:
            metrics["debug/body_x"] = x
        if metrics:
            info = info | {"metrics": {**info.get("metrics", {}), **metrics}}
        self._steps += 1
        return self._observed(observation, x), reward, terminated, truncated, info

    def _follow(self) -> float:
        x = float(self._position(self.unwrapped))
        viewer = getattr(getattr(self.unwrapped, "mujoco_renderer", None), "viewer", None)  # made by the first frame
        if viewer is not None:
            viewer.cam.lookat[0] = x
        return x

    def _observed(self, observation: Any, x: float) -> Any:
        return np.append(observation, x).astype(self.observation_space.dtype) if self._append else observation


def _reader(position: Position | Blueprint | None, env: gymnasium.Env[Any, Any]) -> Position:
    if callable(position):
        return position
    if isinstance(position, dict) and "_target_" in position:  # not a bare name, which `trust` would not see
        arguments = dict(position)
        return partial(locate(arguments.pop("_target_")), **arguments)
    if position is not None or not hasattr(getattr(env.unwrapped, "data", None), "qpos"):
        raise RequestError(
            "Locomotion reads the position of MuJoCo bodies by itself. For anything else, give it "
            "position:{_target_:module.function}, a function of the unwrapped environment."
        )
    return first_joint
