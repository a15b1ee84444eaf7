"""The training environments, stepped together."""

import logging
from contextlib import ExitStack, closing
from typing import Any, Protocol

import numpy as np

from rlexp.core.env_spaces import Spaces
from rlexp.core.masks import MASK, UNUSED
from rlexp.core.state import Saved, Stateful, Tree
from rlexp.core.streams import stream
from rlexp.core.transitions import RESTART_EXPLORATION, Episode, Step
from rlexp.envs.atari import LIFE_LOST
from rlexp.envs.curriculum import Curriculum
from rlexp.envs.recipe import EnvRecipe
from rlexp.envs.remote_runners import RemoteRunners, Workers
from rlexp.envs.runner import SET_STAGE, SET_TRAINING_RETURN, PreResetCalls, episode_seed, next_episode_seed
from rlexp.envs.runners import Runners
from rlexp.envs.wrappers import Pitfall

log = logging.getLogger(__name__)


class TrainingEnvs(Protocol):
    """Every row of a `Step` is a real transition. `Envs`, `NativeEnvs` and `TensorEnvs` are the three kinds.

    `Step.next_obs` keeps an episode's last observation, and `obs` holds what to act on next. Arrays that were handed
    out are never written to again.
    """

    n_envs: int
    spaces: Spaces
    pitfalls: list[Pitfall]
    restarted: list[int]  # the environments whose saved episode could not be taken up
    skips_rows: bool  # whether a step may lack the rows of some environments
    whole_infos: bool  # if nothing but rlexp reads the infos, the run turns it off

    @property
    def obs(self) -> np.ndarray: ...

    def reset(self) -> None: ...

    def step(self, actions: np.ndarray) -> Step:
        """`actions` has a row for each environment, in the environment's units."""

    def metrics(self) -> dict[str, Any]: ...

    def state_dict(self) -> Tree: ...

    def load_state_dict(self, state: Tree) -> None: ...

    def close(self) -> None: ...


class Envs(Stateful):
    """Gymnasium environments one by one, in this process or in workers. A finished one is reset at once."""

    skips_rows, whole_infos = False, True
    saved = Saved(
        obs="obs",
        episode_id="_episode_id",
        episodes_begun="_episodes_begun",
        seed_streams="_seed_streams",
        players="_runners",
        news="_pre_reset_calls",
        stages="_stages",
        curriculum="curriculum",
    )

    def __init__(self, recipe: EnvRecipe, seed: int, record: bool = True, render: bool = False) -> None:
        self.n_envs = recipe.n_envs
        mode = "human" if render else None
        self.workers: Workers | None = None
        self._runners: Runners | RemoteRunners
        with ExitStack() as opened:
            if recipe.vector == "async":
                self.workers = opened.enter_context(closing(Workers(recipe, self.n_envs)))
                self._runners = RemoteRunners(self.workers, recipe, self.n_envs, seed, record, mode)
            else:
                self._runners = opened.enter_context(closing(Runners.of(recipe, self.n_envs, record, mode)))
            self._opened = opened.pop_all()
        self.spaces, stages, self.pitfalls, _ = self._runners.facts
        self._looks_for_masks = not (recipe.action_masks or any(found.message == UNUSED for found in self.pitfalls))
        self._seed_streams = tuple(stream(seed, "env", i) for i in range(self.n_envs))
        self._episode_id = np.zeros(self.n_envs, np.int64)
        self._episodes_begun = 0
        self.obs = self.spaces.observation.rows(self.n_envs)
        self.restarted: list[int] = []
        settings = recipe.curriculum_settings
        self.curriculum = None if settings is None else Curriculum(settings, stages)
        self._stages = [""] * self.n_envs  # the one that each environment's episode was set
        self._pre_reset_calls: PreResetCalls = {}
        self._clips, self._has_lives = recipe.clips_rewards, recipe.atari_settings is not None

    def reset(self) -> None:
        self._begin_episodes(range(self.n_envs))

    def step(self, actions: np.ndarray) -> Step:
        obs, n, looks = self.obs, self.n_envs, self._looks_for_masks
        next_obs = np.empty_like(obs)
        reward = np.empty(n, np.float32)
        terminated, truncated = np.zeros(n, np.float32), np.zeros(n, np.float32)
        infos, finished = [], []
        for i, outcome in enumerate(self._runners.step(range(n), actions, next_obs, self.whole_infos or looks)):
            reward[i], ended, cut, info = outcome
            if ended or cut:
                terminated[i], truncated[i] = ended, cut
                info = dict(info)  # the reset may reuse the dictionary
                total, length, figures = self._runners.totals(i)
                success = bool(info["is_success"]) if "is_success" in info else None
                finished.append(Episode(i, total, length, success, figures))
            infos.append(info)
        if looks:
            self._looks_for_masks = False
            if MASK in infos[0]:
                log.warning(UNUSED)
        step = Step(obs, reward, next_obs, terminated, truncated, self._episode_id, infos, finished, action=actions)
        # These two change what is learned from, and never an episode's return or length.
        if self._clips:
            np.sign(reward, out=reward)
        if self._has_lives:
            terminated[[bool(info.get(LIFE_LOST)) for info in infos]] = 1.0
        if self.curriculum is not None:
            self._follow(self.curriculum, step)
        self.obs = next_obs
        if finished:
            self._pre_reset_calls[SET_TRAINING_RETURN] = finished[-1].reward
            self._begin_episodes([episode.env_index for episode in finished])
        return step

    def _follow(self, curriculum: Curriculum, step: Step) -> None:
        curriculum.count_steps(self.n_envs)
        for episode in step.finished:
            if curriculum.end_episode(self._stages[episode.env_index], bool(episode.success)):
                step.infos[episode.env_index][RESTART_EXPLORATION] = True

    def _begin_episodes(self, indices: range | list[int]) -> None:
        self.obs, self._episode_id, calls = self.obs.copy(), self._episode_id.copy(), self._pre_reset_calls.copy()
        starts = {}
        for i in indices:
            if self.curriculum is not None:
                calls[SET_STAGE] = self._stages[i] = self.curriculum.stage
            starts[i] = episode_seed(self._seed_streams[i], "train"), calls
            self._episode_id[i] = self._episodes_begun
            self._episodes_begun += 1
        self._runners.reset(starts, self.obs)
        self._announce_seeds(indices)

    def _announce_seeds(self, indices: range | list[int]) -> None:
        if isinstance(self._runners, RemoteRunners):
            for i in indices:
                self._runners.announce(i, next_episode_seed(self._seed_streams[i], "train"))

    def metrics(self) -> dict[str, Any]:
        return {} if self.curriculum is None else self.curriculum.metrics()

    def load_state_dict(self, state: Tree) -> None:
        self.obs, self._episode_id = state["obs"].copy(), state["episode_id"].copy()
        self._looks_for_masks = False
        self._episodes_begun, self._pre_reset_calls = state["episodes_begun"], dict(state.get("news", {}))
        if self.curriculum is not None:
            self.curriculum.load_state_dict(state["curriculum"])
            self._stages = list(state["stages"])
        for rng, saved in zip(self._seed_streams, state["seed_streams"], strict=True):
            rng.bit_generator.state = saved
        self._announce_seeds(range(self.n_envs))
        self.restarted = [i for i, same in enumerate(self._runners.replay(state["players"], self.obs)) if not same]
        if self.restarted:
            log.warning(
                f"{len(self.restarted)} of {self.n_envs} environments could not replay their episode and "
                "start a new one, so this run will differ from one that was never stopped."
            )
            self._begin_episodes(self.restarted)

    def close(self) -> None:
        self._opened.close()
