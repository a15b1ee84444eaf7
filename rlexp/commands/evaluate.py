"""Scoring a saved policy."""

import logging
import re
import secrets
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from rlexp.agents.policy import Policy
from rlexp.commands.load_policy import policy_from
from rlexp.config.playing import playing_options, run_folder_of
from rlexp.core.checks import Count, PositiveCount
from rlexp.core.errors import BadEnvValueError, RequestError, RunError, os_errors_as
from rlexp.core.files import write_json
from rlexp.core.transitions import Episode
from rlexp.envs import EnvRecipe
from rlexp.envs.runner import Env
from rlexp.loggers.terminal import Terminal
from rlexp.run import folder as files
from rlexp.run.code import note_on_edits
from rlexp.run.evaluation import Evaluator, scores
from rlexp.run.messages import Messages
from rlexp.run.policy_file import PolicyFile, locate_policy
from rlexp.run.setting_warnings import point_out_pitfalls
from rlexp.study import evaluations

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    env: EnvRecipe
    episodes: PositiveCount = 100
    seed: Count = 0
    deterministic: bool = True
    n_envs: PositiveCount | Literal["auto"] = "auto"
    test: bool = False
    max_episode_steps: PositiveCount | None = None
    render: bool = False
    video: bool | str = False
    out: str | None = None
    trust: bool = False

    command = "eval"


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    policy: Path
    steps: object  # that it was trained for, if its file says
    options: Options
    returns: np.ndarray
    lengths: np.ndarray
    scores: dict[str, float]
    video: Path | None
    seeds: list[int]  # each played `options.episodes`

    @property
    def mean(self) -> float:
        return self.scores["mean_reward"]

    @property
    def std(self) -> float:
        return self.scores["std_reward"]

    def __repr__(self) -> str:
        return f"Evaluation(mean={self.mean:.6g}, std={self.std:.6g}, episodes={len(self.returns)})"

    def record(self, **more: Any) -> dict[str, Any]:
        """As its file holds it. `more` goes under `about`."""
        run, options = run_folder_of(self.policy), self.options
        about = {"policy": str(self.policy.absolute()), "policy_steps": self.steps}
        about["training_seed"] = ((run and files.read_summary(run)) or {}).get("seed")
        about |= {"env": asdict(options.env), "seeds": self.seeds}
        about |= {key: getattr(options, key) for key in ("episodes", "deterministic", "test", "max_episode_steps")}
        return self.scores | {"returns": self.returns.tolist(), "format": evaluations.FORMAT, "about": about | more}


def evaluate(
    played: str | Policy, words: Sequence[str], config_dirs: Sequence[str], seeds: Sequence[int] = ()
) -> Evaluation:
    """`played` is a policy, or where to find one. The episodes of several `seeds` are scored together."""
    if isinstance(played, Policy):
        path, about = played.origin.file, played.origin.about()
    else:
        which, words = policy_choice(words)
        about = (saved := PolicyFile.read(path := policy_in(played, which))).about
    options: Options = playing_options(Options, about, path, words, config_dirs)
    video = _video_path(options, run_folder_of(path) or path.parent, path)
    out = None if options.out is None else files.require_new_file(Path(options.out))
    with Messages(Terminal(0, verbose=1)):
        policy = played if isinstance(played, Policy) else policy_from(saved, path, options.trust)
        evaluator = Evaluator(
            options.env,
            policy.spaces,
            n_envs=options.n_envs if options.n_envs == "auto" else min(options.n_envs, options.episodes),
            deterministic=options.deterministic,
            max_episode_steps=options.max_episode_steps,
            render=options.render,
            video=video is not None,
            most_at_once=options.episodes if policy.can_interleave_episodes else 1,
        )
        with closing(evaluator):
            point_out_pitfalls(evaluator.pitfalls)
            if (run := run_folder_of(path)) and (edits := note_on_edits(run)):
                log.warning(edits)
            seeds, episodes = list(seeds or [options.seed]), list[Episode]()
            try:
                for seed in seeds:
                    film = None if episodes else video
                    episodes += evaluator.play(policy, options.episodes, seed, "test" if options.test else "eval", film)
            except BadEnvValueError as error:
                raise RunError(f"In evaluation, {error}. Mend the environment or its wrappers.") from error
            finally:
                policy.reset()
    returns, lengths = np.array([e.reward for e in episodes]), np.array([e.length for e in episodes])
    done = Evaluation(path, about.get("steps"), options, returns, lengths, scores(episodes), video, seeds)
    if out is not None:
        with os_errors_as(RunError, f"Cannot write {out}", "Choose another out."):
            write_json(out, done.record())
    return done


def policy_choice(words: Sequence[str]) -> tuple[str | None, list[str]]:
    """The value of `policy=`, and the other words."""
    chosen = [word.partition("=")[2] for word in words if word.startswith("policy=")]
    if chosen and chosen[-1] not in ("final", "best"):
        raise RequestError(f"policy={chosen[-1]} must be final or best. To play a file, name it in place of the run.")
    return chosen[-1] if chosen else None, [word for word in words if not word.startswith("policy=")]


def policy_in(location: str | Path, which: str | None) -> Path:
    if which is not None and Path(location).expanduser().is_file():
        raise RequestError(f"{location} is a policy already, so leave policy={which} out.")
    if which != "best":
        return locate_policy(location)
    if not (path := files.find_run(location) / files.BEST_POLICY).exists():
        raise RequestError(f"{path.parent} has no {path.name}, which timed evaluation writes. Use policy=final.")
    return path


def saved_env(location: str | Path, words: Sequence[str], trust: bool, render_mode: str | None) -> Env:
    """The environment that a policy was evaluated in, but for what the words change."""
    if others := [word for word in words if not re.match(r"[+~]*env[.=]", word)]:
        raise RequestError(f"load_env takes env and env.* keys, unlike {others[0]}. Pass render_mode= by name.")
    saved = PolicyFile.read(path := locate_policy(location))
    options = playing_options(Options, saved.about, path, [*words, f"trust={trust}"])
    env = options.env.make(render_mode)
    point_out_pitfalls(options.env.pitfalls(env))
    return env


def _video_path(options: Options, folder: Path, policy: Path) -> Path | None:
    if isinstance(options.video, str):
        return files.require_new_file(Path(options.video))
    return folder / "videos" / f"{policy.stem}-seed{options.seed}-{secrets.token_hex(2)}.mp4" if options.video else None
