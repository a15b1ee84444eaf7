"""Scoring a policy on environments and random streams of its own."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Literal

import numpy as np

from rlexp.agents.policy import Policy
from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RequestError
from rlexp.core.imports import import_extra
from rlexp.core.streams import GLOBAL_GENERATORS, derive_seed, stream
from rlexp.core.transitions import Episode
from rlexp.envs import EnvRecipe
from rlexp.envs.remote_runners import RemoteRunners, Workers, worker_count
from rlexp.envs.runner import SET_TRAINING_RETURN, Purpose, episode_seed
from rlexp.envs.runners import Runners
from rlexp.run.env_metrics import METRICS, EnvMetrics
from rlexp.run.episodes import mean_figures
from rlexp.run.video import Video

log = logging.getLogger(__name__)

_CUT, _ATARI_CUT = 10_000, 27_000
_AT_ONCE = 10  # episodes
_TIME_LIMITS_TO_A_CUT = 10  # a wrapper may join several episodes into one on purpose


class Abandoned(Exception):
    """The evaluation was asked to stop before its last episode."""


class Evaluator:
    """Episode k always has the same seed, and environment i of n plays episodes i, i + n, and so on.

    Taking the first episodes to finish would favour short ones. An environment with a `state_dict` starts each
    evaluation as it was made, so a score depends on the policy and the seed, and not on earlier evaluations.
    """

    def __init__(
        self,
        recipe: EnvRecipe,
        spaces: Spaces,
        *,
        n_envs: int | Literal["auto"] = 1,
        deterministic: bool = True,
        max_episode_steps: int | None = None,
        render: bool = False,
        video: bool = False,
        most_at_once: int = 1,
        workers: Workers | None = None,
    ) -> None:
        """`auto` plays up to `most_at_once` episodes together. A stock task may use the training's `workers`."""
        if recipe.vector not in ("auto", "sync", "async"):
            raise RequestError(f"Evaluation plays its environments with env.vector=sync or async, not {recipe.vector}.")
        if video and recipe.vector == "async":
            raise RequestError("A video is recorded in the run's own process. Evaluate with env.vector=sync.")
        if render and video:
            raise RequestError("An environment draws either to a window or to a video. Choose render or video.")
        if video:
            import_extra("imageio_ffmpeg", "video")
        mode = "human" if render else "rgb_array" if video else None
        workers = workers if recipe.is_stock and not mode else None
        self._one_by_one = n_envs == "auto" and deterministic and recipe.is_stock and not render and most_at_once > 1
        if n_envs == "auto":  # an emulator takes long to make, and gains nothing but from running beside others
            own = worker_count(recipe, most_at_once) if recipe.vector == "async" else 1
            wanted = (len(workers.processes) if workers else own) if recipe.is_atari else _AT_ONCE
            n_envs = min(wanted, most_at_once) if self._one_by_one else 1
        self._runners: Runners | RemoteRunners
        with ExitStack() as opened, GLOBAL_GENERATORS.seeded(0):
            if recipe.vector == "async" and workers is None:
                workers = opened.enter_context(closing(Workers(recipe, n_envs)))
            if workers is not None and (n_envs > 1 or recipe.vector == "async"):
                self._runners = RemoteRunners(workers, recipe, n_envs, 0, render_mode=mode)
            else:
                self._runners = opened.enter_context(closing(Runners.of(recipe, n_envs, render_mode=mode)))
            found, _, self.pitfalls, time_limit = self._runners.facts
            if found.masked != spaces.masked:
                needed = str(spaces.masked).lower()
                raise RequestError(f"The policy was trained with env.action_masks={needed}. Leave that key out.")
            if not found.matches(spaces):
                raise RequestError(
                    f"The policy is for {spaces}, and {recipe.id} has {found}. "
                    "Evaluate it where the spaces are the same."
                )
            self._runners.rewind()  # if that fails, before training and not after it
            self._opened = opened.pop_all()
        self._spaces, self._deterministic, self.at_once = spaces, deterministic, n_envs
        self._cut = max_episode_steps or default_cut(recipe, time_limit)
        self.longest_episode = min(time_limit, self._cut)  # 0 if the environment has no time limit
        self._said_cut = False

    def prepare(self, policy: Policy) -> None:
        policy.prepare(1 if self._one_by_one else self.at_once, not self._deterministic)

    def play(
        self,
        policy: Policy,
        count: int,
        seed: int,
        purpose: Purpose,
        video: Path | None = None,
        abandon: Callable[[], object] = lambda: False,
        training_return: float | None = None,
    ) -> list[Episode]:
        """Play exactly `count` episodes. `video` is a file for the first."""
        seeds_from, n = stream(seed, purpose, "episodes"), self.at_once
        seeds = [episode_seed(seeds_from, purpose) for _ in range(count)]
        rng = None if self._deterministic else stream(seed, purpose, "actions")
        obs, results, n_cut = self._spaces.observation.rows(n), {}, 0
        pre_reset_calls = {} if training_return is None else {SET_TRAINING_RETURN: training_return}
        playing = {i: i for i in range(min(n, count))}  # environment → episode
        reported, lengths, runners = [EnvMetrics(warn=False) for _ in range(count)], [0] * count, self._runners
        with GLOBAL_GENERATORS.seeded(derive_seed(seed, purpose, "global")), ExitStack() as stack:
            runners.rewind()
            runners.reset({i: (seeds[i], pre_reset_calls) for i in playing}, obs)
            policy.begin_episodes(n, range(n))
            recorder = None
            if video and isinstance(runners, Runners):
                recorder = stack.enter_context(Video(video, runners.each[0].env))
            while playing:
                if abandon():
                    raise Abandoned
                envs, starts = list(playing), {}
                outcomes = runners.step(envs, self._actions(policy, obs, envs, rng), obs, whole_infos=False)
                if recorder and playing.get(0) == 0:
                    recorder.capture()
                for i, (_, terminated, truncated, info) in zip(envs, outcomes, strict=True):
                    episode = playing[i]
                    lengths[episode] += 1
                    if METRICS in info:
                        reported[episode].add(info[METRICS])
                    if terminated or truncated or lengths[episode] == self._cut:
                        n_cut += not (terminated or truncated)
                        success = bool(info["is_success"]) if "is_success" in info else None
                        total, length, figures = runners.totals(i)
                        figures = reported[episode].for_evaluation() | figures
                        results[episode], playing[i] = Episode(i, total, length, success, figures), episode + n
                        if playing[i] < count:
                            starts[i] = seeds[playing[i]], pre_reset_calls
                        else:
                            del playing[i]
                if starts:
                    runners.reset(starts, obs)
                    policy.begin_episodes(n, starts)
        if n_cut and not self._said_cut:
            self._said_cut = True
            log.warning(f"{n_cut} of {count} episodes were cut at {self._cut:,} steps (eval.max_episode_steps).")
        return [results[episode] for episode in range(count)]

    def _actions(self, policy: Policy, obs: np.ndarray, envs: list[int], rng: np.random.Generator | None) -> np.ndarray:
        if not self._one_by_one:
            return policy.act(obs, rng)
        if len(envs) == len(obs):
            return policy.act_one_by_one(obs)
        actions = self._spaces.action.rows(len(obs))
        actions[envs] = policy.act_one_by_one(obs[envs])
        return actions

    def close(self) -> None:
        self._opened.close()


def scores(episodes: list[Episode]) -> dict[str, float]:
    returns, lengths = np.array([e.reward for e in episodes]), np.array([e.length for e in episodes])
    values = {
        "mean_reward": returns.mean(),
        "std_reward": returns.std(),
        "min_reward": returns.min(),
        "max_reward": returns.max(),
        "median_reward": np.median(returns),
        "mean_ep_length": lengths.mean(),
        "std_ep_length": lengths.std(),
    }
    if successes := [episode.success for episode in episodes if episode.success is not None]:
        values["success_rate"] = np.mean(successes)
    figures = mean_figures([episode.figures for episode in episodes])
    return {name: float(value) for name, value in (values | figures | values).items()}  # ours come first, and win


def default_cut(recipe: EnvRecipe, time_limit: int) -> int:
    """Where to end an episode that nothing else ends. A time limit is not enough, since a wrapper may hide it."""
    return max(_ATARI_CUT if recipe.is_atari else _CUT, _TIME_LIMITS_TO_A_CUT * time_limit)
