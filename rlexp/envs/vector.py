"""The training environments, stepped together."""

import logging
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from rlexp.core.errors import BadEnvValueError, RunError
from rlexp.core.state import Saved, Stateful, Tree
from rlexp.core.streams import derive_seed, stream
from rlexp.core.transitions import RESTART_EXPLORATION, Episode, Step
from rlexp.envs.atari import LIFE_LOST
from rlexp.envs.curriculum import Curriculum
from rlexp.envs.recipe import EnvRecipe
from rlexp.envs.remote_runner import RemoteEnvRunner
from rlexp.envs.runner import SET_STAGE, SET_TRAINING_RETURN, EnvRunner, PreResetCalls, episode_seed

log = logging.getLogger(__name__)


class Envs(Stateful):
    """Every call to `step` is a real transition in every environment.

    A finished environment is reset at once. `Step.next_obs` keeps the episode's last observation, and `obs`
    holds what to act on next. Arrays that were handed out are never written to again.
    """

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
        modes = ["human" if render and i == 0 else None for i in range(self.n_envs)]
        with ExitStack() as opened:
            self._remote = _start_workers(recipe, modes, seed, record, opened) if recipe.vector == "async" else ()
            self._runners: tuple[EnvRunner | RemoteEnvRunner, ...] = self._remote or tuple(
                opened.enter_context(closing(recipe.runner(mode, record))) for mode in modes
            )
            self._opened = opened.pop_all()
        first = self._runners[0]
        self.spaces = first.spaces
        self.pitfalls = first.pitfalls if isinstance(first, RemoteEnvRunner) else recipe.pitfalls(first.env)
        self._seed_streams = tuple(stream(seed, "env", i) for i in range(self.n_envs))
        self._episode_id = np.zeros(self.n_envs, np.int64)
        self._episodes_begun = 0
        self.obs = self.spaces.observation.rows(self.n_envs)
        self.restarted: list[int] = []  # environments whose saved episode could not be replayed
        settings = recipe.curriculum_settings
        self.curriculum = None if settings is None else Curriculum(settings, first.stages)
        self._stages = [""] * self.n_envs  # the one that each environment's episode was set
        self._pre_reset_calls: PreResetCalls = {}
        self._clips, self._has_lives = recipe.clips_rewards, recipe.atari_settings is not None

    def reset(self) -> None:
        self._begin_episodes(range(self.n_envs))

    def step(self, actions: np.ndarray) -> Step:
        """`actions` has a row for each environment, in the environment's units."""
        obs, n = self.obs, self.n_envs
        if self._remote:
            for worker, action in zip(self._remote, actions, strict=True):
                worker.send(action)
        next_obs = np.empty_like(obs)
        reward = np.empty(n, np.float32)
        terminated, truncated = np.zeros(n, np.float32), np.zeros(n, np.float32)
        infos, finished = [], []
        for i, runner in enumerate(self._runners):
            reward[i], ended, cut, info = runner.step(actions[i], next_obs[i])
            if ended or cut:
                terminated[i], truncated[i] = ended, cut
                info = dict(info)  # the reset may reuse the dictionary
                success = bool(info["is_success"]) if "is_success" in info else None
                finished.append(Episode(i, runner.total_reward, runner.length, success, runner.totals))
            infos.append(info)
        step = Step(obs, reward, next_obs, terminated, truncated, self._episode_id, infos, finished)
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
        for i in indices:
            if self.curriculum is not None:
                calls[SET_STAGE] = self._stages[i] = self.curriculum.stage
            self._runners[i].reset(episode_seed(self._seed_streams[i], "train"), self.obs[i], calls)
            self._episode_id[i] = self._episodes_begun
            self._episodes_begun += 1

    def metrics(self) -> dict[str, Any]:
        return {} if self.curriculum is None else self.curriculum.metrics()

    def load_state_dict(self, state: Tree) -> None:
        self.obs, self._episode_id = state["obs"].copy(), state["episode_id"].copy()
        self._episodes_begun, self._pre_reset_calls = state["episodes_begun"], dict(state.get("news", {}))
        if self.curriculum is not None:
            self.curriculum.load_state_dict(state["curriculum"])
            self._stages = list(state["stages"])
        for rng, saved in zip(self._seed_streams, state["seed_streams"], strict=True):
            rng.bit_generator.state = saved
        episodes = enumerate(zip(self._runners, state["players"], strict=True))
        self.restarted = [i for i, (runner, saved) in episodes if not runner.replay(saved, self.obs[i])]
        if self.restarted:
            log.warning(
                f"{len(self.restarted)} of {self.n_envs} environments could not replay their episode and "
                "start a new one, so this run will differ from one that was never stopped."
            )
            self._begin_episodes(self.restarted)

    def close(self) -> None:
        for worker in self._remote:  # all at once, before any is waited for
            worker.hang_up()
        self._opened.close()


def _start_workers(
    recipe: EnvRecipe, modes: list[str | None], seed: int, record: bool, opened: ExitStack
) -> tuple[RemoteEnvRunner, ...]:
    maker, workers = recipe.for_another_process(), []
    try:
        for i, mode in enumerate(modes):
            worker = RemoteEnvRunner(i, maker, mode, derive_seed(seed, "worker", i), record)
            workers.append(opened.enter_context(closing(worker)))
        for worker in workers:
            worker.wait_until_made()
    except OSError as error:
        if len(workers) == len(modes):  # the environment's own
            raise
        raise RunError(f"Cannot start a process for each environment: {error.strerror}. Lower env.n_envs.") from error
    except BadEnvValueError as error:
        raise RunError(f"While env={recipe.id} was being made, {error}. Try it with env.vector=sync.") from error
    return tuple(workers)
