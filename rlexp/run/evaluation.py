"""Scoring a policy on environments and random streams of its own."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import gymnasium
import numpy as np

from rlexp.agents.policy import Policy
from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RequestError
from rlexp.core.imports import import_extra
from rlexp.core.streams import GLOBAL_GENERATORS, derive_seed, stream
from rlexp.core.transitions import Episode
from rlexp.envs import EnvRecipe
from rlexp.envs.runner import SET_TRAINING_RETURN, EnvRunner, Purpose, episode_seed
from rlexp.run.env_metrics import METRICS, EnvMetrics
from rlexp.run.episodes import mean_figures
from rlexp.run.video import Video

log = logging.getLogger(__name__)

_CUT, _ATARI_CUT = 10_000, 27_000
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
        n_envs: int = 1,
        deterministic: bool = True,
        max_episode_steps: int | None = None,
        render: bool = False,
        video: bool = False,
    ) -> None:
        if render and video:
            raise RequestError("An environment draws either to a window or to a video. Choose render or video.")
        if video:
            import_extra("imageio_ffmpeg", "video")
        mode = "human" if render else "rgb_array" if video else None
        with ExitStack() as opened, GLOBAL_GENERATORS.seeded(0):
            envs = [opened.enter_context(recipe.make(None if i else mode)) for i in range(n_envs)]
            found = Spaces(envs[0].observation_space, envs[0].action_space)
            if not found.matches(spaces):
                raise RequestError(
                    f"The policy is for {spaces}, and {recipe.id} has {found}. "
                    "Evaluate it where the spaces are the same."
                )
            if mode:
                recipe.check_rendering(envs[0])
            self._opened = opened.pop_all()
        self._runners = [EnvRunner(env, spaces, info_keys=recipe.info_reductions) for env in envs]
        self.pitfalls = recipe.pitfalls(envs[0])
        self._layers_at_first = [runner.layer_states() for runner in self._runners]
        self._runners[0].restore_layers(self._layers_at_first[0])  # if that fails, before training and not after it
        self._spaces, self._deterministic = spaces, deterministic
        self._cut = max_episode_steps or default_cut(recipe, envs[0])
        self._said_cut = False

    def prepare(self, policy: Policy) -> None:
        policy.prepare(len(self._runners), not self._deterministic)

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
        seeds_from, n = stream(seed, purpose, "episodes"), len(self._runners)
        seeds = [episode_seed(seeds_from, purpose) for _ in range(count)]
        rng = None if self._deterministic else stream(seed, purpose, "actions")
        obs, results, n_cut = self._spaces.observation.rows(n), {}, 0
        pre_reset_calls = {} if training_return is None else {SET_TRAINING_RETURN: training_return}
        playing = {i: i for i in range(min(n, count))}  # environment → episode
        reported = [EnvMetrics(warn=False) for _ in range(count)]
        with GLOBAL_GENERATORS.seeded(derive_seed(seed, purpose, "global")), ExitStack() as stack:
            for i in playing:
                self._runners[i].restore_layers(self._layers_at_first[i])
                self._runners[i].reset(seeds[i], obs[i], pre_reset_calls)
            policy.begin_episodes(n, range(n))
            recorder = stack.enter_context(Video(video, self._runners[0].env)) if video else None
            while playing:
                if abandon():
                    raise Abandoned
                actions = policy.act(obs, rng)
                for i, episode in list(playing.items()):
                    runner = self._runners[i]
                    _, terminated, truncated, info = runner.step(actions[i], obs[i])
                    if METRICS in info:
                        reported[episode].add(info[METRICS])
                    if recorder and episode == 0:
                        recorder.capture()
                    if terminated or truncated or runner.length == self._cut:
                        n_cut += not (terminated or truncated)
                        success = bool(info["is_success"]) if "is_success" in info else None
                        figures = reported[episode].for_evaluation() | runner.totals
                        results[episode] = Episode(i, runner.total_reward, runner.length, success, figures)
                        playing[i] = episode + n
                        if playing[i] < count:
                            runner.reset(seeds[playing[i]], obs[i], pre_reset_calls)
                            policy.begin_episodes(n, [i])
                        else:
                            del playing[i]
        if n_cut and not self._said_cut:
            self._said_cut = True
            log.warning(f"{n_cut} of {count} episodes were cut at {self._cut:,} steps (eval.max_episode_steps).")
        return [results[episode] for episode in range(count)]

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


def default_cut(recipe: EnvRecipe, env: gymnasium.Env) -> int:
    """Where to end an episode that nothing else ends. A time limit is not enough, since a wrapper may hide it."""
    cut = _ATARI_CUT if recipe.is_atari else _CUT
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            cut = max(cut, _TIME_LIMITS_TO_A_CUT * env._max_episode_steps)
        env = env.env
    return cut
