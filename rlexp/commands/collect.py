"""Recording a saved policy's episodes as a data set."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from rlexp.agents.policy import Policy
from rlexp.config.playing import playing_options
from rlexp.core.checks import Count, PositiveCount
from rlexp.core.errors import BadEnvValueError, RequestError, RunError
from rlexp.core.files import replacing
from rlexp.core.streams import GLOBAL_GENERATORS, derive_seed, stream
from rlexp.datasets.minari_files import Recording, require_minari, write_minari
from rlexp.datasets.origin import ORIGIN, describe
from rlexp.envs import EnvRecipe
from rlexp.envs.masks import ActionMasks
from rlexp.envs.runner import Env, EnvRunner, episode_seed
from rlexp.envs.wrappers import time_limit
from rlexp.loggers.terminal import Terminal
from rlexp.run import folder as files
from rlexp.run.evaluation import default_cut
from rlexp.run.messages import Messages
from rlexp.run.policy_file import PolicyFile, locate_policy
from rlexp.run.setting_warnings import point_out_pitfalls


@dataclass(frozen=True)
class Options:
    env: EnvRecipe
    out: str | None = None
    episodes: PositiveCount = 50
    random_episodes: Count = 0
    seed: Count = 0
    deterministic: bool = True
    max_episode_steps: PositiveCount | None = None
    trust: bool = False

    command = "collect"


class _Recorder(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Copies of all that passes, since an environment may reuse its arrays."""

    def reset(self, **arguments: Any) -> Any:
        outcome = self.env.reset(**arguments)
        self.episode = Recording(arguments["seed"], [copy.deepcopy(outcome[0])], [], [], False, [])
        return outcome

    def step(self, action: Any) -> Any:
        self.episode.actions.append(copy.deepcopy(action))
        outcome = self.env.step(action)
        self.episode.observations.append(copy.deepcopy(outcome[0]))
        return outcome


def collect(location: str, words: Sequence[str], config_dirs: Sequence[str]) -> tuple[EnvRecipe, Path, list[float]]:
    """Returns the environment, the data set's folder, and each episode's return."""
    saved = PolicyFile.read(path := locate_policy(location))
    options: Options = playing_options(Options, saved.about, path, words, config_dirs)
    if options.out is None:
        raise RequestError("Name a new folder for the data set with out=FOLDER.")
    if options.random_episodes > options.episodes:
        raise RequestError(f"random_episodes counts among the {options.episodes} episodes. Raise episodes.")
    require_minari()
    out, terminal = Path(options.out).expanduser(), Terminal(0, verbose=1)
    returns: list[float] = []
    with Messages(terminal), GLOBAL_GENERATORS.seeded(derive_seed(options.seed, "collect")), options.env.make() as env:
        policy, found = saved.build(options.trust), options.env.spaces_of(env)
        if not found.matches(policy.spaces):
            raise RequestError(
                f"The policy is for {policy.spaces}, and {options.env.id} has {found}. Name another env."
            )
        point_out_pitfalls(options.env.pitfalls(env))
        if options.random_episodes and not found.action.bounded:
            raise RequestError(f"No action is uniform in {env.action_space}. Leave random_episodes out.")
        if not (out.is_dir() and not any(out.iterdir())):
            files.require_new_file(out)
        about = {"algorithm_name": f"rlexp {saved.about.get('algo', {}).get('name')}", ORIGIN: describe(options.env)}
        try:
            with replacing(out.absolute()) as partial, closing(terminal):
                partial.mkdir()
                terminal.start_bar()
                episodes = _episodes(policy, env, options, terminal, returns)
                write_minari(partial, out.absolute().name, found, _plain_spec(env, options.env), about, episodes)
        except BadEnvValueError as error:
            raise RunError(f"In episode {len(returns)}, {error}. Mend the environment or its wrappers.") from error
        except OSError as error:
            raise RunError(f"Cannot write {out}: {error.strerror or error}. Choose another out.") from error
    return options.env, out, returns


def _episodes(
    policy: Policy, env: Env, options: Options, terminal: Terminal, returns: list[float]
) -> Iterator[Recording]:
    """The random ones come last. Their seeds are of the kind used in training, so no test episode is among them."""
    recorder, codec = _Recorder(env), policy.spaces.action
    runner, obs = EnvRunner(recorder, policy.spaces), policy.spaces.observation.rows(1)
    seeds, rng = stream(options.seed, "collect", "episodes"), stream(options.seed, "collect", "actions")
    cut = options.max_episode_steps or default_cut(options.env, time_limit(env))

    def note_mask() -> np.ndarray | None:
        if (forbidden := policy.spaces.observation.forbidden(obs)) is not None:
            recorder.episode.masks.append(~forbidden[0])
        return forbidden

    def choose(number: int) -> np.ndarray:
        forbidden = note_mask()
        if number < options.episodes - options.random_episodes:
            return policy.act(obs, None if options.deterministic else rng)
        return codec.stretch(codec.random_rows(1, rng)) if codec.continuous else codec.random_rows(1, rng, forbidden)

    for number in range(options.episodes):
        terminal.stage = "episode", number, options.episodes
        terminal.show_activity(0, f"return {returns[-1]:,.1f}" if returns else "")
        runner.reset(episode_seed(seeds, "train"), obs[0])
        policy.reset()
        terminated = truncated = False
        while not (terminated or truncated or runner.length == cut):
            reward, terminated, truncated, _ = runner.step(choose(number)[0], obs[0])
            recorder.episode.rewards.append(reward)
        note_mask()
        returns.append(runner.total_reward)
        yield recorder.episode._replace(terminated=terminated)


def _plain_spec(env: Env, recipe: EnvRecipe) -> Any:
    """Minari rebuilds an environment from this, which must be plain data and cannot describe our own wrappers."""
    if recipe.wrappers or recipe.frames > 1 or recipe.is_atari or recipe.curriculum or env.spec is None:
        return None
    env = env.env if isinstance(env, ActionMasks) and env.observation_space == env.env.observation_space else env
    if isinstance(env, ActionMasks) or env.spec is None:
        return None
    try:
        env.spec.to_json()
    except (TypeError, ValueError):
        return None
    return env.spec
