"""`env.vector=native`: training on an environment's own batched version."""

import logging
from typing import Any

import numpy as np
import torch

from rlexp.core.errors import BadEnvValueError, RunError
from rlexp.core.state import Saved, Stateful, Tree
from rlexp.core.streams import derive_seed
from rlexp.core.transitions import Episode, Step
from rlexp.envs.batches import UNUSABLE, BatchCodec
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
        lives="_lives",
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
        self._ends_with_a_life = (atari := recipe.atari_settings) is not None and atari.terminal_on_life_loss
        self._can_save = hasattr(batch.env, "state_dict") and hasattr(batch.env, "load_state_dict")
        if not self._can_save:
            log.info(
                f"A resume will not be exact, since the batched {recipe.id} has no state_dict and load_state_dict."
            )
        self.obs, self._episode_id = self.spaces.observation.rows(n), np.arange(-n, 0)
        self._returns, self._lengths, self._lives = np.zeros(n), np.zeros(n, np.int64), np.zeros(n, np.int64)
        self._figures: list[dict[str, float]] = [{} for _ in range(n)]
        self._resets = 0

    def reset(self) -> None:
        self._batch.reset(derive_seed(self._seed, "env", self._resets) % 2**30)  # a simulator may add each row's number
        self.obs, self._resets = self._rows(self._batch.obs), self._resets + 1
        self._begin_episodes(np.arange(self.n_envs))

    def _begin_episodes(self, envs: np.ndarray) -> None:
        self._episode_id = self._episode_id.copy()
        self._episode_id[envs] += self.n_envs
        self._returns[envs] = self._lengths[envs] = self._lives[envs] = 0
        for i in envs.tolist():
            self._figures[i] = {}

    def _rows(self, parts: list[np.ndarray]) -> np.ndarray:
        rows, unusable = self._codec.rows(self._batch.nested(map(torch.from_numpy, parts)))
        if unusable.any():
            raise BadEnvValueError(f"environment {unusable.numpy().argmax()} gave {UNUSABLE}")
        return rows.numpy()

    def step(self, actions: np.ndarray) -> Step:
        if not np.isfinite(actions).all():
            raise BadEnvValueError("the policy chose an action with NaN or infinity in it, which was not sent")
        batch, obs, action = self._batch, self.obs, self._codec.actions(torch.from_numpy(actions))
        native = batch.step(action)
        real = ~native.resetting
        if not (usable := (np.abs(native.reward) < 3e38) | ~real).all():
            raise BadEnvValueError(f"environment {usable.argmin()} gave the reward {native.reward[usable.argmin()]}")
        next_obs, ended = self._rows(native.next_obs), native.terminated | native.truncated
        infos = batch.infos(native, None if self.whole_infos else (*READ_FROM_INFO, VIOLATION, *self._reductions))
        np.add(self._returns, native.reward, out=self._returns, where=real)
        self._lengths += real
        for i in np.flatnonzero(native.resetting).tolist():
            infos[i] = {}
        for i in np.flatnonzero(real).tolist() if self._reductions or any(infos) else ():
            add_up(self._figures[i], infos[i], self._reductions, int(self._lengths[i]), bool(ended[i]))

        # These two change what is learned from, and never an episode's return or length.
        reward, terminated = np.sign(native.reward) if self._clips else native.reward, native.terminated
        if self._ends_with_a_life:
            terminated = terminated | (~ended & (native.info["lives"] < self._lives))
            self._lives[:] = native.info["lives"]
        reward, terminated, truncated = (x.astype(np.float32) for x in (reward, terminated, native.truncated))
        columns = obs, reward, next_obs, terminated, truncated, self._episode_id
        envs = None if real.all() else np.flatnonzero(real)
        finished = [self._episode(i, infos[i]) for i in np.flatnonzero(ended).tolist()]
        step = Step(*(column if envs is None else column[envs] for column in columns), infos, finished, envs)  # type: ignore[call-arg, arg-type]

        if finished:
            self._begin_episodes(np.flatnonzero(ended))
        if batch.resetting.all():  # no row would make a transition, so no agent need hear of it
            batch.step(action)
        self.obs = next_obs if batch.obs is native.next_obs else self._rows(batch.obs)
        return step

    def _episode(self, i: int, info: dict[str, Any]) -> Episode:
        success = bool(info["is_success"]) if "is_success" in info else None
        return Episode(i, self._returns.item(i), self._lengths.item(i), success, self._figures[i])

    def metrics(self) -> dict[str, Any]:
        return {}

    def state_dict(self) -> Tree:
        batch = self._batch
        own = (
            {"env": batch.env.state_dict(), "obs": batch.obs, "resetting": batch.resetting} if self._can_save else None
        )
        return super().state_dict() | {"batch": own}

    def load_state_dict(self, state: Tree) -> None:
        super().load_state_dict(state)
        if self._can_save and (own := state["batch"]) is not None:
            self._batch.env.load_state_dict(own["env"])
            self._batch.obs, self._batch.resetting = [part.copy() for part in own["obs"]], own["resetting"].copy()
            return
        log.warning(
            "The batched environment's state was not saved, so all its episodes start anew, and this run will differ "
            "from one that was never stopped."
        )
        self.restarted = list(range(self.n_envs))
        self.reset()

    def close(self) -> None:
        self._batch.env.close()
