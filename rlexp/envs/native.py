"""`env.vector=native`: training on an environment's own batched version."""

import logging
from typing import Any

import numpy as np
import torch
from gymnasium import spaces as gym

from rlexp.core.errors import BadEnvValueError, RunError
from rlexp.core.masks import forbidden_by
from rlexp.core.state import Saved, Stateful, Tree
from rlexp.core.streams import derive_seed
from rlexp.core.transitions import Episode, Step
from rlexp.envs.atari import LIFE_LOST
from rlexp.envs.batches import UNUSABLE, BatchCodec, map_leaves
from rlexp.envs.recipe import EnvRecipe
from rlexp.envs.runner import READ_FROM_INFO, VIOLATION, add_up
from rlexp.envs.wrappers import Pitfall

log = logging.getLogger(__name__)


class NativeEnvs(Stateful):
    """If `skips_rows`, a finished environment spends the next step on its reset, and `Step` leaves that row out."""

    saved = Saved(
        obs="obs",
        episode_id="_episode_id",
        returns="_returns",
        lengths="_lengths",
        figures="_figures",
        resets="_resets",
    )

    def __init__(self, recipe: EnvRecipe, seed: int) -> None:
        self.n_envs = n = recipe.n_envs
        try:
            self._batch = batch = recipe.make_batch(n)
        except BadEnvValueError as error:
            raise RunError(f"At its first reset, {error}. Mend env={recipe.id}.") from error
        batch.point_out_doubts()
        self.spaces, self.skips_rows = batch.spaces, batch.mode == "next_step" and n > 1
        self.pitfalls: list[Pitfall] = []
        self.restarted: list[int] = []
        self.whole_infos = True
        self._codec, self._seed = BatchCodec(self.spaces, n, torch.device("cpu")), seed
        self._clips, self._reductions = recipe.clips_rewards, recipe.info_reductions
        self._has_lives = recipe.atari_settings is not None
        self._keys = tuple(key for key in (*READ_FROM_INFO, VIOLATION, *self._reductions) if key != LIFE_LOST)
        self._can_save = hasattr(batch.env, "state_dict") and hasattr(batch.env, "load_state_dict")
        if not self._can_save:
            log.info(
                f"A resume will not be exact, since the batched {recipe.id} has no state_dict and load_state_dict."
            )
        self.obs, self._episode_id = self.spaces.observation.rows(n), np.arange(-n, 0)
        self._returns, self._lengths = np.zeros(n), np.zeros(n, np.int64)
        self._figures: list[dict[str, float]] = [{} for _ in range(n)]
        self._resets = 0

    def reset(self) -> None:
        self._batch.reset(derive_seed(self._seed, "env", self._resets) % 2**30)  # a simulator may add each row's number
        self.obs, self._resets = self._rows(self._batch.obs), self._resets + 1
        self._begin_episodes(np.arange(self.n_envs))

    def _begin_episodes(self, envs: np.ndarray) -> None:
        self._episode_id = self._episode_id.copy()
        self._episode_id[envs] += self.n_envs
        self._returns[envs] = self._lengths[envs] = 0
        for i in envs.tolist():
            self._figures[i] = {}

    def _rows(self, parts: list[np.ndarray], terminated: np.ndarray | bool = False) -> np.ndarray:
        if not self.spaces.masked:
            return self._seen_rows(parts)
        try:
            forbidden = forbidden_by(parts[-1], self.spaces.action.choices, terminated, (self.n_envs,))
        except ValueError as error:
            raise BadEnvValueError(f"the environment gave {error}") from None
        return np.concatenate([self._seen_rows(parts), forbidden], axis=1)

    def _seen_rows(self, parts: list[np.ndarray]) -> np.ndarray:
        codec, part = self.spaces.observation, parts[0]
        if isinstance(codec.space, gym.Box) and part.shape[1:] == codec.space.shape:  # the usual case, without PyTorch
            if part.dtype == np.uint8 and codec.has_image:
                return part.reshape(self.n_envs, -1)
            if not codec.has_image and np.abs(part).max() < 3e38:
                return part.reshape(self.n_envs, -1).astype(np.float32, copy=False)
        rows, unusable = self._codec.rows(self._batch.nested(map(torch.from_numpy, parts)))
        if unusable.any():
            raise BadEnvValueError(f"environment {unusable.numpy().argmax()} gave {UNUSABLE}")
        return rows.numpy()

    def _action(self, rows: np.ndarray) -> Any:
        space = self.spaces.action.space
        if isinstance(space, gym.Discrete):
            return (rows[:, 0] + space.start).astype(space.dtype, copy=False)
        if not np.isfinite(rows).all():
            raise BadEnvValueError("the policy chose an action with NaN or infinity in it, which was not sent")
        if isinstance(space, gym.Box) and space.dtype == np.float32:
            return np.minimum(np.maximum(rows.reshape(-1, *space.shape), space.low), space.high, dtype=np.float32)
        return map_leaves(torch.Tensor.numpy, self._codec.actions(torch.from_numpy(rows)))

    def step(self, actions: np.ndarray) -> Step:
        batch, obs, action = self._batch, self.obs, self._action(actions)
        native = batch.step(action, None if self.whole_infos else self._keys)
        real, infos, reward, terminated = ~native.resetting, native.infos, native.reward, native.terminated
        envs = None if real.all() else np.flatnonzero(real)
        if envs is not None:
            reward[native.resetting] = 0.0
            for i in np.flatnonzero(native.resetting).tolist():
                infos[i] = {}
        if not (usable := np.abs(reward) < 3e38).all():
            raise BadEnvValueError(f"environment {usable.argmin()} gave the reward {reward[usable.argmin()]}")
        next_obs, ended = self._rows(native.next_obs, terminated), terminated | native.truncated
        self._returns += reward
        self._lengths += real
        if self._reductions or (any(infos) and any(VIOLATION in info for info in infos)):
            for i in np.flatnonzero(real).tolist():
                add_up(self._figures[i], infos[i], self._reductions, int(self._lengths[i]), bool(ended[i]))

        # These two change what is learned from, and never an episode's return or length.
        reward = np.sign(reward) if self._clips else reward
        terminated = terminated | native.info[LIFE_LOST] if self._has_lives else terminated
        reward, terminated, truncated = (x.astype(np.float32) for x in (reward, terminated, native.truncated))
        columns = obs, reward, next_obs, terminated, truncated, self._episode_id
        finished = [self._episode(i, infos[i]) for i in ended.nonzero()[0].tolist()]
        step = Step(*(column if envs is None else column[envs] for column in columns), infos, finished, envs)  # type: ignore[call-arg, arg-type]
        step.action = step.rows_of(actions)

        if finished:
            self._begin_episodes(np.flatnonzero(ended))
            if batch.resetting.all():  # no row would make a transition, so no agent need hear of it
                batch.step(action, ())
        self.obs = next_obs if batch.obs is native.next_obs else self._rows(batch.obs, batch.resetting)
        return step

    def _episode(self, i: int, info: dict[str, Any]) -> Episode:
        success = bool(info["is_success"]) if "is_success" in info else None
        return Episode(i, self._returns.item(i), self._lengths.item(i), success, self._figures[i])

    def metrics(self) -> dict[str, Any]:
        return {}

    def state_dict(self) -> Tree:
        batch = self._batch
        own = None
        if self._can_save:
            own = {"env": batch.env.state_dict(), "obs": batch.obs, "resetting": batch.resetting}
        return super().state_dict() | {"batch": own}

    def load_state_dict(self, state: Tree) -> None:
        super().load_state_dict(state)
        if self._can_save and (own := state["batch"]) is not None:
            self._batch.env.load_state_dict(_like(self._batch.env.state_dict(), own["env"]))
            self._batch.obs, self._batch.resetting = [part.copy() for part in own["obs"]], own["resetting"].copy()
            return
        log.warning(
            "The batched environment's state was not saved, so all its episodes start anew, and this run will differ "
            "from one that was never stopped."
        )
        self.restarted = list(range(self.n_envs))
        self.reset()

    def close(self) -> None:
        self._batch.close()


def _like(live: Any, saved: Any) -> Any:
    """`saved`, with its tensors on the devices where `live` has them."""
    if isinstance(live, dict) and isinstance(saved, dict):
        return {key: _like(live.get(key), part) for key, part in saved.items()}
    if isinstance(live, list | tuple) and isinstance(saved, list) and len(live) == len(saved):
        parts = list(map(_like, live, saved))
        return tuple(parts) if isinstance(live, tuple) else parts
    if isinstance(live, torch.Tensor) and isinstance(saved, torch.Tensor):
        return saved.to(live.device, copy=True)
    return saved.copy() if isinstance(saved, np.ndarray) else saved
