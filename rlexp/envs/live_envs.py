"""An environment that was passed in from Python: a class, a function or an instance, single or batched."""

import copy
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, cast
from weakref import WeakValueDictionary

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv

from rlexp.core import live
from rlexp.core.errors import RequestError
from rlexp.core.masks import MASK_METHOD

A_SECOND = "Pass a class, or a function that makes a new environment at each call."
_IN_USE: WeakValueDictionary[int, Any] = WeakValueDictionary()


def spec_of(label: str) -> EnvSpec:
    """As if it were registered."""
    thing, name = live.find(label), live.key_and_name(label)[1]
    if is_instance(thing):
        if size_of(thing) is not None:
            return EnvSpec(name, vector_entry_point=partial(_lend_batch, thing))
        return EnvSpec(name, entry_point=partial(_lend, thing))
    if _is_tensor_env(thing):
        return EnvSpec(name, entry_point=cast(Any, _Copies(thing)))
    if not callable(thing):
        raise RequestError(
            f"env must be a name, or a Gymnasium environment's class, function or instance, not a {name}. For several "
            'environments, pass the class or function with {"env.n_envs": 8}.'
        )
    if "num_envs" in inspect.signature(thing).parameters:
        return EnvSpec(name, vector_entry_point=thing)
    return EnvSpec(name, entry_point=thing)


def is_instance(thing: Any) -> bool:
    """Whether it is the only one that there is."""
    return not isinstance(thing, type) and hasattr(thing, "step") and not _is_tensor_env(thing)


def size_of(instance: Any) -> int | None:
    """Of a batch."""
    count = getattr(getattr(instance, "unwrapped", instance), "num_envs", None)
    if isinstance(instance, gymnasium.Env) and not hasattr(instance.unwrapped, "single_action_space"):
        return None
    return None if count is None else int(count)


def _is_tensor_env(thing: Any) -> bool:
    return not isinstance(thing, type) and getattr(thing, "takes_states", False)


def class_made_by(creator: Any) -> Any:
    """As far as that can be told without a call."""
    return creator.func if isinstance(creator, partial | _Copies) else creator


class _Copies:
    """All that changes in a `TensorEnv` is in the state that it is handed, so a shallow copy is a second one."""

    def __init__(self, env: Any) -> None:
        self._env, self.func = env, type(env)

    def __call__(self) -> Any:
        return copy.copy(self._env)


def make(spec: EnvSpec, kwargs: dict[str, Any], render_mode: str | None, limit: int | None) -> gymnasium.Env[Any, Any]:
    """`gymnasium.make` would write its own spec into the user's environment."""
    creator: Any = spec.entry_point
    parameters = inspect.signature(creator).parameters
    takes_mode = "render_mode" in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    env = creator(**kwargs | ({"render_mode": render_mode} if render_mode and takes_mode else {}))
    if not isinstance(env, gymnasium.Env) or size_of(env) is not None:
        remedy = "A function that makes a batch takes num_envs." if hasattr(env, "num_envs") else "Return one."
        raise RequestError(f"env={spec.id} gave a {type(env).__name__}, which is not a gymnasium.Env. {remedy}")
    env = env if isinstance(env, _Claimed) else _Claimed(env, on_close=env.close)
    if render_mode and env.render_mode != render_mode:
        env.close()
        raise RequestError(
            f"env={spec.id} was not made with render_mode={render_mode!r}. Make it so, or let its function take "
            "render_mode, or turn render and video off."
        )
    return env if limit is None else gymnasium.wrappers.TimeLimit(env, limit)


def _claim(env: Any) -> None:
    """Two users of one environment would silently step through each other's episodes."""
    if id(env) in _IN_USE:
        raise RequestError(
            f"This {type(env).__name__} is in use already, and evaluation, env.n_envs, buffer=her and algo=hac each "
            f"need an environment of their own. {A_SECOND}"
        )
    _IN_USE[id(env)] = env


class _Claimed(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gymnasium.Env[Any, Any], on_close: Callable[[], None] = lambda: None) -> None:
        super().__init__(env)
        _claim(env.unwrapped)
        self._on_close = on_close

    def close(self) -> None:
        if _IN_USE.pop(id(self.unwrapped), None) is not None:
            self._on_close()


def _lend(instance: Any) -> _Claimed:
    """It is the user's to close."""
    if not isinstance(instance, gymnasium.Env):
        raise RequestError(f"The class {type(instance).__name__} of env must inherit from gymnasium.Env.")
    return _Claimed(instance)


def _lend_batch(instance: Any, num_envs: int) -> Any:
    return LentBatch(instance)


class LentBatch:
    """The user's batch, which keeps its own size and stays open."""

    def __init__(self, batch: Any) -> None:
        self.lent, self._claimed = as_gymnasium_batch(batch), batch
        _claim(batch)

    def close(self) -> None:
        _IN_USE.pop(id(self._claimed), None)


def as_gymnasium_batch(batch: Any) -> Any:
    return _FromVecEnv(batch) if hasattr(batch, "env_is_wrapped") else batch


class _FromVecEnv(VectorEnv[Any, Any, Any]):
    """Stable-Baselines3's `VecEnv`."""

    autoreset_mode = AutoresetMode.SAME_STEP

    def __init__(self, envs: Any) -> None:
        from stable_baselines3.common.vec_env import unwrap_vec_normalize

        if unwrap_vec_normalize(envs) is not None:
            raise RequestError(
                "A policy cannot hold VecNormalize's statistics. Leave it out, and set env.normalize_obs and "
                "env.normalize_reward."
            )
        self._envs, self.num_envs = envs, envs.num_envs
        self.single_observation_space, self.single_action_space = envs.observation_space, envs.action_space
        if envs.has_attr(MASK_METHOD):
            setattr(self, MASK_METHOD, partial(envs.env_method, MASK_METHOD))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._envs.seed(seed)
        return self._envs.reset(), self._joined(self._envs.unwrapped.reset_infos)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        obs, reward, done, infos = self._envs.step(actions)
        truncated = np.array([info.get("TimeLimit.truncated", False) for info in infos], bool)
        rows = []
        for info, ended, first in zip(infos, done, self._envs.unwrapped.reset_infos, strict=True):
            own = {key: value for key, value in info.items() if key != "terminal_observation"}
            rows.append({**first, "final_obs": info["terminal_observation"], "final_info": own} if ended else own)
        return obs, reward, done & ~truncated, truncated, self._joined(rows)

    def _joined(self, rows: list[dict[str, Any]]) -> dict[str, Any]:
        joined: dict[str, Any] = {}
        for i, row in enumerate(rows):
            joined = self._add_info(joined, row, i)
        return joined
