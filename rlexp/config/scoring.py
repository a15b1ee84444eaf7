"""Scoring a saved policy, for `rlexp eval`."""

import secrets
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path

from rlexp.config.composition import swap_group
from rlexp.config.construct import Keys
from rlexp.config.library import Config, Library, read_config
from rlexp.config.merging import apply_override
from rlexp.config.overrides import parse
from rlexp.config.plans import eval_recipe
from rlexp.config.saved import resolve, upgrade
from rlexp.core.checks import Count, PositiveCount
from rlexp.core.errors import RequestError, RunError
from rlexp.core.files import write_json
from rlexp.envs import EnvRecipe
from rlexp.envs.player import BadEnvValueError
from rlexp.loggers.terminal import Terminal
from rlexp.run import folder as files
from rlexp.run.evaluation import Evaluator, scores
from rlexp.run.messages import Messages
from rlexp.run.policy_file import PolicyFile, locate_policy, named_code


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


def score(location: str, words: Sequence[str], config_dir: str | None) -> dict[str, float]:
    path = locate_policy(location)
    saved = PolicyFile.read(path)
    run_folder = next((folder for folder in path.parents[:2] if (folder / files.CONFIG).exists()), None)
    options = _options(saved, run_folder, words, Library([config_dir] if config_dir else []))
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
            try:
                episodes = evaluator.play(
                    policy, options.episodes, options.seed, "test" if options.test else "eval", video
                )
            except BadEnvValueError as error:
                raise RunError(f"In evaluation, {error}. Mend the environment or its wrappers.") from error
    result = scores(episodes)
    print(f"{path} on {options.env.id}, {options.episodes} episodes, seed {options.seed}")
    for name, value in result.items():
        print(f"  {name:<15} {value:.10g}")
    if video is not None and video.exists():
        print(f"Video: {video}")
    if out is not None:
        write_json(out, result | {"returns": [episode.reward for episode in episodes]})
    return result


def _options(saved: PolicyFile, run_folder: Path | None, words: Sequence[str], library: Library) -> Options:
    overrides = parse(words)
    config: Config = asdict(Options(EnvRecipe(""))) | {"env": dict(saved.about["env"])}
    named = next((str(o.value()) for o in reversed(overrides) if o.key_or_group == "env"), None)
    if named is not None:  # another task does not take this one's arguments and wrappers
        config["env"] = asdict(EnvRecipe(named))
        swap_group(library, config, "env", [named])
    for override in overrides:
        if override.key_or_group != "env":
            apply_override(config, override)
    options: Options = Keys(config, "", config).build(Options)

    # A run's config.yaml is the user's own, and vouches for the environment that it names.
    vouched = named is not None or (run_folder is not None and _run_env(run_folder) == saved.about["env"])
    if not (vouched or options.trust) and (code := _code_named_by(saved.about["env"])):
        raise RequestError(
            f"This policy's environment needs code from outside rlexp: {', '.join(code)}. Importing it runs it, "
            "so pass trust=true if you know where the policy came from, or name an environment with env=."
        )
    return options


def _run_env(folder: Path) -> Config:
    return asdict(eval_recipe(resolve(upgrade(read_config(folder / files.CONFIG), folder / files.CONFIG))))


def _code_named_by(env: Config) -> list[str]:
    module = [env["id"].rpartition(":")[0]] if ":" in env["id"] else []
    wrappers = [wrapper for wrapper in env["wrappers"] if isinstance(wrapper, str)] + list(named_code(env["wrappers"]))
    return module + wrappers


def _video_path(options: Options, folder: Path, policy: Path) -> Path | None:
    if isinstance(options.video, str):
        return files.require_new_file(Path(options.video))
    return folder / "videos" / f"{policy.stem}-seed{options.seed}-{secrets.token_hex(2)}.mp4" if options.video else None
