"""An environment that steps a whole batch by itself, with each library's way of ending an episode smoothed out."""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch

from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import BadEnvValueError, RequestError
from rlexp.core.spaces import assemble, leaves
from rlexp.envs.batches import batch_of_one, described, map_leaves
from rlexp.envs.contract import first_observation

log = logging.getLogger(__name__)

_MODES = {"NextStep": "next_step", "SameStep": "same_step", "Disabled": "disabled"}
_FINAL_OBS = ("final_obs", "final_observation")  # Gymnasium's and Isaac Lab's name, and ManiSkill's
_APPROXIMATED = "A truncated episode then bootstraps from the observation before its last step, which is approximate"


class NativeStep(NamedTuple):
    """An observation here is a list of fresh arrays, one for each leaf of the space."""

    next_obs: list[np.ndarray]  # the true successor
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    info: Mapping[str, Any]  # as the environment gave it
    resetting: np.ndarray  # the rows that made no transition, but only began their next episode


class NativeBatch:
    def __init__(self, env: Any, env_id: str, n: int, autoreset: str | None) -> None:
        self.env, self._id, self._n = env, env_id, n
        for name in ("single_observation_space", "single_action_space"):
            if not isinstance(getattr(env, name, None), gymnasium.Space):
                raise RequestError(f"env={env_id} has no {name}. A batched environment needs it, for one of its rows.")
        if getattr(env, "num_envs", n) != n:
            raise RequestError(f"env={env_id} made {env.num_envs:,} environments, not {n:,}. Let it follow num_envs.")
        self.spaces = Spaces(env.single_observation_space, env.single_action_space)
        self._paths = [path for path, _ in leaves(env.single_observation_space, "observation")]
        self._settings = getattr(getattr(env, "unwrapped", env), "cfg", None)  # Isaac Lab's and mjlab's
        if not (getattr(env, "auto_reset", True) and getattr(self._settings, "auto_reset", True)) and not autoreset:
            raise RequestError(f"env={env_id} has auto_reset off, and rlexp cannot reset its rows. Turn that on.")
        declared = getattr(env, "autoreset_mode", None) or (getattr(env, "metadata", None) or {}).get("autoreset_mode")
        self._declared = autoreset or _MODES.get(str(getattr(declared, "value", declared)))
        self._warned = False
        self.reset(0)

    def __str__(self) -> str:
        return f"the environment {type(self.env).__name__}"

    def reset(self, seed: int) -> None:
        observation = first_observation(self.env.reset(seed=seed))
        self.obs, self.resetting = self._arrays(observation), np.zeros(self._n, bool)
        first = _part(observation, self._paths[0])
        self._device = first.device if torch.is_tensor(first) else None
        # No simulator on a GPU has a dummy step, and Gymnasium's default is to have one.
        self.mode = self._declared or ("next_step" if self._device is None else "same_step")

    def point_out_doubts(self) -> None:
        if not self._declared:
            log.info(f"env={self._id} declares no autoreset mode, and is taken as env.autoreset={self.mode}.")
        promised = getattr(self._settings, "compute_final_obs", None)
        if self.mode == "same_step" and promised is False:
            self._warned = True
            log.warning(f"env={self._id} loses final observations. {_APPROXIMATED}. Set its cfg.compute_final_obs.")
        elif self.mode == "same_step" and not (promised or self._declared or hasattr(self.env, "auto_reset")):
            log.warning(f'env={self._id} may lose final observations, if info has no "final_obs". {_APPROXIMATED}.')

    def step(self, action: Any) -> NativeStep:
        """`action` is tensors on the host. Afterwards, `obs` holds what to act on next."""
        before, resetting = self.obs, self.resetting
        sent = map_leaves(lambda part: part.numpy() if self._device is None else part.to(self._device), action)
        observation, *numbers, info = self.env.step(sent)
        self.obs = next_obs = self._arrays(observation)
        reward, terminated, truncated = map(self._column, numbers, ("reward", "terminated", "truncated"))
        terminated, truncated, info = terminated.astype(bool), truncated.astype(bool), info or {}
        ended = terminated | truncated
        if self.mode == "next_step":
            self._require_dummy(resetting, ended, reward, info)
            self.resetting = ended
        elif self.mode == "disabled" and ended.any():
            fresh = self._arrays(first_observation(self.env.reset(options={"reset_mask": ended.copy()})))
            self.obs = _with_rows(next_obs, ended, [part[ended] for part in fresh])
        elif ended.any():
            next_obs = _with_rows(next_obs, ended, self._final_rows(info, ended, before, truncated & ~terminated))
        return NativeStep(next_obs, reward.astype(np.float64), terminated, truncated, info, resetting)

    def _require_dummy(self, resetting: np.ndarray, ended: np.ndarray, reward: np.ndarray, info: Any) -> None:
        acted = ended if self._declared else ended | (reward != 0)  # a wrapper may rightly change a dummy's reward
        if (acted & resetting).any() or (ended.any() and any(name in info for name in _FINAL_OBS)):
            raise BadEnvValueError(
                "the environment reset a row in the step that ended it, where env.autoreset=next_step expects that of "
                "the following step (env.autoreset=same_step says so)"
            )

    def _final_rows(self, info: Any, ended: np.ndarray, before: list[np.ndarray], cut: np.ndarray) -> list[np.ndarray]:
        """Those of other rows may be stale, or not even numbers."""
        final = next((info[name] for name in _FINAL_OBS if info.get(name) is not None), None)
        if final is None:
            if cut.any() and not self._warned:
                self._warned = True
                log.warning(f'env={self._id} ended an episode with no "final_obs" in its info. {_APPROXIMATED}.')
            return [part[ended] for part in before]
        if isinstance(final, np.ndarray) and final.dtype == object:  # an observation for each row
            return [np.stack([on_host(_part(row, path)) for row in final[ended]]) for path in self._paths]
        return [part[ended] for part in self._arrays(final)]

    def _arrays(self, observation: Any) -> list[np.ndarray]:
        parts = [on_host(_part(observation, path)) for path in self._paths]
        if wrong := [part for part in parts if part.shape[:1] != (self._n,) or part.dtype.kind not in "biuf"]:
            raise BadEnvValueError(f"the observation is {described(wrong[0])}, not numbers in {self._n:,} rows")
        return parts

    def _column(self, value: Any, name: str) -> np.ndarray:
        array = on_host(value)
        if array.size != self._n or array.dtype.kind not in "biuf":
            raise BadEnvValueError(f"the environment's {name} is {described(array)}, not {self._n:,} numbers")
        return array.reshape(self._n)

    def nested(self, parts: Any) -> Any:
        return assemble(self.spaces.observation.space, iter(parts))

    def infos(self, step: NativeStep, keys: tuple[str, ...] | None) -> list[dict[str, Any]]:
        """An info for each row, with all its entries or only `keys`."""
        infos = _by_row(step.info, self._n, keys)
        if self.mode == "same_step" and isinstance(final := step.info.get("final_info"), Mapping):
            ended = (step.terminated | step.truncated).tolist()
            infos = [
                last if over else info
                for info, last, over in zip(infos, _by_row(final, self._n, keys), ended, strict=True)
            ]
        return infos


def on_host(value: Any) -> np.ndarray:
    """A copy, since an environment may write into the same array at each step."""
    return np.array(value.detach().cpu().numpy() if torch.is_tensor(value) else value)


def _part(observation: Any, path: tuple[Any, ...]) -> Any:
    try:
        for key in path:
            observation = observation[key]
    except (KeyError, IndexError, TypeError):
        raise BadEnvValueError(f"{'.'.join(map(str, path))!r} of the observation is missing") from None
    return observation


def _with_rows(parts: list[np.ndarray], rows: np.ndarray, values: list[np.ndarray]) -> list[np.ndarray]:
    parts = [part.copy() for part in parts]
    for part, new in zip(parts, values, strict=True):
        part[rows] = new
    return parts


def _by_row(info: Mapping[str, Any], n: int, keys: tuple[str, ...] | None) -> list[dict[str, Any]]:
    """In Gymnasium's form, `_key` says which rows have `key`. What is not a batch goes to every row."""
    rows: list[dict[str, Any]] = [{} for _ in range(n)]
    for key in info if keys is None else (key for key in keys if key in info):
        if key in (*_FINAL_OBS, "final_info") or (str(key).startswith("_") and key[1:] in info):
            continue
        values = on_host(info[key]) if torch.is_tensor(info[key]) else info[key]
        if isinstance(values, Mapping):
            values = _by_row(values, n, None)
        elif isinstance(values, np.ndarray) and values.shape[:1] == (n,):
            values = values.copy()
        else:
            values = [values] * n
        for i in np.flatnonzero(on_host(info[f"_{key}"])).tolist() if f"_{key}" in info else range(n):
            rows[i][key] = values[i]
    return rows


class OneOfBatch(gymnasium.Env[Any, Any]):
    """A batch of one as an ordinary environment, for a task that comes in no other form."""

    def __init__(self, batch: NativeBatch) -> None:
        self._batch = batch
        self.observation_space, self.action_space = batch.spaces.observation.space, batch.spaces.action.space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._batch.reset(int(self.np_random.integers(2**31)) if seed is None else seed)
        return self._batch.nested(part[0].copy() for part in self._batch.obs), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        step = self._batch.step(batch_of_one(self.action_space, action))
        observation, info = self._batch.nested(part[0].copy() for part in step.next_obs), self._batch.infos(step, None)
        return observation, step.reward.item(), step.terminated.item(), step.truncated.item(), info[0]

    def close(self) -> None:
        self._batch.env.close()
