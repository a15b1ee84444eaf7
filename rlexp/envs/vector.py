"""The training environments, stepped together."""

import logging
from contextlib import ExitStack

import numpy as np

from rlexp.core.state import Stateful, Tree
from rlexp.core.streams import stream
from rlexp.core.task import Spaces
from rlexp.core.transitions import Episode, Step
from rlexp.envs.player import Player, episode_seed
from rlexp.envs.recipe import EnvRecipe

log = logging.getLogger(__name__)


class Envs(Stateful):
    """Every call to `step` is a real transition in every environment.

    A finished environment is reset at once. `Step.next_obs` keeps the episode's last observation, and `obs`
    holds what to act on next. Arrays that were handed out are never written to again.
    """

    saved = ("obs", "_episode_id", "_episodes_begun", "_seed_streams", "_players")

    def __init__(self, recipe: EnvRecipe, seed: int, record: bool = True, render: bool = False) -> None:
        self.n_envs = recipe.n_envs
        with ExitStack() as opened:
            modes = ["human" if render and i == 0 else None for i in range(self.n_envs)]
            envs = [opened.enter_context(recipe.make(mode)) for mode in modes]
            self.spaces = Spaces(envs[0].observation_space, envs[0].action_space)
            if render:
                recipe.check_rendering(envs[0])
            self._opened = opened.pop_all()
        self._players = tuple(Player(env, self.spaces, record, recipe.info_keys) for env in envs)
        self._seed_streams = tuple(stream(seed, "env", i) for i in range(self.n_envs))
        self._episode_id = np.zeros(self.n_envs, np.int64)
        self._episodes_begun = 0
        self.obs = self.spaces.observation.rows(self.n_envs)
        self.restarted: list[int] = []  # environments whose saved episode could not be replayed

    def reset(self) -> None:
        self._begin_episodes(range(self.n_envs))

    def step(self, actions: np.ndarray) -> Step:
        """`actions` has a row for each environment, in the environment's units."""
        obs, n = self.obs, self.n_envs
        next_obs = np.empty_like(obs)
        reward = np.empty(n, np.float32)
        terminated, truncated = np.zeros(n, np.float32), np.zeros(n, np.float32)
        infos, finished = [], []
        for i, player in enumerate(self._players):
            reward[i], ended, cut, info = player.step(actions[i], next_obs[i])
            if ended or cut:
                terminated[i], truncated[i] = ended, cut
                info = dict(info)  # the reset may reuse the dictionary
                success = bool(info["is_success"]) if "is_success" in info else None
                finished.append(Episode(i, player.total_reward, player.length, success, player.totals))
            infos.append(info)
        step = Step(obs, reward, next_obs, terminated, truncated, self._episode_id, infos, finished)
        self.obs = next_obs
        if finished:
            self._begin_episodes([episode.env_index for episode in finished])
        return step

    def _begin_episodes(self, indices: range | list[int]) -> None:
        self.obs, self._episode_id = self.obs.copy(), self._episode_id.copy()
        for i in indices:
            self._players[i].reset(episode_seed(self._seed_streams[i], "train"), self.obs[i])
            self._episode_id[i] = self._episodes_begun
            self._episodes_begun += 1

    def load_state_dict(self, state: Tree) -> None:
        self.obs, self._episode_id = state["obs"].copy(), state["episode_id"].copy()
        self._episodes_begun = state["episodes_begun"]
        for rng, saved in zip(self._seed_streams, state["seed_streams"], strict=True):
            rng.bit_generator.state = saved
        episodes = enumerate(zip(self._players, state["players"], strict=True))
        self.restarted = [i for i, (player, saved) in episodes if not player.replay(saved, self.obs[i])]
        if self.restarted:
            log.warning(
                f"{len(self.restarted)} of {self.n_envs} environments could not replay their episode and "
                "start a new one, so this run will differ from one that was never stopped."
            )
            self._begin_episodes(self.restarted)

    def close(self) -> None:
        self._opened.close()
