"""An environment that steps a whole batch by itself, with each library's way of ending an episode smoothed out."""

import logging
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import BadEnvValueError, RequestError
from rlexp.core.masks import MASK, MASK_METHOD, NOT_OFFERED, UNUSED, as_flags, has_mask, without_mask
from rlexp.core.spaces import assemble, leaves
from rlexp.envs.batches import batch_of_one, described, map_leaves
from rlexp.envs.contract import first_observation

log = logging.getLogger(__name__)

_MODES = {"NextStep": "next_step", "SameStep": "same_step", "Disabled": "disabled"}
_FINAL_OBS = ("final_obs", "final_observation")  # Gymnasium's and Isaac Lab's name, and ManiSkill's
_SPACES = ("single_observation_space", "single_action_space")
_APPROXIMATED = "A truncated episode then bootstraps from the observation before its last step, which is approximate"


class NativeStep(NamedTuple):
    """An observation here is a list of fresh arrays, one for each leaf of the space and then any action mask."""

    next_obs: list[np.ndarray]  # the true successor
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    info: Mapping[str, Any]  # as the environment gave it
    infos: list[dict[str, Any]]  # one for each row
    resetting: np.ndarray  # the rows that made no transition, but only began their next episode


class NativeBatch:
    def __init__(
        self, env: Any, env_id: str, n: int, autoreset: str | None, masked: bool, close: Callable[[], None]
    ) -> None:
        self.env, self._id, self._n, self.close = env, env_id, n, close
        spaces = [_attribute(env, name) for name in _SPACES]
        for name, space in zip(_SPACES, spaces, strict=True):
            if not isinstance(space, gymnasium.Space):
                raise RequestError(f"env={env_id} has no {name}. A batched environment needs it, for one of its rows.")
        if _attribute(env, "num_envs") not in (None, n):
            made = _attribute(env, "num_envs")
            raise RequestError(f"env={env_id} made {made:,} environments, not {n:,}. Let it follow num_envs.")
        self.spaces = Spaces(without_mask(spaces[0]) if masked else spaces[0], spaces[1], masked)
        self._paths = [path for path, _ in leaves(self.spaces.observation.space, "observation")]
        self._mask_method, self._mask_in_observation = _attribute(env, MASK_METHOD), has_mask(spaces[0])
        self._settings = _attribute(env, "cfg")  # Isaac Lab's and mjlab's
        # The metadata may be shared with other batches of the same class, which write their own mode there.
        declared = _attribute(env, "autoreset_mode") or (getattr(env, "metadata", None) or {}).get("autoreset_mode")
        self._own_mode = _MODES.get(str(getattr(declared, "value", declared)))
        self._declared = autoreset or self._own_mode
        switches = _attribute(env, "auto_reset"), getattr(self._settings, "auto_reset", None)
        if False in switches and self._own_mode != "disabled":
            raise RequestError(f"env={env_id} has auto_reset off, and rlexp cannot reset its rows. Turn that on.")
        self._warned = False
        self.reset(0)

    def __str__(self) -> str:
        return f"the environment {type(self.env).__name__}"

    def reset(self, seed: int) -> None:
        observation = first_observation(result := self.env.reset(seed=seed))
        self._offers_masks = self._mask_method or self._mask_in_observation or MASK in result[1]
        self.obs, self.resetting = self._with_mask(observation, result[1]), np.zeros(self._n, bool)
        first = _part(observation, self._paths[0])
        self._device = first.device if torch.is_tensor(first) else None
        # No simulator on a GPU has a dummy step, and Gymnasium's default is to have one.
        self.mode = self._declared or ("next_step" if self._device is None else "same_step")

    def point_out_doubts(self) -> None:
        if not self._declared:
            log.info(f"env={self._id} declares no autoreset mode, and is taken as env.autoreset={self.mode}.")
        elif self._own_mode not in (None, self.mode):
            log.warning(f"env={self._id} declares {self._own_mode}, and is taken as env.autoreset={self.mode}.")
        if doubt := self.doubt_about_final_obs():
            log.warning(doubt)
        if self._offers_masks and not self.spaces.masked:
            log.warning(UNUSED)

    def doubt_about_final_obs(self) -> str | None:
        """For the caller to say. A step then says no more about it."""
        isaac_lab, doubt = getattr(self._settings, "compute_final_obs", None), None
        if self.mode != "same_step":
            return None
        if isaac_lab is False or (isaac_lab is None and hasattr(self._settings, "auto_reset")):  # or mjlab
            remedy = " Set its cfg.compute_final_obs." * (isaac_lab is False)
            doubt = f"env={self._id} loses final observations. {_APPROXIMATED}.{remedy}"
        elif not (isaac_lab or self._own_mode == "same_step" or _attribute(self.env, "auto_reset")):  # or ManiSkill
            doubt = f'env={self._id} may lose final observations, if info has no "final_obs". {_APPROXIMATED}.'
        self._warned = self._warned or doubt is not None
        return doubt

    def step(self, action: Any, keys: tuple[str, ...] | None = None) -> NativeStep:
        """`action` is arrays that the environment may keep. With `keys`, the infos hold only those entries.

        Afterwards, `obs` holds what to act on next.
        """
        before, resetting, device = self.obs, self.resetting, self._device
        result = self.env.step(
            action if device is None else map_leaves(lambda x: torch.from_numpy(x).to(device), action)
        )
        if not (isinstance(result, tuple | list) and len(result) == 5 and isinstance(result[4] or {}, Mapping)):
            raise BadEnvValueError(
                "the environment's step did not return (observations, rewards, terminated, truncated, info), with one "
                "dictionary as the info"
            )
        self.obs = next_obs = self._with_mask(result[0], result[4] or {})
        reward, info = self._column(result[1], "reward", np.float64), result[4] or {}
        terminated, truncated = self._column(result[2], "terminated", bool), self._column(result[3], "truncated", bool)
        ended = terminated | truncated
        infos = self._infos(info, ended, keys)  # now, since a reset may write into the same info
        if self.mode == "next_step":
            self._require_dummy(resetting, ended, reward, info)
            self.resetting = ended
        elif self.mode == "disabled" and ended.any():
            result = self.env.reset(options={"reset_mask": ended.copy()})
            fresh = self._with_mask(first_observation(result), result[1])
            self.obs = _with_rows(next_obs, ended, [part[ended] for part in fresh])
        elif ended.any():
            next_obs = _with_rows(next_obs, ended, self._final_rows(info, ended, before, truncated & ~terminated))
        return NativeStep(next_obs, reward, terminated, truncated, info, infos, resetting)

    def _require_dummy(self, resetting: np.ndarray, ended: np.ndarray, reward: np.ndarray, info: Any) -> None:
        acted = ended if self._declared else ended | (reward != 0)  # a wrapper may rightly change a dummy's reward
        if (acted & resetting).any() or (not info.keys().isdisjoint(_FINAL_OBS) and ended.any()):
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
            parts = [np.stack([on_host(_part(row, path)) for row in final[ended]]) for path in self._paths]
        else:
            parts = [part[ended] for part in self._arrays(final)]
        return parts + ([self._final_masks(final, info, ended, cut)] if self.spaces.masked else [])

    def _final_masks(self, final: Any, info: Any, ended: np.ndarray, cut: np.ndarray) -> np.ndarray:
        if self._mask_in_observation and isinstance(final, np.ndarray):
            return self._flags(np.stack([on_host(row[MASK]) for row in final[ended]]), int(ended.sum()))
        holder = final if self._mask_in_observation else info.get("final_info")
        if isinstance(holder, Mapping) and MASK in holder:
            return self._flags(on_host(holder[MASK])[ended], int(ended.sum()))
        if cut.any() and not self._warned:
            self._warned = True
            log.warning(
                f"env={self._id} resets a row before its last action mask can be read. A truncated episode then "
                f'bootstraps as if all actions were allowed. Put it in info["final_info"]["{MASK}"].'
            )
        return np.ones((ended.sum(), sum(self.spaces.action.choices)), bool)

    def _with_mask(self, observation: Any, info: Mapping[str, Any]) -> list[np.ndarray]:
        parts = self._arrays(observation)
        if not self.spaces.masked:
            return parts
        if self._mask_method is not None:
            mask = self._mask_method()
        elif self._mask_in_observation or MASK in info:
            mask = _part(observation if self._mask_in_observation else info, (MASK,))
        elif isinstance(getattr(self.env, "unwrapped", None), SyncVectorEnv | AsyncVectorEnv):
            mask = _from_single_environments(self.env.unwrapped)
        else:
            raise BadEnvValueError(NOT_OFFERED)
        return [*parts, self._flags(on_host(mask), self._n)]

    def _flags(self, mask: np.ndarray, rows: int) -> np.ndarray:
        choices = self.spaces.action.choices
        try:
            if mask.dtype == object:  # Gymnasium batches lists and tuples so, with None where a row gave nothing
                return np.stack([as_flags([True] * sum(choices) if row is None else row, choices) for row in mask])
            return as_flags(mask, choices, (rows,))
        except ValueError as error:
            raise BadEnvValueError(f"the environment gave {error}") from None

    def _arrays(self, observation: Any) -> list[np.ndarray]:
        parts = [on_host(_part(observation, path)) for path in self._paths]
        if wrong := [part for part in parts if part.shape[:1] != (self._n,) or part.dtype.kind not in "biuf"]:
            raise BadEnvValueError(f"the observation is {described(wrong[0])}, not numbers in {self._n:,} rows")
        return parts

    def _column(self, value: Any, name: str, dtype: type) -> np.ndarray:
        array = on_host(value)
        if array.size != self._n or array.dtype.kind not in "biuf":
            raise BadEnvValueError(f"the environment's {name} is {described(array)}, not {self._n:,} numbers")
        return array.reshape(self._n).astype(dtype, copy=False)

    def nested(self, parts: Any) -> Any:
        return assemble(self.spaces.observation.space, iter(parts))

    def _infos(self, info: Mapping[str, Any], ended: np.ndarray, keys: tuple[str, ...] | None) -> list[dict[str, Any]]:
        infos = _by_row(info, self._n, keys)
        if self.mode == "same_step" and isinstance(final := info.get("final_info"), Mapping) and ended.any():
            last = _by_row(final, self._n, keys)
            for i in np.flatnonzero(ended).tolist():
                infos[i] = last[i]
        return infos


def _from_single_environments(batch: Any) -> Any:
    if not all(batch.call("has_wrapper_attr", MASK_METHOD)):
        raise BadEnvValueError(NOT_OFFERED)
    return batch.call(MASK_METHOD)


def _attribute(env: Any, name: str) -> Any:
    """Of the outermost layer that has it, since Gymnasium's wrappers pass few attributes on."""
    if hasattr(env, name) or not isinstance(env, gymnasium.Wrapper | gymnasium.vector.VectorWrapper):
        return getattr(env, name, None)
    return _attribute(env.env, name)


def on_host(value: Any) -> np.ndarray:
    """A copy, since an environment may write into the same array at each step."""
    if isinstance(value, torch.Tensor):
        value = (value.float() if value.dtype == torch.bfloat16 else value).detach().cpu().numpy()
    return np.array(value, order="C")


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
    """A batch's first row as an ordinary environment, for a task that comes in no other form.

    Only an instance from Python has further rows. They take the same actions, and nothing reads what comes of that.
    """

    def __init__(self, batch: NativeBatch) -> None:
        self._n = len(batch.resetting)
        if self._n > 1 and batch.spaces.masked:
            batch.close()
            raise RequestError("A batch with action masks cannot be played one row at a time. Pass a single env.")
        self._batch, self.doubt_about_final_obs = batch, batch.doubt_about_final_obs()
        self.observation_space, self.action_space = batch.spaces.observation.space, batch.spaces.action.space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._batch.reset(int(self.np_random.integers(2**31)) if seed is None else seed)
        return self._batch.nested(part[0].copy() for part in self._batch.obs), self._mask(self._batch.obs)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        actions = map_leaves(lambda row: row.numpy().repeat(self._n, 0), batch_of_one(self.action_space, action))
        step = self._batch.step(actions)
        observation = self._batch.nested(part[0].copy() for part in step.next_obs)
        info = step.infos[0] | self._mask(step.next_obs)
        return observation, step.reward.item(0), step.terminated.item(0), step.truncated.item(0), info

    def _mask(self, parts: list[np.ndarray]) -> dict[str, Any]:
        return {MASK: parts[-1][0].copy()} if self._batch.spaces.masked else {}

    def close(self) -> None:
        self._batch.close()
