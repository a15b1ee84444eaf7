"""Scoring a saved policy, for `rlexp eval`."""

import logging
import re
import secrets
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

from rlexp.config.composition import swap_group
from rlexp.config.construct import Keys
from rlexp.config.library import Config, Library, read_config
from rlexp.config.merging import apply_override, merge
from rlexp.config.overrides import parse, quoted
from rlexp.core.checks import Count, PositiveCount
from rlexp.core.errors import RequestError, RunError, suggest
from rlexp.core.files import write_json
from rlexp.envs import EnvRecipe
from rlexp.envs.player import BadEnvValueError, Env
from rlexp.loggers.terminal import Terminal
from rlexp.run import folder as files
from rlexp.run.evaluation import Evaluator, scores
from rlexp.run.messages import Messages
from rlexp.run.policy_file import PolicyFile, locate_policy, named_code
from rlexp.run.surprises import point_out_pitfalls

log = logging.getLogger(__name__)

OptionsT = TypeVar("OptionsT")

_BUILT_IN = re.compile(r"rlexp\.tasks\.[a-z]\w*|rlexp\.envs\.(Locomotion|FrameStack)")
_TRAINING_ONLY = ("env.n_envs", "env.vector", "env.normalize_obs", "env.normalize_reward", "env.clip_reward")


@dataclass(frozen=True)
class Options:
    env: EnvRecipe
    episodes: PositiveCount = 100
    seed: Count = 0
    deterministic: bool = True
    n_envs: PositiveCount = 1
    test: bool = False
    max_episode_steps: PositiveCount | None = None
    render: bool = False
    video: bool | str = False
    out: str | None = None
    trust: bool = False

    command = "eval"


def score(location: str, words: Sequence[str], config_dirs: Sequence[str]) -> dict[str, float]:
    path = locate_policy(location)
    saved = PolicyFile.read(path)
    run_folder = _run_folder(path)
    options: Options = _options(saved, run_folder, words, Library.of(config_dirs))
    video = _video_path(options, run_folder or path.parent, path)
    out = None if options.out is None else files.require_new_file(Path(options.out))
    with Messages(Terminal(0, verbose=1)):
        policy = saved.build(options.trust)
        evaluator = Evaluator(
            options.env,
            policy.spaces,
            n_envs=min(options.n_envs, options.episodes),
            deterministic=options.deterministic,
            max_episode_steps=options.max_episode_steps,
            render=options.render,
            video=video is not None,
        )
        with closing(evaluator):
            point_out_pitfalls(evaluator.pitfalls)
            try:
                episodes = evaluator.play(
                    policy, options.episodes, options.seed, "test" if options.test else "eval", video
                )
            except BadEnvValueError as error:
                raise RunError(f"In evaluation, {error}. Mend the environment or its wrappers.") from error
    result = scores(episodes)
    trained = f" (step {saved.about['steps']:,})" if isinstance(saved.about.get("steps"), int) else ""
    count = f"{options.episodes} episode{'s' * (options.episodes > 1)}"
    print(f"{path}{trained} on {options.env.id}, {count}, seed {options.seed}")
    for name, value in result.items():
        print(f"  {name:<15} {value:.10g}")
    if out is not None:
        try:
            write_json(out, result | {"returns": [episode.reward for episode in episodes]})
        except OSError as error:
            raise RunError(f"Cannot write {out}: {error.strerror}. Choose another out.") from error
    if video is not None:
        if not video.exists():
            raise RunError(f"The video {video} could not be written. Name another place with video=FILE.mp4.")
        print(f"Video: {video}")
    return result


def saved_env(location: str | Path, words: Sequence[str], trust: bool, render_mode: str | None) -> Env:
    """The environment that a policy was evaluated in, but for what the words change."""
    if others := [word for word in words if not re.match(r"[+~]*env[.=]", word)]:
        raise RequestError(f"load_env takes env and env.* keys, unlike {others[0]}. Pass render_mode= by name.")
    options = playing_options(Options, locate_policy(location), [*words, f"trust={trust}"], ())
    env = options.env.make(render_mode)
    point_out_pitfalls(options.env.pitfalls(env))
    return env


def playing_options(kind: type[OptionsT], path: Path, words: Sequence[str], config_dirs: Sequence[str]) -> OptionsT:
    """For another command that plays a policy: a dataclass whose first field is `env`, and which has `trust`."""
    return _options(PolicyFile.read(path), _run_folder(path), words, Library.of(config_dirs), kind)


def _run_folder(policy: Path) -> Path | None:
    folders = policy.parents[: 1 + (policy.parent.name == "checkpoints")]
    return next((folder for folder in folders if (folder / files.CONFIG).exists()), None)


def _options(
    saved: PolicyFile, run_folder: Path | None, words: Sequence[str], library: Library, kind: Any = Options
) -> Any:
    overrides = parse(map(_with_quoted_path, words))
    from_file = {"env": saved.about["env"], "max_episode_steps": saved.about.get("max_episode_steps")}
    config: Config = asdict(kind(EnvRecipe("")))
    merge(config, from_file, "add")
    named = next((str(o.value()) for o in reversed(overrides) if o.key_or_group == "env"), None)
    if named is not None:  # another task takes the policy's frame stack, and not its arguments and wrappers
        stack = {key: config["env"][key] for key in ("frame_stack", "frame_style")}
        config["env"], from_file["env"] = asdict(EnvRecipe(named, **stack)), {}
        swap_group(library, config, "env", [named])
    for override in overrides:
        if (key := override.key_or_group).partition(".")[0] not in config:
            hint = suggest(key.rpartition(".")[2], config)
            raise RequestError(f"Unknown key {key}.{hint} `rlexp {kind.command} --help` lists the keys.")
        if key in _TRAINING_ONLY:
            log.warning(f"{key} is for training, and has no effect on a saved policy or its episodes.")
        if key != "env":
            apply_override(config, override)

    # This comes before the options are built, since building follows any `_target_`.
    code = _code_named_by(config) & _code_named_by(from_file)
    if code and config["trust"] is not True and (strange := code - _code_of_run(run_folder)):
        raise RequestError(
            f"This policy's environment needs code from outside rlexp: {', '.join(sorted(strange))}. Importing it "
            "runs it, so pass trust=true if you know where the policy came from, or name an environment with env=."
        )
    return Keys(config, "", config).build(kind)


def _with_quoted_path(word: str) -> str:
    key, _, value = word.partition("=")
    is_path = key == "video" and value.lower() not in ("", "true", "false") and not value.startswith(("'", '"'))
    return f"{key}={quoted(value)}" if is_path else word


def _code_of_run(folder: Path | None) -> set[str]:
    """A run's config.yaml is the user's own, and vouches for the environments that it names."""
    if folder is not None:
        with suppress(RequestError, KeyError, TypeError, AttributeError):  # it may be some other program's
            saved = read_config(folder / files.CONFIG)
            return _code_named_by({"env": saved["env"]}) | _code_named_by({"env": saved["eval"]["env"]})
    return set()


def _code_named_by(config: Config) -> set[str]:
    env = config["env"] if isinstance(config["env"], dict) else {}
    wrappers = env["wrappers"] if isinstance(env.get("wrappers"), list) else []
    module = str(env.get("id", "")).rpartition(":")[0]
    names = {module, *(wrapper for wrapper in wrappers if isinstance(wrapper, str)), *named_code(config)}
    return {name for name in names if name and not _BUILT_IN.fullmatch(name)}


def _video_path(options: Options, folder: Path, policy: Path) -> Path | None:
    if isinstance(options.video, str):
        return files.require_new_file(Path(options.video))
    return folder / "videos" / f"{policy.stem}-seed{options.seed}-{secrets.token_hex(2)}.mp4" if options.video else None
