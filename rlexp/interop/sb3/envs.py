"""Our environments behind Stable-Baselines3's `VecEnv`, so that both backends meet the same seeds and checks."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces as gym
from stable_baselines3.common.vec_env import VecEnv

from rlexp.core.actions import ActionCodec
from rlexp.core.masks import MASK_METHOD
from rlexp.core.observations import Field
from rlexp.core.spaces import choices_and_starts
from rlexp.core.transitions import Step
from rlexp.envs.vector import TrainingEnvs


class SpacesOnly(VecEnv):
    """Enough to build a model."""

    reset: Any = None
    step_async: Any = None
    step_wait: Any = None
    set_attr: Any = None
    env_method: Any = None

    def close(self) -> None:
        """Whoever opened the environments closes them."""

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        if attr_name != "render_mode":
            raise AttributeError(attr_name)
        return [None] * self.num_envs

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs


class EnvsAdapter(SpacesOnly):
    """Spaces are shown flat and counted from 0, so it also copes with a Tuple, nesting and `Discrete.start`."""

    latest: Step

    def __init__(self, envs: TrainingEnvs) -> None:
        self._envs, self._codec = envs, envs.spaces.observation
        self._fields = {f"{i:04d}": field for i, field in enumerate(self._codec.fields)}  # a Dict sorts its keys
        self._parts = {key: _observation_space(field) for key, field in self._fields.items()}
        shown = gym.Dict(self._parts) if len(self._parts) > 1 else next(iter(self._parts.values()))
        super().__init__(envs.n_envs, shown, _action_space(envs.spaces.action))

    def reset(self) -> Any:
        """The episodes in progress, which the trainer has begun or a checkpoint has restored."""
        return self._observations(self._envs.obs)

    def has_attr(self, attr_name: str) -> bool:
        return (attr_name == MASK_METHOD and self._envs.spaces.masked) or super().has_attr(attr_name)

    def env_method(self, method_name: str, *_: Any, **__: Any) -> list[np.ndarray]:
        """This is how MaskablePPO asks what is allowed, whichever way the environments offer their masks."""
        if method_name != MASK_METHOD:
            raise AttributeError(method_name)
        return list(~self._codec.forbidden(self._envs.obs))

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = np.asarray(actions, self._envs.spaces.action.dtype).reshape(self.num_envs, -1)

    def step_wait(self) -> Any:
        step = self.latest = self._envs.step(self._actions)
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        dones = np.zeros(self.num_envs, bool)
        for i in np.flatnonzero(step.terminated + step.truncated).tolist():  # a lost life ends its episodes too
            last = self._observations(step.next_obs[i : i + 1])
            last = {key: value[0] for key, value in last.items()} if isinstance(last, dict) else last[0]
            dones[i], infos[i] = True, {"terminal_observation": last, "TimeLimit.truncated": not step.terminated[i]}
        return self._observations(self._envs.obs), step.reward.copy(), dones, infos  # PPO adds to the rewards

    def _observations(self, rows: np.ndarray) -> Any:
        parts = {key: self._part(rows, key) for key in self._fields}
        return parts if len(parts) > 1 else next(iter(parts.values()))

    def _part(self, rows: np.ndarray, key: str) -> np.ndarray:
        field, space = self._fields[key], self._parts[key]
        values = rows[:, field.columns]
        if self._codec.has_image and field.kind != "image":
            values = values.copy().view(np.float32)
        return values.astype(space.dtype, copy=False).reshape(len(rows), *(space.shape or ()))


def _observation_space(field: Field) -> gym.Space[Any]:
    if field.kind == "image":
        return field.space
    if field.kind == "vector":
        return gym.Box(-np.inf, np.inf, (math.prod(field.space.shape or ()),))
    return _discrete_space(choices_and_starts(field.space)[0].tolist())


def _action_space(codec: ActionCodec) -> gym.Space[Any]:
    if codec.continuous:
        return gym.Box(codec.low.astype(np.float32), codec.high.astype(np.float32))
    if isinstance(codec.space, gym.MultiBinary) and codec.width > 1:
        return gym.MultiBinary(codec.width)
    return _discrete_space(codec.choices)


def _discrete_space(choices: list[int]) -> gym.Space[Any]:
    return gym.Discrete(choices[0]) if len(choices) == 1 else gym.MultiDiscrete(choices)
